"""Before two evaluations are compared, the baseline gets the scores that it lacks."""

import logging
from collections.abc import Collection, Sequence
from dataclasses import replace

from everdict_dagster.judges.evidence import shown_to
from everdict_dagster.judges.protocol import CannotJudgeError, Judge
from everdict_dagster.operations.build.judges import costs_money, kind_of
from everdict_dagster.operations.context import Context
from everdict_dagster.operations.evaluation.batch_rules import mention_orphans
from everdict_dagster.operations.evaluation.budget import OverBudgetError
from everdict_dagster.operations.evaluation.gaps import Gaps, find_gaps
from everdict_dagster.operations.evaluation.pipeline import fill
from everdict_dagster.operations.evaluation.plan import Plan, make_plan
from everdict_dagster.operations.evaluation.reuse import earlier_verdicts
from everdict_dagster.operations.results import baselines
from everdict_dagster.providers.draws import drawing_for
from everdict_dagster.records.data.evaluations import Evaluation
from everdict_dagster.records.results.comparisons import Comparison
from everdict_dagster.records.results.scorecards import Scorecard
from everdict_dagster.records.specs.project import SuiteSpec
from everdict_dagster.reports.page import dollars

_log = logging.getLogger(__name__)


def finish(plan: Plan, evaluation: Evaluation) -> Scorecard:
    """Its scorecard, gated against a baseline that has the same judges."""
    update_baseline(plan, evaluation)
    if plan.pairwise:
        from everdict_dagster.operations.evaluation.preferring import ask_for_gate

        ask_for_gate(plan, evaluation)
    mention_orphans(plan)
    return plan.finish(evaluation)


def _baseline_of(plan: Plan, evaluation: Evaluation) -> Evaluation | None:
    context, suite = plan.context, plan.suite
    chosen = baselines.chosen_for(context, evaluation, plan.baseline)
    is_gated = chosen or suite.is_gated or evaluation.judged_set
    name = baselines.name_of(context, suite, evaluation, chosen) if is_gated else None
    return context.store.find(suite.id, name) if name and name != evaluation.name else None


def gaps_of_baselines(plan: Plan, evaluations: Sequence[Evaluation]) -> list[Gaps]:
    """What finishing these will score besides them."""
    again, names = replace(plan, fresh=False), {evaluation.name for evaluation in evaluations}
    gaps = []
    for evaluation in evaluations:
        baseline = _baseline_of(plan, evaluation)
        if baseline and baseline.name not in names and _is_worth_paying(plan, baseline, evaluation):
            names.add(baseline.name)
            gaps.append(find_gaps(again, baseline, _to_score(again, baseline, evaluation)))
    return gaps


def update_baseline(plan: Plan, evaluation: Evaluation) -> None:
    context, suite = plan.context, plan.suite
    if baseline := _baseline_of(plan, evaluation):
        again = replace(plan, agent=None, baseline=None, fresh=False, promote=False, stop_early=False)
        scored = _score_baseline(again, baseline, evaluation)
        # The suite's baseline is exported by its scorecard. Any other keeps the decision that it got.
        if scored and plan.by_own_judges and baseline.name == baselines.name_of(context, suite, baseline):
            with context.store.read(baseline, plan.refs_of(baseline)) as reader:
                is_scored = reader.is_scored()
            if is_scored:
                again.finish(baseline)


def _score_baseline(plan: Plan, baseline: Evaluation, evaluation: Evaluation) -> bool:
    """Whether it lacked any."""
    if not (judges := _to_score(plan, baseline, evaluation)):
        return False
    if not _is_worth_paying(plan, baseline, evaluation):
        return _score_for_free(plan, baseline, {judge.digest for judge in plan.refs_of(evaluation)})
    from everdict_dagster.operations.evaluation.estimates import total_of, work_of

    plan.tried.add(baseline.name)
    gaps = [find_gaps(plan, baseline, judges)]
    work = [work_of(plan, judge, gaps, estimate=True) for judge in judges]
    if missing := sum(part.missing for part in work):
        cost = dollars(total_of([part.estimated_usd for part in work]))
        names = ", ".join(part.judge for part in work if part.missing)
        _log.info(
            f"The baseline {baseline.name} lacks {missing:,} scores of {names}. Making them; estimated cost: {cost}."
        )
    try:
        fill(plan, [baseline], judges)
    except OverBudgetError as stop:  # the evaluation itself is whole, and its gate will say what is lacking
        _log.warning(f"The baseline could not be scored. {stop}")
    return True


