"""Chat messages, in OpenAI's or Anthropic's form, as trace events."""

from collections import Counter, defaultdict, deque
from collections.abc import Iterator

from everdict_dagster.records.base.json import Json, as_text, load
from everdict_dagster.records.data import traces
from everdict_dagster.records.data.traces import Event

_ROLES = {
    "system": "system",
    "developer": "system",
    "user": "user",
    "human": "user",
    "assistant": "assistant",
    "ai": "assistant",
    "model": "assistant",
    "agent": "assistant",
    "tool": "tool",
    "function": "tool",
}


def role_of(message: Json) -> str | None:
    return _ROLES.get(str(message.get("role")).lower()) if isinstance(message, dict) else None


def is_conversation(value: Json) -> bool:
    """Whether a value is chat messages, and not, say, a list of people who each have a role."""
    return (
        isinstance(value, list)
        and all(role_of(item) for item in value)
        and any("content" in item or "tool_calls" in item for item in value)
    )


def text_of(content: Json) -> str:
    """The text of a message's content. Parts that are not text leave a mark such as `[image_url]`."""
    if content is None:
        return ""
    if not isinstance(content, list):
        return as_text(content)
    return "\n".join(map(_part_text, content))


def _part_text(part: Json) -> str:
    if not isinstance(part, dict):
        return as_text(part)
    for key in ("text", "refusal"):
        if isinstance(part.get(key), str):
            return str(part[key])
    is_media = str(part.get("type")).removeprefix("input_") in ("image", "image_url", "audio", "file", "document")
    return f"[{part['type']}]" if is_media else as_text(part)


def decoded(value: Json) -> Json:
    """Tool arguments often arrive as JSON inside a string."""
    if isinstance(value, str) and value.lstrip()[:1] in ("{", "["):
        try:
            return load(value)
        except ValueError:
            return value
    return value


def to_events(messages: Json, t: float = 0) -> list[Event]:
    """Raises ValueError, naming the message, if one is malformed."""
    if not isinstance(messages, list):
        raise ValueError(f"Messages must be a list, not {as_text(messages)[:60]}")
    events: list[Event] = []
    for number, message in enumerate(messages):
        role = role_of(message)
        if role is None:
            raise ValueError(f"Message {number} needs a role of system, user, assistant or tool")
        try:
            events.extend(_message_events(message, role, t))
        except (KeyError, TypeError, AttributeError) as cause:
            raise ValueError(f"Message {number} has a malformed tool call or result ({cause})") from cause
    return events


def _message_events(message: dict[str, Json], role: str, t: float) -> Iterator[Event]:
    content = message.get("content") or message.get("refusal") or message.get("content")
    if role == "tool":
        call_id = message.get("tool_call_id") or message.get("name") or ""
        failed = message.get("is_error") or message.get("error") or message.get("status") == "error"
        yield traces.tool_result(str(call_id), text_of(content), ok=not failed, t=t)
        return
    blocks = content if isinstance(content, list) else []
    others = [_block_event(block, t) for block in blocks]
    actions = [event for event in others if event]
    for call in message.get("tool_calls") or filter(None, [message.get("function_call")]):
        function = call.get("function", call)
        arguments = decoded(function.get("arguments", function.get("args")))
        actions.append(traces.tool_call(str(call.get("id") or function["name"]), function["name"], arguments, t))
    text = text_of([block for block, event in zip(blocks, others, strict=True) if not event] if blocks else content)
    yield from (event for event in actions if event["kind"] != "tool_call" and role == "user")
    if text or not actions:
        yield traces.message(role, text, t)
    yield from (event for event in actions if event["kind"] == "tool_call" or role != "user")


def _block_event(block: Json, t: float) -> Event | None:
    """The event of a content block that is not part of the message's text."""
    kind = str(block.get("type")) if isinstance(block, dict) else ""
    if kind.endswith("tool_use"):
        return traces.tool_call(str(block["id"]), block["name"], block.get("input"), t)
    if kind.endswith("tool_result"):
        output = text_of(block.get("content"))
        return traces.tool_result(str(block["tool_use_id"]), output, ok=not block.get("is_error"), t=t)
    if kind in ("thinking", "redacted_thinking", "reasoning"):
        thought = block.get("thinking") or block.get("reasoning") or block.get("text") or ""
        return {"t": t, "kind": "span", "name": "reasoning", "attributes": {"text": thought}}
    return None


def separate_reused_ids(events: list[Event]) -> None:
    """A second call with the id `a` becomes `a#2`, and results go to the calls in the order that those were made."""
    uses: Counter[str] = Counter()
    waiting: dict[str, deque[str]] = defaultdict(deque)
    for event in events:
        if event["kind"] == "tool_call":
            uses[given := event["id"]] += 1
            event["id"] = given if uses[given] == 1 else f"{given}#{uses[given]}"
            waiting[given].append(event["id"])
        elif event["kind"] == "tool_result" and waiting[event["id"]]:
            event["id"] = waiting[event["id"]].popleft()
