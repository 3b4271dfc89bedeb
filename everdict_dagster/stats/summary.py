"""Outcomes to a scorecard."""

import math

import numpy as np

from everdict_dagster.records.results.outcomes import Floats, MetricOutcome, Outcomes, Tally, Verdicts, verdict_tally
from everdict_dagster.records.results.scorecards import (
    MetricSummary,
    Problem,
    Scorecard,
    Slice,
    TrialSummary,
    UsageSummary,
    VerdictSummary,
)
from everdict_dagster.stats.estimates import Estimate, average, proportion

MOST_LABELS = 50
_ENOUGH_CASES = 0.9
"""The share of the cases that must have k trials for pass@k to be given."""
LATENCY = "agent:latency_ms"


def build_scorecard(outcomes: Outcomes, *, usage: UsageSummary, problems: list[Problem], pending: int) -> Scorecard:
    evaluation, latency = outcomes.evaluation, outcomes.measures.get(LATENCY)
    return Scorecard(
        suite=evaluation.suite,
        evaluation=evaluation.name,
        cases=evaluation.cases,
        runs=evaluation.runs,
        pending=pending,
        verdict=verdict_summary(outcomes.passed, outcomes.failed, evaluation.runs, outcomes.failure_weight),
        metrics=[_metric_summary(name, metric) for name, metric in outcomes.metrics.items()],
        trials=trial_summary(outcomes.passed, outcomes.failed, outcomes.verdict),
        slices=[_slice(outcomes, tag, cases) for tag, cases in outcomes.tags.items()],
        usage=usage,
        latency_ms=_metric_summary(LATENCY, latency) if latency and latency.count else None,
        problems=problems,
        harness=evaluation.harness,
        dataset=evaluation.dataset,
        subset=evaluation.subset,
        judges=outcomes.judges,
        voters=[judge.metric for judge in outcomes.voters],
        unfit=outcomes.why_unfit,
        stopped_early=evaluation.stopped_early,
        added_trials=evaluation.added_trials,
    )


def verdict_summary(passed: Floats, failed: Floats, runs: int, failure_weight: float | None) -> VerdictSummary:
    """From each case's counts."""
    rate = proportion(verdict_tally(passed, failed, failure_weight))
    passes, fails = int(passed.sum()), int(failed.sum())
    return VerdictSummary(
        passed=passes,
        failed=fails,
        undecided=runs - passes - fails,
        pass_rate=rate.mean,
        stderr=rate.stderr,
        ci=rate.ci,
    )


def _slice(outcomes: Outcomes, tag: str, cases: list[int]) -> Slice:
    whole_cases = Verdicts(outcomes.runs[cases], outcomes.passed[cases], outcomes.failed[cases])
    tagged = outcomes.tagged_trials.get(tag, whole_cases)
    verdict = verdict_summary(tagged.passed, tagged.failed, int(tagged.runs.sum()), outcomes.failure_weight)
    return Slice(tag=tag, cases=len(cases), **dict(verdict))


def metric_estimate(metric: MetricOutcome) -> Estimate:
    if metric.binary and not metric.unbounded:
        return proportion(metric.tally)
    return average(metric.tally, metric.lowest, math.inf if metric.unbounded else metric.highest)


def _metric_summary(name: str, metric: MetricOutcome) -> MetricSummary:
    estimate = metric_estimate(metric)
    return MetricSummary(
        metric=name,
        count=metric.count,
        unmeasured=metric.unmeasured,
        mean=estimate.mean,
        stderr=estimate.stderr,
        ci=estimate.ci,
        pass_rate=metric.pass_rate,
        direction=metric.direction,
        distribution=dict(sorted(metric.labels.items(), key=lambda item: (-item[1], item[0]))[:MOST_LABELS]),
    )


def trial_summary(passed: Floats, failed: Floats, verdict: Tally) -> TrialSummary:
    """The unbiased estimators: of k trials drawn from a case's n, the chance that any, or all, passed.

    Every k is over the same cases, so that they can be read side by side. The few that lack a trial count with all
    that they have.
    """
    decided, weights = passed + failed, verdict.case_weights
    all_pass, all_fail = np.ones_like(decided), np.ones_like(decided)
    at_k, pow_k, cases = {}, {}, {}
    for drawn in range(int(decided.max(initial=0)) if weights.any() else 0):
        enough = decided > drawn
        if enough.sum() < _ENOUGH_CASES * (decided > 0).sum():
            break
        left = np.maximum(decided - drawn, 1)
        all_pass = np.where(enough, all_pass * np.maximum(passed - drawn, 0) / left, all_pass)
        all_fail = np.where(enough, all_fail * np.maximum(failed - drawn, 0) / left, all_fail)
        k = str(drawn + 1)
        at_k[k], pow_k[k] = (proportion(Tally(chance * weights, weights)) for chance in (1 - all_fail, all_pass))
        cases[k] = int(enough.sum())
    return TrialSummary(
        pass_at_k={k: estimate.mean or 0.0 for k, estimate in at_k.items()},
        pass_pow_k={k: estimate.mean or 0.0 for k, estimate in pow_k.items()},
        pass_at_k_ci={k: estimate.ci for k, estimate in at_k.items()},
        pass_pow_k_ci={k: estimate.ci for k, estimate in pow_k.items()},
        cases_at_k=cases,
        flaky_cases=int(((passed > 0) & (failed > 0)).sum()),
    )
