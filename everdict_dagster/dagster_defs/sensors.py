"""Keeping Dagster's partitions and materializations in step with the store."""

from collections.abc import Iterator

import dagster as dg

from everdict_dagster.dagster_defs import metadata
from everdict_dagster.dagster_defs.layout import Layout
from everdict_dagster.records.scorecards import Scorecard


def evaluations_sensor(layout: Layout) -> dg.SensorDefinition:
    @dg.sensor(
        name=layout.name("evaluations_sensor"),
        default_status=dg.DefaultSensorStatus.RUNNING,
        minimum_interval_seconds=10,
        description="Adds a partition for each harness and stored evaluation, and reports those made outside Dagster.",
    )
    def sensor(context: dg.SensorEvaluationContext) -> dg.SensorResult:
        cards, cursor = layout.steps.scorecards_after(int(context.cursor or 0))
        known = set(context.instance.get_dynamic_partitions(str(layout.partitions.name)))
        keys = dict.fromkeys([*layout.steps.evaluation_names(), *layout.steps.harness_keys()])
        new = [key for key in keys if key not in known]
        return dg.SensorResult(
            dynamic_partitions_requests=[layout.partitions.build_add_request(new)] if new else [],
            asset_events=[
                event
                for card in cards
                if not _is_known(context.instance, layout, card)
                for event in _events(layout, card)
            ],
            cursor=str(cursor),
        )

    return sensor


def _is_known(instance: dg.DagsterInstance, layout: Layout, card: Scorecard) -> bool:
    since = dg.AssetRecordsFilter(
        layout.scorecard, asset_partitions=[card.evaluation], after_timestamp=card.created_at.timestamp()
    )
    return bool(instance.fetch_materializations(since, limit=1).records)


def _events(layout: Layout, card: Scorecard) -> Iterator[dg.AssetMaterialization]:
    def event(key: dg.AssetKey, shown: metadata.Metadata) -> dg.AssetMaterialization:
        return dg.AssetMaterialization(key, "Made outside Dagster.", shown, partition=card.evaluation)

    yield event(layout.runs, {"dagster/partition_row_count": card.runs, "cases": card.cases})
    yield event(layout.traces, {})
    for judge in card.judges:
        if judge.kind != "recorded" and judge.id in layout.suite.judge_ids:
            yield event(layout.key("scores", judge.id), {"judge": str(judge), "digest": judge.digest})
    yield event(layout.scorecard, metadata.of_scorecard(card))
