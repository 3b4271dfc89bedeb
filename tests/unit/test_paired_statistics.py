from unittest import mock

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from statsmodels.stats.contingency_tables import mcnemar
from statsmodels.stats.multitest import multipletests

from everdict_dagster.records.data.evaluations import Evaluation
from everdict_dagster.records.data.scores import JudgeRef
from everdict_dagster.records.results.outcomes import Outcomes
from everdict_dagster.records.specs.project import GateSpec
from everdict_dagster.stats import paired
from everdict_dagster.stats.gate import compare

JUDGES = [JudgeRef(id="j", version="1", digest="d", kind="code")]


def outcomes(name, passed, trials=1, undecided=0):
    passed, ids = np.asarray(passed, float), [str(n) for n in range(len(passed))]
    header = Evaluation(suite="s", name=name, cases=len(ids), runs=len(ids) * trials, trials=trials)
    return Outcomes(
        header, JUDGES, JUDGES, ids, ids, np.full(len(ids), float(trials)), passed, trials - passed - undecided, {}
    )


@given(st.integers(0, 400), st.integers(0, 400))
def test_with_one_trial_the_test_is_mcnemars(up, down):
    expected = mcnemar([[0, up], [down, 0]], exact=True).pvalue
    assert paired.sign_flip_p(np.array([1.0] * up + [-1.0] * down + [0.0])) == pytest.approx(expected)


def scipy_p(differences, resamples):
    test = stats.permutation_test([differences], np.sum, permutation_type="samples", n_resamples=resamples, rng=1)
    return test.pvalue


@given(st.lists(st.integers(-5, 5), min_size=2, max_size=10), st.sampled_from([3, 5, np.pi]))
def test_small_samples_agree_exactly_with_scipy(steps, divisor):
    assert paired.sign_flip_p(np.array(steps) / divisor) == pytest.approx(scipy_p(np.array(steps), np.inf), abs=1e-9)


@pytest.mark.parametrize("size", [40, 600])
def test_large_samples_agree_with_scipy(size):
    differences = np.random.default_rng(size).normal(1.5 / size**0.5, 1, size)
    assert paired.sign_flip_p(differences) == pytest.approx(scipy_p(differences, 20_000), abs=0.015)
    assert paired.interval(differences, trials=None) == pytest.approx(
        stats.ttest_1samp(differences, 0).confidence_interval()
    )


@given(st.lists(st.floats(0, 1), min_size=1, max_size=8))
def test_holm(p_values):
    with mock.patch("gc.collect"):  # statsmodels forces a full collection in every call
        ordered = multipletests(sorted(p_values), method="holm", is_sorted=True)[1]
    assert sorted(paired.holm(p_values)) == pytest.approx(ordered)


@pytest.mark.parametrize("trials", [1, 2, 5])
@pytest.mark.parametrize("cases", [20, 50, 200, 1000])
def test_false_blocks_stay_under_alpha_and_intervals_cover(cases, trials):
    random, rounds = np.random.default_rng(cases + trials), 600
    blocks = covered = 0
    for _ in range(rounds):
        ease = random.beta(1.2, 0.6, cases)  # two thirds pass on average
        baseline, same = (outcomes(name, random.binomial(trials, ease), trials) for name in "ab")
        blocks += compare(baseline, same, GateSpec()).decision == "block"
        low, high = paired.interval((random.binomial(trials, 0.85 * ease) - baseline.passed) / trials, trials=trials)
        covered += low <= -0.1 <= high
    print(f"{cases} cases, {trials} trials: {blocks / rounds:.1%} false blocks, {covered / rounds:.1%} covered")
    assert blocks / rounds <= 0.05
    assert 0.925 <= covered / rounds <= 0.985


def test_the_smallest_detectable_drop_is_caught_about_four_times_in_five():
    random, ease = np.random.default_rng(0), np.repeat([1.0, 0.5], [240, 60])
    drop = compare(*(outcomes(name, random.binomial(1, ease)) for name in "ab"), GateSpec()).smallest_detectable_drop
    worse = ease * (1 - drop / ease.mean())
    caught = [
        compare(outcomes("a", random.binomial(1, ease)), outcomes("b", random.binomial(1, worse)), GateSpec())
        for _ in range(300)
    ]
    assert 0.7 <= np.mean([comparison.decision == "block" for comparison in caught]) <= 0.92


@given(st.integers(0, 10_000), st.sampled_from([1, 3]), st.floats(0, 1))
def test_losing_the_verdicts_of_failures_never_helps(seed, trials, share_lost):
    random = np.random.default_rng(seed)
    ease = random.beta(2, 1, 120)
    baseline, passed = (
        outcomes("a", random.binomial(trials, ease), trials),
        random.binomial(trials, ease * random.uniform(0.8, 1)),
    )
    honest = compare(baseline, outcomes("b", passed, trials), GateSpec())
    lossy = compare(baseline, outcomes("b", passed, trials, random.binomial(trials - passed, share_lost)), GateSpec())
    assert lossy.decision != "pass" or honest.decision == "pass"
    assert lossy.verdict.reading != "improved" or honest.verdict.reading == "improved"


ALL = np.ones(100)


def failing(*cases):
    return np.where(np.isin(np.arange(100), cases), 0.0, 1.0)


@pytest.mark.parametrize(
    ("candidate", "undecided", "gate", "decision", "told"),
    [
        (failing(1, 2), (), {}, "pass", "could have shown"),
        (failing(*range(6)), (), {}, "block", "fell by 6.0 points"),
        (failing(1, 2), (), {"maxDrop": 0.01}, "inconclusive", "cases would tell"),
        (failing(7), (), {"critical": ["7"]}, "block", "Critical cases broke: 7"),
        (failing(7), (7,), {"critical": ["7"]}, "blocked_missing", "Critical cases broke: 7"),
        (ALL, (), {"critical": ["typo"]}, "block", "in neither"),
        (failing(7), (), {"maxRegressions": 0}, "block", "over the limit of 0"),
        (failing(7), (), {"floors": {"verdict": 0.995}}, "block", "under its floor"),
        (failing(7), (), {"floors": {"verdict": 0.99}}, "pass", "no drop"),
        (ALL, (), {"floors": {"typo": 0}}, "block", "not measured"),
        (failing(*range(6)), range(6), {}, "blocked_missing", "6 of 100"),
        (failing(*range(6)), range(3), {}, "blocked_missing", "if they are failures"),
    ],
)
def test_the_gates_decisions(candidate, undecided, gate, decision, told):
    comparison = compare(
        outcomes("a", ALL), outcomes("b", candidate, undecided=1 - failing(*undecided)), GateSpec(**gate)
    )
    assert (comparison.decision, told in comparison.reasons[0]) == (decision, True), comparison.reasons


@pytest.mark.parametrize("undecided", [0, 1])
def test_one_flaky_verdict_in_a_thousand_passes(undecided):
    one = np.arange(1000) == 5
    assert (
        compare(outcomes("a", np.ones(1000)), outcomes("b", ~one, undecided=one * undecided), GateSpec()).decision
        == "pass"
    )
