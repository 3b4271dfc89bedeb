"""Whole messages: who speaks, where the content is, and the order of the events that it becomes."""

from collections.abc import Callable, Iterator

from everdict_dagster.records.base.json import Json, as_text, first_of
from everdict_dagster.records.data import traces
from everdict_dagster.records.data.chat.calls import call_event, decoded, name_results
from everdict_dagster.records.data.chat.parts import (
    Piece,
    UnknownFormError,
    is_part,
    pieces_of,
    reasoning_event,
    result_event,
    result_text,
    text_of,
)
from everdict_dagster.records.data.traces import Event

Message = dict[str, Json]
type Report = Callable[[str], None]

_ROLES = {
    **dict.fromkeys(("system", "developer"), "system"),
    **dict.fromkeys(("user", "human"), "user"),
    **dict.fromkeys(("assistant", "ai", "model", "agent", "gpt"), "assistant"),
    **dict.fromkeys(("tool", "function"), "tool"),
}
_CALL_KEYS = ("tool_calls", "toolCalls", "tools_called", "toolsCalled")
_BODY_KEYS = frozenset({"content", "parts", "function_call", "toolInvocations", *_CALL_KEYS})
_PLAIN_KEYS = frozenset({"role", "content", "name", "tool_calls", "tool_call_id"})
_PYDANTIC_AI_ROLES = {"request": "user", "response": "assistant"}


def unwrapped(value: Json) -> Message | None:
    """A message of any format with its speaker under `role`, known or not. None if the value is no message."""
    if isinstance(value, list) and len(value) == 2 and isinstance(value[0], str) and value[0].lower() in _ROLES:
        return {"role": value[0], "content": value[1]} if isinstance(value[1], str | list) else None
    if not isinstance(value, dict):
        return None
    if value.get("role") is not None:
        return value
    if isinstance(value.get("kwargs"), dict) and isinstance(value.get("id"), list) and value["id"]:
        return _from_langchain(value["id"][-1], value["kwargs"])
    kind = value.get("type")
    if isinstance(kind, str) and isinstance(value.get("data"), dict) and "content" in value["data"]:
        return _from_langchain(kind, value["data"])
    if isinstance(kind, str) and _is_item(value):
        return {"role": "tool" if kind.endswith("_output") else "assistant", "parts": [value]}
    if isinstance(kind, str) and value.keys() & _BODY_KEYS:
        return _from_langchain(kind, value)
    if isinstance(value.get("parts"), list):  # Gemini leaves out the role of a user
        return value | {"role": _PYDANTIC_AI_ROLES.get(str(value.get("kind")), value.get("kind") or "user")}
    if value.keys() >= {"from", "value"}:  # ShareGPT
        return {"role": value["from"], "content": value["value"]}
    return None


def _from_langchain(kind: Json, fields: Message) -> Message | None:
    role = fields.get("role") or str(kind).lower().removesuffix("chunk").removesuffix("message")
    return fields | {"role": role} if fields.get("role") or role in _ROLES else None


def _is_item(value: Message) -> bool:
    """Responses puts calls, results and reasoning beside the messages."""
    if value["type"] == "reasoning":
        return "summary" in value
    kind = value["type"]
    return ("_call" in kind or kind.startswith(("mcp_", "tool_search", "compaction"))) and is_part(value)


def role_of(message: Json) -> str | None:
    """`system`, `user`, `assistant` or `tool`."""
    found = unwrapped(message)
    return _ROLES.get(str(found["role"]).lower()) if found else None


def is_message(value: Json) -> bool:
    """Whether it has a known speaker and something said, and is not, say, a person who has a role."""
    found = unwrapped(value)
    return found is not None and role_of(found) is not None and not _BODY_KEYS.isdisjoint(found)


def is_conversation(value: Json) -> bool:
    """One real message is enough, so that a strange one beside it is refused and the list is not taken for data."""
    return (
        isinstance(value, list)
        and any(map(is_message, value))
        and all(isinstance(item, dict) or is_message(item) for item in value)
    )


