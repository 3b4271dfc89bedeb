"""Whether a change on these very cases repeats across their trials, or is what flakiness alone could give."""

import math
from dataclasses import dataclass

import numpy as np

from everdict_dagster.records.results.outcomes import Floats

_LARGEST_EXACT_SUM = 1 << 14
_STEPS = 12
"""How finely the weights of cases with unequal trials are told apart."""


@dataclass(frozen=True)
class Counts:
    """Each case's passing trials, and its decided ones."""

    passed: Floats
    trials: Floats


def repeats_p(before: Counts, after: Counts) -> float:
    """Two-sided: were the two sides alike, a case's passes could as well have fallen on any of its trials.

    This is the exact test of Cochran, Mantel and Haenszel, with a stratum for each case. At one trial it is McNemar's.
    """
    passes, trials = before.passed + after.passed, before.trials + after.trials
    varied = (passes > 0) & (passes < trials)
    if not varied.any():
        return 1.0
    passes, trials, drawn, seen = passes[varied], trials[varied], after.trials[varied], after.passed[varied]
    weights = 1 / drawn + 1 / (trials - drawn)  # what one pass changing sides does to the case's difference
    steps = np.round(weights / weights.min() * _STEPS).astype(np.int64)
    steps //= np.gcd.reduce(steps)
    observed, most = int(steps @ seen), int(steps @ drawn)
    if most > _LARGEST_EXACT_SUM:
        share = passes / trials
        variance = steps**2 @ (drawn * share * (1 - share) * (trials - drawn) / (trials - 1))
        return math.erfc(abs(observed - float(steps @ (drawn * share))) / math.sqrt(2 * float(variance)))
    length = 1 << most.bit_length()
    transform = np.ones(length // 2 + 1, complex)
    kinds, counts = np.unique(np.column_stack([steps, passes, trials, drawn]).astype(int), axis=0, return_counts=True)
    for (step, *stratum), count in zip(kinds.tolist(), counts, strict=True):
        chances = np.zeros(length)
        chances[: stratum[-1] * step + 1 : step] = _hypergeometric(*stratum)
        transform *= np.fft.rfft(chances) ** count
    sums = np.fft.irfft(transform, length)
    return float(np.clip(2 * min(sums[: observed + 1].sum(), sums[observed:].sum()), 1e-14, 1))


def scores_repeat_p(differences: Floats, before: Floats, after: Floats, width: float) -> float:
    """The same question of scores that lie within `width` of each other, with so many trials `before` and `after`.

    Only each case's sum is kept, so this is an upper bound: Serfling's, for drawing without replacement.
    """
    drawn = (before * after + np.minimum(before, after)) / (before + after)
    spread = width**2 * float((1 / before + 1 / after) ** 2 @ drawn)
    return float(np.clip(2 * math.exp(-2 * float(differences.sum()) ** 2 / spread), 1e-14, 1))


def _hypergeometric(passes: int, trials: int, drawn: int) -> list[float]:
    ways = math.comb(trials, drawn)
    return [math.comb(passes, seen) * math.comb(trials - passes, drawn - seen) / ways for seen in range(drawn + 1)]


def smallest_p(before: Counts, after: Counts) -> float:
    """What a fall from all to nothing would give."""
    sizes = zip(before.trials.astype(int).tolist()[:64], after.trials.astype(int).tolist(), strict=False)
    return 2 * math.prod(1 / math.comb(earlier + later, later) for earlier, later in sizes)
