"""Means with error bars. The case is the unit: trials of one case are not independent."""

import math
from dataclasses import dataclass
from statistics import NormalDist

from everdict_dagster.records.base.record import Interval
from everdict_dagster.records.results.outcomes import Floats, Tally

CONFIDENCE = 0.95
Z = NormalDist().inv_cdf((1 + CONFIDENCE) / 2)
_MANY = 100
"""With this many passes and this many failures, Wilson's interval needs no correction."""
_MANY_DEGREES = 100
"""From here a series gives Student's quantile to seven digits, which spares importing SciPy."""


@dataclass(frozen=True)
class Estimate:
    mean: float | None = None
    stderr: float | None = None
    ci: Interval | None = None


def t_quantile(degrees_of_freedom: float, probability: float = (1 + CONFIDENCE) / 2) -> float:
    if degrees_of_freedom >= _MANY_DEGREES:  # Abramowitz and Stegun, 26.7.5
        z = NormalDist().inv_cdf(probability)
        terms = (
            (z**3 + z) / 4,
            (5 * z**5 + 16 * z**3 + 3 * z) / 96,
            (3 * z**7 + 19 * z**5 + 17 * z**3 - 15 * z) / 384,
            (79 * z**9 + 776 * z**7 + 1482 * z**5 - 1920 * z**3 - 945 * z) / 92160,
        )
        return z + sum(term / degrees_of_freedom**power for power, term in enumerate(terms, 1))
    from scipy.special import stdtrit  # scipy.stats takes a second to import

    return float(stdtrit(degrees_of_freedom, probability))


def _measured(tally: Tally) -> tuple[Floats, Floats]:
    """The values of the cases that have one, and their shares of the whole."""
    measured = tally.weight > 0
    weights = tally.case_weights[measured]
    return tally.values[measured], weights / weights.sum() if len(weights) else weights


def _standard_error(values: Floats, shares: Floats, mean: float) -> float | None:
    residuals = shares * (values - mean)
    return math.sqrt(len(values) / (len(values) - 1) * float(residuals @ residuals)) if len(values) > 1 else None


def proportion(tally: Tally) -> Estimate:
    if (mean := tally.mean) is None:
        return Estimate()
    values, shares = _measured(tally)
    variance = float(shares @ (values - mean) ** 2)
    return Estimate(
        mean, _standard_error(values, shares, mean), rate_interval(mean, 1 / float(shares @ shares), variance)
    )


def rate_interval(rate: float, cases: float, variance: float | None = None) -> Interval:
    """Wilson's, for cases whose own rates have this variance: by default that of single trials.

    Each end allows for cases that always fail, or always pass, and that happened not to be drawn. So more trials
    narrow it only as far as the cases are alike, and it does not collapse at 0% or 100%.
    """
    variance = rate * (1 - rate) if variance is None else variance
    slack = max(0.0, 1 - cases * min(rate, 1 - rate) / _MANY) * 0.5 / cases  # for counts being whole numbers
    return score_interval(rate, cases, variance, Z, slack)


def score_interval(rate: float, cases: float, variance: float, z: float, slack: float = 0) -> Interval:
    shift = z * z / cases
    return _lowest(rate, variance, shift, slack), 1 - _lowest(1 - rate, variance, shift, slack)


def _lowest(rate: float, variance: float, shift: float, slack: float) -> float:
    """Mixed with cases that always fail down to the rate r, cases have the variance r * (spread - r)."""
    if (seen := rate - slack) <= 0:
        return 0.0
    spread = rate + variance / rate
    middle = seen + shift * spread / 2
    return (middle - math.sqrt(max(0.0, middle**2 - (1 + shift) * seen**2))) / (1 + shift)


def average(tally: Tally, lowest: float | None, highest: float | None) -> Estimate:
    """Student's interval, kept within the range that the values suggest: 0..1, or from 0."""
    if (mean := tally.mean) is None:
        return Estimate()
    values, shares = _measured(tally)
    if (stderr := _standard_error(values, shares, mean)) is None or lowest is None or highest is None:
        return Estimate(mean)
    half = t_quantile(len(values) - 1) * stderr
    low = max(mean - half, 0.0) if lowest >= 0 else mean - half
    high = min(mean + half, 1.0) if lowest >= 0 and highest <= 1 else mean + half
    return Estimate(mean, stderr, (low, high))