def messages_in(value: Json) -> list[Json] | None:
    """The messages of a list, of a model's reply, or of an object that holds them, such as a graph's state."""
    if isinstance(value, dict):
        if value.get("object") == "chat.completion" and value.get("choices"):
            value = [value["choices"][0].get("message")]
        elif value.get("object") == "response":
            value = value.get("output")
        elif isinstance(value.get("candidates"), list) and value["candidates"]:
            first = value["candidates"][0]
            content = first.get("content") if isinstance(first, dict) else None
            value = [content | {"role": "model"}] if isinstance(content, dict) and "parts" in content else None
        elif "stopReason" in value and isinstance(value.get("output"), dict):
            value = [value["output"].get("message")]
        elif role_of(value) == "assistant":
            value = [value]
        else:
            value = value.get("messages")
    return value if is_conversation(value) else None


def said_in(message: Json) -> str:
    """The text of a message, without its reasoning, tool calls or results."""
    role = role_of(message)
    return "\n".join(
        event["text"] for event in traces.of_kind(to_events([message]), "message") if event["role"] == role
    )


def to_events(messages: Json, t: float = 0, *, report: Report | None = None) -> list[Event]:
    """Raises ValueError, naming the message, if one is malformed or of an unknown form.

    With `report`, an unknown role or part is described to it and left out, and the rest is read.
    """
    if not isinstance(messages, list):
        raise ValueError(f"Messages must be a list, not {as_text(messages)[:60]}")
    events: list[Event] = []
    for number, message in enumerate(messages):
        try:
            events += _plain_events(message) or _message_events(message, report, is_first=number == 0)
        except UnknownFormError as cause:
            if report is None:
                raise UnknownFormError(f"Message {number} has {cause}") from None
            report(str(cause))
        except (KeyError, TypeError, AttributeError) as cause:
            raise ValueError(f"Message {number} has a malformed tool call or result ({cause})") from cause
    for event in events:
        event["t"] = t
    name_results(events)
    return events


def _plain_events(message: Json) -> list[Event]:
    """Most messages are in OpenAI's form, with text and nothing else to look for. Any other gives no events."""
    if type(message) is not dict or not message.keys() <= _PLAIN_KEYS:
        return []
    role, text, calls = message.get("role"), message.get("content"), message.get("tool_calls")
    if not (text is None or type(text) is str):
        return []
    if role == "tool":
        name = str(message.get("name") or "")
        result = traces.tool_result(str(message.get("tool_call_id") or name), text or "")
        return [result | {"name": name} if name else result]
    if role not in ("system", "user", "assistant") or not (
        calls is None or (role == "assistant" and type(calls) is list)
    ):
        return []
    events = [traces.message(role, text)] if text else []
    for call in calls or ():
        events += _events_of_call(call)
    return events


def _message_events(given: Json, report: Report | None, *, is_first: bool) -> Iterator[Event]:
    message, role = unwrapped(given), role_of(given)
    if message is None or role is None:
        raise UnknownFormError(f"{_speaker(message or given)}, and needs a role of system, user, assistant or tool")
    if is_first and message.get("kind") == "request" and message.get("instructions"):
        yield traces.message("system", text_of(message["instructions"]))
    if role == "tool" and not _holds_results(message):
        yield result_event(message | {"id": None}, first_of(message, "content", "parts"))
        return
    pieces: list[Piece] = []
    for part in _parts_of(message):
        if isinstance(part, dict) and part.get("part_kind") == "system-prompt":
            yield traces.message("system", text_of(part["content"]))
            continue
        try:
            pieces += pieces_of(part)
        except UnknownFormError as cause:
            if report is None:
                raise
            report(str(cause))
    yield from _reasoning_beside(message, pieces)
    pieces = _with_calls(pieces, message)
    if not any(pieces) and role != "tool" and not (message.get("parts") or message.get("content")):
        yield traces.message(role, "")
    for step in _steps(pieces):
        yield from _in_order(step, "user" if role == "tool" else role)


def _reasoning_beside(message: Message, pieces: list[Piece]) -> Iterator[Event]:
    """OpenAI-compatible servers put it in a field of its own, which some clients repeat as a part."""
    fields = (message.get("additional_kwargs") or {}) | message
    thought = first_of(fields, "reasoning_content", "reasoning")
    is_repeated = any(isinstance(piece, dict) and piece["kind"] == "span" for piece in pieces)
    if thought and isinstance(thought, str) and role_of(message) == "assistant" and not is_repeated:
        yield reasoning_event(thought)


