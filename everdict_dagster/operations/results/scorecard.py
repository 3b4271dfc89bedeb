"""Making an evaluation's scorecard from what is stored, and gating it."""

from collections.abc import Sequence

from everdict_dagster.operations.build.judges import judge_refs
from everdict_dagster.operations.context import Context
from everdict_dagster.operations.results import baselines
from everdict_dagster.records.base.errors import InputError
from everdict_dagster.records.data.evaluations import Evaluation
from everdict_dagster.records.data.scores import JudgeRef
from everdict_dagster.records.results.outcomes import Outcomes
from everdict_dagster.records.results.scorecards import Scorecard, Spend, UsageSummary
from everdict_dagster.records.specs.project import GateSpec, SuiteSpec
from everdict_dagster.stats.summary import build_scorecard
from everdict_dagster.store import marks, tallies


def compute_scorecard(
    context: Context,
    suite: SuiteSpec,
    evaluation: Evaluation,
    judges: Sequence[JudgeRef],
    *,
    to_compare: bool = False,
    mark: bool = False,
) -> tuple[Scorecard, Outcomes]:
    with context.store.read(evaluation, judges) as reader:
        if mark and (paths := reader.files_with_no_gap()):
            marks.mark(context.store.runs, (evaluation.suite, evaluation.name), paths)
        outcomes = tallies.kept_outcomes(context.store.recent_outcomes, reader, suite.verdict, with_ids=to_compare)
        agent = Spend.of(reader.harness_usage())
        # An agent that recorded no call may still have made some.
        usage = UsageSummary(harness=agent if agent.calls else agent.replace(usd=None), judges=reader.judge_spend())
        if evaluation.user:
            usage = usage.replace(user=Spend.of(reader.user_usage()))
        card = build_scorecard(outcomes, usage=usage, problems=reader.problems(), pending=reader.pending())
        cut_off = reader.cut_off_runs() if agent.calls else 0
        return card.replace(worst_cases=tallies.worst_cases(reader, outcomes), cut_off=cut_off), outcomes


def finish_scorecard(
    context: Context,
    suite: SuiteSpec,
    evaluation: Evaluation,
    judges: Sequence[JudgeRef],
    *,
    baseline: str | None,
    own: bool,
    promote: bool = False,
) -> Scorecard:
    """One that is not by the suite's `own` judges is kept aside, and pins nothing."""
    baseline = baselines.chosen_for(context, evaluation, baseline)
    gated = bool(baseline or suite.is_gated or evaluation.judged_set or evaluation.stopped_early)
    card, outcomes = compute_scorecard(context, suite, evaluation, judges, to_compare=gated, mark=True)
    policy = suite.policy
    if own and _is_complete(evaluation, card, policy):
        baselines.pin_if_due(context, suite, evaluation, promote=promote)
    elif promote:
        card = card.replace(unfit=card.unfit or "Too many of its results are missing for it to be the baseline.")
    if gated:
        from everdict_dagster.operations.results.compare import against_baseline

        gate = against_baseline(context, suite, outcomes, baseline)
        card = card.replace(gate=gate, gate_policy=policy, chosen_baseline=baseline)
        if policy.preference and gate.preference:
            card = _with_cost_of(context, card, evaluation, judge_refs(context, [policy.preference.judge]))
    return context.store.save_scorecard(_corrected(context, card), own=own)


def _corrected(context: Context, card: Scorecard) -> Scorecard:
    if not context.store.sample(context.store.evaluation(card.suite, card.evaluation)):
        return card
    from everdict_dagster.operations.results.sample import with_correction

    return with_correction(context, card)


def _with_cost_of(context: Context, card: Scorecard, evaluation: Evaluation, others: list[JudgeRef]) -> Scorecard:
    """A pairwise judge is none of its judges, yet is paid for with them."""
    with context.store.read(evaluation, [*card.judges, *others]) as reader:
        spend = card.usage.judges.replace(**dict(Spend.of(reader.judge_usage())))
    return card.replace(usage=card.usage.replace(judges=spend))


def _is_complete(evaluation: Evaluation, card: Scorecard, policy: GateSpec) -> bool:
    """Fit to be pinned as the baseline."""
    unscored = sum(problem.count for problem in card.problems if problem.reason in ("grader_error", "grader_timeout"))
    lacking = max(card.pending, unscored) / card.runs + evaluation.absent / (card.cases + evaluation.absent)
    return not (evaluation.is_partial or card.unfit) and lacking <= policy.max_missing_fraction


def read_scorecard(context: Context, suite: str, name: str, judge: str | None = None) -> Scorecard:
    """The evaluation's own, or the newest that `judge` scored. An evaluation with none gets one of what it has."""
    store = context.store
    if judge:
        judge = judge if "@" in judge else str(judge_refs(context, [judge])[0])  # the version that `rejudge` takes
        for card in store.scorecards_by_any_judges(suite, name):
            if judge in map(str, card.judges):
                return card
        raise InputError(f"{name!r} has no scorecard by {judge}. Run `everdict rejudge {suite} --judge {judge}`.")
    if stored := store.scorecard(suite, name):
        return _corrected(context, stored)  # people may have judged more since
    spec = context.suite(suite)
    evaluation = store.evaluation(spec.id, name)
    return compute_scorecard(context, spec, evaluation, [*evaluation.recorded, *judge_refs(context, spec.judges)])[0]
