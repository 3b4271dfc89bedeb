"""An observed HTTP exchange, read as a model call."""

import re
import zlib
from dataclasses import dataclass
from urllib.parse import unquote, urlsplit

from everdict_dagster.harnesses.recorder import Exchange
from everdict_dagster.importers.traces import streams, usage
from everdict_dagster.importers.traces.exchanges import exchange_span
from everdict_dagster.importers.traces.spans import MALFORMED, Span
from everdict_dagster.providers.prices import provider_at
from everdict_dagster.providers.usage import read_usage
from everdict_dagster.records.base.json import Json, load

_GOOGLE_MODEL = re.compile(r"/models/([^/:]+):\w+$")
_BEDROCK_MODEL = re.compile(r"/model/(.+)/(?:converse|invoke)[\w-]*$")
_GEMINI = "https://generativelanguage.googleapis.com"
_TRANSIENT = re.compile(r"overloaded|server_error|api_error|rate_limit|timeout|^(429|5\d\d)$")
"""The type or code of an error that comes inside a reply whose status was 200."""


@dataclass(slots=True)
class ModelCall:
    span: Span
    status: int
    failure: str | None = None
    is_outage: bool = False
    unread: str | None = None
    """Why the reply is not known."""


def read(exchange: Exchange) -> ModelCall | None:
    """None if it was no call to a model, such as a chat service's `/messages`."""
    if (request := _request(exchange)) is None:
        return None
    asked = {"gen_ai.operation.name": "chat", "gen_ai.request.model": request.get("model")}
    call = ModelCall(Span("", "", name="chat", attributes=asked), exchange.status)
    body = _body(exchange)
    if exchange.status >= 400:
        call.failure = f"The model's provider answered with status {exchange.status}: {body}".removesuffix(": ")
        call.is_outage = exchange.status in (408, 429) or exchange.status >= 500
    else:
        try:
            _read_reply(call, exchange.url, request, load(body) if body.lstrip()[:1] == "{" else body)
        except MALFORMED as cause:
            if exchange.dropped:
                call.failure = f"The connection to the model's provider failed ({exchange.dropped})."
                call.is_outage = True
            else:
                call.unread = f"A reply from {urlsplit(exchange.url).path} that was not read ({cause})"
    call.span.start, call.span.end = exchange.start, max(exchange.end, exchange.start)
    return call


def _body(exchange: Exchange) -> str:
    body = b"".join(exchange.chunks)
    try:
        return (zlib.decompressobj(wbits=31).decompress(body) if exchange.is_gzipped else body).decode(errors="replace")
    except zlib.error:
        return ""


def _request(exchange: Exchange) -> dict[str, Json] | None:
    try:
        request = load(exchange.request)
    except ValueError:
        return None
    if not isinstance(request, dict):
        return None
    if named := _GOOGLE_MODEL.search(exchange.url) or _BEDROCK_MODEL.search(exchange.url):
        return request | {"model": unquote(named[1])}
    is_deployment = "/openai/deployments/" in exchange.url  # Azure has the model in the path
    is_stored_prompt = exchange.url.endswith("/responses") and isinstance(request.get("prompt"), dict)
    return request if "model" in request or is_deployment or is_stored_prompt else None


def _read_reply(call: ModelCall, url: str, request: dict[str, Json], body: Json) -> None:
    reply = body if isinstance(body, dict) else streams.assembled(body)
    if reply.get("error") or reply.get("type") == "error":
        error = reply["error"] if isinstance(reply.get("error"), dict) else reply
        call.failure = f"The model's provider sent an error: {error.get('message') or reply.get('error')}"
        call.is_outage = any(_TRANSIENT.search(str(error.get(key))) for key in ("type", "code"))
        return
    if "stopReason" in reply:  # Bedrock's Converse
        reply = reply["output"]["message"] | {"usage": reply.get("usage")}
    if url.endswith("/embeddings"):
        call.span.attributes["gen_ai.operation.name"] = "embeddings"
        call.span.attributes |= usage.attributes_of(reply.get("usage") or {})
    else:
        call.span = exchange_span(request, reply)
    is_listed = provider_at(url) is not None
    if is_listed or "usageMetadata" in reply:
        used = read_usage(url if is_listed else _GEMINI, [reply], model=request.get("model"))
        if used.tokens:
            call.span.attributes |= {usage.INPUT: used.input_tokens, usage.OUTPUT: used.output_tokens}
        if used.usd is not None and "cost" not in (reply.get("usage") or {}):  # OpenRouter tells what it charged
            call.span.attributes[usage.COST] = used.usd
