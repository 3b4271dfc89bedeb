"""Telling many systems apart, and telling what each case adds to that."""

from collections.abc import Callable, Sequence
from itertools import combinations

import numpy as np
from numpy.typing import NDArray

from everdict_dagster.records.results.leaderboards import Health
from everdict_dagster.records.results.outcomes import Floats
from everdict_dagster.stats.paired import holm

_FEWEST_TO_CORRELATE = 3


def ties(count: int, p_value: Callable[[int, int], float], alpha: float) -> NDArray[np.bool_]:
    """Which pairs cannot be told apart. Holm's correction keeps the chance of any false difference under `alpha`."""
    pairs, tied = list(combinations(range(count), 2)), np.eye(count, dtype=bool)
    for (one, other), adjusted in zip(pairs, holm([p_value(*pair) for pair in pairs]), strict=True):
        tied[one, other] = tied[other, one] = adjusted > alpha
    return tied


def groups(tied: NDArray[np.bool_]) -> list[list[str]]:
    """For systems in the order of their rank: a letter for each longest stretch in which all are tied."""
    letters: list[list[str]] = [[] for _ in tied]
    reached = made = 0
    for start in range(len(tied)):
        end = max(reached, start + 1)
        while end < len(tied) and tied[start:end, end].all():
            end += 1
        if end > reached:
            for place in range(start, end):
                letters[place].append(f"{chr(ord('A') + made % 26)}{made // 26 or ''}")
            reached, made = end, made + 1
    return letters


def rates(passed: Floats, failed: Floats) -> Floats:
    shares: Floats = np.divide(passed, passed + failed, out=np.full(passed.shape, np.nan), where=passed + failed > 0)
    return shares


def health(passed: Floats, failed: Floats, alpha: float) -> Health:
    """From each system's counts on one case."""
    if not (passed.any() and failed.any()):
        if not (passed + failed).all():  # the system with no verdict might have been the exception
            return "undecided"
        return "always_passes" if passed.any() else "never_passes"
    if not (passed * failed).any():
        return "separates"
    return "separates" if _p_all_alike(passed, failed) <= alpha else "flaky"


def _p_all_alike(passed: Floats, failed: Floats) -> float:
    """Pearson's chi-squared test, with the factor (n - 1) / n that suits small counts."""
    from scipy.special import chdtrc

    seen = passed + failed > 0
    passes, runs = passed[seen], (passed + failed)[seen]
    if len(runs) < 2:
        return 1.0
    rate = passes.sum() / runs.sum()
    statistic = ((passes - runs * rate) ** 2 / (runs * rate * (1 - rate))).sum() * (1 - 1 / runs.sum())
    return float(chdtrc(len(runs) - 1, statistic))


def discrimination(shares: Floats) -> Sequence[float | None]:
    """`shares` has a row for each system. A case is left out of the total that it is held against."""
    if len(shares) < _FEWEST_TO_CORRELATE:
        return [None] * shares.shape[1]
    known = ~np.isnan(shares)
    with np.errstate(invalid="ignore", divide="ignore"):
        rest = (np.nansum(shares, axis=1, keepdims=True) - shares) / (known.sum(axis=1, keepdims=True) - 1)
        own, rest = shares - shares.mean(axis=0), rest - rest.mean(axis=0)
        spread = np.sqrt((own**2).sum(axis=0) * (rest**2).sum(axis=0))
        found = np.where(spread > 1e-12, (own * rest).sum(axis=0) / spread, np.nan)
    return [None if np.isnan(value) else value for value in found.tolist()]