def _speaker(message: Json) -> str:
    for key in ("role", "type"):
        if isinstance(message, dict) and message.get(key) is not None:
            return f"the unknown {key} {as_text(message[key])[:60]!r}"
    return "no role"


def _holds_results(message: Message) -> bool:
    """A tool's message is one result, or, in Vercel's and Gemini's forms, holds results that have their own ids."""
    parts = first_of(message, "content", "parts")
    if not isinstance(parts, list) or not any(map(is_part, parts)):
        return False
    kinds = [str(part.get("type")) for part in parts if is_part(part)]
    return "parts" in message or any(kind.startswith(("tool-", "tool_result", "tool_call_")) for kind in kinds)


def _parts_of(message: Message) -> Iterator[Json]:
    content = message.get("parts") or message.get("content") or message.get("refusal") or message.get("content")
    if content is None and isinstance(message.get("audio"), dict):
        content = message["audio"].get("transcript") or "[audio]"
    if isinstance(content, dict) and isinstance(content.get("parts"), list):
        content = content["parts"]
    if content is None and not message.keys() & _BODY_KEYS and (keys := message.keys() & {"text", "message", "value"}):
        raise UnknownFormError(f"its text under {min(keys)!r}, not under 'content'")
    if not message.get("parts"):
        yield from (
            {"type": "tool-invocation", "toolInvocation": call} for call in message.get("toolInvocations") or []
        )
    if not isinstance(content, list):
        # An object is a structured answer, unless it is plainly one part.
        keys = set(content) if isinstance(content, dict) else set()
        is_one_part = "type" in keys and keys & {"text", "name", "toolName"} and is_part(content)
        yield content if is_one_part else text_of(content)
        return
    for part in content:
        if isinstance(part, dict) and part.get("part_kind") == "user-prompt":
            yield from part["content"] if isinstance(part["content"], list) else [part["content"]]
        elif isinstance(part, dict) and part.get("type") == "tool_result" and message.get("tool_call_id"):
            yield {"tool_call_id": message["tool_call_id"]} | part  # Azure has the id on the message
        else:
            yield part


def _with_calls(pieces: list[Piece], message: Message) -> list[Piece]:
    """Adds the calls listed beside the content. LangChain has each in up to three places."""
    extra = message.get("additional_kwargs") or {}
    listed = [*(decoded(first_of(message, *_CALL_KEYS)) or []), *(message.get("invalid_tool_calls") or [])]
    legacy = message.get("function_call") or extra.get("function_call")
    listed = listed or extra.get("tool_calls") or ([legacy] if legacy else [])
    told = {piece["id"] for piece in pieces if isinstance(piece, dict) and piece["kind"] == "tool_call"}
    added: list[Piece] = []
    for call in listed:
        if (events := _events_of_call(call))[0]["id"] not in told:
            added += events
    if first_of(message, "tools_called", "toolsCalled"):  # they led to the turn's text
        return [*added, None, *pieces]
    return pieces + added


def _events_of_call(call: Json) -> list[Event]:
    event = call_event(call)
    if call.get("output") is None:
        return [event]
    return [event, traces.tool_result(event["id"], result_text(call["output"]))]  # as DeepEval's hold their results


def _steps(pieces: list[Piece]) -> Iterator[list[str | Event]]:
    step: list[str | Event] = []
    for piece in pieces:
        if piece is None:
            yield step
            step = []
        else:
            step.append(piece)
    yield step


def _in_order(step: list[str | Event], role: str) -> Iterator[Event]:
    """The results that a user's message brings come before its text. All else comes after."""
    events = [piece for piece in step if isinstance(piece, dict)]
    yield from (event for event in events if event["kind"] != "tool_call" and role == "user")
    if text := "\n".join(piece for piece in step if isinstance(piece, str)):
        yield traces.message(role, text)
    yield from (event for event in events if event["kind"] == "tool_call" or role != "user")
