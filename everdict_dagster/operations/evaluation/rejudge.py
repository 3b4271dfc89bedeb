"""`everdict rejudge`: the missing scores of stored evaluations. No agent runs."""

from collections.abc import Sequence

from everdict_dagster.judges.evidence import shown_to
from everdict_dagster.judges.prompt import Prompt
from everdict_dagster.judges.protocol import CannotJudgeError, Judge
from everdict_dagster.operations.build.judges import build_panel, check_voters, with_overrides
from everdict_dagster.operations.context import Context
from everdict_dagster.operations.evaluation import reuse
from everdict_dagster.operations.evaluation.budget import raise_refusals
from everdict_dagster.operations.evaluation.judge import earlier_verdicts, judge_missing, missing_runs
from everdict_dagster.operations.results import baselines
from everdict_dagster.operations.results.scorecard import finish_scorecard
from everdict_dagster.providers.prices import price_of
from everdict_dagster.providers.protocols import Tokens
from everdict_dagster.records.data.evaluations import Evaluation
from everdict_dagster.records.results.rejudging import JudgeWork, Rejudging
from everdict_dagster.records.results.scorecards import Listing
from everdict_dagster.records.specs.project import SuiteSpec

_CHARACTERS_A_TOKEN = 4
_TOKENS_A_SCORE = 80


def rejudge(
    context: Context, suite: SuiteSpec, *, names: Sequence[str], judges: Sequence[str], dry_run: bool, fresh: bool
) -> Rejudging:
    store = context.store
    evaluations = [store.evaluation(suite.id, name) for name in names] or store.evaluations(suite.id)
    panel = build_panel(context, with_overrides(suite, judges))
    store.registry.check(panel.entries)
    for evaluation in evaluations:
        check_voters(suite, [*evaluation.recorded, *panel.refs])
    work = [_plan(context, evaluations, judge, estimate=dry_run, fresh=fresh) for judge in panel.judges]
    costs = [part.estimated_usd for part in work]
    plan = Rejudging(
        suite=suite.id,
        dry_run=dry_run,
        missing=sum(part.missing for part in work),
        estimated_usd=None if None in costs else sum(filter(None, costs)),
        judges=work,
        scorecards=[],
    )
    if dry_run or not evaluations:
        return plan

    baselines.check_exists(context, suite, None, None)
    store.registry.register(panel.entries)
    for judge, part in zip(panel.judges, work, strict=True):
        lacking = [evaluation for evaluation in evaluations if evaluation.name in part.evaluations]
        judge_missing(context, lacking, judge, panel=panel.refs, fresh=fresh)
    listings = []
    with context.progress("Making scorecards", len(evaluations)) as advance:
        for evaluation in evaluations:
            if store.scorecard(suite.id, evaluation.name) or _has_all_runs(context, evaluation):
                listings.append(Listing.of(evaluation, finish_scorecard(context, evaluation, panel.refs)))
            advance()
    raise_refusals(panel.models)
    return plan.replace(scorecards=listings)


def _has_all_runs(context: Context, evaluation: Evaluation) -> bool:
    with context.store.read(evaluation) as reader:
        return not reader.pending()


def _plan(
    context: Context, evaluations: Sequence[Evaluation], judge: Judge, *, estimate: bool, fresh: bool
) -> JudgeWork:
    missing = missing_runs(context, evaluations, judge.ref)
    work = JudgeWork(
        judge=str(judge.ref),
        evaluations=[evaluation.name for evaluation, _ in missing],
        missing=sum(len(run_ids) for _, run_ids in missing),
    )
    if not estimate:
        return work
    if not missing or judge.ref.kind == "builtin":
        return work.replace(calls=work.missing, estimated_usd=0.0)
    known, asked, costs = earlier_verdicts(context, evaluations, judge.ref), set(), []
    usual = (
        context.store.usual_cost(evaluations[0].suite, judge.ref.id)
        if judge.model or judge.ref.kind == "harness"
        else 0.0
    )
    for evaluation, run_ids in missing:
        for run in context.store.stream_runs(evaluation, run_ids):
            try:
                key = reuse.key_of(shown := shown_to(judge, run))
            except CannotJudgeError:
                continue
            if fresh or not (key in asked or known.find(key)):
                asked.add(key)
                costs.append(_price(judge, shown) if isinstance(shown, Prompt) and judge.model else usual)
    return work.replace(calls=len(costs), estimated_usd=None if None in costs else sum(filter(None, costs)))


def _price(judge: Judge, prompt: Prompt) -> float | None:
    assert judge.model is not None
    tokens = Tokens(len(prompt.text) // _CHARACTERS_A_TOKEN, _TOKENS_A_SCORE * (1 + len(prompt.criteria)))
    return price_of(judge.model.spec, tokens)
