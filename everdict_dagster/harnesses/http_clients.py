"""The model calls of a Python agent, seen where every framework passes: the HTTP clients' public `send`.

No client is imported until the agent imports it. Our own calls go through aiohttp, which is not watched.
"""

import functools
import re
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import aclosing, contextmanager
from contextvars import ContextVar
from typing import Any

import wrapt

from everdict_dagster.harnesses import recorder
from everdict_dagster.harnesses.recorder import Exchange

_MODEL_ROUTE = re.compile(
    r"(/completions|/responses|/messages|/embeddings|/api/chat|:generateContent|:streamGenerateContent)$"
)
_CONNECTION_FAILURES = {
    *("NetworkError", "TimeoutException", "RemoteProtocolError"),  # httpx's
    *("ConnectionError", "Timeout", "ChunkedEncodingError"),  # those of requests
}
_sending: ContextVar[bool] = ContextVar("everdict_sending", default=False)


@functools.cache
def listen() -> None:
    wrapt.register_post_import_hook(_watch_httpx, "httpx")
    wrapt.register_post_import_hook(_watch_httpx, "httpx2")
    wrapt.register_post_import_hook(_watch_requests, "requests")


def _watch_httpx(httpx: Any) -> None:
    send, send_async = httpx.Client.send, httpx.AsyncClient.send

    def begin(request: Any) -> Exchange | None:
        if (url := _model_url(request)) is None:
            return None
        try:
            return Exchange(url, request.content)
        except httpx.RequestNotRead:  # an upload
            return None

    @functools.wraps(send)
    def watched(client: Any, request: Any, **options: Any) -> Any:
        if (exchange := begin(request)) is None:
            return send(client, request, **options)
        with _under_way(exchange):
            response = send(client, request, **options)
        _read(exchange, response, None if response.is_closed else "iter_bytes")
        return response

    @functools.wraps(send_async)
    async def watched_async(client: Any, request: Any, **options: Any) -> Any:
        if (exchange := begin(request)) is None:
            return await send_async(client, request, **options)
        with _under_way(exchange):
            response = await send_async(client, request, **options)
        _read(exchange, response, None if response.is_closed else "aiter_bytes")
        return response

    httpx.Client.send, httpx.AsyncClient.send = watched, watched_async


def _watch_requests(requests: Any) -> None:
    send = requests.Session.send

    @functools.wraps(send)
    def watched(session: Any, request: Any, **options: Any) -> Any:
        if (url := _model_url(request)) is None or not isinstance(request.body, bytes | str):
            return send(session, request, **options)
        with _under_way(exchange := Exchange(url, request.body)):
            response = send(session, request, **options)
        _read(exchange, response, "iter_content" if options.get("stream", session.stream) else None)
        return response

    requests.Session.send = watched


def _model_url(request: Any) -> str | None:
    """A `send` inside another is the same call: a redirect, or one client as the transport of another."""
    if not recorder.running or request.method != "POST" or _sending.get():
        return None
    url = str(request.url).partition("?")[0]
    return url if _MODEL_ROUTE.search(url) else None


@contextmanager
def _under_way(exchange: Exchange) -> Iterator[None]:
    recorder.note(exchange)
    token = _sending.set(True)
    try:
        with _noting_failure(exchange):
            yield
    finally:
        _sending.reset(token)


@contextmanager
def _noting_failure(exchange: Exchange) -> Iterator[None]:
    try:
        yield
    except Exception as failure:
        if any(kind.__name__ in _CONNECTION_FAILURES for kind in type(failure).__mro__):
            exchange.dropped, exchange.end = type(failure).__name__, time.time_ns()
        raise


def _read(exchange: Exchange, response: Any, streamed_by: str | None) -> None:
    """A stream is copied as the agent reads it, through the method that gives its decompressed bytes."""
    exchange.status, exchange.end = response.status_code, time.time_ns()
    if streamed_by is None:
        exchange.chunks.append(response.content)
        return
    pieces = getattr(response, streamed_by)

    def keep(piece: bytes | str) -> None:
        # With `decode_unicode`, requests gives text.
        exchange.chunks.append(piece.encode(response.encoding, "replace") if isinstance(piece, str) else piece)
        exchange.end = time.time_ns()

    def copied(*args: Any, **kwargs: Any) -> Iterator[Any]:
        exchange.chunks = []  # a body that was read whole can be gone through again
        with _noting_failure(exchange):
            for piece in pieces(*args, **kwargs):
                keep(piece)
                yield piece

    async def copied_async(*args: Any, **kwargs: Any) -> AsyncIterator[Any]:
        exchange.chunks = []
        with _noting_failure(exchange):
            async with aclosing(pieces(*args, **kwargs)) as stream:
                async for piece in stream:
                    keep(piece)
                    yield piece

    setattr(response, streamed_by, copied_async if streamed_by == "aiter_bytes" else copied)
