"""`everdict plan`: what it takes to catch a drop, by the suite's stored history."""

from collections import defaultdict

import numpy as np

from everdict_dagster.operations.context import Context
from everdict_dagster.operations.results import baselines
from everdict_dagster.records.base.errors import InputError
from everdict_dagster.records.results.planning import Planning
from everdict_dagster.records.results.scorecards import Scorecard
from everdict_dagster.records.specs.project import SuiteSpec
from everdict_dagster.stats import paired, planning

_MOST_EVALUATIONS = 30


def plan_for(context: Context, suite: SuiteSpec, detect: float) -> Planning:
    if not 0 < detect < 1:
        raise InputError(f"The drop to detect is a share, such as 0.05 for five points, not {detect:g}.")
    cards = _history(context, suite)
    counts: dict[str, np.typing.NDArray[np.float64]] = defaultdict(lambda: np.zeros(2))
    for card in cards:
        outcomes = baselines.outcomes_of(context, suite, context.store.evaluation(suite.id, card.evaluation))
        for case_id, passes, failures in zip(outcomes.case_ids, outcomes.passed, outcomes.failed, strict=True):
            counts[case_id] += passes, passes + failures
    decided = {case_id: pair for case_id, pair in counts.items() if pair[1]}
    passed, trials = np.array(list(decided.values())).T
    if detect > (rate := float(np.mean(passed / trials))):
        raise InputError(f"The pass rate is {rate:.1%}, so it cannot fall by {100 * detect:g} points.")
    policy, usd = suite.policy, _usd_per_run(cards)
    gate = policy.replace(  # simulated cases are named by their place, and have only verdicts
        critical=[str(place) for place, case_id in enumerate(decided) if case_id in policy.critical],
        floors={name: floor for name, floor in policy.floors.items() if name == "verdict"},
        metrics=[],
    )
    settings = [planning.setting(passed, trials, gate, detect, asked, usd) for asked in planning.TRIALS]
    enough = [one for one in settings if one.caught >= paired.POWER and (one.red_when_unchanged or 0) <= 0.05]
    return Planning(
        suite=suite.id,
        detect=detect,
        evaluations=[card.evaluation for card in cards],
        cases=len(passed),
        pass_rate=rate,
        flip_rate=planning.flip_rate(passed, trials),
        usd_per_run=usd,
        settings=settings,
        recommended=min(enough, key=lambda one: one.runs, default=None),
    )


def _history(context: Context, suite: SuiteSpec) -> list[Scorecard]:
    """The baseline, else the newest, and the others of that very agent: two agents' differences are no flakiness."""
    cards = context.store.scorecards(suite.id)
    usable = [
        card for card in cards.values() if card.verdict.pass_rate is not None and not card.unfit and not card.subset
    ]
    if not usable:
        raise InputError(f"The suite {suite.id!r} has no evaluation with verdicts to plan from. Make one first.")
    baseline = baselines.name_of(context, suite)
    anchor = next((card for card in usable if card.evaluation == baseline), usable[-1])
    made_alike = (anchor.harness, anchor.dataset, anchor.judges)
    alike = [card for card in usable if anchor.harness and (card.harness, card.dataset, card.judges) == made_alike]
    # A night that was blocked may have met a real change, such as the provider's.
    calm = [card for card in alike if card is not anchor and not (card.gate and card.gate.decision == "block")]
    return [anchor, *calm[-_MOST_EVALUATIONS:]]


def _usd_per_run(cards: list[Scorecard]) -> float | None:
    """As if no verdict were reused. An agent that recorded no call has no known cost."""
    parts = [
        part for card in cards for part in (card.usage.harness.usd, card.usage.judges.usd, card.usage.judges.saved_usd)
    ]
    return None if None in parts else sum(filter(None, parts)) / sum(card.runs for card in cards)
