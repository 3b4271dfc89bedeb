"""The one pipeline that fills in what evaluations lack: each run goes to all its judges as soon as it ends."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain, count
from typing import TYPE_CHECKING

from everdict_dagster.judges.protocol import Judge
from everdict_dagster.operations.build.judges import is_worth_reusing
from everdict_dagster.operations.evaluation import loop
from everdict_dagster.operations.evaluation.batch_rules import NotNowError, has_receipt, uses_batches
from everdict_dagster.operations.evaluation.budget import OverBudgetError, budgets_of
from everdict_dagster.operations.evaluation.gaps import Gaps, find_gaps
from everdict_dagster.operations.evaluation.judge import Judging
from everdict_dagster.operations.evaluation.opened_files import OpenedFiles
from everdict_dagster.operations.evaluation.plan import Plan
from everdict_dagster.operations.evaluation.reuse import earlier_verdicts
from everdict_dagster.operations.evaluation.standing import standing_of
from everdict_dagster.providers.budget import Budget, spend_from
from everdict_dagster.providers.pace import Pace
from everdict_dagster.records.base.errors import StoppedError, StoreError
from everdict_dagster.records.data.cases import Case
from everdict_dagster.records.data.evaluations import Evaluation
from everdict_dagster.records.data.runs import Run
from everdict_dagster.records.data.scores import Execution, JudgeRef
from everdict_dagster.records.results.standing import Standing
from everdict_dagster.store import stretches, tables
from everdict_dagster.store.batches import Batches
from everdict_dagster.store.results import Writer
from everdict_dagster.store.work import WHOLE, Shard, Worker, claim

if TYPE_CHECKING:
    from everdict_dagster.operations.evaluation.batch_status import Tracker
    from everdict_dagster.operations.evaluation.batching import Batching


_WATCH_SECONDS = 0.5
_RUNS_AT_ONCE = 64


@dataclass
class _Pass:
    """What came of one pass through the pipeline."""

    runs: int = 0
    awaited: "dict[str, Tracker]" = field(default_factory=dict)
    """By the batches' tokens."""
    batch_judges: list[Judge] = field(default_factory=list)
    has_collected: bool = False
    refusals: dict[str, str] = field(default_factory=dict)
    """Of the evaluations whose budget is used up."""


def fill(plan: Plan, evaluations: Sequence[Evaluation], judges: Sequence[Judge], shard: Shard = WHOLE) -> int:
    """Run the plan's agent, if it has one, and these of its judges. Returns how many runs lacked anything.

    It waits for any other process that is doing the same work, and for its judges' batches; where the plan says not
    to, it raises AwaitingBatchError. Whatever stops it, what was finished is stored.
    """
    waits = not plan.leaves_batches and plan.context.caller is None
    first = last = _unless_pruned(plan, evaluations, judges, shard)
    # Collecting frees what was set aside of the budget and not used.
    while last.awaited or (last.refusals and last.has_collected):
        from everdict_dagster.operations.evaluation.batch_status import wait_until_ended

        wait_until_ended(last.awaited, waits=waits)
        batches = Batches(plan.context.store, plan.suite.id)
        were_never_made = bool(last.awaited) and all(batches.get(token).was_never_made for token in last.awaited)
        again = plan if were_never_made else replace(plan, only_collects=True)
        if last.refusals:
            last = _unless_pruned(again, evaluations, judges, shard)
        else:
            last = _unless_pruned(replace(again, agent=None), evaluations, last.batch_judges, shard)
    if last.refusals:
        raise OverBudgetError(plan, last.refusals)
    return first.runs


def _unless_pruned(plan: Plan, evaluations: Sequence[Evaluation], judges: Sequence[Judge], shard: Shard) -> _Pass:
    store, suite = plan.context.store, plan.suite.id
    filled, failure = _Pass(), None
    try:
        filled = _claim_and_fill(plan, evaluations, judges, shard)
    except StoreError as cause:
        failure = cause
    pruned = store.pruned(suite)
    left = [evaluation for evaluation in evaluations if evaluation.name not in pruned]
    if len(left) < len(evaluations):  # which explains a failure: its files went while they were in use
        store.prune(suite, [])  # what was written since
        if not left:
            store.evaluation(suite, evaluations[0].name)  # raises, saying that it was pruned
        if failure:
            return _unless_pruned(plan, left, judges, shard)
    if failure:
        raise failure
    return filled


