"""Messages as frameworks write them into traces, brought to the forms that `records.chat` reads."""

from everdict_dagster.importers.traces.spans import first_of
from everdict_dagster.records.base.json import Json, as_text
from everdict_dagster.records.data import chat, traces
from everdict_dagster.records.data.chat import decoded
from everdict_dagster.records.data.chat import result_text as text_of
from everdict_dagster.records.data.traces import Event

_SYSTEM_KEYS = ("system", "system_instruction", "systemInstruction", "system_prompt", "instructions")
_HOLDERS = {
    "user": ("messages", "contents", "input", "prompt"),
    "assistant": ("choices", "candidates", "generations", "message", "messages", "output"),
}
_APPLICATION_HOLDERS = {
    "user": ("question", "query", "task", "message", "user_input", "text", "inputs", "args", "kwargs"),
    "assistant": ("answer", "final_output", "final_answer", "result", "response", "raw", "text", "content", "outputs"),
}
_CALL_TYPES = ("tool_call", "tool-call", "function_call")
_RESULT_TYPES = ("tool_call_response", "tool-result", "function_call_output")
_PART_TYPES = ("text", "tool_use", "tool_result", "thinking", "reasoning", *_CALL_TYPES, *_RESULT_TYPES)


def events_in(value: Json, role: str, *, loosely: bool = False) -> list[Event]:
    """What a request (`user`) or a reply (`assistant`) says; nothing if it is other data.

    `loosely` also looks under the names that applications give to a question and an answer.
    """
    parsed = decoded(value)
    if isinstance(parsed, str):
        return [traces.message(role, parsed)] if parsed.strip() else []
    if isinstance(parsed, dict):
        return _object_events(parsed, role, loosely)
    if not isinstance(parsed, list):
        return []
    if len(parsed) == 2 and isinstance(parsed[0], str) and chat.role_of({"role": parsed[0]}):
        return _message_events({"role": parsed[0], "content": parsed[1]}, role)
    if parsed and all(isinstance(item, dict) and item.get("type") in _PART_TYPES for item in parsed):
        return _message_events({"content": parsed}, role)
    if len(parsed) > 1 and all(isinstance(item, str) for item in parsed):
        return []
    return [event for item in parsed for event in events_in(item, role, loosely=loosely)]


def system_events(value: Json) -> list[Event]:
    value = value.get("parts", value) if isinstance(value, dict) else value
    return [traces.message("system", text)] if (text := text_of(_content(value))) else []


def _object_events(value: dict[str, Json], role: str, loosely: bool) -> list[Event]:
    if value.get("type") == "constructor" and isinstance(value.get("kwargs"), dict):  # serialised by LangChain
        class_name = str(value["id"][-1]).removesuffix("Chunk").removesuffix("Message").lower()
        return events_in({"type": class_name} | value["kwargs"], role)
    if value.get("type") in _PART_TYPES:
        return _message_events({"content": [value]}, role)
    if speaker := chat.role_of(value) or chat.role_of({"role": value.get("type")}):
        if isinstance(value.get("data"), dict):
            value = value["data"]
        return _message_events(value | {"role": speaker}, role)
    if "parts" in value or "tool_calls" in value or (value.keys() >= {"role", "content"}):
        return _message_events(value, role)
    if isinstance(value.get("content"), dict) and "parts" in value["content"]:
        return _message_events(value["content"], role)
    config = value["config"] if isinstance(value.get("config"), dict) else {}
    for key in (*_HOLDERS[role], *(_APPLICATION_HOLDERS[role] if loosely else ())):
        held = value.get(key)
        if key in ("choices", "candidates") and isinstance(held, list):
            held = held[:1]  # the others are alternatives, not later turns
        if events := events_in(held, role, loosely=loosely):
            return system_events(first_of(config | value, *_SYSTEM_KEYS)) + events
    return []


