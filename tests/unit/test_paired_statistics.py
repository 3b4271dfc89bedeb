import itertools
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
from everdict_dagster.stats.repeats import Counts, repeats_p
from everdict_dagster.stats.sequential import Draw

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
@pytest.mark.slow
def test_large_samples_agree_with_scipy(size):
    differences = np.random.default_rng(size).normal(1.5 / size**0.5, 1, size)
    assert paired.sign_flip_p(differences) == pytest.approx(scipy_p(differences, 20_000), abs=0.015)
    assert paired.interval(differences, 0.05, is_rate=False) == pytest.approx(
        stats.ttest_1samp(differences, 0).confidence_interval()
    )


@given(st.lists(st.floats(0, 1), min_size=1, max_size=8))
@pytest.mark.slow
def test_holm(p_values):
    with mock.patch("gc.collect"):  # statsmodels forces a full collection in every call
        ordered = multipletests(sorted(p_values), method="holm", is_sorted=True)[1]
    assert sorted(paired.holm(p_values)) == pytest.approx(ordered)


@given(st.lists(st.tuples(st.integers(0, 4), st.integers(0, 2)), min_size=1, max_size=4))
@pytest.mark.slow
def test_the_test_over_trials_counts_every_way_that_the_passes_could_have_fallen(cases):
    before, after = np.array(cases, float).T
    orders = [list(itertools.combinations([1] * (was + now) + [0] * (6 - was - now), 2)) for was, now in cases]
    sums = np.array([np.sum(order) for order in itertools.product(*orders)])
    expected = min(1, 2 * min(np.mean(sums <= after.sum()), np.mean(sums >= after.sum())))
    assert repeats_p(Counts(before, before * 0 + 4), Counts(after, after * 0 + 2)) == pytest.approx(expected)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("cases", "trials"), [(5, (20, 20)), (20, (1, 1)), (20, (10, 10)), (50, (4, 1)), (400, (2, 2))]
)
def test_false_blocks_stay_under_alpha_and_intervals_cover_and_agree_with_their_readings(cases, trials):
    random, blocks, covered = np.random.default_rng(cases), [], []
    for rate, whole_cases_break in itertools.product((0.5, 0.9, 0.98), (True, False)):
        same, worse = [], []
        for _ in range(500):
            ease = random.beta(2 * rate, 2 * (1 - rate), cases)
            kept = random.random(cases) > 0.1 if whole_cases_break else 0.9
            baseline = outcomes("a", random.binomial(trials[0], ease), trials[0])
            for seen, chances in ((same, ease), (worse, ease * kept)):
                seen.append(
                    compare(baseline, outcomes("b", random.binomial(trials[1], chances), trials[1]), GateSpec())
                )
        for change in (comparison.verdict for comparison in same + worse):
            assert (
                (change.ci[0] <= 0 <= change.ci[1]) == (change.p_value > 0.05) == (change.reading not in BEYOND_NOISE)
            )
        blocks.append(np.mean([comparison.decision == "block" for comparison in same]))
        covered += [
            np.mean([one.verdict.ci[0] <= truth <= one.verdict.ci[1] for one in seen])
            for seen, truth in ((same, 0), (worse, -0.1 * rate))
        ]
    print(f"{cases} cases, {trials} trials: {max(blocks):.1%} false blocks, {min(covered):.1%} covered, at worst")
    assert (max(blocks) <= 0.05, min(covered) >= 0.93) == (True, True)


BEYOND_NOISE = ("improved", "regressed")


def test_a_drop_that_repeats_blocks_however_few_the_cases_and_one_that_cannot_be_tested_says_so():
    repeated = compare(outcomes("a", [20] * 5, 20), outcomes("b", [0] * 5, 20), GateSpec())
    assert (repeated.decision, repeated.verdict.reading, repeated.verdict.basis) == ("block", "regressed", "trials")
    once = compare(outcomes("a", [1] * 5), outcomes("b", [0] * 5), GateSpec())
    assert (once.decision, once.verdict.reading, once.smallest_detectable_drop) == (
        "inconclusive",
        "too_few_cases",
        None,
    )
    assert "noise" not in once.reasons[0]


@pytest.mark.parametrize("mean", [0.0, -0.05])
def test_the_sequential_tests_keep_their_level_however_long_they_look(mean):
    random, values = (
        np.random.default_rng(0),
        np.repeat([-1.0, 0, 1], [100 - int(1000 * mean), 800 + int(1000 * mean), 100]),
    )
    orders = [random.permutation(values)[:900] for _ in range(400)]
    assert np.mean([Draw(order, -1, 1, 0, 1000).p_all_above(mean) <= 0.05 for order in orders]) <= 0.05
    intervals = [Draw(order[:200], -1, 1, 0, 1000).interval(0.05) for order in orders[:100]]
    assert np.mean([low <= mean <= high for low, high in intervals]) >= 0.95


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
