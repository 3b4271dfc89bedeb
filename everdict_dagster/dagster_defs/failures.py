"""The unattended evaluations that came to no result: a tick or a Dagster run failed."""

import re
from collections.abc import Iterator
from datetime import UTC, datetime

import dagster as dg
from dagster._core.scheduler.instigation import TickStatus
from dagster_shared.error import SerializableErrorInfo

from everdict_dagster.dagster_defs.layout import COLLECTS, PARTITION, RANGE_START, Layout
from everdict_dagster.project import Due
from everdict_dagster.records.base.json import digest
from everdict_dagster.records.results.scorecards import Scorecard
from everdict_dagster.reports.page import brief

_MOST = 100
"""More than the files that one tick imports."""
_CAUSE_CHARS = 1000


def unattended_failures(context: dg.SensorEvaluationContext, layout: Layout, since: datetime) -> list[Due]:
    """Those of which no alert has been sent."""
    found = list(_failed_files(context, layout, since)) if layout.suite.watch else []
    found += _failed_collections(context, layout, since)
    if layout.suite.schedule:
        found += _failed_nights(context, layout, since)
    try:
        found += _failed_ticks(context, layout, since)
    except NotImplementedError:
        context.log.warning("This Dagster instance does not show ticks to a sensor, so only failed runs alert.")
    return list({due.key: due for due in found}.values())


def _failed_runs(context: dg.SensorEvaluationContext, tags: dict[str, str], since: datetime) -> Iterator[dg.DagsterRun]:
    failed = dg.RunsFilter(statuses=[dg.DagsterRunStatus.FAILURE], tags=tags, updated_after=since)
    for run in reversed(context.instance.get_runs(failed, limit=_MOST)):
        origin = run.remote_job_origin
        if run.tags.get("dagster/will_retry") != "true" and (not origin or _is_here(context, origin.location_name)):
            yield run


def _failed_nights(context: dg.SensorEvaluationContext, layout: Layout, since: datetime) -> Iterator[Due]:
    for run in _failed_runs(context, {"dagster/schedule_name": layout.name("schedule")}, since):
        name = run.tags.get(PARTITION, run.run_id)
        if not layout.steps.alerts.was_sent(key := f"run/{name}"):
            reason = f"The scheduled evaluation failed, in the Dagster run {run.run_id}."
            yield _due(layout, key, name, reason, _why_it_failed(context.instance, run))


def _failed_files(context: dg.SensorEvaluationContext, layout: Layout, since: datetime) -> Iterator[Due]:
    """A file with a bad line fails again each time that it grows, which is news only if the cause is another."""
    runs = _failed_runs(context, {"dagster/sensor_name": layout.name("import_sensor")}, since)
    for name, run in {run.tags.get(PARTITION, run.run_id): run for run in runs}.items():
        if layout.steps.own_scorecard(name):  # it was mended since
            continue
        cause = _why_it_failed(context.instance, run)
        if not layout.steps.alerts.was_sent(key := f"file/{name}/{digest(cause)}"):
            reason = f"The watched file could not be evaluated, in the Dagster run {run.run_id}."
            yield _due(layout, key, name, reason, cause)


def _failed_collections(context: dg.SensorEvaluationContext, layout: Layout, since: datetime) -> Iterator[Due]:
    for run in _failed_runs(context, {"dagster/sensor_name": layout.name("batch_sensor")}, since):
        name = run.tags.get(PARTITION) or run.tags.get(RANGE_START, run.run_id)
        if not layout.steps.alerts.was_sent(key := f"batch/{run.tags.get(COLLECTS, name)}"):
            reason = f"Its batch could not be collected, in the Dagster run {run.run_id}."
            yield _due(layout, key, name, reason, _why_it_failed(context.instance, run))


def _failed_ticks(context: dg.SensorEvaluationContext, layout: Layout, since: datetime) -> Iterator[Due]:
    """Each of a schedule's is a night that was lost. A sensor ticks all the time, and alerts once a day."""
    watched = {
        layout.name("schedule"): ("%Y%m%d-%H%MZ", "The scheduled evaluation could not start."),
        layout.name("import_sensor"): ("%Y%m%d", "The watched files could not be looked at."),
        layout.name("batch_sensor"): ("%Y%m%d", "The batches could not be looked at."),
    }
    for state in context.instance.all_instigator_state():
        if state.instigator_name not in watched or not _is_here(context, state.repository_selector.location_name):
            continue
        period, what = watched[state.instigator_name]
        ticks = context.instance.get_ticks(
            state.instigator_origin_id,
            state.selector_id,
            after=since.timestamp(),
            limit=_MOST,
            statuses=[TickStatus.FAILURE],
        )
        for tick in reversed(ticks):
            name = f"{state.instigator_name}@{datetime.fromtimestamp(tick.timestamp, UTC):{period}}"
            # Dagster counts no failure, and tries again, where it could not reach the code location.
            if tick.failure_count and not layout.steps.alerts.was_sent(key := f"tick/{name}"):
                yield _due(layout, key, name, what, _cause(tick.error))


def _due(layout: Layout, key: str, name: str, what: str, cause: str) -> Due:
    reason = f"{what} {brief(layout.steps.alerts.scrub(cause), _CAUSE_CHARS)}".strip()
    return Due(key, Scorecard.without_result(layout.suite.id, name, reason))


def _is_here(context: dg.SensorEvaluationContext, location: str) -> bool:
    """Another code location may have a suite of the same name."""
    return context.code_location_origin is None or context.code_location_origin.location_name == location


def _why_it_failed(instance: dg.DagsterInstance, run: dg.DagsterRun) -> str:
    kinds = {dg.DagsterEventType.STEP_FAILURE, dg.DagsterEventType.RUN_FAILURE}
    for entry in instance.all_logs(run.run_id, of_type=kinds):
        event = entry.get_dagster_event()
        return _cause(getattr(event.event_specific_data, "error", None)) or event.message or ""
    return ""


def _cause(error: SerializableErrorInfo | None) -> str:
    """Dagster wraps what user code raises in errors of its own."""
    while (
        error
        and error.cause
        and (error.cls_name or "").startswith(("Dagster", "Schedule", "Sensor", "Failure", "Retry"))
    ):
        error = error.cause
    return re.sub(r"^everdict_dagster[\w.]+: ", "", error.message) if error else ""
