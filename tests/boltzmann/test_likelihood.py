import numpy as np
import pytest
import references
from scipy import stats
from sklearn.exceptions import ConvergenceWarning

from percepfuse.boltzmann import exact, filling
from percepfuse.boltzmann.columns import Columns
from percepfuse.boltzmann.inference import Sampler
from percepfuse.boltzmann.likelihood import log_likelihood, log_partition


def rows_for(network):
    return np.vstack([references.random_rows(network, 2, missing=0), references.random_rows(network, 4, seed=1)])


def score(network, Z, *, precision="float32", n_temperatures=400, enumerate_states=False):
    sampler, columns = Sampler(network, precision), Columns.unscaled(Z.shape[1])
    return log_likelihood(sampler, columns, Z, 0, n_temperatures, enumerate_states=enumerate_states)


def test_one_hidden_unit_is_a_mixture_of_two_normals():
    network = references.random_network("gaussian", (1, 1))
    (b, _, gain, sd), (c, offset, _, _) = (layer.units[:, 0].astype(float) for layer in network.layers)
    centres = b + network.weights(0)[0, 0] * (np.array([0, 1]) - offset)
    shares = np.exp([0, c] + centres**2 * gain / 2)
    Z = np.linspace(-3, 3, 7)[:, None]
    density = stats.norm.pdf(Z, centres, sd) @ shares / shares.sum()
    np.testing.assert_allclose(score(network, Z, enumerate_states=True)[0], np.log(density), atol=1e-5)


@pytest.mark.parametrize("name", references.SMALL)
def test_exact_answers_match_brute_force(instruction_set, name):
    network = references.random_network(*references.SMALL[name])
    Z = rows_for(network)
    values, errors = score(network, Z, enumerate_states=True)
    np.testing.assert_allclose(values, references.log_likelihood(network, Z), atol=2e-5)
    assert not errors.any()
    for row, mean, variance in zip(Z, *exact.conditional_moments(network, Z), strict=True):
        truth, gaps = references.Enumeration(network, row), np.flatnonzero(np.isnan(row))
        np.testing.assert_allclose(mean[gaps], truth.mean[gaps], atol=1e-6)
        np.testing.assert_allclose(variance[gaps], truth.variance[gaps], atol=1e-6)


def test_probabilities_of_all_rows_sum_to_one():
    network = references.random_network("bernoulli", (6, 17))  # more states than one chunk holds
    Z = (np.arange(64)[:, None] >> np.arange(6) & 1).astype(float)
    assert np.exp(score(network, Z, enumerate_states=True)[0]).sum() == pytest.approx(1, abs=1e-5)


@pytest.mark.parametrize("name", references.SMALL)
def test_annealed_normaliser_is_within_its_standard_error(precision, name):
    network = references.random_network(*references.SMALL[name])
    truth = references.Enumeration(network, np.full(network.sizes[0], np.nan)).log_sum
    runs = [log_partition(Sampler(network, precision), seed, 100, enumerate_states=False) for seed in range(30)]
    estimates, errors = np.transpose(runs)
    references.assert_means(estimates, truth, slack=0 if precision == "float32" else 0.01)
    assert 0.6 < estimates.std() / errors.mean() < 1.5
    assert errors.max() < 0.15


@pytest.mark.parametrize(
    "spec", [*list(references.SMALL.values())[:3], ("bernoulli", (5, 4), 2), ("gaussian", (40, 5), 0)]
)
def test_annealed_rows_of_an_rbm(precision, spec):
    network = references.random_network(*spec)
    Z = rows_for(network)
    values, errors = score(network, Z, precision=precision, n_temperatures=2000)
    assert (np.abs(values - references.log_likelihood(network, Z)) < 5 * errors + 0.02 * (precision == "low")).all()
    assert 0 < errors.min() <= errors.max() < 0.15


@pytest.mark.parametrize("name", ["26-6-1", "bernoulli dbm"])
@pytest.mark.parametrize(("strength", "gap"), [(1, 1.5), (0.05, 0.01)])
def test_a_dbm_gets_a_lower_bound_that_is_tight_for_weak_couplings(instruction_set, name, strength, gap):
    network = references.random_network(*references.SMALL[name], strength=strength)
    Z = rows_for(network)
    values, errors = score(network, Z)
    shortfall = references.log_likelihood(network, Z) - values
    assert (shortfall > -4 * errors).all()
    assert shortfall.max() < gap


def test_an_unreliable_estimate_is_flagged():
    network = references.random_network("gaussian", (60, 60), strength=5)
    with pytest.warns(ConvergenceWarning, match="n_temperatures"):
        score(network, references.random_rows(network, 1, missing=0), n_temperatures=2)


@pytest.mark.parametrize("visible", ["gaussian", "bernoulli"])
@pytest.mark.parametrize("n_columns", [12, 1500], ids=["by sampling", "by mean field"])
def test_approximate_means_and_sds_are_near_the_exact_ones(precision, visible, n_columns):
    network = references.random_network(visible, (n_columns, 11), strength=0.7)
    Z = references.random_rows(network, 30, missing=5 / n_columns)
    means, sds = filling.impute(Sampler(network, precision), Columns.unscaled(n_columns), Z, 0, True)
    true_means, variances = (values[np.isnan(Z)] for values in exact.conditional_moments(network, Z))
    assert np.sqrt(np.mean((means[np.isnan(Z)] - true_means) ** 2)) < 0.04
    np.testing.assert_allclose(sds[np.isnan(Z)], np.sqrt(variances), rtol=0.08)
