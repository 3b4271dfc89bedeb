"""Tests that stay valid however often they look: by betting against the claim, case by case.

If the claim is true, no way of betting is expected to gain, so the chance of ever multiplying one's wealth by 1 / p is
at most p (Ville's inequality; see Waudby-Smith and Ramdas, "Estimating means of bounded random variables by betting").
"""

from dataclasses import dataclass

import numpy as np

from everdict_dagster.records.base.record import Interval
from everdict_dagster.records.results.outcomes import Floats

_STAKES = np.array([0.15, 0.35, 0.5, 0.65, 0.8, 0.9])[:, None]
"""Shares of what could be lost. The wealth is spread over them, since the best depends on the size of the change."""


@dataclass(frozen=True)
class Draw:
    """Values between `lowest` and `highest`, in the order taken. All but the `chosen` first were taken at random."""

    values: Floats
    lowest: float
    highest: float
    chosen: int
    population: int

    def __neg__(self) -> Draw:
        return Draw(-self.values, -self.highest, -self.lowest, self.chosen, self.population)

    def p_above(self, bound: float) -> float:
        """Against the claim that such values have a mean of `bound` at most."""
        values = self.values[self.chosen :]
        return _p(values, np.full(len(values), bound), self.lowest)

    def p_all_above(self, bound: float) -> float:
        """Against the claim that the whole population would. What has been taken is known, which makes this quicker."""
        if len(self.values) >= self.population:
            return float(self.values.mean() <= bound)
        earlier = np.cumsum(self.values) - self.values
        mean_of_rest = (self.population * bound - earlier) / (self.population - np.arange(len(self.values)))
        return _p(self.values[self.chosen :], mean_of_rest[self.chosen :], self.lowest)

    def p_value(self) -> float:
        """Two-sided, against a mean of 0, and only in the direction that the values now point."""
        leaning = self if self.values.sum() > 0 else -self
        return min(1.0, 2 * leaning.p_above(0))

    def interval(self, alpha: float) -> Interval:
        mean = float(self.values.mean())
        return min(mean, self._lowest_mean(alpha / 2)), max(mean, -(-self)._lowest_mean(alpha / 2))

    def _lowest_mean(self, alpha: float) -> float:
        low, high = self.lowest, self.highest
        for _ in range(14):
            middle = (low + high) / 2
            low, high = (middle, high) if self.p_above(middle) <= alpha else (low, middle)
        return low


def _p(values: Floats, claimed: Floats, lowest: float) -> float:
    if not len(values):
        return 1.0
    if (claimed < lowest).any():
        return 0.0
    gains = (values - claimed) / np.maximum(claimed - lowest, 1e-9)
    growth = np.cumsum(np.log1p(_STAKES * gains), axis=1)
    wealth = np.exp(np.minimum(growth, 100)).mean(axis=0)
    return min(1.0, 1 / float(wealth.max()))
