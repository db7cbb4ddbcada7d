"""The features' projection against NumPy, over shapes, strides, types and gaps."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_equal

from percepfuse._kernels import _projection
from percepfuse.imputation.features.projection import Projection


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(("n", "f"), [(1, 1), (5, 127), (13, 128), (49, 129), (103, 300)])
def test_points_match_numpy_and_are_the_same_in_any_batch(instruction_set, n, f, dtype):
    rng = np.random.default_rng(n)
    X = np.where(rng.random((n, f)) < 0.2, np.nan, rng.normal(1000, 1, (n, f))).astype(dtype)
    mean, gain = rng.normal(1000, 1, f), rng.random(f) / np.sqrt(f)
    basis, direction = rng.standard_normal((f, 32 * (1 + n % 3)), np.float32), rng.standard_normal(f, np.float32)
    scores = np.nan_to_num((X - mean) * gain)
    found = _projection.project(instruction_set, X, mean, gain, basis, direction)
    for ours, expected in zip(found, (scores @ basis, (scores**2).sum(axis=1), scores @ direction), strict=True):
        assert_allclose(ours, expected, atol=1e-5)

    projection = Projection(mean, gain, basis, 50 * direction, np.ones(basis.shape[1]))
    for part in (slice(None, None, -1), slice(n // 2, n // 2 + 1)):
        assert_equal(vars(projection.embed(np.asfortranarray(X)[part])), vars(projection.embed(X)[part]))


def test_a_wild_value_stays_finite_and_a_misfit_is_refused(instruction_set):
    projection = Projection(np.zeros(2), np.ones(2), np.eye(2, 32, dtype="f"), np.ones(2, "f"), np.ones(2))
    assert np.isfinite(projection.embed(np.array([[1e300, -1e30]])).products).all()
    for misfit in (replace(projection, gain=np.ones(3)), replace(projection, basis=np.eye(2, dtype="f"))):
        with pytest.raises(ValueError, match="do not fit"):
            misfit.embed(np.zeros((1, 2)))
