"""Finding the messages in a span's input or output, for `records.data.chat` to read."""

from everdict_dagster.importers.traces.spans import first_of, present
from everdict_dagster.records.base.json import Json
from everdict_dagster.records.data import chat, traces
from everdict_dagster.records.data.chat import decoded
from everdict_dagster.records.data.traces import Event

UNREAD = "unread"

_SYSTEM_KEYS = ("system", "system_instruction", "systemInstruction", "system_prompt", "instructions")
_HOLDERS = {
    "user": ("messages", "contents", "input", "prompt", "prompts"),
    "assistant": ("choices", "candidates", "generations", "message", "messages", "output"),
}
_APPLICATION_HOLDERS = {
    "user": ("question", "query", "task", "message", "user_input", "user_message", "text", "inputs", "args", "kwargs"),
    "assistant": ("answer", "final_output", "final_answer", "result", "response", "raw", "text", "content", "outputs"),
}
_ALTERNATIVE_KEYS = {"finish_reason", "finishReason", "generation_info"}


def unread(what: str, value: Json = None) -> Event:
    """Stands in a trace for what was not understood. An import warns of each."""
    return {"t": 0, "kind": "span", "name": UNREAD, "attributes": {"what": what, "value": value}}


def events_in(value: Json, role: str, *, loosely: bool = False) -> list[Event]:
    """What a request (`user`) or a reply (`assistant`) says; nothing if it is other data.

    `loosely` also looks under the names that applications give to a question and an answer.
    """
    parsed = decoded(value)
    if isinstance(parsed, str):
        return [traces.message(role, parsed)] if parsed.strip() else []
    if message := _as_message(parsed, role):
        return _message_events(message)
    if isinstance(parsed, dict):
        return _held_events(parsed, role, loosely)
    if not isinstance(parsed, list) or (len(parsed) > 1 and all(isinstance(item, str) for item in parsed)):
        return []
    if parsed and all(isinstance(item, dict) and "index" in item and "message" in item for item in parsed):
        parsed = parsed[:1]  # choices without their completion
    each = [events_in(item, role, loosely=loosely) for item in parsed]
    if any(map(chat.is_message, parsed)):
        strange = (item for item in parsed if isinstance(item, dict) and item and not _as_message(item, role))
        each += [_message_events(item) for item in strange if not events_in(item, role, loosely=loosely)]
    return [event for events in each for event in events]


def system_events(value: Json) -> list[Event]:
    content = value.get("parts", value) if isinstance(value, dict) else value
    return _message_events({"role": "system", "content": content}) if content else []


def _as_message(value: Json, role: str) -> dict[str, Json] | None:
    """A span may leave out the role, or hold only a message's parts."""
    keys = present(value).keys() if isinstance(value, dict) else set()
    if keys & {"parts", "tool_calls"} and not keys & {"role", "type", "kind"}:
        return dict(value) | {"role": role}
    if (message := chat.unwrapped(value)) and (chat.role_of(message) or message.keys() & {"content", "parts"}):
        return message
    parts = value if isinstance(value, list) else [value]
    if parts and all(_is_typed_part(part) and not chat.unwrapped(part) for part in parts):
        return {"role": role, "content": parts}
    return None


def _is_typed_part(value: Json) -> bool:
    return chat.is_part(value) and "type" in value


def _held_events(value: dict[str, Json], role: str, loosely: bool) -> list[Event]:
    if value.get("type") == "constructor" and isinstance(value.get("kwargs"), dict):  # serialised by LangChain
        return events_in(value["kwargs"], role, loosely=loosely)
    if isinstance(value.get("content"), dict) and "parts" in value["content"]:
        return events_in(value["content"], role)
    config = value["config"] if isinstance(value.get("config"), dict) else {}
    keys = [*_HOLDERS[role], *(_APPLICATION_HOLDERS[role] if loosely else ())]
    if value.keys() & _ALTERNATIVE_KEYS:
        keys += ["text", "content"]
    for key in keys:
        held = value.get(key)
        if key in ("choices", "candidates", "generations") and isinstance(held, list):
            held = held[:1]  # the others are alternatives, not later turns
        if events := events_in(held, role, loosely=loosely):
            return system_events(first_of(config | value, *_SYSTEM_KEYS) if role == "user" else None) + events
    return []


def _message_events(message: dict[str, Json]) -> list[Event]:
    problems: list[str] = []
    events = chat.to_events([_unflattened(message)], report=problems.append)
    for event in events:
        if "id" in event and event["id"] == event.get("name"):
            event["id"] = ""  # the call has none, and other spans may know it
    said = [event for event in events if event.get("text") != ""]
    return said + [unread(f"Messages that have {problem}, which is not read") for problem in problems]


def _unflattened(message: dict[str, Json]) -> dict[str, Json]:
    """Undoes what instrumentations do to fit a message into attributes."""
    message = dict(message)
    if isinstance(contents := message.get("contents"), list):  # OpenInference
        message["content"] = message.get("content") or list(map(_openinference_part, contents))
    if name := message.get("function_call_name"):
        message["function_call"] = {"name": name, "arguments": message.get("function_call_arguments_json")}
    if message.get("role") == "tool" and "type" not in message and not first_of(message, "tool_call_id", "toolCallId"):
        message["tool_call_id"] = message.get("id")  # as in OpenTelemetry's events
    parts = decoded(message.get("content"))
    if isinstance(parts, list) and parts and all(chat.is_part(part) and part for part in parts):
        message["content"] = parts  # other JSON stays text: it may be the answer
    return message


def _openinference_part(part: Json) -> Json:
    if not isinstance(part, dict):
        return part
    if "tool_call" in part:
        return {"type": "tool_call", "tool_call": part["tool_call"]}
    content = part.get("message_content", part)
    return {"type": "text"} | content if "text" in content else content