def _claim_and_fill(plan: Plan, evaluations: Sequence[Evaluation], judges: Sequence[Judge], shard: Shard) -> _Pass:
    def gaps_in(looked_at: Iterable[Evaluation]) -> list[Gaps]:
        return [found for evaluation in looked_at if (found := find_gaps(plan, evaluation, judges, shard)).runs]

    work = plan.context.store.work(plan.suite.id)
    events, gaps = work.events(), gaps_in(evaluations)
    if not gaps:
        return _Pass()
    jobs = [*(["agent"] if plan.agent else []), *(judge.ref.digest for judge in judges)]
    # Versions of a judge can share a batch, whose cost only one of them may store.
    jobs += [f"batches-{judge.ref.id}" for judge in judges if uses_batches(plan, judge)]
    with work.claiming([claim(f"{found.evaluation.name}/{job}", shard) for found in gaps for job in jobs]) as worker:
        if work.events() > events + 1:  # another has been at work since we looked
            gaps = gaps_in(found.evaluation for found in gaps)
        return _Pipeline(plan, worker, gaps).run() if gaps else _Pass()


@dataclass
class _Job:
    """The work on one evaluation."""

    gaps: Gaps
    budget: Budget
    lacks_budget: bool = False
    is_pruned: bool = False


@dataclass(slots=True)
class _Judged:
    """A run on its way through its judges."""

    job: _Job
    run: Run
    waiting_for: int = 0
    counts: bool = True
    """False for a try that will be made again."""


