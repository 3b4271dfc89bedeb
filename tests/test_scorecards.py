import math

import numpy as np
import pytest
import statsmodels.api as sm
from conftest import MATCH, builtin, code_judge, metric
from hypothesis import given
from hypothesis import strategies as st
from statsmodels.stats.proportion import proportion_confint
from statsmodels.stats.weightstats import DescrStatsW

from everdict_dagster.records.base.errors import InputError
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


ROWS = [
    {"id": "both-pass", "output": "a", "expected": "a", "score.human": 1},
    {"id": "one-fails", "output": "a", "expected": "a", "score.human": 0},
    {"id": "one-unmeasured", "output": "a", "expected": "a", "score.human": None},
    {"id": "fails-and-unmeasured", "output": "a", "expected": "b", "score.human": None},
]


def test_any_fail_fails_and_otherwise_an_unmeasured_voter_leaves_it_undecided(folder):
    card = folder.suite(MATCH, builtin("cost")).imported(ROWS)
    assert card.voters == ["human", "judge:match"]
    assert dict(folder.rows("SELECT case_id, passed FROM verdicts")) == {
        "both-pass": True,
        "one-fails": False,
        "one-unmeasured": None,
        "fails-and-unmeasured": False,
    }
    assert (card.verdict.pass_rate, card.verdict.undecided) == (1 / 3, 1)
    assert (metric(card, "human").count, metric(card, "human").unmeasured, metric(card, "human").mean) == (2, 2, 0.5)


def test_verdict_narrows_who_votes(folder):
    card = folder.suite(MATCH, verdict=["match"]).imported(ROWS)
    assert (card.voters, card.verdict.passed, card.verdict.failed) == (["judge:match"], 3, 1)
    with pytest.raises(InputError, match="names 'humn'.*Did you mean 'human'"):
        folder.suite(MATCH, verdict=["humn"]).imported(ROWS, "other")


def test_a_score_without_a_pass_and_a_failed_milestone_do_not_vote(folder):
    printed = '[{"metric": "judge", "value": 0.1, "label": "low", "weight": 2},'
    printed += '{"metric": "judge:milestone:a", "value": 0, "pass": false}]'
    card = (
        folder.configure(runtime="local")
        .suite(MATCH, code_judge(f"print({printed!r})"))
        .imported([{"output": "a", "expected": "a"}])
    )
    assert (card.voters, card.verdict.passed) == (["judge:match"], 1)
    assert (metric(card, "judge:q").mean, metric(card, "judge:q").distribution) == (0.1, {"low": 1})


def test_a_judge_that_never_answers_does_not_let_runs_pass(folder):
    card = (
        folder.configure(runtime="local").suite(MATCH, code_judge("1 / 0")).imported([{"output": "a", "expected": "a"}])
    )
    assert (card.verdict.undecided, card.verdict.pass_rate, metric(card, "judge:q").mean) == (1, None, None)
