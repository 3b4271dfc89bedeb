"""Trajectories in the Agent Trajectory Interchange Format."""

from collections.abc import Iterator

from everdict_dagster.importers.recorded import Recorded
from everdict_dagster.importers.traces.runs import Notes, run_of
from everdict_dagster.importers.traces.spans import milliseconds, nanoseconds
from everdict_dagster.importers.traces.usage import model_call
from everdict_dagster.records.base.json import Json, first_of
from everdict_dagster.records.data import chat, traces
from everdict_dagster.records.data.traces import Event


def recognises(document: dict[str, Json]) -> bool:
    return str(document.get("schema_version")).upper().startswith("ATIF")


def read(place: str, document: dict[str, Json], notes: Notes) -> Iterator[Recorded]:
    model = (document.get("agent") or {}).get("model_name")
    times = [nanoseconds(step.get("timestamp")) for step in document["steps"]]
    start, t = next(filter(None, times), 0), 0
    events: list[Event] = []
    for step, time in zip(document["steps"], times, strict=True):
        t = max(t, milliseconds(time - start))
        events += [event | {"t": t} for event in _step_events(step, model)]
    totals = document.get("final_metrics") or {}
    if not traces.of_kind(events, "llm_call") and "cost" in (call := _model_call(model, totals, "total_")):
        events.append(call | {"t": t})
    for trajectory in document.get("subagent_trajectories") or []:
        events.append({"t": t, "kind": "span", "name": "subagent", "attributes": trajectory})
    if document.get("continued_trajectory_ref"):
        notes["ATIF trajectories that go on in another file, which is not followed"] += 1
    case_id = (document.get("extra") or {}).get("everdict.case_id")
    run = run_of(case_id or first_of(document, "trajectory_id", "session_id") or place.rpartition("/")[2], events)
    run.duration_ms = t or None
    yield Recorded(place, run, has_case_id=bool(case_id))


def _model_call(model: Json, metrics: dict[str, Json], prefix: str = "") -> Event:
    sent, received, usd, cached = (
        metrics.get(prefix + name) for name in ("prompt_tokens", "completion_tokens", "cost_usd", "cached_tokens")
    )
    return model_call(model, (sent, received), usd, (cached, 0))


def _step_events(step: dict[str, Json], model: Json) -> Iterator[Event]:
    if (role := chat.role_of({"role": step["source"]})) in (None, "tool"):
        raise ValueError(f"the source of step {step.get('step_id')} is not system, user or agent")
    if step.get("metrics"):
        yield _model_call(step.get("model_name") or model, step["metrics"])
    if thought := step.get("reasoning_content"):
        yield {"kind": "span", "name": "reasoning", "attributes": {"text": thought}}
    if text := chat.text_of(step.get("message")):
        yield traces.message(str(role), text)
    calls = step.get("tool_calls") or []
    for call in calls:
        yield traces.tool_call(str(call["tool_call_id"]), call["function_name"], chat.decoded(call.get("arguments")))
    results = (step.get("observation") or {}).get("results") or []
    for number, result in enumerate(results):
        in_order = calls[number]["tool_call_id"] if len(calls) == len(results) else None
        if call_id := result.get("source_call_id") or in_order:
            failed = chat.reports_error(result) or chat.reports_error(result.get("extra"))
            yield traces.tool_result(str(call_id), chat.result_text(result.get("content")), ok=not failed)
        elif result.get("content") is not None:
            yield {"kind": "env_action", "action": "observation", "detail": chat.result_text(result["content"])}
        if references := result.get("subagent_trajectory_ref"):
            yield {"kind": "span", "name": "subagent", "attributes": {"trajectories": references}}
