"""What every request passes first: its token, its origin, its size, and its idempotency key."""

import asyncio
import json
import threading
from collections.abc import Callable
from contextlib import nullcontext, suppress
from dataclasses import dataclass
from typing import Annotated, Any
from weakref import WeakValueDictionary

from fastapi import Depends, HTTPException, Request, Response
from fastapi.responses import JSONResponse, RedirectResponse
from fastapi.security import HTTPBearer
from pydantic_core import from_json
from starlette.concurrency import run_in_threadpool
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from everdict_dagster.project import Project
from everdict_dagster.records.base.errors import EverdictError
from everdict_dagster.records.base.json import fingerprint
from everdict_dagster.records.data.access import Access, Role
from everdict_dagster.reports.links import address

MAX_BODY_BYTES = 1 << 20
COOKIE = "everdict_token"
_READING_AT_ONCE = 3
"""More threads would only wait for the interpreter, each holding its part of a file in memory."""
_OPEN_PATHS = ("/openapi.json", "/ui/sign-in", "/ui/style.css", "/ui/site.js")
_HEADERS = [
    (
        b"content-security-policy",
        b"default-src 'none'; style-src 'self'; script-src 'self'; img-src data:; connect-src 'self'; "
        b"form-action 'self'; frame-ancestors 'none'",
    ),
    (b"x-content-type-options", b"nosniff"),
    (b"referrer-policy", b"same-origin"),
    (b"cache-control", b"no-store"),
]


@dataclass(frozen=True)
class Caller:
    access: Access
    project: Project


def problem(status: int, code: str, message: str) -> JSONResponse:
    challenge = {"www-authenticate": "Bearer"} if status == 401 else None
    return JSONResponse(
        {"error": {"code": code, "message": message.encode(errors="replace").decode()}}, status, challenge
    )


def _needing(role: Role) -> Any:
    def caller(request: Request, _: Annotated[object, Depends(HTTPBearer(auto_error=False))]) -> Caller:
        found: Caller = request.state.caller
        if not found.access.allows(role):
            raise HTTPException(403, f"This needs the role {role}, and the token has {found.access.role}.")
        return found

    return Depends(caller)


Viewer = Annotated[Caller, _needing("viewer")]
Member = Annotated[Caller, _needing("member")]
Admin = Annotated[Caller, _needing("admin")]


class Guard:
    def __init__(self, app: ASGIApp, project: Project, authenticate: Callable[[str], Access | None]) -> None:
        self._app, self._project, self._authenticate = app, project, authenticate
        self._callers: dict[str, Caller] = {}
        self._reading = asyncio.Semaphore(_READING_AT_ONCE)
        self._loading = threading.Lock()
        self._keys_in_use: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)

        async def send_hardened(message: Message) -> None:
            await send(message | {"headers": [*message["headers"], *_HEADERS]} if "headers" in message else message)  # type: ignore[operator]

        request = Request(scope, receive)
        body = await self._admit(request)
        if isinstance(body, Response):
            return await body(scope, receive, send_hardened)
        unread: list[Message] = [{"type": "http.request", "body": body}]

        async def receive_again() -> Message:
            return unread.pop() if unread else await receive()

        if request.method == "GET" or "idempotency-key" not in request.headers or not hasattr(request.state, "caller"):
            async with self._reading if _is_brief(request) else nullcontext():
                return await self._app(scope, receive_again, send_hardened)
        reply = await self._once(request, body, receive_again)
        return await reply(scope, receive, send_hardened)

    async def _admit(self, request: Request) -> bytes | Response:
        """The body, or the refusal."""
        path, bearer = request.scope["path"], request.headers.get("authorization", "")
        is_page = path == "/" or path.startswith("/ui")
        # A browser adds the cookie to a request from any page, so only our pages take it, and only from themselves.
        if is_page and request.method != "GET" and not _is_own_origin(request):
            return problem(403, "cross-origin", "This request came from a page of another origin.")
        if path not in _OPEN_PATHS:
            scheme, _, token = bearer.partition(" ")
            if is_page or scheme.lower() != "bearer":
                token = request.cookies.get(COOKIE, "") if is_page else ""
            if (caller := await run_in_threadpool(self._caller, token.strip())) is None:
                refusal = problem(
                    401, "unauthenticated", "Send `Authorization: Bearer TOKEN`. See `everdict token create`."
                )
                return _to_sign_in(request) if is_page else refusal
            request.state.caller = caller
        body = b""
        async for chunk in request.stream():
            if len(body := body + chunk) > MAX_BODY_BYTES:
                return problem(413, "too-large", f"The `body` may hold {MAX_BODY_BYTES >> 20} MiB.")
        if body and not is_page:
            try:
                from_json(body, allow_inf_nan=False)
            except ValueError as cause:
                return problem(400, "bad-input", f"The `body` is not JSON: {cause}.")
        return body

    def _caller(self, token: str) -> Caller | None:
        if (access := self._authenticate(token)) is None:
            return None
        with self._loading:
            if (origin := self._project.origin) and origin.has_changed:
                with suppress(EverdictError):  # in the middle of an edit
                    self._project, self._callers = origin.load(), {}
            if access.id not in self._callers:
                self._callers[access.id] = Caller(access, self._project.for_caller(access))
            return self._callers[access.id]

    async def _once(self, request: Request, body: bytes, receive: Receive) -> Response:
        """Only what took effect is kept, so a request that was refused can be mended and sent under the same key."""
        caller: Caller = request.state.caller
        key = json.dumps(
            [caller.access.workspace, caller.access.principal.to_json(), request.headers["idempotency-key"]]
        )
        asked = fingerprint(json.dumps([request.method, request.scope["path"]]).encode() + body)
        replies = caller.project.access.replies
        async with self._keys_in_use.setdefault(key, asyncio.Lock()):
            if kept := await run_in_threadpool(replies.get, key):
                was_asked, status, content = kept.split(b" ", 2)
                if was_asked.decode() != asked:
                    return problem(
                        409, "idempotency-key-body-mismatch", "That `Idempotency-Key` was used for another request."
                    )
                return Response(content, int(status), {"idempotent-replayed": "true"}, "application/json")
            sent: list[Message] = []

            async def collect(message: Message) -> None:
                sent.append(message)

            await self._app(request.scope, receive, collect)
            reply = Response(
                b"".join(part.get("body", b"") for part in sent), sent[0]["status"], media_type="application/json"
            )
            if reply.status_code < 300:
                await run_in_threadpool(replies.keep, key, f"{asked} {reply.status_code} ".encode() + reply.body)
            return reply


def _is_brief(request: Request) -> bool:
    """It waits for no model, sandbox or stream."""
    path: str = request.scope["path"]
    return (request.method == "GET" and path != "/mcp") or path.startswith("/ui/review/")


def _to_sign_in(request: Request) -> Response:
    here = request.scope["raw_path"].decode("latin-1") + (f"?{request.url.query}" if request.url.query else "")
    return RedirectResponse(address("sign-in", next=here if request.method == "GET" and here != "/" else None), 303)


def _is_own_origin(request: Request) -> bool:
    if site := request.headers.get("sec-fetch-site"):
        return site == "same-origin"
    return request.headers.get("origin", "").partition("://")[2] == request.headers.get("host")
