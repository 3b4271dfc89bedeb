"""The `dataset`, `runs` and `traces` assets."""

from collections.abc import Iterator, Sequence

import dagster as dg

from everdict_dagster.dagster_defs import metadata
from everdict_dagster.dagster_defs.layout import Layout, as_failure, fan_in
from everdict_dagster.dagster_defs.progress import logged_progress
from everdict_dagster.project import Shard


def dataset_asset(layout: Layout, deps: Sequence[dg.AssetKey | dg.AssetsDefinition]) -> dg.AssetsDefinition:
    @dg.multi_asset(
        name=layout.name("dataset"),
        specs=[
            dg.AssetSpec(
                layout.dataset,
                deps=deps,
                group_name=layout.group,
                kinds={"parquet"},
                description=f"The cases of {layout.suite.dataset}, checked and frozen under their digest.",
            )
        ],
    )
    def dataset() -> dg.MaterializeResult[None]:
        with as_failure():
            ref, tags = layout.steps.freeze_dataset()
        return dg.MaterializeResult(
            data_version=dg.DataVersion(ref.digest),
            metadata={"dagster/row_count": ref.cases, "version": str(ref), "tags": dict(tags.most_common(100))},
        )

    return dataset


def _shard_op(layout: Layout, shard: int) -> dg.OpDefinition:
    @dg.op(
        name=layout.shard_name(shard, "run_agent"),
        ins={"dataset": dg.In(dg.Nothing)} if layout.suite.dataset else {},
        out=dg.Out(dg.Nothing),
        required_resource_keys=set(layout.resources),
    )
    def run_agent(context: dg.OpExecutionContext) -> None:
        choice = layout.choice(context)
        with as_failure(), logged_progress(context):
            for name in context.partition_keys:
                layout.steps.run(name, choice, Shard(shard, layout.suite.shards))

    return run_agent


def runs_assets(layout: Layout) -> dg.AssetsDefinition:
    shards = [_shard_op(layout, shard) for shard in range(layout.suite.shards)]

    @dg.op(
        name=layout.name("record_runs"),
        ins={"shards": dg.In(dg.Nothing)},
        out={"runs": dg.Out(dg.Nothing), "traces": dg.Out(dg.Nothing)},
    )
    def record(context: dg.AssetExecutionContext) -> Iterator[dg.Output[None]]:
        with as_failure():
            summaries = {name: layout.steps.runs(name) for name in context.partition_keys}
        version = dg.DataVersion("+".join(runs.digest for runs in summaries.values()))
        for output, key, describe in (
            ("runs", layout.runs, metadata.of_runs),
            ("traces", layout.traces, metadata.of_traces),
        ):
            for name, runs in summaries.items():
                context.add_asset_metadata(describe(runs), asset_key=key, partition_key=name)
            yield dg.Output(None, output, data_version=version)

    inputs = {"dataset": layout.dataset} if layout.suite.dataset else {}
    return dg.AssetsDefinition.from_graph(
        fan_in(layout.name("runs"), shards, record, inputs=list(inputs)),
        keys_by_input_name=inputs,
        keys_by_output_name={"runs": layout.runs, "traces": layout.traces},
        internal_asset_deps={"runs": set(inputs.values()), "traces": {layout.runs}},
        partitions_def=layout.partitions,
        backfill_policy=dg.BackfillPolicy.multi_run(1),
        group_name=layout.group,
        descriptions_by_output_name={
            "runs": "One run for each case and trial. The key ID@VERSION or ID@VERSION@LABEL runs that harness.",
            "traces": "The messages, tool calls and model calls of each run.",
        },
        tags_by_output_name={name: {"dagster/kind/parquet": ""} for name in ("runs", "traces")},
    )
