"""Finding the messages in a span's input or output, for `records.data.chat` to read."""

import re

from everdict_dagster.importers.sent_media import MEDIA, media_in
from everdict_dagster.importers.traces.spans import MALFORMED, present
from everdict_dagster.records.base.json import Json, as_text, first_of
from everdict_dagster.records.data import chat, traces
from everdict_dagster.records.data.chat import decoded
from everdict_dagster.records.data.traces import Event

UNREAD = "unread"

_SYSTEM_KEYS = ("system", "system_instruction", "systemInstruction", "system_prompt", "instructions")
_HOLDERS = {
    "user": ("messages", "contents", "input", "prompt", "prompts"),
    "assistant": ("choices", "candidates", "generations", "message", "messages", "output", "steps"),
}
_APPLICATION_HOLDERS = {
    "user": ("question", "query", "task", "message", "user_input", "user_message", "text", "inputs", "args", "kwargs"),
    "assistant": ("answer", "final_output", "final_answer", "result", "response", "raw", "text", "content", "outputs"),
}
_GENERATION_KEYS = {"finish_reason", "finishReason", "generation_info", "toolCalls"}
_MEDIA_MARK = re.compile(r"\[[\w-]+\]")


def unread(what: str, value: Json = None) -> Event:
    """Stands in a trace for what was not understood. An import warns of each."""
    return {"t": 0, "kind": "span", "name": UNREAD, "attributes": {"what": what, "value": value}}


def events_in(value: Json, role: str, *, loosely: bool = False) -> list[Event]:
    """What a request (`user`) or a reply (`assistant`) says; nothing if it is other data.

    `loosely` also looks under the names that applications give to a question and an answer.
    """
    return [event for event in _found(value, role, loosely) if event.get("text") != ""]


def holds_messages(value: Json, role: str) -> bool:
    """Even if they say nothing."""
    return bool(_found(value, role, loosely=False))


def _found(value: Json, role: str, loosely: bool) -> list[Event]:
    parsed = decoded(value)
    if isinstance(parsed, str):
        return [traces.message(role, parsed)] if parsed.strip() else []
    if message := _as_message(parsed, role):
        return _message_events(message)
    if isinstance(parsed, dict):
        return _held_events(parsed, role, loosely)
    if not isinstance(parsed, list) or (len(parsed) > 1 and all(isinstance(item, str) for item in parsed)):
        return []
    if parsed and all(map(_is_alternative, parsed)):
        parsed = parsed[:1]
    is_conversation = any(map(chat.is_message, parsed))
    events: list[Event] = []
    for item in parsed:
        said = _found(item, role, loosely)
        is_strange = is_conversation and not said and isinstance(item, dict) and item
        events += _message_events(item) if is_strange else said
    return events


def _is_alternative(item: Json) -> bool:
    """One of a model's choices, which are not turns of a conversation."""
    return isinstance(item, dict) and "message" in item and bool(item.keys() & {"index", "generation_info"})


def system_events(value: Json) -> list[Event]:
    content = value.get("parts", value) if isinstance(value, dict) else value
    return events_in({"role": "system", "content": content}, "system")


def _as_message(value: Json, role: str) -> dict[str, Json] | None:
    """A span may leave out the role, or hold only a message's parts."""
    keys = present(value).keys() if isinstance(value, dict) else set()
    if ("parts" in keys or keys >= {"content", "tool_calls"}) and not keys & {"role", "type", "kind"}:
        return dict(value) | {"role": role}
    if (message := chat.unwrapped(value)) and (chat.role_of(message) or message.keys() & {"content", "parts"}):
        return message
    parts = value if isinstance(value, list) else [value]
    if _are_parts(parts) and all("type" in part and not chat.unwrapped(part) for part in parts):
        return {"role": role, "content": parts}
    return None


def _are_parts(value: Json) -> bool:
    """Media alone prove nothing: an answer may be a list of files."""
    if not (isinstance(value, list) and all(chat.is_part(part) and part for part in value)):
        return False
    return any("text" in part or not _is_media(part) for part in value)


