"""The `dataset`, `runs` and `traces` assets."""

from collections.abc import Iterator, Sequence

import dagster as dg

from everdict_dagster.dagster_defs import metadata, reporting
from everdict_dagster.dagster_defs.layout import PARTITION, Layout, as_failure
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
        reporting.require_the_same_store(context.instance, layout)
        if key := context.run_tags.get(PARTITION):  # if it was launched from the preview of a tick
            context.instance.add_dynamic_partitions(str(layout.partitions.name), [key])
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
        _fan_in(layout.name("runs"), shards, record, inputs=list(inputs)),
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


def _fan_in(
    name: str, shards: Sequence[dg.OpDefinition], join: dg.OpDefinition, *, inputs: Sequence[str]
) -> dg.GraphDefinition:
    """Shards that any executor may spread, and one op after them. The store carries the data, so edges are Nothing."""
    return dg.GraphDefinition(
        name=name,
        node_defs=[*shards, join],
        dependencies={
            join.name: {"shards": dg.MultiDependencyDefinition([dg.DependencyDefinition(op.name) for op in shards])}
        },
        input_mappings=[
            dg.InputMapping(graph_input_name=given, mapped_node_name=op.name, mapped_node_input_name=given)
            for op in shards
            for given in inputs
        ],
        output_mappings=[
            dg.OutputMapping(graph_output_name=out, mapped_node_name=join.name, mapped_node_output_name=out)
            for out in join.outs
        ],
    )
