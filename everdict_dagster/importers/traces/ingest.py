"""Everdict's ingest body, or one of its traces alone."""

import math
from collections.abc import Iterator
from typing import get_args

from everdict_dagster.importers.recorded import Recorded
from everdict_dagster.importers.run_tables import trial_number
from everdict_dagster.importers.tables import Row
from everdict_dagster.importers.traces.runs import Notes, end_with, run_of
from everdict_dagster.records.base.errors import InputError
from everdict_dagster.records.base.json import Json, as_text
from everdict_dagster.records.data.scores import Reason, Score
from everdict_dagster.records.data.traces import Event, checked_event


def recognises(document: dict[str, Json]) -> bool:
    listed = document.get("traces")
    first = listed[0] if isinstance(listed, list) and listed else document
    return isinstance(first, dict) and "caseId" in first and isinstance(first.get("trace"), list)


def read(place: str, document: dict[str, Json], notes: Notes) -> Iterator[Recorded]:
    if "traces" not in document:
        yield _recorded(place, document)
        return
    if any(document.get(key) for key in ("dataset", "harness", "judges")):
        notes["Ingest bodies whose `dataset`, `harness` and `judges` give way to the suite's"] += 1
    for number, entry in enumerate(document["traces"], 1):
        yield _recorded(f"{place}, trace {number}", entry)


def _recorded(place: str, entry: dict[str, Json]) -> Recorded:
    events = list(_events(place, entry["trace"]))
    times = [event["t"] for event in events]
    start = min(times, default=0)
    if start > 10**11:  # milliseconds since 1970, not since the run began
        events = [event | {"t": event["t"] - start} for event in events]
    run = run_of(entry["caseId"], events)
    run.duration_ms = max(times, default=0) - start or None
    run.snapshot = entry.get("snapshot") or {"kind": "repo", "diff": "", "changedFiles": [], "headSha": "ingested"}
    run.evidence = entry.get("evidence") or None
    evidence = run.evidence or {}
    if not all(isinstance(part, dict) for part in (run.snapshot, evidence)) or not isinstance(
        evidence.get("custom", {}), dict
    ):
        raise InputError(f"{place}: `snapshot`, `evidence` and `evidence.custom` must be objects.")
    if answer := evidence.get("finalAnswer"):
        end_with(run, as_text(answer))
    if run.output is None:
        run.output = run.snapshot.get("output")
    if failure := entry.get("failure"):
        run.status = "failed" if failure.get("class") == "agent" else "infra_failed"
        run.error = as_text(failure.get("message") or failure)
    trial = trial_number(Row(place, entry), entry.get("trial"))
    return Recorded(place, run, trial, scores=[_score(score) for score in entry.get("scores") or []])


def _events(place: str, given: list[Json]) -> Iterator[Event]:
    for number, event in enumerate(given, 1):
        try:
            yield checked_event(event)
        except ValueError as cause:
            raise InputError(f"{place}, event {number}: {cause}.") from cause


def _score(given: dict[str, Json]) -> Score:
    metric, value, status = as_text(given["metric"] or "unnamed"), given.get("value"), given.get("status")
    detail = "" if given.get("detail") is None else as_text(given["detail"])
    if status == "unmeasured":
        return Score.unmeasured(
            metric, given["reason"] if given.get("reason") in get_args(Reason) else "unsupported", detail
        )
    if status is None and "pass" not in given and detail.startswith(("[grader-error]", "skipped: ")):  # older rows
        return Score.unmeasured(metric, "grader_error" if detail.startswith("[") else "unsupported", detail)
    passed = given.get("pass")
    is_number = isinstance(value, int | float) and not isinstance(value, bool) and math.isfinite(value)
    if status == "invalid" or not (is_number and given["metric"] and isinstance(passed, bool | None)):
        return Score.invalid(metric, detail or "A score needs a metric, a finite value and a true or false `pass`.")
    label = None if given.get("label") is None else as_text(given["label"])
    return Score(metric, float(given["value"]), passed, label, detail=detail or None)