def _message_events(message: dict[str, Json], default_role: str) -> list[Event]:
    role = chat.role_of(message) or default_role
    content = _content(first_of(message, "content", "parts", "contents"))
    extra = message.get("additional_kwargs") or {}
    calls = decoded(message.get("tool_calls") or message.get("toolCalls") or extra.get("tool_calls")) or []
    if name := message.get("function_call_name"):
        calls = [{"name": name, "arguments": message.get("function_call_arguments_json")}]
    if isinstance(message.get("function_call"), dict):
        calls = [message["function_call"]]
    blocks = content if isinstance(content, list) else [{"type": "text", "text": content}] if content else []
    blocks = [*blocks, *(_call_block(call.get("tool_call", call)) for call in calls)]
    if role == "tool" and not any(str(block.get("type")).startswith("tool_") for block in blocks):
        error = message.get("error")
        blocks = [_result_block(message | {"content": content or (error and _error_text(error))})]
    plain = {"role": "user" if role == "tool" else role, "content": blocks, "refusal": message.get("refusal")}
    return [event for event in chat.to_events([plain]) if event.get("text") != ""]


def _error_text(error: Json) -> Json:
    return error.get("message", error) if isinstance(error, dict) else error


def _content(content: Json) -> list[dict[str, Json]] | str:
    """Content blocks, or text. Text is decoded only if it holds blocks: an answer may itself be JSON."""
    parts = decoded(content)
    blocks = [_block(part) for part in parts] if isinstance(parts, list) else []
    if isinstance(content, list):
        return [block or {"type": "text", "text": text_of([part])} for block, part in zip(blocks, parts, strict=True)]
    if blocks and all(blocks):
        return list(filter(None, blocks))
    return "" if content is None else as_text(content)


def _is_bare_text(part: Json) -> bool:
    return isinstance(part, dict) and list(part) == ["text"] and isinstance(part["text"], str)


def _block(part: Json) -> dict[str, Json] | None:
    """A part in Anthropic's form, or None if it is of no known kind."""
    if not isinstance(part, dict):
        return None
    part = part.get("message_content", part)
    kind = str(part.get("type"))
    if call := part if kind in _CALL_TYPES else first_of(part, "toolUse", "function_call", "functionCall"):
        return _call_block(call)
    if kind in _RESULT_TYPES:
        return _result_block(part)
    if result := first_of(part, "toolResult", "function_response", "functionResponse"):
        return _result_block(result)
    text = first_of(part, "text", "content", "reasoning", "thinking", "summary")
    if kind in ("reasoning", "thinking") or part.get("thought") is True:
        return {"type": "thinking", "thinking": text_of(text)}
    if kind == "tool_use":
        return _call_block(part)
    if kind.endswith(("tool_use", "tool_result")):
        return dict(part)
    if kind in ("blob", "uri") or part.keys() & {"inline_data", "inlineData"}:
        return {"type": "file"}
    if list(part) == ["json"]:
        return {"type": "text", "text": as_text(part["json"])}
    is_text = isinstance(text, str) and (kind.endswith("text") or _is_bare_text(part) or "thought" in part)
    return {"type": "text", "text": text} if is_text else None


def _call_id(part: dict[str, Json]) -> str:
    return str(first_of(part, "tool_call_id", "call_id", "toolCallId", "toolUseId", "id") or "")


def _call_block(call: dict[str, Json]) -> dict[str, Json]:
    named = call["function"] if isinstance(call.get("function"), dict) else call
    name = first_of(named, "name", "toolName", "function", "function_name") or "unknown"
    arguments = decoded(first_of(named, "arguments", "args", "input"))
    return {"type": "tool_use", "id": _call_id(call), "name": str(name), "input": arguments}


def _result_block(result: dict[str, Json]) -> dict[str, Json]:
    output = first_of(result, "response", "result", "output", "content")
    failed = result.get("is_error") or result.get("error") or result.get("status") == "error" or reports_error(output)
    text = text_of(_content(output) if isinstance(output, list) else output)
    return {"type": "tool_result", "tool_use_id": _call_id(result), "content": text, "is_error": bool(failed)}


def reports_error(output: Json) -> bool:
    """Whether a tool's result is flagged as a failure, as MCP and Anthropic flag them."""
    return isinstance(output, dict) and first_of(output, "isError", "is_error") is True
