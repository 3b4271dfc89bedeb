"""`everdict compare`, with whatever a pairwise judge has yet to say."""

from everdict_dagster.operations.context import Context
from everdict_dagster.operations.evaluation.budget import raise_refusals
from everdict_dagster.operations.evaluation.finish import compare_alike
from everdict_dagster.operations.evaluation.pairs import fill_pairs, open_pairs
from everdict_dagster.operations.evaluation.plan import make_pairwise_plan
from everdict_dagster.operations.results.compare import compare
from everdict_dagster.operations.results.preferences import preference_of
from everdict_dagster.records.base.errors import InputError, SetupError
from everdict_dagster.records.results.comparisons import Comparison
from everdict_dagster.records.specs.project import SuiteSpec


def compare_by(
    context: Context, suite: SuiteSpec, baseline: str, candidate: str, *, judge: str | None, fresh: bool
) -> Comparison:
    """Only a judge that is named is asked. Without one it costs nothing, whatever the gate has."""
    if judge is None:
        if fresh:
            raise InputError("--fresh is for a pairwise judge. Name one with --judge.")
        return compare_alike(context, suite, baseline, candidate)
    plan = make_pairwise_plan(context, suite, judge, baseline, fresh=fresh)
    compare_alike(context, suite, baseline, candidate)  # it refuses what cannot be compared
    before, after = (context.store.evaluation(suite.id, name) for name in (baseline, candidate))
    pairwise = plan.pairwise
    assert pairwise is not None
    if pairwise.model.missing_key and open_pairs(plan, pairwise, before, after):
        raise SetupError(pairwise.model.missing_key)
    fill_pairs(plan, pairwise, before, after)
    raise_refusals([pairwise.model])
    preference = preference_of(context, pairwise.ref, before, after, suite.policy.alpha)
    return compare(context, suite, baseline, candidate, asked=preference).replace(preference=preference)
