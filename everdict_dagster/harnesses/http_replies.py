"""A service's reply, whole or streamed, as one value and the parts that the pointers find."""

import re
from collections.abc import Iterator

from everdict_dagster.harnesses.pointers import parts_of
from everdict_dagster.importers.traces.streams import assembled
from everdict_dagster.providers.transport import Response
from everdict_dagster.records.base.json import ABSENT, Json, canonical, load, resolve
from everdict_dagster.records.data import chat
from everdict_dagster.records.specs.harnesses import HttpHarnessSpec

_JSON_LINES = ("ndjson", "jsonl", "json-lines")
_LINE_END = re.compile(r"\r\n|\r|\n")


class BrokenReplyError(Exception):
    """It was cut off, or the service said within it that it could not go on."""


def read(response: Response, spec: HttpHarnessSpec) -> tuple[Json, dict[str, Json]]:
    kind = response.content_type.lower()
    if "event-stream" in kind:
        return _streamed(list(_server_sent(response.text)), spec)
    if any(name in kind for name in _JSON_LINES):
        return _streamed([_json(line) for line in response.text.split("\n") if line.strip()], spec)
    if "json" in kind and response.text:
        reply = _json(response.text)
    else:
        reply = chat.decoded(response.text) if spec.has_pointers or spec.subject == "flow" else response.text
    return reply, _with_own_usage(reply, parts_of(reply, spec))


def _json(text: str) -> Json:
    try:
        return load(text)
    except ValueError as cause:
        raise BrokenReplyError(f"its JSON is cut off or malformed ({cause})") from None


def _server_sent(text: str) -> Iterator[Json]:
    """Each event's data: as JSON if it is an object, else as text."""
    name, data = "", []
    for line in [*_LINE_END.split(text.removeprefix("\ufeff")), ""]:
        field, _, value = line.partition(":")
        if field == "event":
            name = value.strip()
        elif field == "data":
            data.append(value.removeprefix(" "))
        elif not line:
            payload = "\n".join(data)
            if name == "error":
                raise BrokenReplyError(f"it ended with the error {payload}")
            if data and payload != "[DONE]":
                yield _json(payload) if payload.startswith('{"') else _object_or_text(payload)
            name, data = "", []


def _object_or_text(payload: str) -> Json:
    return value if isinstance(value := chat.decoded(payload), dict) and value else payload


def _streamed(events: list[Json], spec: HttpHarnessSpec) -> tuple[Json, dict[str, Json]]:
    objects = [event for event in events if isinstance(event, dict)]
    if not events:
        raise BrokenReplyError("its stream had no event")
    for event in objects:
        if event.get("error") or event.get("type") == "error":
            raise BrokenReplyError(f"it ended with the error {event.get('error') or event}")
    if not objects and all(isinstance(event, str) for event in events):
        text = events[-1] if spec.stream.last else "".join(events)
        reply = chat.decoded(text) if spec.has_pointers or spec.subject == "flow" else text
        return reply, parts_of(reply, spec)
    if any(map(_is_a_models, objects)):
        try:
            reply = assembled(objects)
        except ValueError, LookupError, TypeError, AttributeError:
            raise BrokenReplyError("its stream did not reach its end") from None
        if spec.answer is None:
            reply |= {"object": "chat.completion"} if "choices" in reply else {}
            return reply, _with_own_usage(reply, parts_of(reply, spec))
    reply = {key: value for event in objects for key, value in event.items()}
    parts = parts_of(reply, spec)
    for event in objects:
        parts |= {name: found for name, found in parts_of(event, spec).items() if found not in (ABSENT, None)}
    if spec.answer is not None:
        parts["answer"] = _joined(objects, spec.answer, spec)
    return reply, parts


def _is_a_models(event: dict[str, Json]) -> bool:
    choices = event["choices"] if isinstance(event.get("choices"), list) else []
    if any(isinstance(choice, dict) and "delta" in choice for choice in choices):
        return True
    return event.get("type") in ("message_start", "response.created", "response.completed")


def _joined(events: list[dict[str, Json]], pointer: str, spec: HttpHarnessSpec) -> Json:
    def is_wanted(event: Json) -> bool:
        found = [(resolve(event, place), value) for place, value in spec.stream.where.items()]
        return all(given is not ABSENT and canonical(given) == canonical(value) for given, value in found)

    pieces = [piece for event in filter(is_wanted, events) if (piece := resolve(event, pointer)) not in (ABSENT, None)]
    if not pieces:
        return ABSENT
    if spec.stream.last or not all(isinstance(piece, str) for piece in pieces):
        return pieces[-1]
    return "".join(pieces)


def _with_own_usage(reply: Json, parts: dict[str, Json]) -> dict[str, Json]:
    """A reply in a model API's form needs no pointer for it."""
    if isinstance(reply, dict) and isinstance(reply.get("usage"), dict) and chat.messages_in(reply):
        return {"usage": reply["usage"]} | parts
    return parts