def _to_score(plan: Plan, baseline: Evaluation, evaluation: Evaluation) -> list[Judge]:
    """The judges that its scorecard lacks, and those that have scores of it pending."""
    wanted = {judge.digest for judge in plan.refs_of(evaluation)}
    lacking, card = _lacking(plan, baseline, wanted), plan.context.store.scorecard(baseline.suite, baseline.name)
    if not (card and card.pending) or baseline.name in plan.tried:
        return lacking
    others = [judge for judge in plan.judges_of(baseline) if judge.ref.digest in wanted and judge not in lacking]
    return lacking + find_gaps(plan, baseline, others).judges_with_work


def _is_worth_paying(plan: Plan, baseline: Evaluation, evaluation: Evaluation) -> bool:
    """A try with other judges, or on a few cases, is not worth paying for all of the baseline."""
    return plan.by_own_judges and not evaluation.subset and _may_share_a_case(plan.context, baseline, evaluation)


def _may_share_a_case(context: Context, baseline: Evaluation, evaluation: Evaluation) -> bool:
    if baseline.dataset and baseline.dataset == evaluation.dataset:
        return True
    if baseline.judged_set and evaluation.judged_set and baseline.judged_set.id == evaluation.judged_set.id:
        return True  # other labels do not make it another case
    with context.store.read(baseline) as before, context.store.read(evaluation) as after:
        was, now = (dict(side.rows(f"SELECT case_id, case_digest FROM {side.runs}")) for side in (before, after))
    return any("" in (was[case], now[case]) or was[case] == now[case] for case in was.keys() & now.keys())


def compare_alike(context: Context, suite: SuiteSpec, baseline: str, candidate: str) -> Comparison:
    from everdict_dagster.operations.results.compare import compare

    score_alike(context, suite, baseline, candidate)
    return compare(context, suite, baseline, candidate)


def score_alike(context: Context, suite: SuiteSpec, baseline: str, candidate: str) -> None:
    """Each by the other's judges, as far as that costs nothing: looking is free."""
    before, after = (context.store.scorecard(suite.id, name) for name in (baseline, candidate))
    if before and after and _digests(after) != _digests(before):
        plan = make_plan(context, suite.replace(baseline=None), evaluations=[baseline, candidate])
        _score_for_free(plan, context.store.evaluation(suite.id, baseline), _digests(after))
        _score_for_free(plan, context.store.evaluation(suite.id, candidate), _digests(before))


def _digests(card: Scorecard) -> set[str]:
    return {judge.digest for judge in card.judges}


def _lacking(plan: Plan, baseline: Evaluation, wanted: Collection[str]) -> list[Judge]:
    card = plan.context.store.scorecard(baseline.suite, baseline.name)
    lacking = set(wanted) - _digests(card) if card else set()
    return [judge for judge in plan.judges_of(baseline) if judge.ref.digest in lacking]


def _score_for_free(plan: Plan, baseline: Evaluation, wanted: Collection[str]) -> bool:
    """Whether its scorecard lacked any of the judges with these digests that could score it at no cost."""
    lacking = _lacking(plan, baseline, wanted)
    judges = [judge for judge in lacking if kind_of(judge.ref).is_instant and _is_free(plan, baseline, judge)]
    if judges:
        fill(plan, [baseline], judges)
    return bool(judges)


def _is_free(plan: Plan, baseline: Evaluation, judge: Judge) -> bool:
    """Graders with a model are, if its every reply is stored."""
    if not costs_money(judge):
        return True
    judge.remember(earlier_verdicts(plan, [baseline], judge.ref).exchanges)
    for run in plan.context.store.stream_runs(baseline, find_gaps(plan, baseline, [judge]).unjudged[judge]):
        try:
            with drawing_for(run.trial):
                if not judge.has_replies_for(shown_to(judge, run)):
                    return False
        except CannotJudgeError:
            continue
    return True
