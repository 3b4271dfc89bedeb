"""Scoring labelled runs with a judge that no scorecard has. Each reply is kept, so none is paid for twice."""

import asyncio
import time
from collections import Counter
from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field

from everdict_dagster.judges.protocol import Judge
from everdict_dagster.operations.build.judges import build_judge, is_worth_reusing
from everdict_dagster.operations.context import Context
from everdict_dagster.operations.evaluation import loop
from everdict_dagster.operations.evaluation.budget import raise_refusals
from everdict_dagster.operations.evaluation.judge import Judging
from everdict_dagster.operations.evaluation.reuse import Verdicts
from everdict_dagster.operations.people.alignment.labelled import Labelled, by_evaluation, runs_of
from everdict_dagster.operations.results.judge_diff import overall_scores
from everdict_dagster.providers.budget import Budget, spend_from
from everdict_dagster.providers.pace import Pace
from everdict_dagster.records.base.errors import InputError, SetupError, StoppedError
from everdict_dagster.records.data.runs import Run
from everdict_dagster.records.data.scores import Execution, JudgeRef, Score
from everdict_dagster.records.data.traces import Usage
from everdict_dagster.records.specs.judges import JudgeSpec
from everdict_dagster.records.specs.project import BudgetSpec, SuiteSpec
from everdict_dagster.store.alignment import AlignmentLogs
from everdict_dagster.store.work import claim

_DEFAULT_USD, _DEFAULT_TOKENS = 5, 2_000_000
_SAVE_SECONDS = 1


class OutOfBudgetError(StoppedError):
    pass


@dataclass
class Scored:
    scores: dict[str, Score] = field(default_factory=dict)
    """The measured overall ones, by run."""
    worth: Usage = field(default_factory=Usage)
    """What they cost, now or when they were first paid for."""
    failures: Counter[str] = field(default_factory=Counter)
    basis: dict[str, Score] = field(default_factory=dict)
    """All of the judge's scores that are known, of any split. They decide how it is read."""


def usable(context: Context, spec: JudgeSpec) -> Judge:
    if spec.kind == "pairwise":
        raise InputError(f"{spec.reference} compares two runs, so it cannot be held against labels of one.")
    judge = build_judge(context, spec)[0]
    if problems := [*filter(None, [judge.unavailable]), *spec.code_problems()]:
        raise InputError(f"{spec.reference}: {' '.join(problems)}")
    return judge


def limit_for(suite: SuiteSpec, judges: Sequence[Judge], given: BudgetSpec | None) -> BudgetSpec:
    unpriced = [judge.model.spec.model for judge in judges if judge.model and not judge.model.has_price]
    default = BudgetSpec(tokens=_DEFAULT_TOKENS) if unpriced else BudgetSpec(usd=_DEFAULT_USD)
    limit = given or suite.backfill_budget or default
    if unpriced and limit.usd is not None:
        raise InputError(f"A budget in dollars needs the `price` of {unpriced[0]}. Give one, or a budget in tokens.")
    return limit


class Scorer:
    def __init__(self, context: Context, suite: SuiteSpec, labelled: Sequence[Labelled]) -> None:
        self.context, self.suite = context, suite
        self.runs = runs_of(context, suite, labelled)
        self.logs, self.budget = AlignmentLogs(context.store, suite.id), Budget()
        self._evaluations = [name for name in by_evaluation(labelled) if context.store.find(suite.id, name)]

    def allow(self, limit: BudgetSpec) -> None:
        """In all, with what has been spent."""
        spent, self.budget = self.budget.spent, Budget(limit)
        self.budget.charge(spent)

    def stored(self, judge: JudgeRef, labelled: Sequence[Labelled]) -> Scored:
        """With the same basis, whichever runs are asked for."""
        basis: dict[str, Score] = {}
        for name in self._evaluations:
            if evaluation := self.context.store.find(self.suite.id, name):
                basis |= {record.run_id: record.score for record in overall_scores(self.context, evaluation, judge)}
        return Scored({one.run_id: basis[one.run_id] for one in labelled if one.run_id in basis}, basis=basis)

    def score(self, spec: JudgeSpec, labelled: Sequence[Labelled]) -> Scored:
        """Raises OutOfBudgetError: figures on just the runs that the money reached would mislead."""
        judge = usable(self.context, spec)
        runs = [self.runs[one.run_id] for one in labelled if one.run_id in self.runs]
        with self.claiming(judge.ref.id):
            judge.prepare()
            if judge.model:
                judge.model.pace = Pace(self.suite.concurrency)
            executions = loop.wait_for(self._score_all(judge, self._known(judge), runs))
        raise_refusals([judge.model])
        scored = Scored()
        for run_id, execution in executions.items():
            if self.budget.refusal and not execution.settled and execution.awaits_budget:
                raise OutOfBudgetError(
                    f"{self.budget.refusal}, before {spec.id} had scored every labelled run. "
                    "What was paid for is stored, and the same command goes on from there."
                )
            if execution.skipped and execution.scores[0].reason == "missing_secret":
                raise SetupError(execution.scores[0].detail)
            scored.worth.add(execution.usage)
            scored.worth.add(execution.saved)
            overall = next((score for score in execution.scores if score.metric == judge.ref.metric), None)
            if overall and overall.status == "measured":
                scored.scores[run_id] = overall
            else:
                scored.failures[(overall and overall.detail) or "It gave no overall score."] += 1
        scored.basis = scored.scores | self.stored(judge.ref, ()).basis
        return scored

    def claiming(self, judge_id: str) -> AbstractContextManager[object]:
        """A second process waits, and then finds the replies there."""
        return self.context.store.work(self.suite.id).claiming([claim(f"drafts/{judge_id}")])

    def _known(self, judge: Judge) -> Verdicts | None:
        if not is_worth_reusing(judge):
            return None
        executions, replies = self.context.store.queries.reusable(self.suite.id, self._evaluations, judge.ref)
        return Verdicts(executions, replies).with_drafts(self.logs.executions(judge.ref.id), judge.ref)

    async def _score_all(self, judge: Judge, known: Verdicts | None, runs: list[Run]) -> dict[str, Execution]:
        judging, waiting, saved_at = Judging(judge, known), iter(runs), time.monotonic()
        done: dict[str, Execution] = {}
        unsaved: list[Execution] = []

        async def save() -> None:
            nonlocal unsaved, saved_at
            saving, unsaved, saved_at = unsaved, [], time.monotonic()
            await asyncio.to_thread(self.logs.keep, judge.ref, saving)

        async def work() -> None:
            spend_from(self.budget)
            for run in waiting:
                execution = done[run.id] = await judging.score(run, on_failed_try=lambda _: None)
                if execution.shown_key and execution.settled and not execution.reused:
                    unsaved.append(execution.for_reuse())
                if time.monotonic() - saved_at > _SAVE_SECONDS:
                    await save()

        try:
            async with asyncio.TaskGroup() as group:
                for _ in range(min(len(runs), judge.concurrency(self.suite.concurrency))):
                    group.create_task(work())
        except ExceptionGroup as failures:
            raise failures.exceptions[0] from None
        finally:
            await save()
            await judge.close()
        return done
