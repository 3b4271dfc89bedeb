"""`everdict compare`, with whatever a pairwise judge has yet to say."""

from everdict_dagster.operations.context import Context
from everdict_dagster.operations.evaluation.budget import raise_refusals
from everdict_dagster.operations.evaluation.finish import compare_alike
from everdict_dagster.operations.evaluation.pairs import fill_pairs, open_pairs
from everdict_dagster.operations.evaluation.plan import make_pairwise_plan
from everdict_dagster.operations.results import baselines
from everdict_dagster.operations.results.compare import compare
from everdict_dagster.operations.results.preferences import preference_of
from everdict_dagster.records.base.errors import InputError, SetupError
from everdict_dagster.records.data.evaluations import Evaluation
from everdict_dagster.records.results.comparisons import Comparison
from everdict_dagster.records.specs.project import SuiteSpec


def compare_by(
    context: Context, suite: SuiteSpec, baseline: str, candidate: str, *, judge: str | None, fresh: bool
) -> Comparison:
    """The gate's pairwise judge is asked too, so that the decision is the one that `eval` would make."""
    gated = suite.policy.preference
    references = list(dict.fromkeys(filter(None, [gated.judge if gated else None, judge])))
    if not references:
        if fresh:
            raise InputError("--fresh is for a pairwise judge. Name one with --judge.")
        return compare_alike(context, suite, baseline, candidate)
    plans = [make_pairwise_plan(context, suite, reference, baseline, fresh=fresh) for reference in references]
    compare_alike(context, suite, baseline, candidate)  # it refuses what cannot be compared
    before, after = baselines.find(context, suite, chosen=baseline), context.store.evaluation(suite.id, candidate)
    assert isinstance(before, Evaluation)
    for plan in plans:
        assert plan.pairwise
        if plan.pairwise.model.missing_key and open_pairs(plan, plan.pairwise, before, after):
            raise SetupError(plan.pairwise.model.missing_key)
    for plan in plans:
        assert plan.pairwise
        fill_pairs(plan, plan.pairwise, before, after)
        raise_refusals([plan.pairwise.model])
        asked = plan.pairwise.ref
    preference = preference_of(context, asked, before, after, suite.policy.alpha)
    return compare(context, suite, baseline, candidate, asked=preference).replace(preference=preference)