def _is_media(part: Json) -> bool:
    try:
        return bool(_MEDIA_MARK.fullmatch(chat.text_of([part])))
    except MALFORMED:
        return False


def _held_events(value: dict[str, Json], role: str, loosely: bool) -> list[Event]:
    if value.get("type") == "constructor" and isinstance(value.get("kwargs"), dict):  # serialised by LangChain
        return _found(value["kwargs"], role, loosely)
    if isinstance(value.get("content"), dict) and "parts" in value["content"]:
        return _found(value["content"], role, loosely=False)
    if role == "user":
        config = value["config"] if isinstance(value.get("config"), dict) else {}
        asked = _first_held(value, role, loosely)
        return system_events(first_of(config | value, *_SYSTEM_KEYS)) + asked if asked else []
    if isinstance(value.get("response"), dict) and (turns := _found(value["response"], role, loosely=False)):
        return turns
    if value.get("object") is not None and value.keys() & {"finishReason", "providerMetadata"}:  # Vercel's
        return [traces.message(role, as_text(value["object"]))]
    said, calls = _first_held(value, role, loosely), decoded(first_of(value, "tool_calls", "toolCalls"))
    if isinstance(calls, list) and calls and not traces.of_kind(said, "tool_call"):
        return said + _message_events({"role": role, "tool_calls": calls})
    return said


def _first_held(value: dict[str, Json], role: str, loosely: bool) -> list[Event]:
    keys = [*_HOLDERS[role], *(_APPLICATION_HOLDERS[role] if loosely else ())]
    if value.keys() & _GENERATION_KEYS:
        keys += ["content", "text"]
    for key in keys:
        held = value.get(key)
        if key in ("choices", "candidates", "generations") and isinstance(held, list):
            held = held[:1]  # the others are alternatives, not later turns
        if key == "steps" and not (isinstance(held, list) and all(map(_is_generation, held))):
            continue
        if events := _found(held, role, loosely):
            return events
    return []


def _is_generation(value: Json) -> bool:
    return isinstance(value, dict) and not _GENERATION_KEYS.isdisjoint(value)


def _message_events(message: dict[str, Json]) -> list[Event]:
    problems: list[str] = []
    try:
        events = chat.to_events([whole := _unflattened(message)], report=problems.append)
    except ValueError as cause:
        return [unread(f"Messages that are not read, for {cause.__cause__!r} in a tool call or result", message)]
    for event in events:
        if event.get("role") == "user" and (media := media_in(whole)):
            event[MEDIA] = media
        if "id" in event and event["id"] == event.get("name"):
            event["id"] = ""  # the call has none, and other spans may know it
    return events + [unread(f"Messages not read in full, since they have {problem}") for problem in problems]


def _unflattened(message: dict[str, Json]) -> dict[str, Json]:
    """Undoes what instrumentations do to fit a message into attributes."""
    message = dict(message)
    if isinstance(contents := message.get("contents"), list):  # OpenInference
        message["content"] = message.get("content") or list(map(_openinference_part, contents))
    if name := message.get("function_call_name"):
        message["function_call"] = {"name": name, "arguments": message.get("function_call_arguments_json")}
    if message.get("role") == "tool" and "type" not in message and not first_of(message, "tool_call_id", "toolCallId"):
        message["tool_call_id"] = message.get("id")  # as in OpenTelemetry's events
    if _are_parts(parts := decoded(message.get("content"))):
        message["content"] = parts  # other JSON stays text: it may be the answer
    return message


def _openinference_part(part: Json) -> Json:
    if not isinstance(part, dict):
        return part
    if "tool_call" in part:
        return {"type": "tool_call", "tool_call": part["tool_call"]}
    content = part.get("message_content", part)
    if isinstance(content.get("image"), dict) and "image" in content["image"]:
        return {"type": "image", "image": content["image"]["image"]}
    return {"type": "text"} | content if "text" in content else content
