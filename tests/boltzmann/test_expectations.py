import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import percepfuse as pf
from percepfuse.boltzmann import filling
from percepfuse.boltzmann.expectations import expected_given_cells, expected_given_unit

RNG = np.random.default_rng(0)
X = 5 + 2 * (RNG.standard_normal((400, 2)) @ RNG.standard_normal((2, 5)) + RNG.standard_normal((400, 5)))
QUICK = {"n_epochs": 60, "min_variance": 0.3, "random_state": 0}


@pytest.fixture(scope="module")
def rbm():
    return pf.RBM(3, literal=True, n_linear=2, **QUICK).fit(X)


def test_a_clamped_unit_gives_the_mean_of_samples_weighted_by_how_well_they_suit_it(rbm):
    samples = rbm.sample(40_000, 40)
    activations = rbm.activations(samples).astype(float)
    for unit, value, weights in [
        (0, 1.5, np.exp(-0.5 * (activations[:, 0] - 1.5) ** 2)),
        (3, 1.0, activations[:, 3]),
        (3, 0.0, 1 - activations[:, 3]),
    ]:
        found = expected_given_unit(rbm, 0, unit, np.array([value]))[0]
        assert_allclose(found, np.average(samples, 0, weights), atol=0.1)
        assert abs(found - samples.mean(axis=0)).max() > 0.2


def test_a_unit_between_two_layers_is_clamped_for_both():
    dbm = pf.DBM((2, 2), literal=True, **QUICK).fit(X)
    (lower, upper), (visible, first, second) = dbm.weights_, dbm.biases_
    states = np.array([[1.0, 0], [1, 1]])
    inputs = states @ lower.T
    log_weights = states @ first + ((visible + inputs) ** 2 / (2 * dbm.variances_)).sum(axis=1)
    weights = np.exp(log_weights) * (1 + np.exp(second + states @ upper)).prod(axis=1)
    wanted = dbm.mean_ + dbm.scale_ * np.average(visible + inputs, 0, weights)
    assert_allclose(expected_given_unit(dbm, 0, 0, np.ones(1))[0], wanted, rtol=1e-4)


def test_chains_agree_with_enumeration_and_a_row_does_not_depend_on_the_others(rbm, monkeypatch):
    rows = np.full((3, 5), np.nan)
    rows[:, 0] = 1, 5, 9
    wanted = expected_given_cells(rbm, rows)
    monkeypatch.setattr(filling, "MAX_ENUMERATED", 0)
    sampled = expected_given_cells(rbm, rows)
    assert_allclose(sampled, wanted, atol=4 * X.std(axis=0).max() / 2048**0.5)
    assert_array_equal(expected_given_cells(rbm, rows[2:]), sampled[2:])
