"""How much a judge has left to do, and what that will cost."""

from collections.abc import Sequence

from everdict_dagster.judges.evidence import shown_to
from everdict_dagster.judges.jury import models_of
from everdict_dagster.judges.prompt import Prompt
from everdict_dagster.judges.protocol import CannotJudgeError, Judge
from everdict_dagster.operations.build.judges import costs_money, is_worth_reusing
from everdict_dagster.operations.evaluation.gaps import Gaps
from everdict_dagster.operations.evaluation.plan import Plan
from everdict_dagster.operations.evaluation.reuse import earlier_verdicts, key_of
from everdict_dagster.providers.draws import drawing_for
from everdict_dagster.providers.prices import price_of
from everdict_dagster.providers.protocols import Tokens
from everdict_dagster.records.results.rejudging import JudgeWork

_CHARACTERS_A_TOKEN = 4
_TOKENS_A_SCORE = 80


def work_of(plan: Plan, judge: Judge, gaps: Sequence[Gaps], *, estimate: bool) -> JudgeWork:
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
    return work.replace(calls=len(costs), estimated_usd=total_of(costs))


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
                costs.append(price_of_asking(judge, shown) if isinstance(shown, Prompt) and judge.model else usual)
    return costs


def price_of_asking(judge: Judge, prompt: Prompt) -> float | None:
    """For a jury, if every member has to be asked."""
    tokens = Tokens(len(prompt.text) // _CHARACTERS_A_TOKEN, _TOKENS_A_SCORE * (1 + len(prompt.criteria)))
    return total_of([price_of(model.spec, tokens) for model in models_of(judge)])


def total_of(costs: Sequence[float | None]) -> float | None:
    return None if None in costs else sum(filter(None, costs))
