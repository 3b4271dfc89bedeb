"""Means with error bars. The case is the unit: trials of one case are not independent."""

import math
from dataclasses import dataclass
from statistics import NormalDist

from everdict_dagster.records.base.record import Interval
from everdict_dagster.records.results.outcomes import Tally

CONFIDENCE = 0.95
Z = NormalDist().inv_cdf((1 + CONFIDENCE) / 2)


@dataclass(frozen=True)
class Estimate:
    mean: float | None = None
    stderr: float | None = None
    ci: Interval | None = None


def t_quantile(degrees_of_freedom: float, probability: float = (1 + CONFIDENCE) / 2) -> float:
    from scipy.special import stdtrit  # scipy.stats takes a second to import

    return float(stdtrit(degrees_of_freedom, probability))


def _pooled(tally: Tally) -> tuple[int, float | None, float | None]:
    """The cases measured, their pooled mean, and its cluster-robust standard error."""
    measured = tally.weight > 0
    total, weight = tally.total[measured], tally.weight[measured]
    cases = len(weight)
    if not cases:
        return 0, None, None
    mean = float(total.sum() / weight.sum())
    if cases == 1:
        return 1, mean, None
    residuals = total - mean * weight
    return cases, mean, math.sqrt(cases / (cases - 1) * float(residuals @ residuals)) / float(weight.sum())


def wilson(share: float, size: float) -> Interval:
    shift = Z * Z / size
    centre = (share + shift / 2) / (1 + shift)
    half = Z * math.sqrt(share * (1 - share) / size + shift / (4 * size)) / (1 + shift)
    return (0.0 if share <= 0 else centre - half), (1.0 if share >= 1 else centre + half)


def proportion(tally: Tally) -> Estimate:
    """Wilson's interval at the effective sample size, which stays within 0..1 and is wide at both ends."""
    cases, mean, stderr = _pooled(tally)
    if mean is None:
        return Estimate()
    size = float(cases)
    if stderr and stderr > 1e-12:
        # With one trial a case, this is the number of cases. More trials cannot count as more than one each.
        size = min(mean * (1 - mean) / stderr**2 * cases / (cases - 1), max(size, float(tally.weight.sum())))
    return Estimate(mean, stderr, wilson(mean, size))


def average(tally: Tally, lowest: float | None, highest: float | None) -> Estimate:
    """Student's interval, kept within the range that the values suggest: 0..1, or from 0."""
    cases, mean, stderr = _pooled(tally)
    if mean is None or stderr is None or lowest is None or highest is None:
        return Estimate(mean)
    half = t_quantile(cases - 1) * stderr
    low = max(mean - half, 0.0) if lowest >= 0 else mean - half
    high = min(mean + half, 1.0) if lowest >= 0 and highest <= 1 else mean + half
    return Estimate(mean, stderr, (low, high))
