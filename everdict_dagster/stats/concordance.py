"""Agreement on a scale and among choices, and whether one judge agrees with people more than another."""

from collections import Counter
from collections.abc import Hashable, Sequence

import numpy as np

from everdict_dagster.records.base.record import Interval
from everdict_dagster.records.results.outcomes import Floats
from everdict_dagster.stats.estimates import CONFIDENCE

_DRAWS = 2000
_MOST_PATTERNS = 500
_REFITS = 100


def kappa(first: Sequence[Hashable], second: Sequence[Hashable]) -> float | None:
    """Cohen's, for any number of categories. None if both always say the same one thing."""
    total, counts = len(first), Counter(second)
    by_chance = sum(count * counts[label] for label, count in Counter(first).items())
    same = sum(one == other for one, other in zip(first, second, strict=True))
    return (same * total - by_chance) / (total**2 - by_chance) if total**2 > by_chance else None


def weighted_kappa(first: Sequence[float], second: Sequence[float]) -> float | None:
    """With quadratic weights, in the form that needs no whole numbers: people's mean is seldom one."""
    if len(first) < 2:
        return None
    one, other = np.array(first), np.array(second)
    by_chance = float(one.var() + other.var() + (one.mean() - other.mean()) ** 2)
    return 1 - float(np.mean((one - other) ** 2)) / by_chance if by_chance > 1e-12 else None


def rank_correlations(first: Sequence[float], second: Sequence[float]) -> tuple[float | None, float | None]:
    """Spearman's rho and Kendall's tau-b."""
    if len(set(first)) < 2 or len(set(second)) < 2:
        return None, None
    from scipy import stats

    return float(stats.spearmanr(first, second).statistic), float(stats.kendalltau(first, second).statistic)


def _by_case(cells: Sequence[int], cases: Sequence[str], size: int) -> Floats:
    """Likely tables of counts, one a row: the Bayesian bootstrap over cases.

    Two imagined runs are spread over the cells, so that a small sample that agrees perfectly still leaves doubt.
    """
    places = np.unique(np.array(cases, dtype=str), return_inverse=True)[1]
    counts = np.zeros((places.max() + 1, size))
    np.add.at(counts, (places, np.array(cells)), 1)
    patterns, repeats = np.unique(counts, axis=0, return_counts=True)
    chance = np.random.default_rng(0)
    draws: Floats = chance.gamma(2 / size, size=(_DRAWS, size))
    for start in range(0, len(patterns), _MOST_PATTERNS):
        part = slice(start, start + _MOST_PATTERNS)
        draws += chance.gamma(repeats[part], size=(_DRAWS, len(repeats[part]))) @ patterns[part]
    return draws


def _kappas(tables: Floats) -> Floats:
    shares = tables / tables.sum(axis=(1, 2), keepdims=True)
    by_chance = (shares.sum(axis=1) * shares.sum(axis=2)).sum(axis=1)
    kappas: Floats = (np.trace(shares, axis1=1, axis2=2) - by_chance) / (1 - by_chance)
    return kappas


def _interval(estimate: float, draws: Floats) -> Interval:
    low, high = np.quantile(draws, [(1 - CONFIDENCE) / 2, (1 + CONFIDENCE) / 2])
    return min(estimate, float(low)), max(estimate, float(high))


def _coded(*columns: Sequence[Hashable]) -> tuple[int, list[int]]:
    """The number of categories, and each row's cell in the table that has an axis for each column."""
    categories = sorted({label for column in columns for label in column}, key=str)
    codes = [[categories.index(label) for label in column] for column in columns]
    return len(categories), np.ravel_multi_index(codes, [len(categories)] * len(columns)).tolist()


def kappa_with_interval(
    people: Sequence[Hashable], judge: Sequence[Hashable], cases: Sequence[str]
) -> tuple[float | None, Interval | None]:
    if (estimate := kappa(people, judge)) is None:
        return None, None
    size, cells = _coded(people, judge)
    return estimate, _interval(estimate, _kappas(_by_case(cells, cases, size**2).reshape(-1, size, size)))


def kappa_gain(
    people: Sequence[Hashable], before: Sequence[Hashable], after: Sequence[Hashable], cases: Sequence[str]
) -> tuple[float | None, Interval | None]:
    """The kappa of `after` less that of `before`, on the same runs."""
    old, new = kappa(people, before), kappa(people, after)
    if old is None or new is None:
        return None, None
    size, cells = _coded(people, before, after)
    tables = _by_case(cells, cases, size**3).reshape(-1, size, size, size)
    return new - old, _interval(new - old, _kappas(tables.sum(axis=2)) - _kappas(tables.sum(axis=3)))


def best_threshold(values: Sequence[float], people: Sequence[bool]) -> float | None:
    """The cut for the highest kappa, where a value at or over it passes. It lies between two values seen.

    The best cut of one sample follows its accidents, so this is the mean of the best cuts of many reweightings.
    """
    levels, places = np.unique(np.array(values, float), return_inverse=True)
    if len(levels) < 2 or len(set(people)) < 2:
        return None
    said, chance = np.array(people, float), np.random.default_rng(0)
    counts = [np.bincount(places, side) for side in (said, 1 - said)]
    yes, no = (np.cumsum(chance.gamma(side, size=(_REFITS, len(levels))), axis=1) for side in counts)
    cells = [no[:, :-1], no[:, -1:] - no[:, :-1], yes[:, :-1], yes[:, -1:] - yes[:, :-1]]
    kappas = _kappas(np.stack(cells, axis=2).reshape(-1, 2, 2)).reshape(_REFITS, -1)
    middles = (levels[:-1] + levels[1:]) / 2
    best = int(np.searchsorted(levels, middles[np.argmax(kappas, axis=1)].mean())) - 1
    low, high = float(levels[best]), float(levels[best + 1])
    short = (round((low + high) / 2, digits) for digits in range(1, 13))
    return next((cut for cut in short if low < cut < high), (low + high) / 2)
