"""A pairwise judge's verdicts as a win rate, and what a gate makes of it. The case is the unit."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence

import numpy as np

from everdict_dagster.records.base.record import Interval
from everdict_dagster.records.data.scores import JudgeRef
from everdict_dagster.records.results.comparisons import Decision
from everdict_dagster.records.results.outcomes import Floats
from everdict_dagster.records.results.preferences import Outcome, Pair, Preference, Winner
from everdict_dagster.records.specs.project import GateSpec, PreferenceSpec
from everdict_dagster.stats import paired
from everdict_dagster.stats.estimates import rate_interval
from everdict_dagster.stats.figures import SLACK

_LOSSES_NAMED = 15
_CHANCE = 0.5
"""How often the two orders agree if a coin picks the winner."""
_GAINS = {"win": 1.0, "tie": 0.0, "loss": -1.0}
_FIRST = {"A": 1.0, "tie": 0.0, "B": -1.0, None: 0.0}


def outcome_of(winner: Winner, swapped_winner: Winner) -> Outcome:
    """A run wins only if it does in both places."""
    outcomes: dict[tuple[Winner, Winner], Outcome] = {("B", "A"): "win", ("A", "B"): "loss"}
    return outcomes.get((winner, swapped_winner), "tie")


def summarize(judge: JudgeRef, pairs: Sequence[Pair], alpha: float) -> Preference:
    outcomes, bases = Counter(pair.outcome for pair in pairs), Counter(pair.basis for pair in pairs)
    gains = _by_case([pair for pair in pairs if pair.outcome != "unmeasured"], lambda pair: _GAINS[pair.outcome])
    judged = [pair for pair in pairs if pair.winner and pair.swapped_winner]
    preference = Preference(
        judge=str(judge),
        judge_digest=judge.digest,
        wins=outcomes["win"],
        ties=outcomes["tie"],
        losses=outcomes["loss"],
        unmeasured=outcomes["unmeasured"],
        cases=len(gains),
        equal=bases["equal"],
        crashed=bases["crash"],
        judged=len(judged),
        problem=next((pair.problem for pair in pairs if pair.problem), None),
        first_losses=[pair for pair in pairs if pair.outcome == "loss"][:_LOSSES_NAMED],
        pairs=list(pairs),
    )
    if len(gains):
        gain, p_value = float(gains.mean()), paired.sign_flip_p(gains)
        low, high = _interval(gains, p_value, alpha)
        beyond_noise = "improved" if gain > 0 else "regressed"
        preference = preference.replace(
            win_rate=_rate(gain),
            ci=(_rate(low), _rate(high)),
            p_value=p_value,
            reading=beyond_noise if p_value <= alpha else "within_noise",
        )
    if judged:
        agrees, leans = _by_case(judged, lambda pair: _lean(pair) == 0), _by_case(judged, _lean)
        preference = preference.replace(
            agreement=float(agrees.mean()),
            agreement_ci=rate_interval(float(agrees.mean()), len(agrees), float(agrees.var())),
            position_bias=float(leans.mean()),
            position_bias_ci=_interval(leans, paired.sign_flip_p(leans), alpha),
        )
    return preference


def _lean(pair: Pair) -> float:
    """Toward the run that is shown first. It is 0 exactly where the two orders agree."""
    return (_FIRST[pair.winner] + _FIRST[pair.swapped_winner]) / 2


def _orders_differ(pair: Pair) -> bool:
    return pair.outcome == "tie" and _lean(pair) != 0


def _by_case(pairs: Sequence[Pair], value: Callable[[Pair], float]) -> Floats:
    values = defaultdict(list)
    for pair in pairs:
        values[pair.case_id].append(value(pair))
    return np.array([sum(each) / len(each) for each in values.values()], float)


def _interval(values: Floats, p_value: float, alpha: float) -> Interval:
    ends = paired.interval(values, alpha, is_rate=True)
    assert ends is not None
    return paired.agreeing_with_test(ends, float(values.mean()), p_value, alpha)


def _rate(gain: float) -> float:
    return round((gain + 1) / 2, 12)


def ruling(preference: Preference, gate: GateSpec) -> tuple[Decision, list[str]]:
    judge, rate = preference.judge, preference.win_rate
    lowest = 0.5 - (gate.preference or PreferenceSpec(judge=judge)).max_drop - SLACK
    if preference.reading == "regressed":
        how = f"the win rate is {rate:.1%}, which is more than noise (p = {preference.p_value:.2g})"
        return "block", [f"{judge} prefers the baseline: {how}."]
    left_out = preference.changed + preference.absent
    unmeasured = _by_case(preference.pairs, lambda pair: pair.outcome == "unmeasured")
    if rate is None or unmeasured.sum() + left_out > gate.max_missing_fraction * (len(unmeasured) + left_out) + SLACK:
        counted = f"{preference.unmeasured:,} of {len(preference.pairs):,} pairs are unmeasured by {judge}"
        counted += f" and {left_out:,} cases are absent or changed" if left_out else ""
        why = (preference.problem or "").partition("\n")[0]
        return "blocked_missing", [f"{counted}, over the limit of {gate.max_missing_fraction:.0%}. {why}".rstrip()]

    def passes_at_worst(is_doubtful: Callable[[Pair], bool], lost_cases: int = 0) -> bool:
        gains = _by_case(preference.pairs, lambda pair: -1.0 if is_doubtful(pair) else _GAINS.get(pair.outcome, 0.0))
        worst = np.append(gains, [-1.0] * lost_cases)
        is_significant = worst.mean() < 0 and paired.sign_flip_p(worst) <= gate.alpha
        return _rate(float(worst.mean())) >= lowest and not is_significant

    low, high = preference.agreement_ci or (1, 1)
    is_split = any(map(_orders_differ, preference.pairs))
    if high <= _CHANCE or (low <= _CHANCE and is_split and not passes_at_worst(_orders_differ)):
        agrees = f"agree in {preference.agreement:.0%} of {preference.judged:,} judged pairs"
        advice = "Its ties could hide a loss. Use a stronger model, a sharper rubric or more cases"
        return "inconclusive", [f"The two orders of {judge} {agrees}, which may be mere chance. {advice}."]
    if rate < lowest:
        noise = f"but within noise (p = {preference.p_value:.2g}). More cases would tell"
        return "inconclusive", [f"The win rate by {judge} is {rate:.1%}: under even by more than `maxDrop`, {noise}."]
    if not passes_at_worst(lambda pair: pair.outcome == "unmeasured", left_out):
        return "blocked_missing", [f"Pairs are missing, and if {judge} would count them as losses this is no pass."]
    return "pass", [f"The win rate by {judge} is {rate:.1%}, which is no loss beyond noise or `maxDrop`."]
