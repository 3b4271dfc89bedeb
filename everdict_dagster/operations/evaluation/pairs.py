"""Putting the pairs of two evaluations to a pairwise judge, in both orders."""

import asyncio
from collections.abc import Iterator, Sequence
from itertools import islice

from everdict_dagster.judges.pairwise import PairwiseJudge, Showing
from everdict_dagster.operations.evaluation import loop
from everdict_dagster.operations.evaluation.budget import OverBudgetError, budgets_of
from everdict_dagster.operations.evaluation.judge import Judging
from everdict_dagster.operations.evaluation.plan import Plan
from everdict_dagster.operations.evaluation.reuse import RECENT_EVALUATIONS, Verdicts
from everdict_dagster.operations.results.preferences import preference_of
from everdict_dagster.providers.budget import spend_from
from everdict_dagster.records.base.errors import StoppedError
from everdict_dagster.records.data.evaluations import Evaluation
from everdict_dagster.records.data.runs import Run
from everdict_dagster.records.data.scores import UNREADABLE, Execution
from everdict_dagster.records.data.traces import Usage
from everdict_dagster.records.results.preferences import Pair
from everdict_dagster.stats.preference import outcome_of
from everdict_dagster.store import preferences, stretches, tables
from everdict_dagster.store.results import Writer
from everdict_dagster.store.work import Worker, claim

_PAIRS_IN_MEMORY = 2000
_WATCH_SECONDS = 0.5


def open_pairs(plan: Plan, judge: PairwiseJudge, baseline: Evaluation, candidate: Evaluation) -> list[Pair]:
    pairs = preference_of(plan.context, judge.ref, baseline, candidate, plan.suite.policy.alpha).pairs
    return [pair for pair in pairs if not pair.settled or (plan.fresh and pair.outcome == "unmeasured")]


def fill_pairs(plan: Plan, judge: PairwiseJudge, baseline: Evaluation, candidate: Evaluation) -> None:
    """It waits for any other process that compares the same two. Whatever stops it, what was finished is stored."""
    store, names = plan.context.store, sorted([baseline.name, candidate.name])
    if not open_pairs(plan, judge, baseline, candidate):
        return
    store.registry.register(plan.entries)
    try:
        with store.work(plan.suite.id).claiming([claim("/".join([*names, judge.ref.digest]))]) as worker:
            if pairs := open_pairs(plan, judge, baseline, candidate):
                _Asking(plan, judge, baseline, candidate, worker).run(pairs)
    finally:
        if store.pruned(plan.suite.id).intersection(names):
            store.prune(plan.suite.id, [])  # what was written since
    for name in names:
        store.evaluation(plan.suite.id, name)  # raises if it was pruned meanwhile


def known_verdicts(plan: Plan, judge: PairwiseJudge, baseline: Evaluation, candidate: Evaluation) -> Verdicts:
    """Each order is a verdict by itself, so the reversed comparison finds both."""
    store, names = plan.context.store, [baseline.name, candidate.name]
    if plan.fresh:
        executions, replies = store.queries.reusable(plan.suite.id, names, judge.ref)
        readable = [reply for reply in replies if reply.content_type != UNREADABLE]
        return Verdicts([execution for execution in executions if execution.measured], readable)
    recent = store.evaluation_names(plan.suite.id)[-RECENT_EVALUATIONS - 1 :]
    return Verdicts(*store.queries.reusable(plan.suite.id, list(dict.fromkeys([*names, *recent])), judge.ref))


def with_runs(
    plan: Plan, baseline: Evaluation, candidate: Evaluation, pairs: Sequence[Pair]
) -> Iterator[tuple[Pair, Run, Run]]:
    store, remaining = plan.context.store, iter(pairs)
    while some := list(islice(remaining, _PAIRS_IN_MEMORY)):
        before = {run.id: run for run in store.stream_runs(baseline, {pair.baseline_run_id for pair in some})}
        after = {run.id: run for run in store.stream_runs(candidate, {pair.run_id for pair in some})}
        for pair in some:
            if pair.baseline_run_id in before and pair.run_id in after:  # unless it has just been pruned
                yield pair, before[pair.baseline_run_id], after[pair.run_id]


def without_a_call(judge: PairwiseJudge, pair: Pair, before: Run, after: Run) -> Pair | None:
    pair = pair.replace(problem=None, settled=True)
    for side, run in (("baseline", before), ("candidate", after)):
        if run.status == "infra_failed":  # no fault of the agent's. Another try at it is another run
            return pair.replace(problem=f"The {side}'s run could not be made: {run.error}")
    crashes = (before.status == "failed", after.status == "failed")
    if any(crashes):
        outcome = {(True, False): "win", (False, True): "loss", (True, True): "tie"}[crashes]
        return pair.replace(outcome=outcome, basis="crash")
    return pair.replace(outcome="tie", basis="equal") if judge.are_equal(before, after) else None


