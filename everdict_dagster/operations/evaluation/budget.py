"""Drawing an evaluation's budget from the store's ledger, and stopping when a provider refuses the set-up."""

from collections.abc import Iterable, Sequence
from functools import partial
from typing import TYPE_CHECKING

from everdict_dagster.operations.evaluation.plan import Plan
from everdict_dagster.providers.budget import UNPRICED, Budget
from everdict_dagster.records.base.errors import SetupError, StoppedError
from everdict_dagster.records.data.evaluations import Evaluation
from everdict_dagster.records.results.scorecards import Scorecard
from everdict_dagster.store.work import Worker

if TYPE_CHECKING:
    from everdict_dagster.harnesses.http import HttpHarness
    from everdict_dagster.providers.model import Model


class RefusedError(SetupError):
    """The provider turned the key, the model or a parameter down. Each run shows that as its reason."""

    def __init__(self, cause: str, scorecard: Scorecard | None) -> None:
        resume = f" Mend that, then resume the evaluation {scorecard.evaluation!r}." if scorecard else ""
        super().__init__(f"{cause.rstrip('.')}. No more calls were made.{resume}")
        self.scorecard = scorecard


class OverBudgetError(StoppedError):
    def __init__(self, plan: Plan, refusals: dict[str, str]) -> None:
        """`refusals` has the reason of each evaluation that stopped."""
        (name, reason), *others = refusals.items()
        which = f"the evaluation {name!r} and {len(others):,} more" if others else f"the evaluation {name!r}"
        remedy = "raise the suite's `budget`, and the same command resumes it"
        if plan.backfill:
            remedy = "another backfill, with a budget of its own, goes on from there"
        if reason == UNPRICED:
            remedy = "give the call a price, as with `record_usage(..., usd=)`, or budget in `tokens`"
        super().__init__(f"{reason}, so {which} stopped early. What was finished is stored: {remedy}.")
        self.evaluations = set(refusals)


def budgets_of(plan: Plan, worker: Worker, evaluations: Sequence[Evaluation]) -> list[Budget]:
    """One for each evaluation. It covers all that the evaluation ever costs, in whatever process."""

    def drawing_on(account: str, evaluation: Evaluation | None) -> Budget:
        if plan.budget is None:
            return Budget()
        stored = partial(plan.context.store.queries.cost, evaluation) if evaluation else None
        return Budget(plan.budget, worker.account(account, plan.budget, stored))

    if plan.backfill:
        return [drawing_on(f"backfill/{plan.backfill.id}", None)] * len(evaluations)
    return [drawing_on(evaluation.name, evaluation) for evaluation in evaluations]


def raise_refusals(models: "Iterable[Model | HttpHarness | None]", scorecard: Scorecard | None = None) -> None:
    for model in models:
        if model and model.refusal:
            raise RefusedError(model.refusal, scorecard)
