"""Recorded requests to OpenAI or Anthropic, each with its response."""

import hashlib
import re
from collections.abc import Iterator
from typing import TYPE_CHECKING

from everdict_dagster.importers.traces import messages, streams
from everdict_dagster.importers.traces.spans import Span, present
from everdict_dagster.records.base.json import Json, as_text, dump_bytes, first_of
from everdict_dagster.records.data.chat import decoded

if TYPE_CHECKING:  # an agent's worker imports this module, and has no use for the readers of tables
    from everdict_dagster.importers.traces.runs import Notes

_TABLE_COLUMNS = re.compile(r"(case|task|sample)_?id|expected.*|score\..*", re.IGNORECASE)


def exchange_span(request: dict[str, Json], response: Json, status: int = 200) -> Span:
    """One call to Chat Completions, Responses or Anthropic's Messages, as a span that has no ids or times yet.

    `response` is the body: an object, its JSON, the text of an event stream, or a list of that stream's events.
    Raises ValueError if it is cut off.
    """
    response, failed = decoded(response), status >= 400
    if not (failed or isinstance(response, dict)):
        response = streams.assembled(response)
    if failed or response.get("error") or response.get("type") == "error":
        attributes = {"gen_ai.request.model": request.get("model")}
        error = as_text(response or f"Status {status}")
    else:
        model = response.get("model") or request.get("model")
        attributes = {"gen_ai.request.model": model, "gen_ai.response.id": response.get("id"), "output": response}
        error = None
    attributes |= {"gen_ai.operation.name": "chat", "input": request}
    return Span("exchange", "exchange", name="chat", attributes=present(attributes), error=error)


def recognises(document: dict[str, Json]) -> bool:
    request, response = document.get("request"), document.get("response")
    if not (isinstance(request, dict) and _is_response(response)) or any(map(_TABLE_COLUMNS.fullmatch, document)):
        return False
    body = _body(request)
    return isinstance(body, dict) and ("messages" in body or body.keys() >= {"model", "input"})


def _is_response(response: Json) -> bool:
    if isinstance(response, list) and response and isinstance(response[0], dict):
        return "choices" in response[0] or response[0].get("type") in ("message_start", "response.created")
    return isinstance(response, dict) or (isinstance(response, str) and response.startswith(("data:", "event:")))


def _body(half: Json) -> Json:
    body = half.get("body", half) if isinstance(half, dict) else half
    return decoded(body["string"] if isinstance(body, dict) and list(body) == ["string"] else body)


def _status(response: Json) -> int:
    status = first_of(response, "status_code", "status") if isinstance(response, dict) else None
    status = status.get("code") if isinstance(status, dict) else status
    return status if isinstance(status, int) else 200


class Conversations:
    """A request that goes on from an earlier one belongs to the same run."""

    def __init__(self) -> None:
        self._open: dict[bytes, str] = {}
        self._stored: dict[str, str] = {}
        """The run of each response and conversation that the server keeps."""
        self._runs = self._requests = 0

    def read(self, place: str, document: dict[str, Json], notes: "Notes") -> Iterator[Span]:
        request = _body(document["request"])
        span = exchange_span(request, _body(document["response"]), _status(document["response"]))
        previous, conversation = request.get("previous_response_id"), request.get("conversation")
        if previous and previous not in self._stored:
            notes["Requests whose `previous_response_id` is of no earlier response, so their start is missing"] += 1
        if stored := previous or (conversation["id"] if isinstance(conversation, dict) else conversation):
            span.trace_id = self._stored[stored] = self._stored.get(stored) or self._new_run()
        else:
            span.trace_id = self._run_of(request, span.error is not None)
        if response_id := span.first("gen_ai.response.id"):
            self._stored[response_id] = span.trace_id
        self._requests += 1
        span.id = str(self._requests)
        yield span

    def _new_run(self) -> str:
        self._runs += 1
        return f"conversation-{self._runs - 1}"

    def _run_of(self, request: Json, failed: bool) -> str:
        so_far, starts = hashlib.sha256(), []
        for event in messages.events_in(request, "user"):
            so_far.update(dump_bytes(event))
            starts.append(so_far.digest())
        retry = so_far.digest() + b"failed"
        earlier = next((start for start in [retry, *starts[-2::-1]] if start in self._open), None)
        run = self._open.pop(earlier) if earlier else self._new_run()
        self._open[retry if failed else so_far.digest()] = run
        return run
