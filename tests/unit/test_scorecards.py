import math

import numpy as np
import pytest
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st
from statsmodels.stats.proportion import proportion_confint
from statsmodels.stats.weightstats import DescrStatsW

from everdict_dagster.records.results.outcomes import Tally
from everdict_dagster.stats.estimates import average, proportion
from everdict_dagster.stats.summary import trial_summary


@given(st.lists(st.booleans(), min_size=1, max_size=200))
def test_with_one_trial_the_interval_is_wilsons(passes):
    estimate = proportion(Tally(np.array(passes, float), np.ones(len(passes))))
    assert estimate.ci == pytest.approx(proportion_confint(sum(passes), len(passes), method="wilson"), abs=1e-9)
    assert 0 <= estimate.ci[0] < estimate.ci[1] <= 1


def test_the_standard_error_is_clustered_by_case():
    random = np.random.default_rng(0)
    trials = random.integers(1, 6, 40)
    case = np.repeat(np.arange(40), trials)
    passed = (random.random(len(case)) < random.random(40)[case]).astype(float)
    fit = sm.OLS(passed, np.ones(len(case))).fit(cov_type="cluster", cov_kwds={"groups": case})
    estimate = proportion(Tally(np.bincount(case, passed), trials.astype(float)))
    assert (estimate.mean, estimate.stderr) == pytest.approx((fit.params[0], fit.bse[0]))


def test_a_mean_has_students_interval():
    values = np.random.default_rng(1).normal(0, 3, 12)
    assert average(Tally(values, np.ones(12)), values.min(), values.max()).ci == pytest.approx(
        DescrStatsW(values).tconfint_mean()
    )


@given(st.integers(1, 12), st.data())
def test_pass_at_k_and_pass_pow_k_are_the_binomial_ratios(n, data):
    c = data.draw(st.integers(0, n))
    trials = trial_summary(np.array([c], float), np.array([n - c], float))
    for k in range(1, n + 1):
        assert trials.pass_at_k[str(k)] == pytest.approx(1 - math.comb(n - c, k) / math.comb(n, k))
        assert trials.pass_pow_k[str(k)] == pytest.approx(math.comb(c, k) / math.comb(n, k))
    assert trials.flaky_cases == (0 < c < n)
