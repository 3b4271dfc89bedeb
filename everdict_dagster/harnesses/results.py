"""What a Python agent returned and what was observed of it, as a run's output and trace."""

from typing import NamedTuple

from everdict_dagster.harnesses import merging, recording, result_objects, retrieved
from everdict_dagster.harnesses.protocol import opening
from everdict_dagster.harnesses.recorder import Recorder
from everdict_dagster.importers.traces import usage
from everdict_dagster.records.base.json import Json, as_text, frame_rows, is_frame, plain
from everdict_dagster.records.data import chat, traces
from everdict_dagster.records.data.cases import Case
from everdict_dagster.records.data.judgments import Subject
from everdict_dagster.records.data.runs import UNOBSERVED
from everdict_dagster.records.data.traces import Event, of_kind


class Outcome(NamedTuple):
    """The fields of a `Run`, all of them JSON."""

    output: Json
    trace: list[Event]
    evidence: dict[str, Json] | None


def outcome_of(case: Case, returned: object, subject: Subject, recorder: Recorder) -> Outcome:
    """Raises TypeError for a value that is not an answer: judging its dump would give a wrong verdict."""
    t = recorder.duration_ms
    result = None if subject == "flow" and isinstance(returned, dict) else result_objects.result_in(returned)
    output, messages, has_steps = _read_result(result) if result else _read(returned, subject)
    closing = new_turns(case, messages, t) if messages else []
    if output is _LAST_MESSAGE:
        output = traces.final_answer(closing) or ""
    answer = "" if output is None else as_text(output)
    if traces.final_answer(closing) != answer:
        closing.append(traces.message("assistant", answer, t))
    closing = merging.without_told_tools(closing, recorder.events)
    if messages and not of_kind(recorder.events, "llm_call"):
        closing = _usage_in(plain(returned) if not has_steps else messages, t) + closing
    trace = _trace(case, recorder, closing)
    if result:
        trace = _without_output_tool(trace, result.answer)
    is_observed = has_steps or _shows_work(recorder) or of_kind(closing, "tool_call")
    unobserved = {} if is_observed or recording.agent_reports_its_tools() else {UNOBSERVED: True}
    return Outcome(output, trace, retrieved.evidence_in(recorder) | unobserved or None)


def failed_trace(case: Case, error: str, recorder: Recorder) -> list[Event]:
    return _trace(case, recorder, [traces.error(error, recorder.elapsed_ms)])


_LAST_MESSAGE: Json = object()


def _read(returned: object, subject: Subject) -> tuple[Json, list[Json] | None, bool]:
    """The output, the messages, and whether they are all of the run's steps, which a lone reply is not."""
    result_objects.check_is_no_stream(returned)
    value = _json(returned)
    if subject == "flow":
        return value, None, False
    if (messages := chat.messages_in(value)) is None:
        result_objects.check_is_an_answer(returned)
        return value, None, False
    return _LAST_MESSAGE, messages, isinstance(value, list) or "messages" in value


def _read_result(result: result_objects.Result) -> tuple[Json, list[Json] | None, bool]:
    """The answer stands even if the messages cannot be read, as with an image's bytes. The run is then known only by
    what was observed."""
    try:
        messages = chat.messages_in(plain(result.messages))
        chat.to_events(messages or [])
    except ValueError:
        messages = None
    return _json(result.answer), messages, messages is not None


def _json(value: object) -> Json:
    try:
        return frame_rows(value) if is_frame(value) else plain(value, strict=True)
    except ValueError as cause:
        raise TypeError(f"An agent returns text, a JSON value or chat messages. {cause}") from None


def _usage_in(returned: Json, t: float) -> list[Event]:
    """The model calls that a reply, or the replies since the user last spoke, tell of."""
    replies = returned if isinstance(returned, list) else [returned]
    asked = [n for n, reply in enumerate(replies, 1) if chat.role_of(reply) == "user" and chat.said_in(reply)]
    return [
        usage.model_call(
            told.get("gen_ai.response.model"),
            (told.get(usage.INPUT), told.get(usage.OUTPUT)),
            told.get(usage.COST),
            (told.get(usage.CACHE_READ), told.get(usage.CACHE_WRITE)),
        )
        | {"t": t}
        for told in map(usage.in_reply, replies[max(asked, default=0) :])
        if usage.INPUT in told
    ]


def _shows_work(recorder: Recorder) -> bool:
    """An embedding, or the span of a database or a web server, says nothing of an agent's tools."""
    return any(
        event["kind"] == "tool_call"
        or (event["kind"] == "llm_call" and "embed" not in event["model"])
        or any(key.startswith(("gen_ai.", "openinference.")) for key in event.get("attributes", ()))
        for event in recorder.events
    )


def _without_output_tool(trace: list[Event], answer: object) -> list[Event]:
    """Frameworks get a structured answer by offering the model a tool, which nothing runs."""
    ids = {
        call["id"]
        for call in of_kind(trace, "tool_call")
        if call["name"] == type(answer).__name__ or call["name"].startswith("final_result")
    }
    return [event for event in trace if event.get("id") not in ids]


def _trace(case: Case, recorder: Recorder, closing: list[Event]) -> list[Event]:
    """What the models were sent and said is kept, but for the task and the answer, which have their own places."""
    start, spoken = opening(case), list(recorder.spoken)
    for told, direction in ((start, 1), (closing, -1)):
        for event in of_kind(told, "message") if spoken else []:
            said = (event["role"], event["text"].strip())
            same = [other for other in spoken[::direction] if (other["role"], other["text"].strip()) == said]
            spoken = [other for other in spoken if not same or other is not same[0]]
    return [*start, *sorted([*recorder.events, *spoken], key=lambda event: event["t"]), *closing]


def new_turns(case: Case, messages: list[Json], t: float) -> list[Event]:
    """Agents often return the whole conversation, with what they were given."""
    events, given = chat.to_events(messages, t), chat.to_events(case.messages, t)
    task = traces.message("user", case.task, t)
    request = traces.message("user", chat.text_of(case.conversation[-1]["content"]), t)
    asked = [n for n, event in enumerate(events) if event in (task, request)]
    if not asked:
        return events
    system = [event for event in events[: asked[0]] if event.get("role") == "system" and event not in given]
    return system + events[asked[min(given.count(task), len(asked) - 1)] + 1 :]
