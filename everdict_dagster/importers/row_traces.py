"""A row's task, messages, tool calls and output as a trace, and its retrieved text."""

from everdict_dagster.importers.columns import is_blank
from everdict_dagster.importers.datasets import cell_text
from everdict_dagster.importers.sent_media import media_in
from everdict_dagster.records.base.json import Json, as_text
from everdict_dagster.records.base.literals import structure_in
from everdict_dagster.records.data import chat, traces
from everdict_dagster.records.data.traces import Event


def contexts_in(cell: Json) -> list[str] | None:
    if is_blank(cell):
        return None
    value = structure_in(cell)
    return [_passage(item) for item in (value if isinstance(value, list) else [value]) if item is not None]


def _passage(item: Json) -> str:
    if isinstance(item, dict):
        texts = (item.get(key) for key in ("page_content", "pageContent", "content", "text", "context"))
        return next((text for text in texts if isinstance(text, str)), as_text(item))
    return as_text(item)


def calls_in(cell: Json) -> list[Json] | None:
    """The calls that a cell lists, or their tools' names. None if it holds something else, such as a count."""
    listed = structure_in(cell)
    if not isinstance(listed, list) or not all(isinstance(call, str | dict) for call in listed):
        return None
    return [{"name": call} if isinstance(call, str) else call for call in listed]


def says_no_call(cell: Json) -> bool:
    return is_blank(cell) or cell_text(cell).strip() == "0"


def shows_calls(fields: dict[str, Json]) -> bool:
    """Whether a tool call would be in the row, had one been made."""
    if "toolCalls" in fields:
        return says_no_call(fields["toolCalls"]) or calls_in(fields["toolCalls"]) is not None
    return not is_blank(fields.get("messages")) or bool(_replies(fields.get("output")))


def conversation_in(cell: Json) -> list[Json] | None:
    return None if is_blank(cell) else chat.messages_in(structure_in(cell))


def trace_of(fields: dict[str, Json], calls: list[Json] | None) -> tuple[list[Event], Json]:
    """The trace and the output. Raises ValueError for messages that cannot be read."""
    task, output = fields.get("task"), fields.get("output")
    trace = chat.to_events(_messages(fields))
    if not trace and not is_blank(task):
        trace = chat.to_events(conversation_in(task) or [{"role": "user", "content": cell_text(task)}])
    if replies := _replies(output):
        said = chat.to_events(replies)
        trace = said if said[: len(trace)] == trace else trace + said
        is_state = isinstance(output, dict) and "messages" in output and len(output) > 1
        output = output if is_state else None
    if calls and not traces.of_kind(trace, "tool_call"):
        answered = bool(trace) and trace[-1].get("role") == "assistant"
        before = len(trace) - 1 if answered else len(trace)
        trace[before:before] = chat.to_events([{"role": "assistant", "tool_calls": calls}])
    if len(trace) > 2:
        chat.separate_reused_ids(trace)
    answer = traces.final_answer(trace)
    if is_blank(output) and (answer is not None or "output" not in fields):
        return trace, answer
    output = "" if is_blank(output) and not isinstance(output, str) else output
    if as_text(output) != answer and not (replies and answer):
        trace.append(traces.message("assistant", as_text(output)))
    return trace, output


def _messages(fields: dict[str, Json]) -> list[Json]:
    if is_blank(cell := fields.get("messages")):
        return []
    value = structure_in(cell)
    if isinstance(value, dict):  # as Azure's `conversation` is
        value = value.get("messages", value.get("turns", value))
    if not isinstance(value, list):
        raise ValueError(f"`messages` must be a JSON list, not {as_text(value)[:60]!r}")
    return value


def media_sent(fields: dict[str, Json]) -> list[str | None]:
    asked = _messages(fields) or conversation_in(fields.get("task")) or []
    messages = (*asked, *(_replies(fields.get("output")) or ()))
    of_users = [one for one in messages if not (type(one) is dict and one.get("role") in ("assistant", "tool"))]
    return [url for message in of_users for url in media_in(message)]


def retrieved_in_messages(fields: dict[str, Json]) -> list[str] | None:
    """Azure keeps it on the assistant's messages."""
    cells = [turn["context"] for turn in _messages(fields) if isinstance(turn, dict) and "context" in turn]
    return [text for cell in cells for text in contexts_in(cell) or []] or None


def _replies(output: Json) -> list[Json] | None:
    """An output that is messages, a model's whole reply, or the tool calls of one."""
    value = structure_in(output)
    if isinstance(value, list) and value and all(isinstance(item, dict) for item in value):
        if all(item.get("type") == "function" and "arguments" in (item.get("function") or {}) for item in value):
            return [{"role": "assistant", "tool_calls": value}]
        if any(
            item.get("type") in ("tool_use", "tool-call") or item.keys() & {"toolUse", "functionCall"} for item in value
        ):
            return [{"role": "assistant", "content": value}]
    return chat.messages_in(value)
