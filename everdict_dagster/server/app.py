"""Putting the server together."""

import secrets
import socket
import warnings
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from importlib.metadata import version

import uvicorn
from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from mcp.server.streamable_http_manager import StreamableHTTPASGIApp, StreamableHTTPSessionManager
from pydantic.warnings import UnsupportedFieldAttributeWarning
from starlette.exceptions import HTTPException
from starlette.routing import Route

from everdict_dagster.project import Project
from everdict_dagster.records.base.errors import ConflictError, EverdictError, InputError, NotFoundError, SetupError
from everdict_dagster.records.base.record import Record, describe_problems
from everdict_dagster.records.data.access import Access
from everdict_dagster.reports.links import address
from everdict_dagster.server import api, browsing_api, pages, tools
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

    # FastAPI silences this while it sets up its fields, but our records are built only at their first use.
    warnings.filterwarnings("ignore", category=UnsupportedFieldAttributeWarning)
    # FastAPI's own documentation pages load from a CDN. Its newest releases would have them switched off another way.
    warnings.filterwarnings("ignore", message="The `(docs|redoc)_url` parameter is deprecated")
    app = FastAPI(
        title="everdict",
        version=version("everdict-dagster"),
        lifespan=lifespan,
        docs_url=None,
        redoc_url=None,
        redirect_slashes=False,
    )
    for router in (api.router, browsing_api.router):
        app.include_router(router, responses={"4XX": {"model": Refusal}})
    for router in pages.ROUTERS:
        app.include_router(router, include_in_schema=False)
    app.state.tickets = {}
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
    if request.scope["path"].startswith("/ui") or request.scope["path"] == "/":
        return pages.page(request, "refusal.html", status, message=message)
    refusal = problem(status, code, message)
    refusal.headers.update(getattr(error, "headers", None) or {})
    return refusal


def serve(project: Project, host: str, port: int, announce: Callable[[str], None]) -> None:
    """`announce` gets the address once it is bound."""
    _run(create_app(project), host, port, announce)


def view(project: Project, port: int, announce: Callable[[str, str, str], None]) -> None:
    """For the operator, with a token that is stored nowhere and ends with the process.

    `announce` gets the address, a sign-in link, and one that works once: a browser's command line is public.
    """
    token, ticket, operator = secrets.token_urlsafe(32), secrets.token_urlsafe(32), project.access.local_admin()

    def authenticate(given: str) -> Access | None:
        return (
            operator if secrets.compare_digest(given.encode(), token.encode()) else project.access.authenticate(given)
        )

    app = create_app(project, authenticate)
    app.state.tickets[ticket] = token
    _run(
        app,
        "127.0.0.1",
        port,
        lambda url: announce(url, *(url + address("sign-in", token=one) for one in (token, ticket))),
    )


def _run(app: FastAPI, host: str, port: int, announce: Callable[[str], None]) -> None:
    try:
        listener = socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET, backlog=1024
        )
    except OSError as cause:
        raise SetupError(
            f"Cannot listen on {host}:{port}: {cause.strerror or cause}. Choose another --port."
        ) from cause
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # which its connections inherit
    announce(f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}")
    # No access log: a sign-in link holds a token.
    uvicorn.Server(uvicorn.Config(app, access_log=False, log_level="warning", ws="none")).run([listener])
