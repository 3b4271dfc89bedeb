"""A judged conversation as a case to replay. People judged its last answer, so that is the turn to ask again."""

from everdict_dagster.judgments.sets import recorded_calls
from everdict_dagster.records.data import chat
from everdict_dagster.records.data.cases import Case
from everdict_dagster.records.data.labels import RecordedCall
from everdict_dagster.records.data.runs import Run
from everdict_dagster.records.data.traces import USER_COST, Event


def at_last_turn(run: Run, *, is_imported: bool) -> tuple[Case, list[RecordedCall]]:
    """The case with all that was said before that turn, and the recorded calls with that turn's first."""
    case, trace = run.case, run.trace
    said = _said_in_import(run) if is_imported else _said_to_simulated_user(run)
    asked = [place for place in said if trace[place]["role"] == "user"]
    if not asked or not (earlier := [place for place in said if place < asked[-1]]):
        return case, recorded_calls(trace)
    calls = recorded_calls(trace[asked[-1] :]) + recorded_calls(trace[: asked[-1]])
    history = [{"role": trace[place]["role"], "content": trace[place]["text"]} for place in earlier]
    task = trace[asked[-1]]["text"]
    if not is_imported:
        history = [*case.conversation, *history]
    elif task.strip() == case.task.strip() and len(history) <= len(case.messages):
        return case, calls  # its dataset has the history already
    else:
        history = [*(message for message in case.messages if chat.role_of(message) == "system"), *history]
    return case.replace(task=task, messages=history, choices=[], images=[]), calls


def _is_from(role: str, event: Event) -> bool:
    return event["kind"] == "message" and event["role"] == role and bool(event["text"].strip())


def _said_in_import(run: Run) -> list[int]:
    """The places of the turns' messages. What the user said after the last answer was never answered."""
    trace = run.trace
    said = [place for place, event in enumerate(trace) if _is_from("user", event) or _is_from("assistant", event)]
    if any("spanId" in event for event in trace):  # where a later request is the agent's, to its own models
        first_call = next((place for place, event in enumerate(trace) if event["kind"] == "llm_call"), len(trace))
        tasks = [place for place in said if _is_from("user", trace[place]) and trace[place]["text"] == run.case.task]
        turn = max((place for place in tasks if place < first_call), default=min(tasks, default=-1))
        return [place for place in said if place <= turn]
    while said and trace[said[-1]]["role"] == "user":
        said.pop()
    return said


def _said_to_simulated_user(run: Run) -> list[int]:
    """Those on either side of each of its calls. An agent's other messages are between it and its models."""
    trace, said = run.trace, []
    for place in (place for place, event in enumerate(trace) if USER_COST in event):
        if asked := [later for later in range(place, len(trace)) if _is_from("user", trace[later])][:1]:
            said += [before for before in range(place) if _is_from("assistant", trace[before])][-1:] + asked
    return said
