"""`everdict rejudge`: the missing scores of stored evaluations. No agent runs."""

import logging
from collections.abc import Sequence
from dataclasses import replace

from everdict_dagster.operations.build.judges import costs_money
from everdict_dagster.operations.context import Context
from everdict_dagster.operations.evaluation.batch_rules import can_batch, mention_orphans
from everdict_dagster.operations.evaluation.budget import OverBudgetError, raise_refusals
from everdict_dagster.operations.evaluation.estimates import total_of, work_of
from everdict_dagster.operations.evaluation.finish import finish, gaps_of_baselines
from everdict_dagster.operations.evaluation.gaps import Gaps, find_gaps
from everdict_dagster.operations.evaluation.pipeline import fill
from everdict_dagster.operations.evaluation.plan import Backfill, Plan, make_plan
from everdict_dagster.operations.evaluation.preferring import work_for_gate
from everdict_dagster.records.base.errors import InputError
from everdict_dagster.records.data.evaluations import Evaluation
from everdict_dagster.records.data.runs import new_id
from everdict_dagster.records.results.rejudging import Rejudging
from everdict_dagster.records.results.scorecards import Listing
from everdict_dagster.records.specs.project import BudgetSpec, SuiteSpec


def rejudge(
    context: Context,
    suite: SuiteSpec,
    *,
    names: Sequence[str],
    judges: Sequence[str],
    dry_run: bool,
    fresh: bool,
    budget: BudgetSpec | None,
    batch: bool = False,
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
    if batch:
        _use_batches(plan)
    for evaluation in evaluations:
        plan.check_header(evaluation)
    gaps = [found for one in evaluations if (found := find_gaps(plan, one, plan.every_judge)).runs]
    for found in gaps:
        plan.check(found.evaluation)
    judging = plan.every_judge if any(evaluation.graders for evaluation in evaluations) else plan.judges
    all_gaps = gaps + gaps_of_baselines(plan, evaluations) if names else gaps  # else the baselines are among them
    pairs = work_for_gate(plan, evaluations, estimate=dry_run)
    work = [work_of(plan, judge, all_gaps, estimate=dry_run) for judge in judging] + pairs
    result = Rejudging(
        suite=suite.id,
        dry_run=dry_run,
        missing=sum(part.missing for part in work),
        estimated_usd=total_of([part.estimated_usd for part in work]),
        estimated_direct_usd=total_of([part.estimated_direct_usd for part in work]),
        estimated_batch_usd=total_of([part.estimated_batch_usd for part in work]),
        judges=work,
        scorecards=[],
        by_suites_judges=plan.by_own_judges,
    )
    if dry_run or not evaluations:
        mention_orphans(plan)
        return result

    plan.tried.update(evaluation.name for evaluation in evaluations)
    store.registry.register(plan.entries)
    try:
        fill(plan, [found.evaluation for found in gaps], judging)
    except OverBudgetError as stop:
        _finish(plan, [evaluation for evaluation in evaluations if evaluation.name not in stop.evaluations])
        raise
    listings = _finish(plan, evaluations)
    raise_refusals(judge.model for judge in judging)
    unmeasured = sum(_still_unmeasured(plan, found) for found in all_gaps)
    if asked := sum(part.missing for part in pairs):
        left = [one for one in evaluations if one.name in pairs[0].evaluations and store.find(suite.id, one.name)]
        unmeasured += min(asked, work_for_gate(replace(plan, fresh=True), left, estimate=False)[0].missing)
    return result.replace(scorecards=listings, unmeasured=unmeasured)


def _still_unmeasured(plan: Plan, before: Gaps) -> int:
    if not plan.context.store.find(plan.suite.id, before.evaluation.name):  # it was pruned meanwhile
        return 0
    after = find_gaps(replace(plan, fresh=True), before.evaluation, list(before.unjudged))
    return sum(len(run_ids & after.unjudged[judge]) for judge, run_ids in before.unjudged.items())


def _use_batches(plan: Plan) -> None:
    if not any(map(can_batch, plan.judges)):
        raise InputError(f"Only judges of the kind `model` can use a batch, and the suite {plan.suite.id!r} has none.")
    for judge in plan.judges:
        judge.batch = can_batch(judge)
        if costs_money(judge) and not judge.batch:
            logging.getLogger(__name__).info(f"{judge.ref} is a {judge.ref.kind} judge, so it is asked at once.")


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
