import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from threadpoolctl import threadpool_info, threadpool_limits

from percepfuse import LinearImputer

COVARIANCE = np.array([[1, 0.49, 0.7], [0.49, 1, 0.7], [0.7, 0.7, 1]])


def test_means_and_sds_are_those_of_the_true_regression():
    X = 10 + 3 * np.random.default_rng(0).multivariate_normal(np.zeros(3), COVARIANCE, 50_000)
    means, sds = LinearImputer().fit(X).impute([[np.nan, np.nan, 13]], return_std=True)
    assert_allclose(means, [[12.1, 12.1, 13]], atol=0.05)
    assert_allclose(sds, [[3 * 0.51**0.5, 3 * 0.51**0.5, 0]], atol=0.03)


def test_draws_carry_the_doubt_about_attributes_never_rated_together():
    X = np.random.default_rng(0).multivariate_normal(np.zeros(3), COVARIANCE, 4000)
    X[:2000, 0] = X[2000:, 1] = np.nan
    frame = pd.DataFrame(X, columns=["a", "b", "shared"])
    imputer = LinearImputer(random_state=0).fit(frame)
    low, value, high = imputer.correlation_bounds("a", "b")
    assert_allclose([low, high], [-0.02, 1], atol=0.08)
    correlations = [np.corrcoef(drawn.T)[0, 1] for drawn in imputer.draw(frame, 50)]
    assert low < min(correlations) < value - 0.25 and value + 0.25 < max(correlations) < high + 0.02


def test_pooled_intervals_for_a_mean_cover():
    rng, hits, m = np.random.default_rng(0), [], 10
    for seed in range(100):
        X = rng.multivariate_normal(np.zeros(3), COVARIANCE, 200)
        X[60:, 0] = np.nan
        draws = LinearImputer(random_state=seed).fit(X).draw(X, m)[:, :, 0]
        variance = draws.var(axis=1).mean() / 200 + (1 + 1 / m) * draws.mean(axis=1).var(ddof=1)
        hits.append(abs(draws.mean()) < 2.1 * variance**0.5)
    assert np.mean(hits) >= 0.89


def test_thread_counts_change_no_bit_and_are_left_as_they_were():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(8000, 3)) @ rng.normal(size=(3, 40)) + rng.normal(size=(8000, 40))
    X[:4000, :10] = np.nan
    results = []
    for n in (1, 2):
        with threadpool_limits(n):
            before = threadpool_info()
            results.append(LinearImputer(n_threads=n).fit_transform(X))
            assert threadpool_info() == before
    assert_array_equal(*results)


def excess_error(truth, shown):
    """The error over that of a fit to the whole table."""
    filled = (LinearImputer().fit(table).transform(shown[-500:]) for table in (shown, truth))
    ours, best = (np.sqrt(np.mean((table - truth[-500:]) ** 2)) for table in filled)
    return ours / best - 1


def factors(n, q, rng):
    return rng.standard_normal((n, 2)) @ rng.standard_normal((2, q)) + 0.5 * rng.standard_normal((n, q))


def test_a_small_study_is_learnt_beside_a_huge_one():
    truth = factors(50_000, 8, np.random.default_rng(0))
    shown = truth.copy()
    shown[200:, 5:] = np.nan
    assert excess_error(truth, shown) < 0.03


def test_a_thin_bridge_between_large_studies_is_used():
    rng = np.random.default_rng(0)
    truth = rng.standard_normal((30_000, 1)) + 0.7 * rng.standard_normal((30_000, 9))
    truth[:, [3, 6]] += rng.standard_normal((30_000, 1))  # a cause that no other column reflects
    shown = truth.copy()
    shown[200::2, 3:6] = shown[201::2, 6:] = np.nan
    assert excess_error(truth, shown) < 0.02


@pytest.mark.filterwarnings("ignore:Empty row")
def test_a_table_that_is_mostly_gaps_is_learnt():
    rng = np.random.default_rng(0)
    truth = factors(2000, 40, rng)
    assert excess_error(truth, np.where(rng.random(truth.shape) < 0.9, np.nan, truth)) < 0.08