class _Pipeline:
    def __init__(self, plan: Plan, worker: Worker, gaps: list[Gaps]) -> None:
        self.plan, self.worker, self.gaps = plan, worker, gaps
        self.jobs = list(map(_Job, gaps, budgets_of(plan, worker, [found.evaluation for found in gaps]), strict=True))
        self.opened = {found.evaluation.name: OpenedFiles(plan.context, found.evaluation) for found in gaps}
        self.trials = sum(len(found.trials) for found in gaps)
        self.writer = Writer(plan.context.store.runs, plan.context.store.scores)
        self.stages: dict[Judge, loop.Stage[_Judged]] = {}
        self.batchings: "dict[Judge, Batching]" = {}
        self.advance: Callable[[], None] = lambda: None
        self.standing: Standing | None = None
        self.failure: Exception | None = None

    def run(self) -> _Pass:
        plan, evaluations = self.plan, [gaps.evaluation for gaps in self.gaps]
        judges = list(dict.fromkeys(judge for gaps in self.gaps for judge in gaps.judges_with_work))
        plan.prepare(judges)
        self._share_paces(judges)
        for judge in judges:
            reuses = is_worth_reusing(judge) and not plan.fresh
            if uses_batches(plan, judge):
                from everdict_dagster.operations.evaluation.batching import Batching

                self.batchings[judge] = Batching(plan, judge, self.gaps, self.worker.id)
                if plan.backfill:
                    loop.wait_for(self.batchings[judge].take_over(self.jobs[0].budget))
            verdicts = earlier_verdicts(plan, evaluations, judge.ref) if reuses else None
            judging = Judging(judge, verdicts, self.batchings.get(judge))
            self.stages[judge] = self._stage(partial(self._judge, judging), judge.concurrency(plan.suite.concurrency))
        title, total = self._title(judges), sum(gaps.runs for gaps in self.gaps)
        with (
            plan.context.progress(title, total) as self.advance,
            standing_of(title, total) as self.standing,
            self.writer,
        ):
            loop.wait_for(self._flow())
        for opened in self.opened.values():
            opened.warn_if_mixed()
        if self.failure:
            raise self.failure
        done = _Pass(total, batch_judges=list(self.batchings))
        for batching in self.batchings.values():
            done.awaited |= dict.fromkeys(loop.wait_for(batching.finish()), batching.tracker)
            done.has_collected |= batching.has_collected
        done.refusals = {job.gaps.evaluation.name: job.budget.refusal or "" for job in self.jobs if job.lacks_budget}
        return done

    def _count_done(self) -> None:
        self.advance()
        if self.standing:
            self.standing.done += 1

    def _title(self, judges: list[Judge]) -> str:
        judging = ", ".join(f"{judge.ref.id} (by batch)" if judge.batch else judge.ref.id for judge in judges)
        if self.plan.agent and self.trials:
            return (
                f"Running {self.plan.agent.ref}, judged by {judging}" if judging else f"Running {self.plan.agent.ref}"
            )
        return f"Judging with {judging}"

    def _share_paces(self, judges: list[Judge]) -> None:
        agents_models = self.plan.agent.models if self.plan.agent else []
        for model in filter(None, [*agents_models, *(judge.model for judge in judges)]):
            model.pace = self.plan.paces.setdefault(model.endpoint, Pace(self.plan.suite.concurrency))
            if self.trials:  # or an import would hold up the agent's runs, and count in their times
                model.warm_up()

    def _stage[T](self, work: Callable[[T], Awaitable[None]], workers: int) -> loop.Stage[T]:
        async def unless_failed(item: T) -> None:
            """After a failure nothing new is begun, but what is in flight is paid for, and so is finished."""
            try:
                if not self.failure:
                    await work(item)
                if self.writer.is_full:
                    await asyncio.to_thread(self.writer.checkpoint)
            except Exception as failure:
                self.failure = self.failure or failure

        are_small = all(gaps.evaluation.name in self.plan.at_hand for gaps in self.gaps)
        return loop.Stage(unless_failed, min(workers, sum(gaps.runs for gaps in self.gaps)), has_small_items=are_small)

    async def _flow(self) -> None:
        try:
            async with asyncio.TaskGroup() as group:
                watching = group.create_task(self._watch())
                for stage in self.stages.values():
                    stage.start(group)
                await group.create_task(self._feed(group))
                for stage in self.stages.values():
                    await stage.finish()
                watching.cancel()
        except ExceptionGroup as failures:
            raise failures.exceptions[0] from None
        finally:
            await asyncio.gather(*(judge.close() for judge in self.stages))
            if self.plan.agent and not self.plan.keeps_agent:
                await self.plan.agent.harness.close()

    async def _feed(self, group: asyncio.TaskGroup) -> None:
        stored = group.create_task(self._feed_stored_runs())
        if self.trials:
            running = self._stage(self._run, min(self.trials, self.plan.suite.concurrency))
            running.start(group)
            for job in self.jobs:
                async for trials in loop.read_ahead(self._trials_of(job)):
                    await running.put(*((job, *trial) for trial in trials))
            await running.finish()
        await stored

    def _trials_of(self, job: _Job) -> Iterator[tuple[int, Case, int]]:
        evaluation, missing = job.gaps.evaluation, job.gaps.trials
        assert evaluation.dataset is not None
        for position, case in enumerate(self.plan.context.store.cases(evaluation.dataset.digest)):
            if self.failure or job.lacks_budget:
                return
            trials = range(evaluation.trials + 1)  # some cases may have one more
            yield from ((position, case, trial) for trial in trials if (position, trial) in missing)

    async def _feed_stored_runs(self) -> None:
        for job in self.jobs:
            async for runs in self._stored_runs(job.gaps):
                if self.failure or job.is_pruned:
                    break
                every = [_Judged(job, run) for run in runs]
                lacking = {
                    judge: [judged for judged in every if judged.run.id in job.gaps.unjudged[judge]]
                    for judge in job.gaps.judges_with_work
                }
                await self._hand_on(lacking)

    async def _stored_runs(self, gaps: Gaps) -> AsyncIterator[list[Run]]:
        if (at_hand := self.plan.at_hand.pop(gaps.evaluation.name, None)) is None:
            async for runs in loop.read_ahead(self.plan.context.store.stream_runs(gaps.evaluation, gaps.run_ids)):
                yield runs
        while at_hand:  # each is let go, so that its memory serves for the scores
            yield [at_hand.popleft() for _ in range(min(len(at_hand), _RUNS_AT_ONCE))]

    async def _hand_on(self, lacking: dict[Judge, list[_Judged]]) -> None:
        for judged in chain(*lacking.values()):
            judged.waiting_for += 1
        for judge, unjudged in lacking.items():
            await self.stages[judge].put(*unjudged)

    async def _run(self, item: tuple[_Job, int, Case, int]) -> None:
        job, position, case, trial = item
        agent, evaluation = self.plan.agent, job.gaps.evaluation
        assert agent is not None
        spend_from(job.budget)
        for tries in count(1):
            if not await job.budget.admit():
                job.lacks_budget = True
                return
            run = await agent.harness.run(case)
            if run.status != "infra_failed":
                await self.opened[evaluation.name].keep(agent.opened)
            run.position, run.trial, run.id = position, trial, evaluation.run_id(run.id)
            columns = tables.run_columns(evaluation, [run])
            self.writer.add(self.plan.context.store.runs, (evaluation.suite, evaluation.name), columns)
            is_done = run.status != "infra_failed" or agent.kind.retries_itself or tries >= run.most_tries
            if self.standing:
                self.standing.add_run(run, is_last_try=is_done)
            # Judges get the run as it is stored, and so the same now as on any later day.
            stored = tables.run_of(stretches.row_at(columns, 0), case if run.case is case else None)
            judged = _Judged(job, stored, counts=is_done)
            await self._hand_on({judge: [judged] for judge in job.gaps.unjudged})
            if is_done and not job.gaps.unjudged:
                self._count_done()
            if is_done:
                return

    async def _judge(self, judging: Judging, judged: _Judged) -> None:
        job, ref = judged.job, judging.judge.ref
        if job.is_pruned:
            return
        spend_from(job.budget)
        if judging.judge.stretch > 1 and await self._judge_together(judging, judged):
            return
        with suppress(NotNowError):
            keep = partial(self._keep_failed, ref, judged)
            execution = await judging.score(judged.run, on_failed_try=keep, evaluation=job.gaps.evaluation.name)
            self._keep(ref, job, [(judged, execution)], are_last_tries=True)
        self._pass_on(judged)

    async def _judge_together(self, judging: Judging, first: _Judged) -> bool:
        """With the runs that are waiting behind it. Returns whether that did the first."""
        ref, stage, together = judging.judge.ref, self.stages[judging.judge], [first]
        for judged in stage.take_waiting(judging.judge.stretch - 1):
            if judged.job is first.job:
                together.append(judged)
            else:
                stage.put_back(judged)
        executions = await judging.score_together(
            [judged.run for judged in together], lambda place, failed: self._keep_failed(ref, together[place], failed)
        )
        done = [(judged, executions[place]) for place, judged in enumerate(together) if place in executions]
        self._keep(ref, first.job, done, are_last_tries=True)
        for place, judged in enumerate(together):
            if place in executions:
                self._pass_on(judged)
            elif judged is not first:
                stage.put_back(judged)
        return 0 in executions

    def _keep_failed(self, ref: JudgeRef, judged: _Judged, execution: Execution) -> None:
        self._keep(ref, judged.job, [(judged, execution)], are_last_tries=False)

    def _keep(self, ref: JudgeRef, job: _Job, tries: list[tuple[_Judged, Execution]], *, are_last_tries: bool) -> None:
        evaluation, runs, executions = job.gaps.evaluation, [], []
        for judged, execution in tries:
            if self.standing:
                self.standing.usage.add(execution.usage)
                if are_last_tries and judged.counts and judged.run.status == "completed":
                    self.standing.add_verdict(ref, execution)
            if job.budget.refusal and not execution.settled and execution.awaits_budget and not has_receipt(execution):
                job.lacks_budget = True
                if not execution.usage.calls:  # it was never tried, so it stays missing
                    continue
            runs.append(judged.run)
            executions.append(execution)
        if runs:
            columns = tables.execution_columns(tables.run_keys(evaluation, runs), ref, executions)
            self.writer.add(self.plan.context.store.scores, (evaluation.suite, evaluation.name, ref.digest), columns)

    def _pass_on(self, judged: _Judged) -> None:
        judged.waiting_for -= 1
        if judged.counts and not judged.waiting_for:
            self._count_done()

    async def _watch(self) -> None:
        """Raises, and so cancels the calls in flight, if their results could not be kept."""
        store, suite = self.plan.context.store, self.plan.suite.id
        while True:
            await asyncio.sleep(_WATCH_SECONDS)
            pruned = await asyncio.to_thread(store.pruned, suite)
            for job in self.jobs:
                job.is_pruned = job.gaps.evaluation.name in pruned
            if all(job.is_pruned for job in self.jobs):
                raise StoreError("It was pruned.")
            self.failure = self.failure or self.writer.failure
            if not self.failure and await asyncio.to_thread(self.worker.has_lapsed):
                self.failure = StoppedError(
                    "This process stood still for so long that another has taken over its work. "
                    "The same command waits for that one, and does what is left."
                )
