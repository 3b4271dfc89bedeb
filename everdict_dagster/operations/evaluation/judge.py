"""Scoring the stored runs that a judge has not yet scored."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from everdict_dagster.judges.evidence import shown_to
from everdict_dagster.judges.graders import GradersJudge
from everdict_dagster.judges.protocol import CannotJudgeError, Judge
from everdict_dagster.operations.build.models import Resolved, bind_model
from everdict_dagster.operations.context import Context
from everdict_dagster.operations.evaluation import loop, reuse
from everdict_dagster.operations.evaluation.budget import budget_of, check_priced, raise_refusals, stop_if_refused
from everdict_dagster.providers.budget import Budget, current_budget, spend_from
from everdict_dagster.records.base.json import digest
from everdict_dagster.records.data.evaluations import Evaluation
from everdict_dagster.records.data.runs import Run
from everdict_dagster.records.data.scores import Direction, Execution, JudgeRef
from everdict_dagster.records.specs.project import SuiteSpec
from everdict_dagster.store import tables


@dataclass
class _Work:
    evaluation: Evaluation
    run_ids: set[str]
    budget: Budget


async def execute(judge: Judge, run: Run, verdicts: reuse.Verdicts | None = None) -> Execution:
    try:
        shown = shown_to(judge, run)
    except CannotJudgeError as skip:
        return Execution.skip(judge.ref, skip.reason, skip.detail)
    if judge.ref.kind == "builtin":  # quicker to work out than to look up
        return await judge.score(shown)
    key = reuse.key_of(shown)

    async def score() -> Execution:
        if judge.model and judge.model.missing_key:
            return Execution.skip(judge.ref, "missing_secret", judge.model.missing_key)
        if (judge.model or judge.ref.kind == "harness") and not current_budget().admit():
            return Execution.skip(judge.ref, "unsupported", f"{current_budget()}.")
        execution = await judge.score(shown)
        execution.shown_key = key
        return execution

    return await (verdicts.get(key, score) if verdicts else score())


def earlier_verdicts(context: Context, evaluations: Sequence[Evaluation], judge: JudgeRef) -> reuse.Verdicts:
    suite = evaluations[0].suite
    named = context.suite(suite).baseline
    pinned = named if named and context.store.find(suite, named) else context.store.baseline(suite)
    recent = context.store.evaluation_names(suite)[-reuse.RECENT_EVALUATIONS - 1 :]
    names = dict.fromkeys([*filter(None, [pinned]), *recent, *(evaluation.name for evaluation in evaluations)])
    return reuse.Verdicts(context.store.reusable(suite, list(names), judge) if judge.kind != "builtin" else [])


def missing_runs(
    context: Context, evaluations: Sequence[Evaluation], judge: JudgeRef, shard: int = 0, shards: int = 1
) -> list[tuple[Evaluation, set[str]]]:
    missing = []
    for evaluation in evaluations:
        with context.store.read(evaluation, [judge]) as reader:
            if run_ids := reader.unjudged(judge, shard, shards):
                missing.append((evaluation, run_ids))
    return missing


def judge_missing(
    context: Context,
    evaluations: Sequence[Evaluation],
    judge: Judge,
    *,
    panel: Sequence[JudgeRef],
    fresh: bool = False,
    shard: int = 0,
    shards: int = 1,
) -> int:
    """All the evaluations are one stream, so the judge warms up once. Returns how many runs it was given.

    What the judges of `panel` have spent counts against each evaluation's budget.
    """
    store = context.store
    missing = [
        _Work(evaluation, run_ids, budget_of(context, evaluation, panel, shards))
        for evaluation, run_ids in missing_runs(context, evaluations, judge.ref, shard, shards)
    ]
    if not missing:
        return 0
    suite, total = context.suite(evaluations[0].suite), sum(len(work.run_ids) for work in missing)
    check_priced(suite, [judge.model])
    judge.prepare()
    verdicts = None if fresh else earlier_verdicts(context, evaluations, judge.ref)
    judge.remember(verdicts.exchanges if verdicts else {})

    async def attempt(item: tuple[_Work, Run]) -> loop.Attempt | None:
        work, run = item
        spend_from(work.budget)
        execution = await execute(judge, run, verdicts)
        if work.budget.refused and not execution.settled and not execution.usage.calls:
            return None  # it was never tried, so it stays missing
        row = tables.execution_row(tables.run_key(work.evaluation, run), judge.ref, execution)
        retry = execution.retryable and not execution.tried_enough
        return loop.Attempt((suite.id, work.evaluation.name, judge.ref.digest), row, retry)

    async def fill() -> None:
        items = ((work, run) for work in missing for run in store.stream_runs(work.evaluation, work.run_ids))
        concurrency = min(total, judge.concurrency(suite.concurrency))
        try:
            await loop.fill(items, attempt, into=store.scores, concurrency=concurrency, advance=advance)
        finally:
            await judge.close()

    with context.progress(f"Judging with {judge.ref}", total) as advance:
        loop.wait_for(fill())
    for work in missing:
        stop_if_refused(work.budget, work.evaluation)
    return total


def graders_ref(context: Context, suite: SuiteSpec, directions: dict[str, Direction]) -> JudgeRef:
    """The graders themselves are part of each case's digest, so only their model is part of this one."""
    resolved = Resolved(["graders", str(suite.grader_model)])
    if suite.grader_model:
        bind_model(context, suite.grader_model, "anthropic", resolved)
    return JudgeRef(id="graders", version="cases", digest=digest(resolved.parts), kind="graders", directions=directions)


def grade_missing(
    context: Context, evaluation: Evaluation, panel: Iterable[JudgeRef], *, shard: int = 0, shards: int = 1
) -> None:
    suite = context.suite(evaluation.suite)
    for ref in evaluation.recorded:
        if ref.kind == "graders":
            model = bind_model(context, suite.grader_model, "anthropic", Resolved()) if suite.grader_model else None
            judge = GradersJudge(ref, model)
            judge_missing(context, [evaluation], judge, panel=list(panel), fresh=True, shard=shard, shards=shards)
            raise_refusals([judge.model])
