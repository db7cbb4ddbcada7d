"""The normal distribution's kernel against the textbook formulas, over shapes, strides, types and gaps."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from percepfuse._kernels import _normal
from percepfuse.imputation.normal.distribution import Normal


def case(seed):
    """A distribution, and rows whose gaps range from none to all and repeat in runs."""
    rng = np.random.default_rng(seed)
    n, q = rng.integers(1, 50), [1, 2, 7, 8, 9, 17, 33, 65][seed % 8]
    root = rng.standard_normal((q, q + 2))
    normal = Normal(rng.standard_normal(q), root @ root.T / q + 0.1 * np.eye(q), np.ones((q, q)))
    gaps = np.repeat(rng.random((n, q)) < rng.uniform(-0.1, 1.1, (n, 1)), rng.choice([1, 1, 3, 19], n), axis=0)[:n]
    return normal, np.where(gaps, np.nan, rng.standard_normal((n, q))), rng


def given(normal, row):
    seen = ~np.isnan(row)
    slopes = np.linalg.solve(normal.covariance[np.ix_(seen, seen)], normal.covariance[seen])
    return normal.mean + (row - normal.mean)[seen] @ slopes, normal.covariance - normal.covariance[:, seen] @ slopes


@pytest.mark.parametrize("seed", range(16))
def test_moments_match_the_formulas_in_any_batch_layout_and_type(instruction_set, seed):
    normal, Z, rng = case(seed)
    Z = Z.astype(rng.choice([np.float32, np.float64]))
    means, sds = normal.conditional(np.asfortranarray(Z))
    centres, covariances = map(np.array, zip(*(given(normal, row) for row in Z), strict=True))
    assert_allclose(means, centres, atol=1e-10)
    assert_allclose(sds**2, np.diagonal(covariances, axis1=1, axis2=2), atol=1e-10)
    for part in (slice(None, None, -2), slice(1)):
        assert_array_equal(normal.conditional(Z[part]), (means[part], sds[part]))

    Z, scales, spread = Z.astype(float), rng.standard_normal(len(Z)), np.zeros_like(normal.covariance)
    scaled, out = Z * scales[:, None], Z * scales[:, None]
    arrays = normal.mean, _normal.padded(normal.precision), scaled, rng.permutation(len(Z)), out
    _normal.complete(instruction_set, *arrays, spread=spread, scales=scales)
    assert_allclose(out, centres * scales[:, None], atol=1e-9)
    assert_allclose(spread, np.tril(np.tensordot(scales**2, covariances, 1)), atol=1e-9)


@pytest.mark.parametrize("seed", range(8))
def test_draws_have_the_exact_covariance_and_whitening_undoes_them(instruction_set, seed):
    normal, Z, rng = case(seed)
    noise, gaps, q = rng.standard_normal(Z.shape), np.isnan(Z), Z.shape[1]
    drawn = normal.draw(Z, noise)
    assert_array_equal(drawn[~gaps], Z[~gaps])
    assert_allclose(normal.whiten(Z, drawn)[gaps], noise[gaps], atol=1e-10)
    centre, covariance = given(normal, Z[0])
    root = normal.draw(np.tile(Z[0], (q, 1)), np.eye(q)) - centre
    assert_allclose(root.T @ root, covariance, atol=1e-10)


@pytest.mark.parametrize(
    "change",
    [
        {"mean": np.zeros(2)},
        {"precision": np.eye(3)},
        {"rows": np.array([4])},
        {"rows": np.array([-1])},
        {"out": np.zeros((3, 3))},
        {"sds": np.zeros((4, 2))},
        {"spread": np.zeros((2, 3))},
        {"scales": np.ones(3)},
    ],
)
def test_sizes_that_do_not_fit_are_refused(instruction_set, change):
    arrays = {"mean": np.zeros(3), "precision": _normal.padded(np.eye(3)), "rows": np.arange(4)}
    with pytest.raises((ValueError, IndexError), match=r"fit|lacks"):
        _normal.complete(instruction_set, **arrays | {"Z": np.zeros((4, 3)), "out": np.zeros((4, 3))} | change)
