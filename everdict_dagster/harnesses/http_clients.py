"""The model calls of a Python agent, seen where every framework passes: the HTTP clients' public methods.

No client is imported until the agent imports it.
"""

import functools
import re
import time
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import aclosing, contextmanager
from contextvars import ContextVar
from typing import Any
from weakref import WeakKeyDictionary

import wrapt

from everdict_dagster.harnesses import recorder
from everdict_dagster.harnesses.recorder import Exchange
from everdict_dagster.providers.transport import OWN_CALL

_MODEL_ROUTE = re.compile(
    r"(/completions|/responses|/messages|/embeddings|/api/chat|:generateContent|:streamGenerateContent"
    r"|:rawPredict|:streamRawPredict|/model/.+/(converse|converse-stream|invoke|invoke-with-response-stream))$"
)
_CONNECTION_FAILURES = {
    *("NetworkError", "TimeoutException", "RemoteProtocolError"),  # httpx's
    *("ConnectionError", "Timeout", "ChunkedEncodingError"),  # those of requests
    "IncompleteRead",  # http.client's
}
_sending: ContextVar[bool] = ContextVar("everdict_sending", default=False)


@functools.cache
def listen() -> None:
    wrapt.register_post_import_hook(_watch_httpx, "httpx")
    wrapt.register_post_import_hook(_watch_httpx, "httpx2")
    wrapt.register_post_import_hook(_watch_requests, "requests")
    wrapt.register_post_import_hook(_watch_aiohttp, "aiohttp")
    wrapt.register_post_import_hook(_watch_connections, "http.client")


def _watch_httpx(httpx: Any) -> None:
    send, send_async = httpx.Client.send, httpx.AsyncClient.send

    def begin(request: Any) -> Exchange | None:
        if (url := _model_url(request.method, request.url)) is None:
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
        if (url := _model_url(request.method, request.url)) is None or not isinstance(request.body, bytes | str):
            return send(session, request, **options)
        with _under_way(exchange := Exchange(url, request.body)):
            response = send(session, request, **options)
        _read(exchange, response, "iter_content" if options.get("stream", session.stream) else None)
        return response

    requests.Session.send = watched


def _watch_aiohttp(aiohttp: Any) -> None:
    """Its tracing tells of a body that is read whole. One that is streamed stays unread."""

    async def started(session: Any, context: Any, event: Any) -> None:
        url = None if context.trace_request_ctx is OWN_CALL else _model_url(event.method, event.url)
        context.exchange = url and Exchange(url, b"")
        if context.exchange:
            recorder.note(context.exchange)

    def sent(exchange: Any, event: Any) -> None:
        exchange.request += event.chunk

    def redirected(exchange: Exchange, event: Any) -> None:
        exchange.request = b""

    def answered(exchange: Exchange, event: Any) -> None:
        exchange.status = event.response.status

    def failed(exchange: Exchange, event: Any) -> None:
        if isinstance(event.exception, aiohttp.ClientResponseError):
            exchange.status = event.exception.status
        elif isinstance(event.exception, aiohttp.ClientConnectionError):
            exchange.dropped = type(event.exception).__name__

    tracing = aiohttp.TraceConfig()
    tracing.on_request_start.append(started)
    tracing.on_request_chunk_sent.append(_for_model_calls(sent))
    tracing.on_request_redirect.append(_for_model_calls(redirected))
    tracing.on_request_end.append(_for_model_calls(answered))
    tracing.on_request_exception.append(_for_model_calls(failed))
    tracing.on_response_chunk_received.append(
        _for_model_calls(lambda exchange, event: exchange.chunks.append(event.chunk))
    )
    create = aiohttp.ClientSession.__init__

    @functools.wraps(create)
    def traced(session: Any, *args: Any, trace_configs: Any = None, **options: Any) -> None:
        create(session, *args, trace_configs=[*(trace_configs or ()), tracing], **options)

    aiohttp.ClientSession.__init__ = traced


def _for_model_calls(hear: Callable[[Exchange, Any], None]) -> Callable[..., Any]:
    async def heard(session: Any, context: Any, event: Any) -> None:
        if context.exchange:
            hear(context.exchange, event)
            context.exchange.end = time.time_ns()

    return heard


def _watch_connections(client: Any) -> None:
    """`http.client` is beneath urllib, urllib3 and boto3."""
    kind = client.HTTPConnection
    begin, send, get_response = kind.putrequest, kind.send, kind.getresponse
    outgoing: WeakKeyDictionary[Any, tuple[Exchange, list[bytes]]] = WeakKeyDictionary()

    @functools.wraps(begin)
    def watched_begin(connection: Any, method: str, url: str, *args: Any, **options: Any) -> None:
        begin(connection, method, url, *args, **options)
        outgoing.pop(connection, None)
        origin = f"{'https' if connection.default_port == client.HTTPS_PORT else 'http'}://{connection.host}"
        if found := _model_url(method, origin + url if url.startswith("/") else url):
            outgoing[connection] = Exchange(found, b""), []

    @functools.wraps(send)
    def watched_send(connection: Any, data: Any) -> None:
        send(connection, data)
        if connection in outgoing and isinstance(data, bytes):
            outgoing[connection][1].append(data)

    @functools.wraps(get_response)
    def watched_response(connection: Any) -> Any:
        if connection not in outgoing:
            return get_response(connection)
        exchange, sent = outgoing.pop(connection)
        exchange.request = b"".join(sent).rpartition(b"\r\n\r\n")[2]  # what follows the headers
        with _under_way(exchange):
            response = get_response(connection)
        exchange.status, exchange.end = response.status, time.time_ns()
        exchange.is_gzipped = response.getheader("content-encoding") == "gzip"
        read = response.read

        def copied(*args: Any, **options: Any) -> bytes:
            with _noting_failure(exchange):
                piece: bytes = read(*args, **options)
            exchange.chunks.append(piece)
            exchange.end = time.time_ns()
            return piece

        response.read = copied
        return response

    kind.putrequest, kind.send, kind.getresponse = watched_begin, watched_send, watched_response


def _model_url(method: str, address: object) -> str | None:
    """A `send` inside another is the same call: a redirect, or one client as the transport of another."""
    if not recorder.is_watching() or method != "POST" or _sending.get():
        return None
    url = str(address).partition("?")[0]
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
