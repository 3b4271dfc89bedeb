"""Recorded requests to OpenAI or Anthropic, each with its response."""

import hashlib
import re
from collections.abc import Iterator

from everdict_dagster.importers.traces import messages, streams
from everdict_dagster.importers.traces.runs import Notes
from everdict_dagster.importers.traces.spans import Span, first_of
from everdict_dagster.records.base.json import Json, as_text, dump
from everdict_dagster.records.data.chat import decoded

_TABLE_COLUMNS = re.compile(r"(case|task|sample)_?id|expected.*|score\..*", re.IGNORECASE)


def recognises(document: dict[str, Json]) -> bool:
    request, response = document.get("request"), document.get("response")
    if not (isinstance(request, dict) and isinstance(response, dict)) or any(map(_TABLE_COLUMNS.fullmatch, document)):
        return False
    body = _body(request)
    return isinstance(body, dict) and ("messages" in body or body.keys() >= {"model", "input"})


def _body(half: dict[str, Json]) -> Json:
    body = half.get("body", half)
    return decoded(body["string"] if isinstance(body, dict) and list(body) == ["string"] else body)


class Conversations:
    """A request that goes on from an earlier one belongs to the same run."""

    def __init__(self) -> None:
        self._open: dict[bytes, str] = {}
        self._runs = self._requests = 0

    def read(self, place: str, document: dict[str, Json], notes: Notes) -> Iterator[Span]:
        request, response = _body(document["request"]), _body(document["response"])
        status = first_of(document["response"], "status_code", "status")
        failed = isinstance(status, int) and status >= 400
        if isinstance(response, str) and not failed:
            response = streams.assembled(response)
        failed = failed or bool(response.get("error"))
        attributes = {"gen_ai.operation.name": "chat", "gen_ai.request.model": request.get("model"), "input": request}
        if not failed:
            attributes |= {"output": response, **_usage(response.get("usage") or {})}
            attributes["gen_ai.request.model"] = response.get("model") or request.get("model")
        self._requests += 1
        error = as_text(response) if failed else None
        yield Span(self._run_of(request, failed), str(self._requests), name="chat", attributes=attributes, error=error)

    def _run_of(self, request: Json, failed: bool) -> str:
        so_far, starts = hashlib.sha256(), []
        for event in messages.events_in(request, "user"):
            so_far.update(dump(event).encode())
            starts.append(so_far.digest())
        retry = so_far.digest() + b"failed"
        earlier = next((start for start in [retry, *starts[-2::-1]] if start in self._open), None)
        run = self._open.pop(earlier) if earlier else f"conversation-{self._runs}"
        self._runs += earlier is None
        self._open[retry if failed else so_far.digest()] = run
        return run


def _usage(usage: dict[str, Json]) -> dict[str, Json]:
    """Anthropic counts cached tokens apart from the input, and OpenAI among it."""
    read, written = usage.get("cache_read_input_tokens") or 0, usage.get("cache_creation_input_tokens") or 0
    sent = first_of(usage, "input_tokens", "prompt_tokens")
    details = first_of(usage, "input_tokens_details", "prompt_tokens_details") or {}
    return {
        "gen_ai.usage.input_tokens": None if sent is None else sent + read + written,
        "gen_ai.usage.output_tokens": first_of(usage, "output_tokens", "completion_tokens"),
        "gen_ai.usage.cache_read.input_tokens": read or details.get("cached_tokens"),
        "gen_ai.usage.cache_creation.input_tokens": written,
    }
