"""`everdict rejudge`: the missing scores of stored evaluations. No agent runs."""

from collections.abc import Sequence

from everdict_dagster.judges.evidence import shown_to
from everdict_dagster.judges.prompt import Prompt
from everdict_dagster.judges.protocol import CannotJudgeError, Judge
from everdict_dagster.operations.build.judges import costs_money, is_worth_reusing
from everdict_dagster.operations.context import Context
from everdict_dagster.operations.evaluation.budget import OverBudgetError, raise_refusals
from everdict_dagster.operations.evaluation.finish import finish
from everdict_dagster.operations.evaluation.gaps import Gaps, find_gaps
from everdict_dagster.operations.evaluation.pipeline import fill
from everdict_dagster.operations.evaluation.plan import Backfill, Plan, make_plan
from everdict_dagster.operations.evaluation.reuse import earlier_verdicts, key_of
from everdict_dagster.providers.draws import drawing_for
from everdict_dagster.providers.prices import price_of
from everdict_dagster.providers.protocols import Tokens
from everdict_dagster.records.data.evaluations import Evaluation
from everdict_dagster.records.data.runs import new_id
from everdict_dagster.records.results.rejudging import JudgeWork, Rejudging
from everdict_dagster.records.results.scorecards import Listing
from everdict_dagster.records.specs.project import BudgetSpec, SuiteSpec

_CHARACTERS_A_TOKEN = 4
_TOKENS_A_SCORE = 80


def rejudge(
    context: Context,
    suite: SuiteSpec,
    *,
    names: Sequence[str],
    judges: Sequence[str],
    dry_run: bool,
    fresh: bool,
    budget: BudgetSpec | None,
) -> Rejudging:
    store, budget = context.store, budget or suite.backfill_budget
    evaluations = [store.evaluation(suite.id, name) for name in dict.fromkeys(names)] or store.evaluations(suite.id)
    plan = make_plan(
        context,
        suite,
        evaluations=[evaluation.name for evaluation in evaluations],
        other_judges=judges,
        fresh=fresh,
        backfill=Backfill(new_id(), budget) if budget else None,
    )
    for evaluation in evaluations:
        plan.check(evaluation)
    gaps = [found for one in evaluations if (found := find_gaps(plan, one, plan.every_judge)).runs]
    judging = plan.every_judge if any(evaluation.graders for evaluation in evaluations) else plan.judges
    work = [_work(plan, judge, gaps, estimate=dry_run) for judge in judging]
    result = Rejudging(
        suite=suite.id,
        dry_run=dry_run,
        missing=sum(part.missing for part in work),
        estimated_usd=_total([part.estimated_usd for part in work]),
        judges=work,
        scorecards=[],
        by_suites_judges=plan.by_own_judges,
    )
    if dry_run or not evaluations:
        return result

    store.registry.register(plan.entries)
    try:
        fill(plan, [found.evaluation for found in gaps], judging)
    except OverBudgetError as stop:
        _finish(plan, [evaluation for evaluation in evaluations if evaluation.name not in stop.evaluations])
        raise
    listings = _finish(plan, evaluations)
    raise_refusals(judge.model for judge in judging)
    return result.replace(scorecards=listings)


def _finish(plan: Plan, evaluations: Sequence[Evaluation]) -> list[Listing]:
    store, listings = plan.context.store, []
    with plan.context.progress("Making scorecards", len(evaluations)) as advance:
        for evaluation in evaluations:
            if store.find(evaluation.suite, evaluation.name) and _has_its_runs(plan, evaluation):
                listings.append(Listing.of(evaluation, finish(plan, evaluation)))
            advance()
    return listings


def _has_its_runs(plan: Plan, evaluation: Evaluation) -> bool:
    if plan.context.store.scorecard(evaluation.suite, evaluation.name):
        return True
    with plan.context.store.read(evaluation) as reader:
        return not reader.pending()


def _work(plan: Plan, judge: Judge, gaps: Sequence[Gaps], *, estimate: bool) -> JudgeWork:
    lacking = [found for found in gaps if found.unjudged.get(judge)]
    work = JudgeWork(
        judge=str(judge.ref),
        evaluations=[found.evaluation.name for found in lacking],
        missing=sum(len(found.unjudged[judge]) for found in lacking),
    )
    if not estimate:
        return work
    if not (lacking and is_worth_reusing(judge)):
        return work.replace(calls=work.missing, estimated_usd=0.0)
    costs = _costs(plan, judge, lacking)
    return work.replace(calls=len(costs), estimated_usd=_total(costs))


def _costs(plan: Plan, judge: Judge, lacking: Sequence[Gaps]) -> list[float | None]:
    """Of each run that the judge must be asked about."""
    store, asked, costs = plan.context.store, set(), []
    known = earlier_verdicts(plan, [found.evaluation for found in lacking], judge.ref)
    judge.remember(known.exchanges)
    usual = store.usual_cost(plan.suite.id, judge.ref.id) if costs_money(judge) else 0.0
    for found in lacking:
        for run in store.stream_runs(found.evaluation, found.unjudged[judge]):
            try:
                shown = shown_to(judge, run)
            except CannotJudgeError:
                continue
            with drawing_for(run.trial if costs_money(judge) else 0):
                key, has_replies = key_of(shown), judge.has_replies_for(shown)
            if plan.fresh or not (key in asked or known.find(key) or has_replies):
                asked.add(key)
                costs.append(_price(judge, shown) if isinstance(shown, Prompt) and judge.model else usual)
    return costs


def _price(judge: Judge, prompt: Prompt) -> float | None:
    assert judge.model is not None
    tokens = Tokens(len(prompt.text) // _CHARACTERS_A_TOKEN, _TOKENS_A_SCORE * (1 + len(prompt.criteria)))
    return price_of(judge.model.spec, tokens)


def _total(costs: Sequence[float | None]) -> float | None:
    return None if None in costs else sum(filter(None, costs))
