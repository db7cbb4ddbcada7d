"""The random streams, seen through machines with no couplings."""

import numpy as np
import pytest
import references
from scipy import stats
from scipy.special import expit

from percepfuse._kernels import _boltzmann as core
from percepfuse.boltzmann.network import Layer, Network, zero_blocks


def streams(n_rows, n_units, *, seed=1, step=0, first_id=0, logits=0.0):
    """Normal and Bernoulli draws, each (row, unit)."""
    layers = [Layer.of(np.ones(n_units, bool)), Layer.hidden(n_units)]
    layers[1].bias[:] = logits
    chains = core.Chains(Network(layers, [zero_blocks(n_units, n_units)]).machine(), n_rows, False, 2)
    chains.seed(seed, first_id + np.arange(n_rows), step)
    chains.sweep(np.zeros(2, np.float32))
    return chains.read(0, 0, n_units).astype(float), chains.read(1, 0, n_units)


def test_draws_match_the_reference(instruction_set):
    layers = Layer.of(np.ones(70, bool)), Layer.hidden(70)
    drawn = streams(1000, 70, seed=2**63 + 5, step=2**40, first_id=2**33)
    for level, mean in enumerate([0, 0.5]):
        bits = references.random_bits(2**63 + 5, 2**40, level, 2**33 + np.arange(1000), 70)
        np.testing.assert_allclose(drawn[level], references.draw(layers[level], mean, bits), atol=3e-5)


def test_normal_moments_and_tails(instruction_set):
    z = streams(1 << 15, 256)[0].ravel()
    square = z * z
    for power, expected, variance in [(z, 0, 1), (square, 1, 2), (square * z, 0, 15), (square * square, 3, 96)]:
        assert abs(power.mean() - expected) < 4.5 * np.sqrt(variance / z.size)
    edges = np.array([-9, -4.5, -4, -3.5, -3, -2, -1, -0.01, 0, 0.01, 1, 2, 3, 3.5, 4, 4.5, 9])
    assert stats.chisquare(np.histogram(z, edges)[0], z.size * np.diff(stats.norm.cdf(edges))).pvalue > 1e-4
    assert 4.5 < np.abs(z).max() < 6.4


def test_bernoulli_rates_reach_into_the_tails(instruction_set):
    logits = np.repeat([-200, -11, -7, -2, 0, 0.3, 7, 11, 200], 32)
    counts = streams(1 << 15, len(logits), logits=logits)[1].reshape(-1, 9, 32).sum(axis=(0, 2), dtype=float)
    low, high = stats.binom.interval(1 - 1e-5, 1 << 20, expit(logits[::32].astype(float)))
    assert ((low <= counts) & (counts <= high)).all()


@pytest.mark.parametrize("neighbour", ["seed", "step", "row", "unit", "layer", "seed for step", "row for unit"])
def test_neighbouring_streams_are_independent(instruction_set, neighbour):
    a, bits = streams(512, 512, seed=7, step=3)
    b = {
        "seed": lambda: streams(512, 512, seed=8, step=3)[0],
        "step": lambda: streams(512, 512, seed=7, step=4)[0],
        "row": lambda: np.roll(a, 1, axis=0),
        "unit": lambda: np.roll(a, 1, axis=1),
        "layer": lambda: bits - 0.5,
        "seed for step": lambda: streams(512, 512, seed=3, step=7)[0],
        "row for unit": lambda: np.roll(a.T, 1, axis=0),
    }[neighbour]()
    cells = [np.digitize(x.ravel(), stats.norm.ppf(np.arange(1, 16) / 16)) for x in (a, b)]
    assert stats.chi2_contingency(stats.contingency.crosstab(*cells).count).pvalue > 1e-5


def test_no_two_rows_or_units_are_related(instruction_set):
    z = streams(1024, 1024)[0]
    for matrix in (z, z.T):
        correlations = np.corrcoef(matrix)[np.triu_indices(1024, 1)] * np.sqrt(1023)
        assert abs(correlations.var() - 1) < 0.01
        assert np.abs(correlations).max() < 5.7
