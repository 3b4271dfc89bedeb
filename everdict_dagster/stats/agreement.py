"""Agreement between a judge and people, among people, and a pass rate corrected by people's sample."""

import math
from collections.abc import Sequence

import numpy as np

from everdict_dagster.records.base.record import Interval
from everdict_dagster.records.results.calibration import AmongPeople, Confusion
from everdict_dagster.records.results.outcomes import Floats, Tally
from everdict_dagster.stats.estimates import CONFIDENCE, Estimate, proportion, t_quantile

_UNSEEN_ERRORS = 3
"""A sample is free of errors one time in twenty where this many were to be expected."""


def confusion(judge: Sequence[bool], people: Sequence[bool]) -> Confusion:
    pairs = list(zip(judge, people, strict=True))
    return Confusion(
        both_pass=pairs.count((True, True)),
        only_judge_passes=pairs.count((True, False)),
        only_people_pass=pairs.count((False, True)),
        both_fail=pairs.count((False, False)),
    )


def accuracy(right: Sequence[bool], cases: Sequence[str]) -> Estimate:
    """Runs of one case are not independent, so they count together."""
    places = np.unique(np.array(cases, dtype=str), return_inverse=True)[1]
    runs = np.bincount(places).astype(float)
    return proportion(Tally(np.bincount(places, np.array(right, float)).astype(float), runs))


def _kappa(cells: Floats) -> Floats:
    both, only_judge, only_people, neither = np.moveaxis(cells, -1, 0)
    chance = (both + only_judge) * (only_judge + neither) + (both + only_people) * (only_people + neither)
    with np.errstate(invalid="ignore"):
        kappa: Floats = 2 * (both * neither - only_judge * only_people) / chance
    return kappa


def cohens_kappa(table: Confusion, cases: int) -> tuple[float | None, Interval | None]:
    """With a Jeffreys interval, which unlike the usual one does not collapse at perfect agreement."""
    cells = np.array(list(dict(table).values()), float)
    if np.isnan(kappa := float(_kappa(cells))):  # both always say the same one thing
        return None, None
    draws = np.random.default_rng(0).dirichlet(cells * cases / cells.sum() + 0.5, 20_000)
    low, high = np.quantile(_kappa(draws), [(1 - CONFIDENCE) / 2, (1 + CONFIDENCE) / 2])
    return kappa, (min(kappa, float(low)), max(kappa, float(high)))


def among_people(votes: Sequence[tuple[int, int]]) -> AmongPeople:
    """`votes` has each run's numbers of yes and of no."""
    yes, no = np.array([pair for pair in votes if sum(pair) > 1], float).reshape(-1, 2).T
    count = yes + no
    share = proportion(Tally(1 - 2 * yes * no / (count * (count - 1)), np.ones(len(count))))
    expected = yes.sum() * no.sum()
    alpha = 1 - (count.sum() - 1) * float((yes * no / (count - 1)).sum()) / expected if expected else None
    return AmongPeople(runs=len(count), agreement=share.mean, agreement_ci=share.ci, alpha=alpha)


def corrected_rate(people: Floats, judge_on_sample: Floats, judge_on_rest: Floats) -> Estimate:
    """PPI++ (Angelopoulos, Duchi and Zrnic, 2023): the judge is leant on as far as it tracks people."""
    sampled, rest = len(people), len(judge_on_rest)
    spread = float(np.concatenate([judge_on_sample, judge_on_rest]).var(ddof=1))
    mean, variance = float(people.mean()), float(people.var(ddof=1)) / sampled
    if rest and spread:
        covariance = float(np.mean((people - people.mean()) * (judge_on_sample - judge_on_sample.mean())))
        trust = float(np.clip(covariance / ((1 + sampled / rest) * spread), 0, 1))
        errors = people - trust * judge_on_sample
        mean = trust * float(judge_on_rest.mean()) + float(errors.mean())
        variance = trust**2 * float(judge_on_rest.var()) / rest + float(errors.var(ddof=2)) / sampled
    mean = min(1.0, max(0.0, mean))
    # The paper's normal interval covers 90% at a rate of 0.9 with 50 judgments: a sample may happen to hold few of the
    # judge's errors. So each end allows for the errors that a rate there would imply, as Wilson's does.
    unseen, spread = _UNSEEN_ERRORS / sampled, t_quantile(sampled - 2) ** 2 * variance
    below, above = (share * unseen / 2 + math.sqrt(spread + (share * unseen / 2) ** 2) for share in (mean, 1 - mean))
    return Estimate(mean, math.sqrt(variance), (max(0.0, mean - below), min(1.0, mean + above)))
