"""Scoring the stored runs that a judge has not yet scored."""

from collections.abc import Sequence

from everdict_dagster.judges.evidence import shown_to
from everdict_dagster.judges.protocol import CannotJudgeError, Judge
from everdict_dagster.operations import loop
from everdict_dagster.operations.workspace import Workspace
from everdict_dagster.records.evaluations import Evaluation
from everdict_dagster.records.runs import Run
from everdict_dagster.records.scores import Execution
from everdict_dagster.store import tables


async def execute(judge: Judge, run: Run) -> Execution:
    try:
        shown = shown_to(judge, run)
    except CannotJudgeError as skip:
        return Execution.skip(judge.ref, skip.reason, skip.detail)
    return await judge.score(shown)


def judge_missing(
    workspace: Workspace, evaluations: Sequence[Evaluation], judge: Judge, *, shard: int = 0, shards: int = 1
) -> int:
    """All the evaluations are one stream, so the judge warms up once. Returns how many runs it was given."""
    store = workspace.store
    missing = []
    for evaluation in evaluations:
        with store.read(evaluation, [judge.ref]) as reader:
            missing.append((evaluation, reader.unjudged(judge.ref, shard, shards)))
    total = sum(len(run_ids) for _, run_ids in missing)
    if not total:
        return 0

    async def attempt(item: tuple[Evaluation, Run]) -> loop.Attempt:
        evaluation, run = item
        execution = await execute(judge, run)
        row = tables.execution_row(tables.run_key(evaluation, run), judge.ref, execution)
        return loop.Attempt((evaluation.suite, evaluation.name, judge.ref.digest), row, execution.retryable)

    async def fill() -> None:
        items = ((evaluation, run) for evaluation, run_ids in missing for run in store.stream_runs(evaluation, run_ids))
        concurrency = min(total, judge.concurrency(workspace.suite(evaluations[0].suite).concurrency))
        try:
            await loop.fill(items, attempt, into=store.scores, concurrency=concurrency, advance=advance)
        finally:
            await judge.close()

    judge.prepare()
    with workspace.progress(f"Judging with {judge.ref}", total) as advance:
        loop.wait_for(fill())
    return total
