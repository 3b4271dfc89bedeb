"""Sensors: keeping Dagster in step with the store, and judging again unasked."""

import time
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from typing import Final

import dagster as dg
from pydantic import BaseModel, ValidationError

from everdict_dagster.dagster_defs import checks, reporting
from everdict_dagster.dagster_defs.layout import PARTITION, RANGE_END, RANGE_START, AssetJob, Layout
from everdict_dagster.records.base.errors import EverdictError
from everdict_dagster.records.base.json import digest
from everdict_dagster.records.results.scorecards import Scorecard

TICK_SECONDS = 10
FIRST_RETRY_SECONDS, LONGEST_RETRY_SECONDS = 60, 6 * 3600
_REJUDGE_TAG = "everdict/rejudge"
_RUNNING = dg.DefaultSensorStatus.RUNNING
_UNFINISHED = [dg.DagsterRunStatus[name] for name in ("QUEUED", "NOT_STARTED", "STARTING", "STARTED", "CANCELING")]
_ENDINGS: Final = (dg.DagsterEventType.RUN_SUCCESS, dg.DagsterEventType.RUN_FAILURE, dg.DagsterEventType.RUN_CANCELED)
_ENDINGS_A_TICK = 200
type _Event = dg.AssetMaterialization | dg.AssetObservation | dg.AssetCheckEvaluation


class _Cursor(BaseModel):
    scorecards: int = 0
    endings: dict[str, int] = {}
    """For each way that a Dagster run can end, the last such event that was looked at."""
    unreported: list[str] = []
    """Evaluations with a new scorecard, which a Dagster run may be about to report."""
    spoiled: list[str] = []
    """Those in a Dagster run that failed or was cancelled, which Dagster shows whatever the store holds."""
    reported: list[str] = []
    """By the last tick. A scorecard that was stored during it is older than that report, and yet not in it."""
    offered: list[str] = []
    dead: list[str] = []
    """The keys that could not be run, when that could last be told."""
    suite_checks: str = ""
    may_be_out_of_order: bool = True
    """Since Dagster was last seen to show the newest evaluation as its latest, something else has been reported."""


def evaluations_sensor(layout: Layout, gates: dg.JobDefinition | None) -> dg.SensorDefinition:
    @dg.sensor(
        job=gates,
        name=layout.name("evaluations_sensor"),
        default_status=_RUNNING,
        minimum_interval_seconds=TICK_SECONDS,
        description="Keeps the partitions, their statuses and their checks equal to the store's.",
    )
    def sensor(context: dg.SensorEvaluationContext) -> dg.SensorResult:
        return _Tick(layout, context.instance, context.cursor).result()

    return sensor


class _Tick:
    def __init__(self, layout: Layout, instance: dg.DagsterInstance, cursor: str | None) -> None:
        self._layout, self._steps, self._instance = layout, layout.steps, instance
        self._keys = list(instance.get_dynamic_partitions(str(layout.partitions.name)))
        self._cursor, self._is_first = _Cursor(), True
        with suppress(ValidationError):
            self._cursor, self._is_first = _Cursor.model_validate_json(cursor or ""), False

    def result(self) -> dg.SensorResult:
        cursor = self._cursor
        cards, cursor.scorecards = self._steps.scorecards_after(cursor.scorecards)
        cursor.unreported += [card.evaluation for card in cards]
        cursor.spoiled += [card.evaluation for card in cards if card.evaluation in cursor.reported]
        # In this order, a run that ends meanwhile is seen as busy, or as ended, or has already reported its work.
        busy = busy_keys(self._layout, self._instance, self._keys)
        self._note_ended_runs()
        due, unchecked = self._to_report(busy)
        made = [event for card in due for event in reporting.from_the_store(self._layout, card)]
        made, unchecked = self._with_the_newest_last(made, unchecked, busy)
        cursor.reported = sorted({one.partition for one in made if one.partition})
        if made:
            cursor.suite_checks = ""  # Dagster shows a check only if it follows the latest materialization
        events: list[_Event] = [*made, *self._suite_checks()]
        requests = self._partition_requests(busy)
        return dg.SensorResult(
            [reporting.gates_request(self._layout, unchecked)] if unchecked and self._layout.is_gated else [],
            dynamic_partitions_requests=requests,
            asset_events=events,
            cursor=cursor.model_dump_json(),
        )

    def _note_ended_runs(self) -> None:
        cursor = self._cursor
        for ending in _ENDINGS:
            wanted = dg.RunStatusChangeRecordsFilter(ending, after_storage_id=cursor.endings.get(ending.value))
            found = self._instance.fetch_run_status_changes(wanted, _ENDINGS_A_TICK, ascending=not self._is_first)
            if not found.records:
                continue
            cursor.endings[ending.value] = max(record.storage_id for record in found.records)
            runs = self._instance.get_runs(dg.RunsFilter(run_ids=[record.run_id for record in found.records]))
            if keys := _keys_of(self._layout, self._keys, runs):
                cursor.suite_checks = ""  # the run may have skipped them
                cursor.may_be_out_of_order = True
            if ending is not dg.DagsterEventType.RUN_SUCCESS:
                cursor.spoiled += keys

    def _to_report(self, busy: Collection[str]) -> tuple[list[Scorecard], list[str]]:
        """The scorecards that Dagster lacks, and the evaluations whose gate it may lack."""
        cursor, spoiled = self._cursor, set(self._cursor.spoiled)
        cards = self._steps.own_scorecards({*cursor.unreported, *spoiled}.difference(busy))
        due = [card for card in cards if card.evaluation in spoiled or not self._is_known(card)]
        cursor.unreported = sorted(set(cursor.unreported).intersection(busy))
        cursor.spoiled = sorted(spoiled.intersection(busy))
        return due, [card.evaluation for card in (cards if self._is_first else due) if card.gate]

    def _with_the_newest_last(
        self, made: list[dg.AssetMaterialization], unchecked: list[str], busy: Collection[str]
    ) -> tuple[list[dg.AssetMaterialization], list[str]]:
        """Dagster's "latest" is whatever it was told last, be that a rejudged baseline or a skipped key."""
        cursor = self._cursor
        if not (made or unchecked or (cursor.may_be_out_of_order and not busy)):
            return made, unchecked
        cursor.may_be_out_of_order = bool(busy)
        names = self._steps.evaluation_names()
        cards = self._steps.own_scorecards(names)
        if not cards or (newest := cards[-1].evaluation) in busy:
            return made, unchecked
        again = list(reporting.repeated(self._instance, self._layout, names[names.index(newest) :], made))
        is_displaced = unchecked or any(one.asset_key == self._layout.scorecard for one in again)
        if cards[-1].gate and (is_displaced or reporting.latest_gated(self._instance, self._layout) != newest):
            unchecked = list(dict.fromkeys([*unchecked, newest]))
        return [*made, *again], unchecked

    def _is_known(self, card: Scorecard) -> bool:
        newest = reporting.newest_materialization(self._instance, self._layout, card.evaluation)
        return newest is not None and newest.timestamp > card.created_at.timestamp()

    def _suite_checks(self) -> list[dg.AssetCheckEvaluation]:
        if not self._cursor.scorecards:
            return []
        found = checks.evaluations_now(self._layout)
        before, self._cursor.suite_checks = self._cursor.suite_checks, digest([one.description for one in found])
        return found if before != self._cursor.suite_checks else []

    def _partition_requests(
        self, busy: Collection[str]
    ) -> list[dg.AddDynamicPartitionsRequest | dg.DeleteDynamicPartitionsRequest]:
        """A key stays until it cannot be run. A stored one comes back once it can, or is finished."""
        stored, pruned, known = self._steps.evaluation_names(), self._steps.pruned_names(), set(self._keys)
        cursor = self._cursor
        earlier = current = cursor.offered
        with suppress(EverdictError):  # in the middle of an edit, which a run will name
            current, cursor.dead = self._steps.current_keys(), list(self._steps.cannot_run({*known, *stored} - pruned))
        cursor.offered = [*current, *(key for key in earlier if key in busy and key not in current)]
        unwanted = {*pruned, *cursor.dead, *set(earlier).difference(current, stored)}
        new = [key for key in dict.fromkeys([*stored, *current]) if key not in known and key not in unwanted]
        gone = sorted(unwanted.intersection(known).difference(busy))
        partitions = self._layout.partitions
        return [
            *([partitions.build_add_request(new)] if new else []),
            *([partitions.build_delete_request(gone)] if gone else []),
        ]


