"""The list of evaluations."""

from everdict_dagster.operations.context import Context
from everdict_dagster.operations.results import baselines
from everdict_dagster.records.data.evaluations import Evaluation
from everdict_dagster.records.results.scorecards import Listing
from everdict_dagster.records.specs.project import SuiteSpec


def listings(context: Context, suite: str | None) -> list[Listing]:
    return [listing for spec in context.stored_suites(suite) for listing in listings_of(context, spec)]


def listings_of(
    context: Context, suite: SuiteSpec, *, last: int | None = None, only: Evaluation | None = None
) -> list[Listing]:
    evaluations = [only] if only else context.store.evaluations(suite.id, last)
    scorecards = context.store.scorecards(suite.id, {evaluation.name for evaluation in evaluations})
    has_variants = not suite.baseline and any(evaluation.variant for evaluation in evaluations)
    pinned = {baselines.name_of(context, suite), *(baselines.of_variants(context, suite) if has_variants else ())}
    return [
        Listing.of(evaluation, scorecards.get(evaluation.name)).replace(is_baseline=evaluation.name in pinned)
        for evaluation in evaluations
    ]
