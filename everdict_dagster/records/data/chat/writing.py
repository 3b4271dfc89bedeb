"""Writing messages in the form that a chat API takes. OpenAI and Anthropic differ in how they tell of tools."""

from collections.abc import Iterable, Iterator

from everdict_dagster.records.base.json import Json, as_text
from everdict_dagster.records.data import images, traces
from everdict_dagster.records.data.chat.messages import Message, said_in, to_events
from everdict_dagster.records.data.traces import Event

_ANTHROPIC_ONLY = ("tool_use", "tool_result", "thinking", "redacted_thinking")


def openai_messages(events: list[Event]) -> list[Message]:
    messages: list[Message] = []
    for event in events:
        if event["kind"] == "message":
            messages.append({"role": event["role"], "content": event["text"]})
        elif event["kind"] == "tool_result":
            messages.append({"role": "tool", "tool_call_id": event["id"], "content": event["output"]})
        elif event["kind"] == "tool_call":
            if not messages or messages[-1]["role"] != "assistant":
                messages.append({"role": "assistant", "content": None})
            function = {"name": event["name"], "arguments": as_text(event["args"] or {})}
            call = {"id": event["id"], "type": "function", "function": function}
            messages[-1].setdefault("tool_calls", []).append(call)
    return messages


def for_openai(turns: Iterable[Message]) -> Iterator[Message]:
    """Turns that it takes stay as they are."""
    for turn in turns:
        parts = turn["content"] if isinstance(turn.get("content"), list) else ()
        if not any(isinstance(part, dict) and part.get("type") in _ANTHROPIC_ONLY for part in parts):
            yield images.rewritten(turn, images.openai_part)
        elif urls := images.urls_in([turn]):
            yield from openai_messages(traces.of_kind(to_events([turn]), "tool_result"))
            yield images.user_turn(said_in(turn), urls)
        else:
            yield from openai_messages(to_events([turn]))


def for_anthropic(turns: Iterable[Message]) -> list[Message]:
    """Turns that it takes stay as they are. The results of one turn's calls must come in one message."""
    written: list[Message] = []
    results: list[Json] = []
    for turn in turns:
        if turn.get("role") in ("tool", "function"):
            if not results:
                written.append({"role": "user", "content": results})
            results += _blocks(turn)
            continue
        results = []
        if turn.get("tool_calls") or turn.get("function_call"):
            written.append({"role": "assistant", "content": list(_blocks(turn))})
        else:  # it refuses keys that it does not know, such as `name`
            known = {key: value for key, value in turn.items() if key in ("role", "content")}
            written.append(images.rewritten(known, images.anthropic_part))
    return written


def _blocks(turn: Message) -> Iterator[Json]:
    for event in to_events([turn]):
        if event["kind"] == "message" and event["text"].strip():
            yield {"type": "text", "text": event["text"]}
        elif event["kind"] == "tool_call":
            given = event["args"] or {}
            arguments = given if isinstance(given, dict) else {"input": given}
            yield {"type": "tool_use", "id": event["id"], "name": event["name"], "input": arguments}
        elif event["kind"] == "tool_result":
            yield {"type": "tool_result", "tool_use_id": event["id"], "content": event["output"]}
