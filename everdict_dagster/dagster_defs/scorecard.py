"""The `scorecard` asset."""

import dagster as dg

from everdict_dagster.dagster_defs import metadata
from everdict_dagster.dagster_defs.layout import Layout, as_failure


def scorecard_asset(layout: Layout) -> dg.AssetsDefinition:
    spec = dg.AssetSpec(
        layout.scorecard,
        deps=[layout.key("scores", judge.id) for judge in layout.judges] or [layout.traces],
        partitions_def=layout.partitions,
        group_name=layout.group,
        kinds={"duckdb"},
        description=layout.suite.description or "Verdicts and metrics, each with its denominator and interval.",
    )

    @dg.multi_asset(
        name=layout.name("scorecard"),
        specs=[spec],
        backfill_policy=dg.BackfillPolicy.single_run(),
        required_resource_keys=set(layout.resources),
    )
    def scorecard(context: dg.AssetExecutionContext) -> dg.MaterializeResult[None]:
        judges = [layout.chosen(context, judge.id) for judge in layout.judges]
        stored = layout.evaluations(context)
        for name in context.partition_keys:
            with as_failure():
                card = layout.steps.scorecard(name, judges) if name in stored else None
            context.add_asset_metadata(
                metadata.of_scorecard(card) if card else metadata.NOT_RUN, layout.scorecard, name
            )
        return dg.MaterializeResult()

    return scorecard
