"""Keeping an evaluation within its suite's budget, and stopping when a provider refuses the set-up."""

from collections.abc import Iterable, Sequence

from everdict_dagster.operations.context import Context
from everdict_dagster.providers.budget import Budget
from everdict_dagster.providers.model import Model
from everdict_dagster.records.base.errors import InputError, SetupError, StoppedError
from everdict_dagster.records.data.evaluations import Evaluation
from everdict_dagster.records.data.scores import JudgeRef
from everdict_dagster.records.results.scorecards import Scorecard
from everdict_dagster.records.specs.project import SuiteSpec


class RefusedError(SetupError):
    """The provider turned the key, the model or a parameter down. Each run shows that as its reason."""

    def __init__(self, cause: str, scorecard: Scorecard | None) -> None:
        resume = f" Mend that, then resume the evaluation {scorecard.evaluation!r}." if scorecard else ""
        super().__init__(f"{cause.rstrip('.')}. No more calls were made.{resume}")
        self.scorecard = scorecard


def budget_of(context: Context, evaluation: Evaluation, judges: Sequence[JudgeRef], shards: int) -> Budget:
    """It covers the evaluation as a whole, so resuming does not spend it again."""
    limit = context.suite(evaluation.suite).budget
    if limit is None:
        return Budget()
    with context.store.read(evaluation, [*evaluation.recorded, *judges]) as reader:
        spent = reader.harness_usage()
        spent.add(reader.judge_usage())
    spent.unpriced_calls = 0  # only a call that is made from now on can break the budget unseen
    return Budget(limit, spent, shares=shards)


def check_priced(suite: SuiteSpec, models: Iterable[Model | None]) -> None:
    for model in models:
        if model and suite.budget and suite.budget.usd is not None and not model.has_price:
            raise InputError(
                f"The suite {suite.id!r} has a budget in dollars, but the price of {model.spec.model} is unknown. "
                "Give its binding a `price: {input: ..., output: ...}` for a million tokens, or budget in `tokens`."
            )


def stop_if_refused(budget: Budget, evaluation: Evaluation) -> None:
    if budget.refused:
        raise StoppedError(
            f"{budget}, so the evaluation {evaluation.name!r} stopped early. What was finished is stored: "
            "raise the suite's `budget`, and the same command resumes it."
        )


def raise_refusals(models: Iterable[Model | None], scorecard: Scorecard | None = None) -> None:
    for model in models:
        if model and model.refusal:
            raise RefusedError(model.refusal, scorecard)
