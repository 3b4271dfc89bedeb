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
    messages = chat.messages_in(result) if subject == "agent" else None
    if messages is None:
        return result, [traces.message("assistant", "" if result is None else as_text(result), t)]
    events = _new_turns(case, messages, t)
    # The same calls may be told twice. The recorded ones have the times.
    names = {event["name"] for event in traces.of_kind(recorded, "tool_call")}
    twice = {event["id"] for event in traces.of_kind(events, "tool_call") if event["name"] in names}
    events = [event for event in events if event.get("id") not in twice]
    if traces.final_answer(events) is None:
        events.append(traces.message("assistant", "", t))
    return traces.final_answer(events), events


def _new_turns(case: Case, messages: list[Json], t: float) -> list[Event]:
    """Agents often return the whole conversation, with what they were given."""
    events, given = chat.to_events(messages, t), chat.to_events(case.messages, t)
    task = traces.message("user", case.task, t)
    request = traces.message("user", chat.text_of(case.conversation[-1]["content"]), t)
    asked = [n for n, event in enumerate(events) if event in (task, request)]
    if not asked:
        return events
    system = [event for event in events[: asked[0]] if event.get("role") == "system" and event not in given]
    return system + events[asked[min(given.count(task), len(asked) - 1)] + 1 :]
