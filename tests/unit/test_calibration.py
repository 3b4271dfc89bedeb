import numpy as np
import pytest
from statsmodels.stats.inter_rater import cohens_kappa

from everdict_dagster.stats import agreement, concordance


def test_kappa_and_its_interval_agree_with_statsmodels():
    expected = cohens_kappa(np.array([[200, 30], [50, 120]]))
    people, judge = np.repeat([[1, 1], [0, 1], [1, 0], [0, 0]], [200, 30, 50, 120], axis=0).T.tolist()
    kappa, ci = concordance.kappa_with_interval(people, judge, list(map(str, range(400))))
    assert kappa == pytest.approx(expected.kappa)
    assert ci == pytest.approx((expected.kappa_low, expected.kappa_upp), abs=0.01)
    assert concordance.kappa_with_interval([0, 1] * 9, [0, 1] * 9, list(map(str, range(18))))[1][0] < 0.9
    table = np.array([[9, 3, 1], [4, 8, 2], [0, 5, 7]])
    first, second = np.repeat(list(np.ndindex(3, 3)), table.ravel(), axis=0).T.tolist()
    assert concordance.weighted_kappa(first, second) == pytest.approx(cohens_kappa(table, wt="quadratic").kappa)


def lenient_judge(random, runs):
    """People pass 60%, and the judge 75%."""
    people = random.random(runs) < 0.6
    return people.astype(float), (random.random(runs) < np.where(people, 0.98, 0.405)).astype(float)


def test_the_corrected_rate_agrees_with_ppi_python():
    from ppi_py import ppi_mean_ci, ppi_mean_pointestimate

    people, judge = lenient_judge(np.random.default_rng(0), 1000)
    given = (people[:100], judge[:100], judge[100:])
    ours = agreement.corrected_rate(*given)
    assert ours.mean == pytest.approx(ppi_mean_pointestimate(*given).item())
    assert ours.ci == pytest.approx([end.item() for end in ppi_mean_ci(*given, alpha=0.05)], abs=0.02)


@pytest.mark.parametrize("sampled", [20, 50, 300])
@pytest.mark.slow
def test_the_corrected_interval_covers_the_truth_whatever_the_judge(sampled):
    random, covered = np.random.default_rng(sampled), []
    for truth in (0.5, 0.75, 0.9, 0.98):
        for keeps, excuses in ((0.98, 0.405), (0.99, 0.05), (0.8, 0.2)):
            people = random.random((500, 1000)) < truth
            judge = (random.random(people.shape) < np.where(people, keeps, excuses)).astype(float)
            given = zip(people[:, :sampled].astype(float), judge[:, :sampled], judge[:, sampled:], strict=True)
            low, high = np.array([agreement.corrected_rate(*one).ci for one in given]).T
            covered.append(np.mean((low <= truth) & (truth <= high)))
    print(f"{sampled} judged: {min(covered):.1%} to {max(covered):.1%} covered")
    assert min(covered) >= 0.93
