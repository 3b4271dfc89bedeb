"""Putting the server together."""

import socket
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from importlib.metadata import version

import uvicorn
from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from mcp.server.streamable_http_manager import StreamableHTTPASGIApp, StreamableHTTPSessionManager
from starlette.exceptions import HTTPException
from starlette.routing import Route

from everdict_dagster.project import Project
from everdict_dagster.records.base.errors import ConflictError, EverdictError, InputError, NotFoundError, SetupError
from everdict_dagster.records.base.record import Record, describe_problems
from everdict_dagster.records.data.access import Access
from everdict_dagster.server import api, pages, tools
from everdict_dagster.server.guard import Guard, problem

_STATUSES = ((NotFoundError, 404, "not-found"), (ConflictError, 409, "conflict"), (InputError, 422, "bad-input"))
_CODES = {403: "forbidden", 404: "not-found"}


class Problem(Record):
    code: str
    message: str


class Refusal(Record):
    error: Problem


def create_app(project: Project, authenticate: Callable[[str], Access | None] | None = None) -> FastAPI:
    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        async with sessions.run():
            yield

    # FastAPI's own documentation pages load from a CDN.
    app = FastAPI(
        title="everdict",
        version=version("everdict-dagster"),
        lifespan=lifespan,
        docs_url=None,
        redoc_url=None,
        redirect_slashes=False,
    )
    app.include_router(api.router, responses={"4XX": {"model": Refusal}})
    app.include_router(pages.router, include_in_schema=False)
    app.state.authenticate = authenticate or project.access.authenticate
    app.add_middleware(Guard, project=project, authenticate=app.state.authenticate)
    for kind in (EverdictError, HTTPException, RequestValidationError):
        app.add_exception_handler(kind, _refuse)
    sessions = StreamableHTTPSessionManager(tools.create_server(app), json_response=True, stateless=True)
    app.router.routes.append(Route("/mcp", StreamableHTTPASGIApp(sessions)))
    return app


def _refuse(request: Request, error: Exception) -> Response:
    if isinstance(error, RequestValidationError):
        problems = [found | {"loc": found["loc"][1:]} for found in error.errors()]
        given = error.body if error.errors()[0]["loc"][0] == "body" else dict(request.query_params)
        status, code, message = 422, "bad-input", describe_problems(problems, given, whole="body")[1]
    elif isinstance(error, HTTPException):
        status, code, message = error.status_code, _CODES.get(error.status_code, "bad-input"), error.detail
    else:
        status, code = next(
            ((status, code) for kind, status, code in _STATUSES if isinstance(error, kind)), (503, "unavailable")
        )
        message = str(error)
    if request.scope["path"].startswith("/ui"):
        return pages.page(request, "refusal.html", status, message=message)
    refusal = problem(status, code, message)
    refusal.headers.update(getattr(error, "headers", None) or {})
    return refusal


def serve(project: Project, host: str, port: int, announce: Callable[[str], None]) -> None:
    """`announce` gets the address once it is bound."""
    app = create_app(project)
    try:
        listener = socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET, backlog=1024
        )
    except OSError as cause:
        raise SetupError(f"Cannot listen on {host}:{port}: {cause.strerror or cause}.") from cause
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # which its connections inherit
    announce(f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}")
    # No access log: a sign-in link holds a token.
    uvicorn.Server(uvicorn.Config(app, access_log=False, log_level="warning", ws="none")).run([listener])
