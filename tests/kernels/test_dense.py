"""The dense layer in 16-bit integers against NumPy's floats."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from percepfuse._kernels import _dense


def outputs_of(layer, inputs, n_outputs):
    """With a guard on each side, to show a write out of bounds."""
    guarded = np.full(len(inputs) * n_outputs + 128, 7, np.float32)
    layer(inputs, guarded[64:-64].reshape(len(inputs), n_outputs))
    assert (guarded[:64] == 7).all() and (guarded[-64:] == 7).all()
    return guarded[64:-64].reshape(len(inputs), n_outputs)


@pytest.mark.parametrize(("n", "n_inputs", "n_outputs"), [(1, 1, 1), (7, 33, 35), (13, 64, 32), (25, 383, 70)])
def test_outputs_match_numpy_and_are_the_same_in_any_batch(instruction_set, n, n_inputs, n_outputs):
    rng = np.random.default_rng(n)
    X = (rng.normal(size=(n, n_inputs)) * 10.0 ** rng.integers(-3, 4, (n, 1))).astype("f")
    weights, bias = rng.standard_normal((n_outputs, n_inputs), "f"), rng.standard_normal(n_outputs, "f")
    layer = _dense.Layer(instruction_set, weights, bias)
    found = outputs_of(layer, X, n_outputs)
    lengths = np.outer(np.linalg.norm(X, axis=1), np.linalg.norm(weights, axis=1))
    assert (np.abs(found - X.astype(float) @ weights.T - bias) < 7e-5 * lengths + 1e-6).all()
    assert_array_equal(outputs_of(layer, X[-1:], n_outputs), found[-1:])


def test_the_largest_sums_do_not_overflow(instruction_set):
    rows = np.array([np.ones(4096), -np.ones(4096), np.eye(4096)[5], np.zeros(4096)], "f")
    found = outputs_of(_dense.Layer(instruction_set, rows, np.zeros(4, "f")), rows, 4)
    assert_allclose(found, rows @ rows.T, rtol=2e-3)


def test_a_nan_spoils_its_own_row_only_and_a_misfit_is_refused(instruction_set):
    layer = _dense.Layer(instruction_set, np.ones((3, 2), "f"), np.zeros(3, "f"))
    assert_allclose(outputs_of(layer, np.array([[np.nan, 1], [1, 2]], "f"), 3), [[np.nan] * 3, [3] * 3], rtol=1e-4)
    assert outputs_of(layer, np.ones((0, 2), "f"), 3).shape == (0, 3)
    for n_inputs, n_outputs in ((3, 3), (2, 4)):
        with pytest.raises(ValueError, match="do not fit"):
            outputs_of(layer, np.ones((1, n_inputs), "f"), n_outputs)
