"""What a Python agent returned, as a run's output and the events that end its trace."""

from everdict_dagster.records.base.json import Json, as_text, frame_rows, is_frame, plain
from everdict_dagster.records.data import chat, traces
from everdict_dagster.records.data.cases import Case
from everdict_dagster.records.data.judgments import Subject
from everdict_dagster.records.data.traces import Event


def interpret(
    case: Case, returned: object, subject: Subject, recorded: list[Event], t: float
) -> tuple[Json, list[Event]]:
    """Raises TypeError for a value that is not JSON: judging its repr would give a wrong verdict."""
    try:
        result = frame_rows(returned) if is_frame(returned) else plain(returned, strict=True)
    except ValueError as cause:
        raise TypeError(f"An agent returns text, a JSON value or chat messages. {cause}") from None
    messages = _messages_in(result) if subject == "agent" else None
    if messages is None:
        return result, [traces.message("assistant", "" if result is None else as_text(result), t)]
    events = chat.to_events(_new_turns(case, messages), t)
    # The same calls may be told twice. The recorded ones have the times.
    names = {event["name"] for event in traces.of_kind(recorded, "tool_call")}
    twice = {event["id"] for event in traces.of_kind(events, "tool_call") if event["name"] in names}
    events = [event for event in events if event.get("id") not in twice]
    if traces.final_answer(events) is None:
        events.append(traces.message("assistant", "", t))
    return traces.final_answer(events), events


def _messages_in(result: Json) -> list[Json] | None:
    """Also in a model SDK's reply, and in a graph's final state."""
    if isinstance(result, dict):
        if result.get("object") == "chat.completion" and result.get("choices"):
            return [result["choices"][0]["message"]]
        result = [result] if result.get("role") == "assistant" else result.get("messages")
    if not isinstance(result, list):
        return None
    # LangChain's messages have a type where others have a role.
    messages = [{"role": turn.get("type"), **turn} if isinstance(turn, dict) else turn for turn in result]
    return messages if chat.is_conversation(messages) else None


def _new_turns(case: Case, messages: list[Json]) -> list[Json]:
    """Agents often return the whole conversation, with what they were given."""
    repeats = sum(chat.role_of(turn) == "user" and turn.get("content") == case.task for turn in case.messages)
    asked = [
        n
        for n, turn in enumerate(messages)
        if chat.role_of(turn) == "user" and chat.text_of(turn.get("content")) == case.task
    ]
    if not asked:
        return messages
    system = [turn for turn in messages[: asked[0]] if chat.role_of(turn) == "system" and turn not in case.messages]
    return system + messages[asked[min(repeats, len(asked) - 1)] + 1 :]