def both_orders(before: Run, after: Run) -> list[Showing]:
    """Each pair of trials is a draw of its own."""
    draw = max(before.trial, after.trial)
    return [
        Showing(after.case, [], position=after.position, trial=draw, id=f"{a.id}:{b.id}", sides=(a, b))
        for a, b in ((before, after), (after, before))
    ]


class _Asking:
    def __init__(
        self, plan: Plan, judge: PairwiseJudge, baseline: Evaluation, candidate: Evaluation, worker: Worker
    ) -> None:
        self.plan, self.judge, self.baseline, self.candidate, self.worker = plan, judge, baseline, candidate, worker
        self.store = plan.context.store
        self.judging = Judging(judge, known_verdicts(plan, judge, baseline, candidate))
        [self.budget] = budgets_of(plan, worker, [candidate])
        self.writer = Writer(self.store.scores, self.store.preferences)
        self.lacks_budget = self.is_pruned = False
        self.failure: Exception | None = None

    def run(self, pairs: list[Pair]) -> None:
        title = f"Comparing with {self.baseline.name}, by {self.judge.ref.id}"
        with self.plan.context.progress(title, len(pairs)) as self.advance, self.writer:
            loop.wait_for(self._flow(pairs))
        if self.failure:
            raise self.failure
        if self.lacks_budget:
            raise OverBudgetError(self.plan, {self.candidate.name: self.budget.refusal or ""})

    async def _flow(self, pairs: list[Pair]) -> None:
        stage = loop.Stage(self._work, min(len(pairs), self.plan.suite.concurrency))
        try:
            async with asyncio.TaskGroup() as group:
                watching = group.create_task(self._watch())
                stage.start(group)
                async for items in loop.read_ahead(with_runs(self.plan, self.baseline, self.candidate, pairs)):
                    await stage.put(*items)
                await stage.finish()
                watching.cancel()
        except ExceptionGroup as failures:
            raise failures.exceptions[0] from None
        finally:
            await self.judge.close()

    async def _work(self, item: tuple[Pair, Run, Run]) -> None:
        """After a failure nothing new is begun, but what is in flight is paid for, and so is finished."""
        if self.failure or self.is_pruned:
            return
        try:
            spend_from(self.budget)
            cost = Usage()
            pair = without_a_call(self.judge, *item) or await self._judged(*item, cost)
            sides = (self.baseline, self.candidate, self.judge.ref)
            row = preferences.pair_row(*sides, pair, cost)
            self.writer.add(self.store.preferences, preferences.key_of(*sides), stretches.of_row(row))
            self.advance()
            if self.writer.is_full:
                await asyncio.to_thread(self.writer.checkpoint)
        except Exception as failure:
            self.failure = self.failure or failure

    async def _judged(self, pair: Pair, before: Run, after: Run, cost: Usage) -> Pair:
        executions = await asyncio.gather(*(self._ask(showing, cost) for showing in both_orders(before, after)))
        first, second = (execution.scores[0] for execution in executions)
        problem = next((score.detail for score in (first, second) if score.status != "measured"), None)
        pair = pair.replace(
            winner=first.label,
            reason=first.detail if first.label else None,
            swapped_winner=second.label,
            swapped_reason=second.detail if second.label else None,
            problem=problem,
            settled=all(execution.settled for execution in executions),
        )
        if pair.winner and pair.swapped_winner:
            return pair.replace(outcome=outcome_of(pair.winner, pair.swapped_winner))
        return pair

    async def _ask(self, showing: Showing, cost: Usage) -> Execution:
        """Each call is stored with the candidate's scores, where budgets and reuse find it, under the id of no run."""
        candidate, ref = self.candidate, self.judge.ref

        def keep(execution: Execution) -> None:
            cost.add(execution.usage)
            if self.budget.refusal and not execution.settled and execution.awaits_budget:
                self.lacks_budget = True
            if not execution.skipped:
                columns = tables.execution_columns(tables.run_keys(candidate, [showing]), ref, [execution])
                self.writer.add(self.store.scores, (candidate.suite, candidate.name, ref.digest), columns)

        keep(execution := await self.judging.score(showing, on_failed_try=keep))
        return execution

    async def _watch(self) -> None:
        while True:
            await asyncio.sleep(_WATCH_SECONDS)
            pruned = await asyncio.to_thread(self.store.pruned, self.plan.suite.id)
            self.is_pruned = bool(pruned & {self.baseline.name, self.candidate.name})
            self.failure = self.failure or self.writer.failure
            if not self.failure and await asyncio.to_thread(self.worker.has_lapsed):
                self.failure = StoppedError(
                    "This process stood still for so long that another has taken over its work. "
                    "The same command waits for that one, and does what is left."
                )
