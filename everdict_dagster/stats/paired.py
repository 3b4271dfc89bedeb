"""The statistics of per-case differences."""

import math
from collections.abc import Sequence
from statistics import NormalDist

import numpy as np

from everdict_dagster.records.base.record import Interval
from everdict_dagster.records.results.outcomes import Floats
from everdict_dagster.stats.estimates import score_interval, t_quantile

POWER = 0.8
_TINY = 1e-12
_GRID = 2520  # every share of up to ten trials is a multiple of its inverse
_LARGEST_EXACT_SUM = 1 << 18
_SAMPLED_SIGNS = 1 << 14
_MOST_CASES_SAMPLED = 500
_MOST_TOSSES_COUNTED = 10_000
"""Up to here, counting in whole numbers is quicker than importing SciPy."""


def sign_flip_p(differences: Floats) -> float:
    """Two-sided: were the two sides alike, each difference would be as likely with the other sign.

    With one trial a case this is McNemar's exact test.
    """
    changed = differences[np.abs(differences) > _TINY]
    sizes, observed = np.abs(changed), abs(float(changed.sum()))
    if not len(changed):
        return 1.0
    if np.ptp(sizes) < _TINY:
        rarer = int(min((changed > 0).sum(), (changed < 0).sum()))
        return min(1.0, 2 * _at_most_heads(rarer, len(changed)))
    if (
        sizes.max() <= 1000
        and sizes.min() * _GRID > 0.5
        and np.allclose(sizes * _GRID, np.round(sizes * _GRID), rtol=0)
    ):
        steps = np.round(changed * _GRID).astype(np.int64)
        steps //= np.gcd.reduce(steps)
        if np.abs(steps).sum() <= _LARGEST_EXACT_SUM and len(np.unique(np.abs(steps))) <= 64:
            return _exact_p(steps)
    if len(changed) > _MOST_CASES_SAMPLED:
        return math.erfc(observed / math.sqrt(2 * float(sizes @ sizes)))
    every = 2 ** len(changed) <= _SAMPLED_SIGNS
    if every:
        bits = np.arange(2 ** len(changed))[:, None] >> np.arange(len(changed)) & 1
    else:  # seeded, so that a comparison always comes out the same
        bits = np.random.default_rng(0).integers(2, size=(_SAMPLED_SIGNS - 1, len(changed)), dtype=np.int8)
    as_far = int((np.abs(2 * (bits @ sizes) - sizes.sum()) >= observed * (1 - 1e-9) - _TINY).sum())
    return as_far / len(bits) if every else (as_far + 1) / _SAMPLED_SIGNS


def _at_most_heads(heads: int, tosses: int) -> float:
    if tosses > _MOST_TOSSES_COUNTED:
        from scipy.special import bdtr

        return float(bdtr(heads, tosses, 0.5))
    ways = total = 1
    for count in range(heads):
        ways = ways * (tosses - count) // (count + 1)
        total += ways
    return total / (1 << tosses)


def _exact_p(steps: np.typing.NDArray[np.int64]) -> float:
    """The sum of the positive steps has the product of (1 + z^size) / 2 as its generating function."""
    total = int(np.abs(steps).sum())
    length = 1 << total.bit_length()
    angles = -2j * np.pi * np.arange(length // 2 + 1) / length
    transform = np.ones(len(angles), complex)
    for size, count in zip(*np.unique(np.abs(steps), return_counts=True), strict=True):
        transform *= ((1 + np.exp(angles * size)) / 2) ** count
    rarer = min(positive := int(steps[steps > 0].sum()), total - positive)
    return float(np.clip(2 * np.fft.irfft(transform, length)[: rarer + 1].sum(), 1e-14, 1))


def standard_error(differences: Floats) -> float | None:
    return float(differences.std(ddof=1) / math.sqrt(len(differences))) if len(differences) > 1 else None


def interval(differences: Floats, alpha: float, *, is_rate: bool) -> Interval | None:
    """Paired t. For a pass rate a score interval, which allows for cases that flip and were not drawn."""
    cases, mean = len(differences), float(differences.mean())
    if not is_rate:
        if (stderr := standard_error(differences)) is None:
            return None
        half = t_quantile(cases - 1, 1 - alpha / 2) * stderr
        return mean - half, mean + half
    low, high = score_interval((mean + 1) / 2, cases, float(differences.var()) / 4, NormalDist().inv_cdf(1 - alpha / 2))
    return 2 * low - 1, 2 * high - 1


def agreeing_with_test(ends: Interval, change: float, p_value: float, alpha: float) -> Interval:
    """The interval is approximate and the test exact, so whether it holds 0 is left to the test."""
    low, high = ends
    if p_value > alpha:
        return min(low, 0.0), max(high, 0.0)
    if low > 0 or high < 0:
        return ends
    near = change / 1e6  # the test rules out 0, and says no more, so this end shows as 0
    return (near, high) if change > 0 else (low, near)


def holm(p_values: Sequence[float]) -> list[float]:
    adjusted, highest = [0.0] * len(p_values), 0.0
    for rank, position in enumerate(sorted(range(len(p_values)), key=p_values.__getitem__)):
        adjusted[position] = highest = max(highest, min(1.0, (len(p_values) - rank) * p_values[position]))
    return adjusted


def margin(alpha: float) -> float:
    """The square of how many standard errors a drop must be, to be caught four times in five."""
    return (NormalDist().inv_cdf(1 - alpha / 2) + NormalDist().inv_cdf(POWER)) ** 2


def smallest_detectable_drop(differences: Floats, alpha: float) -> float:
    """The share of cases that must break, on top of the noise seen here, to be caught four times in five."""
    scale = margin(alpha) / len(differences)
    return (scale + math.sqrt(scale**2 + 4 * scale * float(differences.var()))) / 2


def cases_to_tell(differences: Floats, alpha: float) -> int:
    """How many cases would catch a drop of the size seen, four times in five."""
    needed = margin(alpha) * float(differences @ differences) / len(differences) / float(differences.mean()) ** 2
    return max(math.ceil(needed), len(differences) + 1)
