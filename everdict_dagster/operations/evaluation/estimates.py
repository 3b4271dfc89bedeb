"""How much a judge has left to do, and what that will cost."""

from collections.abc import Sequence

from everdict_dagster.judges.evidence import shown_to
from everdict_dagster.judges.jury import models_to_pay
from everdict_dagster.judges.prompt import Prompt
from everdict_dagster.judges.prompted import PromptedJudge
from everdict_dagster.judges.protocol import CannotJudgeError, Judge
from everdict_dagster.operations.build.judges import costs_money, draw_of, is_worth_reusing
from everdict_dagster.operations.evaluation.batch_rules import can_batch, keys_in_batches
from everdict_dagster.operations.evaluation.gaps import Gaps
from everdict_dagster.operations.evaluation.plan import Plan
from everdict_dagster.operations.evaluation.reuse import earlier_verdicts, key_of
from everdict_dagster.operations.evaluation.tokens import likely_tokens
from everdict_dagster.providers.draws import drawing_for
from everdict_dagster.providers.prices import BATCH_SHARE, price_of
from everdict_dagster.records.results.rejudging import JudgeWork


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
        return work.replace(calls=work.missing, estimated_usd=0.0, estimated_direct_usd=0.0, estimated_batch_usd=0.0)
    costs, submitted = _costs(plan, judge, lacking)
    direct = total_of(costs)
    batch = direct * BATCH_SHARE if direct and can_batch(judge) else direct
    return work.replace(
        calls=len(costs),
        submitted=submitted,
        estimated_usd=batch if judge.batch else direct,
        estimated_direct_usd=direct,
        estimated_batch_usd=batch,
    )


def _costs(plan: Plan, judge: Judge, lacking: Sequence[Gaps]) -> tuple[list[float | None], int]:
    """Of each run that the judge must be asked about, and how many more an outstanding batch will answer."""
    store, asked, costs = plan.context.store, set(), []
    known = earlier_verdicts(plan, [found.evaluation for found in lacking], judge.ref)
    judge.remember(known.exchanges)
    in_batches, submitted = keys_in_batches(plan, judge), 0
    usual = store.queries.usual_cost(plan.suite.id, judge.ref.id) if costs_money(judge) else 0.0
    for found in lacking:
        for run in store.stream_runs(found.evaluation, found.unjudged[judge]):
            try:
                shown = shown_to(judge, run)
            except CannotJudgeError:
                continue
            with drawing_for(draw_of(judge, run)):
                key, has_replies = key_of(shown), judge.has_replies_for(shown)
                is_submitted = isinstance(judge, PromptedJudge) and in_batches and judge.reply_key(shown) in in_batches
            if is_submitted:
                submitted += 1
            elif plan.fresh or not (key in asked or known.find(key) or has_replies):
                asked.add(key)
                with drawing_for(run.trial):
                    costs.append(price_of_asking(judge, shown) if isinstance(shown, Prompt) and judge.model else usual)
    return costs, submitted


def price_of_asking(judge: Judge, prompt: Prompt) -> float | None:
    """For a jury, if every member whose reply is not stored has to be asked."""
    return total_of([price_of(model.spec, likely_tokens(prompt)) for model in models_to_pay(judge, prompt)])


def total_of(costs: Sequence[float | None]) -> float | None:
    return None if None in costs else sum(filter(None, costs))
