"""Joining the turns of a conversation into one run."""

from dataclasses import replace

from everdict_dagster.harnesses.protocol import opening
from everdict_dagster.records.data import chat, traces
from everdict_dagster.records.data.cases import Case
from everdict_dagster.records.data.runs import Run
from everdict_dagster.records.data.traces import Event

CONVERSATION_ID, TURN = "everdict.conversation_id", "everdict.turn"
"""In the metadata of the case that an agent gets for one turn. Turns count from 1."""


def add_turn(whole: Run | None, turn: Run, asked: Case) -> Run:
    """The conversation's outcome is its last turn's. Its time is the agent's alone."""
    if whole is None:
        return turn
    before = whole.duration_ms or 0
    trace = whole.trace + [event | {"t": event["t"] + before} for event in _new_events(turn, asked, whole)]
    chat.separate_reused_ids(trace)
    earlier, latest = whole.evidence or {}, turn.evidence or {}
    evidence = earlier | latest
    if "contexts" in earlier and "contexts" in latest:
        both = earlier["contexts"], latest["contexts"]
        evidence["contexts"] = None if None in both else list(dict.fromkeys([*both[0], *both[1]]))
    return replace(turn, trace=trace, evidence=evidence or None, duration_ms=before + (turn.duration_ms or 0))


def _new_events(turn: Run, asked: Case, whole: Run) -> list[Event]:
    """Each turn's trace opens with the history, and may tell the system prompt again."""
    requests = sum(event["role"] == "user" for event in opening(asked))
    places = [place for place, event in enumerate(turn.trace) if event.get("role") == "user"][:requests]
    prompts = {event["text"] for event in traces.of_kind(whole.trace, "message") if event["role"] == "system"}
    return [
        event
        for event in turn.trace[places[-1] if places else 0 :]
        if not (event.get("role") == "system" and event.get("text") in prompts)
    ]
