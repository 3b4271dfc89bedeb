"""Asking a pairwise judge for a suite's gate."""

from collections.abc import Iterator, Sequence

from everdict_dagster.judges.pairwise import PairwiseJudge
from everdict_dagster.judges.protocol import CannotJudgeError
from everdict_dagster.operations.evaluation.budget import raise_refusals
from everdict_dagster.operations.evaluation.estimates import price_of_asking, total_of
from everdict_dagster.operations.evaluation.pairs import (
    both_orders,
    fill_pairs,
    known_verdicts,
    open_pairs,
    with_runs,
    without_a_call,
)
from everdict_dagster.operations.evaluation.plan import Plan
from everdict_dagster.operations.evaluation.reuse import key_of
from everdict_dagster.operations.results import baselines
from everdict_dagster.operations.results.compare import is_paired
from everdict_dagster.providers.draws import drawing_for
from everdict_dagster.records.data.evaluations import Evaluation
from everdict_dagster.records.results.preferences import Pair
from everdict_dagster.records.results.rejudging import JudgeWork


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


def work_for_gate(plan: Plan, evaluations: Sequence[Evaluation], *, estimate: bool) -> list[JudgeWork]:
    """What a backfill will ask as it gates these again. Nothing if the gate has no pairwise judge."""
    if (judge := plan.pairwise) is None:
        return []
    lacking: dict[str, int] = {}
    costs: dict[str, float | None] = {}
    for evaluation in evaluations:
        if (baseline := gated_against(plan, evaluation)) and (pairs := open_pairs(plan, judge, baseline, evaluation)):
            lacking[evaluation.name] = len(pairs)
            if estimate:
                costs.update(_calls(plan, judge, baseline, evaluation, pairs))
    work = JudgeWork(judge=str(judge.ref), evaluations=list(lacking), missing=sum(lacking.values()))
    if not estimate:
        return [work]
    usd = total_of(list(costs.values()))
    return [work.replace(calls=len(costs), estimated_usd=usd, estimated_direct_usd=usd, estimated_batch_usd=usd)]


def _calls(
    plan: Plan, judge: PairwiseJudge, baseline: Evaluation, candidate: Evaluation, pairs: list[Pair]
) -> Iterator[tuple[str, float | None]]:
    """The key and the likely cost of each."""
    known = known_verdicts(plan, judge, baseline, candidate)
    judge.remember(known.exchanges)
    for pair, before, after in with_runs(plan, baseline, candidate, pairs):
        for showing in [] if without_a_call(judge, pair, before, after) else both_orders(before, after):
            try:
                prompt = judge.shown(showing)
            except CannotJudgeError:
                continue
            with drawing_for(showing.trial):
                key, has_replies = key_of(prompt), judge.has_replies_for(prompt)
            if not (has_replies or known.find(key)):
                yield key, price_of_asking(judge, prompt)
