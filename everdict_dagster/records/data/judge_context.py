"""The context that judge code reads, in the form that scripts written for Everdict expect."""

from everdict_dagster.records.base.json import Json
from everdict_dagster.records.data.cases import DEFAULT_TIMEOUT_SEC
from everdict_dagster.records.data.runs import UNOBSERVED, Run
from everdict_dagster.records.data.traces import Event


def judge_context(run: Run) -> dict[str, Json]:
    defaults = {"env": {"kind": "prompt"}, "graders": [], "timeoutSec": DEFAULT_TIMEOUT_SEC, "tags": []}
    context = {
        "case": defaults | run.case.to_json(),
        "trace": [_wire_event(event) for event in judged_events(run.trace)],
        "snapshot": run.snapshot or {"kind": "prompt", "output": ""},
    }
    if evidence := {key: value for key, value in (run.evidence or {}).items() if key != UNOBSERVED}:
        context["evidence"] = evidence
    if run.output is not None:
        context["output"] = run.output
    return context


def judged_events(trace: list[Event]) -> list[Event]:
    """A judge sees what the agent did, not the infrastructure or another judge."""
    return [
        event
        for event in trace
        if event["kind"] != "infra" and not (event["kind"] == "span" and event["name"].startswith("judge:"))
    ]


def _wire_event(event: Event) -> Event:
    if event["kind"] == "message" and event["role"] == "system":
        return {"t": event["t"], "kind": "span", "name": "system_prompt", "attributes": {"text": event["text"]}}
    if event["kind"] == "llm_call" and "usd" not in event.get("cost", {"usd": None}):
        # A wire `cost` must have `usd`, and a made-up 0 would read as free.
        return {("usage" if key == "cost" else key): value for key, value in event.items()}
    return event
