"""Fitting on train, choosing on dev, and the one decision that test may make."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from everdict_dagster.operations.people.alignment.labelled import Labelled
from everdict_dagster.operations.people.alignment.reading import Reading
from everdict_dagster.records.base.record import Interval
from everdict_dagster.records.results.alignment import Outcome
from everdict_dagster.records.specs.judges import JudgeSpec
from everdict_dagster.stats import concordance

_SAME_COST = 0.9
"""A saving of under a tenth is no reason to change a judge."""
_LEAST_MEASURED = 0.95
"""Of the runs that the judge as it stands scores. To fail on the hard ones must not look like agreement."""


@dataclass(frozen=True)
class Candidate:
    name: str
    spec: JudgeSpec | None
    """What scores the runs. None for stored scores."""
    reading: Reading
    usd_per_run: float | None = None
    fitted: float | None = None


def fit(reading: Reading, train: Sequence[Labelled]) -> float | None:
    pairs = [
        (reading.sign * score.value, one.people.passed)
        for one in train
        if (score := reading.scores.get(one.run_id)) and score.value is not None and one.people.passed is not None
    ]
    cut = concordance.best_threshold([value for value, _ in pairs], [passed for _, passed in pairs])
    return None if cut is None else reading.sign * cut


def gain(before: Candidate, after: Candidate, runs: Sequence[Labelled]) -> tuple[float | None, Interval | None]:
    shared = after.reading.comparable(before.reading.comparable(runs))
    people, was, cases = before.reading.columns(shared)
    return concordance.kappa_gain(people, was, after.reading.columns(shared)[1], cases)


def measures_enough(current: Candidate, other: Candidate, runs: Sequence[Labelled]) -> bool:
    scored = [one for one in runs if one.run_id in current.reading.scores]
    return len(other.reading.comparable(scored)) >= _LEAST_MEASURED * len(scored)


def _is_cheaper(one: Candidate, other: Candidate) -> bool:
    if one.usd_per_run is None or other.usd_per_run is None:
        return False
    return one.usd_per_run < _SAME_COST * other.usd_per_run


@dataclass(frozen=True)
class Choice:
    chosen: Candidate
    best: Candidate
    gap: float = 0
    """In kappa on dev, by which the best leads the chosen one."""
    is_worth_testing: bool = False


def choice(candidates: Sequence[Candidate], dev: Sequence[Labelled], *, ignore_cost: bool = False) -> Choice:
    """The cheapest that is not measurably worse than the best. The first is the judge as it stands, and wins ties."""
    current = candidates[0]
    rivals = [one for one in candidates if measures_enough(current, one, dev)]
    for one in rivals:
        dev = one.reading.comparable(dev)

    def kappa(one: Candidate) -> float:
        return concordance.kappa(*one.reading.columns(dev)[:2]) or 0

    # One that is no better than chance is close to anything when labels are few, and is not worth a look at test.
    if not (rivals := [one for one in rivals if kappa(one) > 0]):
        return Choice(current, current)
    chosen = best = max(rivals, key=kappa)
    if not ignore_cost:
        close = [one for one in rivals if one is best or (gain(best, one, dev)[1] or (0, 0))[1] >= 0]
        chosen = max((one for one in close if not any(_is_cheaper(other, one) for other in close)), key=kappa)
    gap = kappa(best) - kappa(chosen)
    return Choice(chosen, best if gap else chosen, gap, is_worth_testing=True)


def runs_backwards(reading: Reading, train: Sequence[Labelled], dev: Sequence[Labelled]) -> bool:
    """Turned round and fitted on train, its values agree with people beyond chance, both there and on dev."""
    scores = {run_id: replace(one, value=-one.value) for run_id, one in reading.scores.items() if one.value is not None}
    turned = Reading(reading.judge, scores)
    if (cut := fit(turned, train)) is None:
        return False
    turned = turned.cut_at(cut)
    intervals = (concordance.kappa_with_interval(*turned.columns(turned.comparable(runs)))[1] for runs in (train, dev))
    return all(interval is not None and interval[0] > 0 for interval in intervals)


def outcome_of(current: Candidate, chosen: Candidate, test: Sequence[Labelled]) -> Outcome:
    if chosen is current or not measures_enough(current, chosen, test):
        return "keep"
    own = concordance.kappa_with_interval(*chosen.reading.columns(chosen.reading.comparable(test)))[1]
    if own is None or own[0] <= 0:  # whatever else is true, it must beat chance
        return "keep"
    if not current.reading.said:  # it had no pass mark
        return "better"
    low, high = gain(current, chosen, test)[1] or (-1, -1)
    if low > 0:
        return "better"
    return "cheaper" if high >= 0 and _is_cheaper(chosen, current) else "keep"
