"""Agreement between a judge and people, among people, and a pass rate corrected by people's sample."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from everdict_dagster.records.results.calibration import AmongPeople, Confusion
from everdict_dagster.records.results.outcomes import Floats, Tally
from everdict_dagster.stats.estimates import Estimate, proportion, t_quantile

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


def among_people(votes: Sequence[Mapping[Any, int]]) -> AmongPeople:
    """`votes` has, for each run, how many people gave each answer."""
    shared = [run for run in votes if sum(run.values()) > 1]
    answers = list({answer for run in shared for answer in run})
    counts = np.array([[run.get(answer, 0) for answer in answers] for run in shared], float)
    counts = counts.reshape(len(shared), len(answers))
    people = counts.sum(axis=1)
    differing = (people**2 - (counts**2).sum(axis=1)) / (people - 1)
    share = proportion(Tally(1 - differing / people, np.ones(len(people))))
    expected = people.sum() ** 2 - (counts.sum(axis=0) ** 2).sum()
    alpha = 1 - (people.sum() - 1) * float(differing.sum()) / expected if expected else None
    return AmongPeople(runs=len(people), agreement=share.mean, agreement_ci=share.ci, alpha=alpha)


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
