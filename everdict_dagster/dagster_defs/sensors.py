"""Sensors: keeping Dagster in step with the store, and judging again unasked."""

import json
from collections.abc import Iterator
from typing import TypeAlias

import dagster as dg

from everdict_dagster.dagster_defs import metadata
from everdict_dagster.dagster_defs.layout import AssetJob, Layout
from everdict_dagster.dagster_defs.scorecard import current_evaluation, gate_evaluation
from everdict_dagster.records.base.json import digest
from everdict_dagster.records.results.scorecards import Scorecard

Event: TypeAlias = dg.AssetMaterialization | dg.AssetObservation | dg.AssetCheckEvaluation

_RUNNING = dg.DefaultSensorStatus.RUNNING


def evaluations_sensor(layout: Layout) -> dg.SensorDefinition:
    @dg.sensor(
        name=layout.name("evaluations_sensor"),
        default_status=_RUNNING,
        minimum_interval_seconds=10,
        description="Adds a partition for each harness and evaluation; reports outside results and pending backfills.",
    )
    def sensor(context: dg.SensorEvaluationContext) -> dg.SensorResult:
        seen, was_stale = json.loads(context.cursor or "[0, null]")
        cards, seen = layout.steps.scorecards_after(seen)
        events = [
            event for card in cards if not _is_known(context.instance, layout, card) for event in _events(layout, card)
        ]
        stale = layout.steps.stale_evaluations(layout.judges)
        if digest(stale) != was_stale and (stale or seen):
            events.append(current_evaluation(layout, stale))
        known = set(context.instance.get_dynamic_partitions(str(layout.partitions.name)))
        keys = dict.fromkeys([*layout.steps.evaluation_names(), *layout.steps.harness_keys()])
        pruned = layout.steps.pruned_names()
        new, gone = [key for key in keys if key not in known and key not in pruned], sorted(known & pruned)
        return dg.SensorResult(
            dynamic_partitions_requests=[
                *([layout.partitions.build_add_request(new)] if new else []),
                *([layout.partitions.build_delete_request(gone)] if gone else []),
            ],
            asset_events=events,
            cursor=json.dumps([seen, digest(stale) if seen else None]),
        )

    return sensor


def _is_known(instance: dg.DagsterInstance, layout: Layout, card: Scorecard) -> bool:
    since = dg.AssetRecordsFilter(
        layout.scorecard, asset_partitions=[card.evaluation], after_timestamp=card.created_at.timestamp()
    )
    return bool(instance.fetch_materializations(since, limit=1).records)


def _events(layout: Layout, card: Scorecard) -> Iterator[Event]:
    def event(key: dg.AssetKey, shown: metadata.Metadata) -> dg.AssetMaterialization:
        return dg.AssetMaterialization(key, "Made outside Dagster.", shown, partition=card.evaluation)

    explanation = layout.steps.explain(card)
    yield event(layout.runs, {"dagster/partition_row_count": card.runs, "cases": card.cases})
    yield event(layout.traces, {})
    for judge in card.judges:
        if not judge.is_intrinsic and judge.id in layout.suite.judge_ids:
            yield event(layout.key("scores", judge.id), {"judge": str(judge), "digest": judge.digest})
    yield event(
        layout.scorecard,
        metadata.of_scorecard(card, layout.steps.trend(card), explanation)
        | metadata.of_variants(layout.steps.variants_beside(card)),
    )
    if card.gate and layout.is_gated:
        yield gate_evaluation(layout, card.gate, explanation)


def rejudge_sensor(layout: Layout, job: AssetJob) -> dg.SensorDefinition:
    @dg.sensor(name=layout.name("rejudge_sensor"), job=job, default_status=_RUNNING, minimum_interval_seconds=30)
    def sensor(context: dg.SensorEvaluationContext) -> dg.RunRequest | dg.SkipReason:
        """Backfills scores once for each new set of judges."""
        stale = set(layout.steps.stale_evaluations(layout.judges))
        keys = context.instance.get_dynamic_partitions(str(layout.partitions.name))
        if not stale or not stale <= set(keys):
            return dg.SkipReason("Nothing is pending, or its partitions are not yet registered.")
        ordered = [key for key in keys if key in stale]
        tags = {"dagster/asset_partition_range_start": ordered[0], "dagster/asset_partition_range_end": ordered[-1]}
        return dg.RunRequest(run_key=digest([judge.digest for judge in layout.judges]), tags=tags)

    return sensor
