import itertools
import math

import numpy as np
import pytest
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from statsmodels.stats.proportion import proportion_confint
from statsmodels.stats.weightstats import DescrStatsW

from everdict_dagster.records.results.outcomes import Tally
from everdict_dagster.stats.estimates import average, proportion, rate_interval, t_quantile
from everdict_dagster.stats.summary import trial_summary


def test_with_one_trial_and_many_cases_the_interval_is_wilsons():
    estimate = proportion(Tally(np.arange(1000.0) < 300, np.ones(1000)))
    assert estimate.ci == pytest.approx(proportion_confint(300, 1000, method="wilson"), abs=1e-9)


RATES = np.linspace(0.5, 0.98, 49)


def test_with_one_trial_the_interval_covers_at_every_size_and_rate():
    worst = 1
    for cases in (*range(2, 101), 150, 200, 300, 500, 1000):
        low, high = np.array([rate_interval(passes / cases, cases) for passes in range(cases + 1)]).T[:, :, None]
        chances = stats.binom.pmf(np.arange(cases + 1)[:, None], cases, RATES)
        worst = min(worst, (chances * ((low <= RATES) & (high >= RATES))).sum(axis=0).min())
    print(f"at worst {worst:.1%} covered")
    assert worst >= 0.935


@pytest.mark.parametrize(("cases", "trials"), [(5, 20), (20, 10), (50, 4)])
def test_with_many_trials_the_interval_covers_however_the_cases_differ(cases, trials):
    random, covered = np.random.default_rng(cases), []
    for rate, alike in itertools.product((0.5, 0.8, 0.94, 0.98), (0.1, 2, 50)):
        passes = random.binomial(trials, random.beta(alike * rate, alike * (1 - rate), (600, cases)))
        runs = np.full(cases, float(trials))
        ends = np.array([proportion(Tally(row, runs, runs)).ci for row in passes])
        covered.append(np.mean((ends[:, 0] <= rate) & (rate <= ends[:, 1])))
    print(f"{cases} cases, {trials} trials: {min(covered):.1%} to {max(covered):.1%} covered")
    assert min(covered) >= 0.93


def test_the_standard_error_is_clustered_by_case():
    random = np.random.default_rng(0)
    trials = random.integers(1, 6, 40)
    case = np.repeat(np.arange(40), trials)
    passed = (random.random(len(case)) < random.random(40)[case]).astype(float)
    fit = sm.WLS(passed, np.ones(len(case)), weights=1 / trials[case]).fit(
        cov_type="cluster", cov_kwds={"groups": case}
    )
    estimate = proportion(Tally(np.bincount(case, passed), trials.astype(float), trials.astype(float)))
    assert (estimate.mean, estimate.stderr) == pytest.approx((fit.params[0], fit.bse[0]))


def test_a_mean_has_students_interval():
    values = np.random.default_rng(1).normal(0, 3, 12)
    assert average(Tally(values, np.ones(12)), values.min(), values.max()).ci == pytest.approx(
        DescrStatsW(values).tconfint_mean()
    )


@given(st.integers(1, 12), st.data())
def test_pass_at_k_and_pass_pow_k_are_the_binomial_ratios(n, data):
    c = data.draw(st.integers(0, n))
    trials = trial_summary(np.array([c], float), np.array([n - c], float), Tally(*np.array([[c], [n], [n]], float)))
    for k in range(1, n + 1):
        assert trials.pass_at_k[str(k)] == pytest.approx(1 - math.comb(n - c, k) / math.comb(n, k))
        assert trials.pass_pow_k[str(k)] == pytest.approx(math.comb(c, k) / math.comb(n, k))
    assert trials.flaky_cases == (0 < c < n)


@pytest.mark.parametrize("degrees", [1, 99, 100, 250, 10_000])
@pytest.mark.parametrize("probability", [0.8, 0.975, 0.99995])
def test_students_quantile_is_scipys(degrees, probability):
    assert t_quantile(degrees, probability) == pytest.approx(stats.t.ppf(probability, degrees), rel=1e-7)
