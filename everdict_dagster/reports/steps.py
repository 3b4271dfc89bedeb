"""A trace as steps for people to read, and where two traces part."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from everdict_dagster.records.base.json import Json, as_text, canonical
from everdict_dagster.records.data.traces import TOOL_ERROR, Event
from everdict_dagster.reports.page import dollars, duration

_COMPARED = {
    "message": ("role", "text"),
    "tool_call": ("name", "args"),
    "tool_result": ("ok", "output"),
    "error": ("message",),
}
"""Times, ids and spans differ between any two runs."""


@dataclass
class Step:
    place: int
    """Its event's, in the trace."""
    style: str
    title: str
    body: Json
    facts: list[str] = field(default_factory=list)
    is_folded: bool = False
    """It is an aside, shown when asked for."""


def _compared(trace: list[Event]) -> list[tuple[int, bytes]]:
    return [
        (place, canonical([event["kind"], *map(event.get, _COMPARED[event["kind"]])]))
        for place, event in enumerate(trace)
        if event["kind"] in _COMPARED
    ]


def parting(trace: list[Event], other: list[Event]) -> int | None:
    """The first event of `trace` that `other` does not have in its place, or its end if only `other` goes on."""
    ours, theirs = _compared(trace), _compared(other)
    for (place, one), (_, two) in zip(ours, theirs, strict=False):
        if one != two:
            return place
    if len(ours) == len(theirs):
        return None
    return ours[len(theirs)][0] if len(ours) > len(theirs) else len(trace)


def first_other_call(trace: list[Event], other: list[Event]) -> int | None:
    """Two runs of a model soon differ in their words. Where they first act differently says more."""
    places = [place for place, event in enumerate(trace) if event["kind"] == "tool_call"]
    found = parting([trace[place] for place in places], [event for event in other if event["kind"] == "tool_call"])
    return places[found] if found is not None and found < len(places) else None


def steps_of(trace: list[Event]) -> list[Step]:
    calls: dict[str, Event] = {}
    steps = []
    for place, event in enumerate(trace):
        if event["kind"] == "tool_call":
            calls[event["id"]] = event
        step = _step(place, event, calls)
        step.facts += _facts(event, calls)
        steps.append(step)
    return steps


def _step(place: int, event: Event, calls: dict[str, Event]) -> Step:
    match event["kind"]:
        case "message":
            title = {"system": "System prompt", "user": "User"}.get(event["role"], "Agent")
            return Step(place, event["role"], title, event["text"])
        case "tool_call":
            return Step(place, "call", event["name"], event.get("args"))
        case "tool_result":
            name = event.get("name") or calls.get(event["id"], {}).get("name", "The tool")
            if not event["ok"] or TOOL_ERROR.match(event["output"]):
                return Step(place, "result error", f"{name} failed", event["output"])
            return Step(place, "result", f"{name} gave", event["output"])
        case "llm_call":
            return Step(place, "model", event["model"], None)
        case "error":
            return Step(place, "error", "Error", event["message"])
    title = next(as_text(event[key]) for key in ("name", "action", "stream", "scope", "kind") if key in event)
    body = next((event[key] for key in ("text", "message", "detail", "attributes", "ref") if event.get(key)), None)
    is_only_text = isinstance(body, dict) and list(body) == ["text"]
    return Step(place, "aside", title, body["text"] if is_only_text and body else body, is_folded=True)


def _facts(event: Event, calls: dict[str, Event]) -> Iterator[str]:
    if cost := event.get("cost"):
        yield f"{cost['inputTokens']:,} in, {cost['outputTokens']:,} out"
        yield dollars(cost["usd"]) if "usd" in cost else "price unknown"
    took = event.get("latencyMs") or event.get("durationMs")
    call = calls.get(event["id"]) if event["kind"] == "tool_result" else None
    if call and not call.get("durationMs"):
        took = event["t"] - call["t"]
    if isinstance(took, int | float) and took > 0:
        yield f"took {duration(took)}"
    if event["t"]:
        yield f"at {duration(event['t'])}"
