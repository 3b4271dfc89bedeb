"""Asking a pairwise judge for a suite's gate."""

from everdict_dagster.operations.evaluation.budget import raise_refusals
from everdict_dagster.operations.evaluation.pairs import fill_pairs
from everdict_dagster.operations.evaluation.plan import Plan
from everdict_dagster.operations.results import baselines
from everdict_dagster.operations.results.compare import is_paired
from everdict_dagster.records.data.evaluations import Evaluation


def gated_against(plan: Plan, evaluation: Evaluation) -> Evaluation | None:
    """The baseline, if the gate is to ask which of the two is preferred."""
    if plan.pairwise is None or plan.promote or not plan.by_own_judges:
        return None
    context, suite = plan.context, plan.suite
    chosen = baselines.chosen_for(context, evaluation, plan.baseline)
    found = baselines.find(context, suite, evaluation, chosen)
    if not isinstance(found, Evaluation) or found.name == evaluation.name:
        return None
    return found if is_paired(context, suite, found, evaluation, chosen) else None


def ask_for_gate(plan: Plan, evaluation: Evaluation) -> None:
    if plan.pairwise and (baseline := gated_against(plan, evaluation)):
        fill_pairs(plan, plan.pairwise, baseline, evaluation)
        raise_refusals([plan.pairwise.model])
