"""Where further runs would decide something: more cases for an evaluation that may stop early, or more trials."""

import math

from everdict_dagster.records.data.extents import Extent
from everdict_dagster.records.results.outcomes import Outcomes
from everdict_dagster.records.specs.project import GateSpec
from everdict_dagster.stats.gate import Gate

FIRST_CASES = 16
PROBED_CASES = 100
_FEWEST_MORE_CASES = 8
_GROWTH = 1.15
"""Each look waits for the slowest run before it, so there are not many."""


def first_look(cases: int, trials: int, critical: list[str]) -> Extent | None:
    taken = len(critical) + FIRST_CASES
    return Extent(trials=trials, taken=taken, first=critical) if taken < cases else None


def for_a_baseline(outcomes: Outcomes, gate: GateSpec) -> Extent | None:
    """Later nights can be told from its flakiness only by trials that are made now."""
    evaluation = outcomes.evaluation
    if evaluation.trials >= gate.max_trials or outcomes.why_unfit:
        return None
    if evaluation.cases * gate.max_drop < 1:
        reason = "This is the baseline, and so small that one case alone is more than `maxDrop`."
        return Extent(trials=gate.max_trials, reason=reason)
    if evaluation.runs == evaluation.cases:
        reason = "This is the baseline, and only repeats show whether it is flaky."
        if evaluation.cases > PROBED_CASES:
            return Extent(trials=1, probed=PROBED_CASES, reason=reason)
        return Extent(trials=2, reason=reason)
    if flaky := _flaky_cases(outcomes, gate):
        repeated = int((outcomes.runs > 1).sum())
        return Extent(trials=gate.max_trials, reason=f"The baseline is flaky: {flaky:,} of {repeated:,} cases varied.")
    return None


def _flaky_cases(outcomes: Outcomes, gate: GateSpec) -> int:
    scores = set(gate.metrics) if outcomes.voters else outcomes.metrics.keys()
    varying = (metric.varying for name, metric in outcomes.metrics.items() if name in scores)
    return max([int(((outcomes.passed > 0) & (outcomes.failed > 0)).sum()), *varying])


def for_a_candidate(baseline: Outcomes, candidate: Outcomes, gate: GateSpec) -> Extent | None:
    evaluation, ruled = candidate.evaluation, Gate(baseline, candidate, gate)
    decision, may_add = ruled.ruling[0], evaluation.auto_trials and evaluation.trials < gate.max_trials
    in_doubt = may_add and decision == "block" and _blocked_by_flaky_cases_alone(ruled)
    if early := evaluation.stopped_early:
        if decision in ("pass", "block", "blocked_missing") and not in_doubt:
            return None
        taken = max(early.taken + _FEWEST_MORE_CASES, math.ceil(early.taken * _GROWTH))
        return Extent(trials=evaluation.trials, taken=taken if taken < early.of else None, first=early.first)
    if in_doubt:
        return Extent(trials=evaluation.trials + 1, reason="Cases that broke were flaky in the baseline too.")
    if decision == "inconclusive" and may_add:
        drop = next(figure for figure in ruled.gated if figure.is_beyond_max_drop)
        what = f"A drop of {-100 * drop.gain:.1f} points" if drop is ruled.verdict else f"The drop of {drop.name}"
        return Extent(trials=evaluation.trials + 1, reason=f"{what} could have been flakiness.")
    return None


def _blocked_by_flaky_cases_alone(ruled: Gate) -> bool:
    """One failure of a case that the baseline also failed now and then does not show that it broke."""
    gate, lead = ruled.policy, ruled.lead
    if lead is None or not (gate.critical or gate.max_regressions is not None):
        return False
    flaky = set(ruled.pairing.ids((lead.before.values > 0) & (lead.before.values < 1)))
    excused = len(flaky.intersection(ruled.broke(lead)))
    lenient = gate.replace(
        critical=[case for case in gate.critical if case not in flaky],
        max_regressions=None if gate.max_regressions is None else gate.max_regressions + excused,
    )
    return Gate(ruled.baseline, ruled.candidate, lenient).ruling[0] not in ("block", "blocked_missing")
