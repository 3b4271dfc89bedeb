"""One command over several harnesses, or over the variants of a matrix: an evaluation for each."""

import logging
from collections.abc import Callable, Sequence
from functools import partial

from everdict_dagster.operations.build.harnesses import Agent, build_agent, default_harness
from everdict_dagster.operations.context import Context
from everdict_dagster.operations.evaluation.budget import RefusedError
from everdict_dagster.operations.evaluation.loop import wait_for
from everdict_dagster.operations.evaluation.plan import Plan, make_plan
from everdict_dagster.operations.evaluation.run import Batch, begin_evaluation, new_stamp
from everdict_dagster.operations.evaluation.unfinished import UnfinishedError
from everdict_dagster.records.base.errors import EverdictError, InputError, SetupError, StoppedError
from everdict_dagster.records.data.evaluations import Subset
from everdict_dagster.records.results.scorecards import Scorecard
from everdict_dagster.records.specs.project import SuiteSpec


class _SomeStoppedError(UnfinishedError, StoppedError):
    pass


def several(context: Context, suite: SuiteSpec, harness: str | Sequence[str] | None, name: str | None) -> list[str]:
    """The harnesses to evaluate side by side. None, if one that has no matrix is meant."""
    if harness and not isinstance(harness, str):
        return list(dict.fromkeys(variant for reference in harness for variant in context.variants(reference)))
    reference = harness if harness and isinstance(harness, str) else default_harness(context, suite, name)
    variants = context.variants(reference)
    return [] if variants == [reference] else variants


def evaluate_each(
    context: Context,
    suite: SuiteSpec,
    references: Sequence[str],
    evaluate: Callable[[str, str], Scorecard],
    *,
    name: str | None,
    subset: Subset | None,
    baseline: str | None,
    stop_early: bool | None,
    promote: bool,
) -> list[Scorecard]:
    """`evaluate` takes a harness and an evaluation's name. They go in turn, so that none slows another."""
    agents = {reference: build_agent(context, reference) for reference in references}
    own_baselines = {agent.ref.id if agent.ref.variant else None for agent in agents.values()}
    if promote and len(own_baselines) < len(agents):
        raise InputError("These harnesses share a baseline, so only one of them can be promoted.")
    planned = partial(make_plan, context, suite, baseline=baseline, stop_early=stop_early, promote=promote)
    names = _begin_each(agents, planned, name, subset)
    scorecards: list[Scorecard] = []
    failures: dict[str, EverdictError] = {}
    for number, (reference, own_name) in enumerate(names.items(), 1):
        logging.getLogger(__name__).info("%s (%d of %d)", reference, number, len(names))
        try:
            scorecards.append(evaluate(reference, own_name))
        except (SetupError, StoppedError) as failure:
            failures[reference] = failure
            if isinstance(failure, RefusedError) and failure.scorecard:  # a judge's model, which the rest need too
                scorecards.append(failure.scorecard)
                break
    if any(isinstance(failure, StoppedError) for failure in failures.values()):
        raise _SomeStoppedError(failures, scorecards)
    if failures:
        raise UnfinishedError(failures, scorecards)
    return scorecards


def _begin_each(
    agents: dict[str, Agent], planned: Callable[..., Plan], name: str | None, subset: Subset | None
) -> dict[str, str]:
    """Each one's evaluation. A mistake in the last is refused before the first is paid for."""
    batch = Batch(new_stamp(), [agent.ref for agent in agents.values()])
    if twice := next((ref for ref in batch.harnesses if batch.harnesses.count(ref) > 1), None):
        raise InputError(f"The harness {twice} is named twice.")
    wanted = {reference: name and f"{name}+{reference}" for reference in agents}
    plans = {reference: planned(evaluations=[wanted[reference]], agent=agent) for reference, agent in agents.items()}
    first = next(iter(plans.values()))
    first.prepare(first.judges)
    names = {}
    for reference, plan in plans.items():
        try:
            names[reference] = begin_evaluation(plan, name=wanted[reference], subset=subset, batch=batch).name
        finally:
            wait_for(agents[reference].harness.close())  # or each would keep its worker until its turn
    return names
