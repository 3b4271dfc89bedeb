"""The ops that make a judge's scores, and the Docker op for jobs of your own."""

from collections.abc import Iterator
from typing import Any

import dagster as dg

from everdict_dagster.dagster_defs import metadata, reporting
from everdict_dagster.dagster_defs.layout import Layout, Names, as_failure
from everdict_dagster.dagster_defs.progress import logged_progress
from everdict_dagster.project import Choice, Project, Shard
from everdict_dagster.records.base.errors import InputError
from everdict_dagster.records.data.scores import JudgeRef, ScoreRecord

SCORES, DONE = "scores", "done"
"""The second is no asset, so the scorecard follows even if only some partitions were scored."""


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
        if count is not None:
            context.log.info(f"{count:,} runs lacked scores.")

    return score


def shard_ops(layout: Layout, judge: JudgeRef) -> list[dg.OpDefinition]:
    return [_shard_op(layout, judge, shard) for shard in range(layout.suite.shards)]


def record_op(layout: Layout, judge: JudgeRef) -> dg.OpDefinition:
    @dg.op(
        name=layout.name("record_scores", judge.id),
        ins={"shards": dg.In(dg.Nothing)},
        out={SCORES: dg.Out(dg.Nothing, is_required=False), DONE: dg.Out(dg.Nothing, is_required=False)},
        required_resource_keys={layout.resource_key(judge.id)},
    )
    def record(context: dg.OpExecutionContext) -> Iterator[Any]:
        reference = layout.chosen(context, judge.id)
        with as_failure():
            names = layout.evaluations(context)
            awaiting = layout.steps.awaiting_batches(names, [reference])
            cards = {name: layout.steps.scores(name, reference) for name in names if name not in awaiting}
        shown = {name: metadata.of_scores(card) for name, card in cards.items()}
        yield from reporting.materializations(context, layout.key("scores", judge.id), SCORES, shown)
        if DONE in context.selected_output_names:
            yield dg.Output(None, DONE)

    return record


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