def busy_keys(layout: Layout, instance: dg.DagsterInstance, keys: list[str]) -> set[str]:
    return _keys_of(layout, keys, instance.get_runs(dg.RunsFilter(statuses=_UNFINISHED)))


def _keys_of(layout: Layout, known: list[str], runs: Iterable[dg.DagsterRun]) -> set[str]:
    keys, places = set(), {key: place for place, key in enumerate(known)}
    for run in runs:
        tags = run.tags
        keys.update(reporting.gates_asked_of(layout, run))
        if tags.get(PARTITION) in places:
            keys.add(tags[PARTITION])
        elif tags.get(RANGE_START) in places or tags.get(RANGE_END) in places:
            keys.update(known[places.get(tags[RANGE_START], 0) : places.get(tags[RANGE_END], len(places)) + 1])
    return keys


def seconds_to_next_try(tries: Sequence[dg.RunRecord]) -> float:
    """After these Dagster runs of the same work, newest first."""
    if not tries:
        return 0
    wait: float = min(FIRST_RETRY_SECONDS * 4 ** (len(tries) - 1), LONGEST_RETRY_SECONDS)
    return (tries[0].end_time or 0) + wait - time.time()


def rejudge_sensor(layout: Layout, job: AssetJob) -> dg.SensorDefinition:
    @dg.sensor(name=layout.name("rejudge_sensor"), job=job, default_status=_RUNNING, minimum_interval_seconds=30)
    def sensor(context: dg.SensorEvaluationContext) -> dg.RunRequest | dg.SkipReason:
        """Backfills the scores that evaluations lack. After a failure it tries again, less and less often."""
        stale = set(layout.steps.stale_evaluations(layout.judges))
        stale -= set(layout.steps.awaiting_batches(list(stale)))
        ordered = [key for key in context.instance.get_dynamic_partitions(str(layout.partitions.name)) if key in stale]
        if not stale or len(ordered) < len(stale):
            return dg.SkipReason("Nothing is pending, or its partitions are not yet registered.")
        if context.instance.get_runs_count(dg.RunsFilter(job_name=job.name, statuses=_UNFINISHED)):
            return dg.SkipReason("A backfill is under way.")
        work = digest([layout.suite.id, ordered, [judge.digest for judge in layout.judges]])
        tries = context.instance.get_run_records(dg.RunsFilter(tags={_REJUDGE_TAG: work}))
        if (left := seconds_to_next_try(tries)) > 0:
            return dg.SkipReason(f"The last backfill left scores missing. The next is in {left:.0f} s.")
        tags = {RANGE_START: ordered[0], RANGE_END: ordered[-1], _REJUDGE_TAG: work}
        return dg.RunRequest(run_key=f"{work}-{len(tries)}", tags=tags)

    return sensor
