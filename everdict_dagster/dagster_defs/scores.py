"""The `scores/<judge>` assets, and the Docker op."""

import dagster as dg

from everdict_dagster.dagster_defs import metadata
from everdict_dagster.dagster_defs.layout import Layout, Names, as_failure, fan_in
from everdict_dagster.dagster_defs.progress import logged_progress
from everdict_dagster.project import Choice, Project, Shard
from everdict_dagster.records.base.errors import InputError
from everdict_dagster.records.data.scores import JudgeRef, ScoreRecord


def _shard_op(layout: Layout, judge: JudgeRef, shard: int) -> dg.OpDefinition:
    @dg.op(
        name=layout.shard_name(shard, "score", judge.id),
        ins={"traces": dg.In(dg.Nothing)},
        out=dg.Out(dg.Nothing),
        required_resource_keys=set(layout.resources),
        tags={"kind": layout.steps.runs_in(judge)},
    )
    def score(context: dg.OpExecutionContext) -> None:
        part = Shard(shard, layout.suite.shards)
        with as_failure(), logged_progress(context):
            count = layout.steps.judge(layout.evaluations(context), judge.id, layout.choice(context), part)
        context.log.info(f"{count:,} runs lacked scores.")

    return score


def scores_asset(layout: Layout, judge: JudgeRef) -> dg.AssetsDefinition:
    key = layout.key("scores", judge.id)

    @dg.op(
        name=layout.name("record_scores", judge.id),
        ins={"shards": dg.In(dg.Nothing)},
        out=dg.Out(dg.Nothing),
        required_resource_keys={layout.resource_key(judge.id)},
    )
    def record(context: dg.AssetExecutionContext) -> None:
        stored = layout.evaluations(context)
        for name in context.partition_keys:
            with as_failure():
                card = layout.steps.scores(name, layout.chosen(context, judge.id)) if name in stored else None
            context.add_asset_metadata(metadata.of_scores(card) if card else metadata.NOT_RUN, key, name)

    shards = [_shard_op(layout, judge, shard) for shard in range(layout.suite.shards)]
    return dg.AssetsDefinition.from_graph(
        fan_in(layout.name("scores", judge.id), shards, record, inputs=["traces"]),
        keys_by_input_name={"traces": layout.traces},
        keys_by_output_name={"result": key},
        partitions_def=layout.partitions,
        backfill_policy=dg.BackfillPolicy.single_run(),
        group_name=layout.group,
        descriptions_by_output_name={"result": f"The scores of the {judge.kind} judge {judge}."},
        code_versions_by_output_name={"result": f"{judge.version}+{judge.digest[:12]}"},
        tags_by_output_name={"result": {f"dagster/kind/{layout.steps.runs_in(judge)}": ""}},
    )


def docker_judge_op(project: Project, *, suite: str, judge: str, name: str | None = None) -> dg.OpDefinition:
    """An op for your own jobs. Given an evaluation's name, it runs a code judge on the runs that lack its scores,
    and gives the Score records of all the runs."""
    steps = project.steps(suite)
    [ref] = steps.judge_refs([judge])
    if steps.runs_in(ref) != "docker":
        raise InputError(f"{ref} is a {ref.kind} judge. Only code judges run in Docker.")

    @dg.op(name=name or Names()(suite, "docker", ref.id), tags={"kind": "docker"}, out=dg.Out(list))
    def run_judge(context: dg.OpExecutionContext, evaluation: str) -> list[ScoreRecord]:
        with as_failure(), logged_progress(context):
            steps.judge([evaluation], ref.id, Choice([judge]))
            return steps.score_records(evaluation, judge)

    return run_judge
