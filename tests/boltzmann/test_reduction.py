import numpy as np
import pytest
import references

from percepfuse.boltzmann.inference import Sampler
from percepfuse.boltzmann.likelihood import log_partition
from percepfuse.boltzmann.network import to_blocks
from percepfuse.boltzmann.reduction import reduction

WIDE = [((90, 5), 0), ((133, 6), 2), ((100, 4, 3), 0)]


def free(network):
    return references.Enumeration(network, np.full(network.sizes[0], np.nan))


@pytest.mark.parametrize("full_rank", [True, False])
@pytest.mark.parametrize(("sizes", "n_linear"), WIDE)
def test_the_hidden_layers_keep_their_distribution(sizes, n_linear, full_rank):
    network = references.random_network("gaussian", sizes, n_linear)
    if not full_rank:
        network.blocks[0] = to_blocks(network.weights(0)[:, [0, 1, *[3] * (sizes[1] - 2)]])
    smaller = reduction(network, 10**6, 2)
    whole, reduced, n = free(network), free(smaller.network), sum(sizes[1:])
    assert smaller.network.sizes == [sizes[1], *sizes[1:]]
    assert reduced.log_sum + smaller.log_z_shift == pytest.approx(whole.log_sum, abs=1e-4)
    np.testing.assert_allclose(reduced.second[-n:, -n:], whole.second[-n:, -n:], atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize(("sizes", "n_linear"), WIDE)
def test_samples_and_the_normaliser_through_it_are_the_whole_machines(precision, sizes, n_linear):
    network = references.random_network("gaussian", sizes, n_linear, strength=0.6)
    sampler, truth, p = Sampler(network, precision), free(network), sizes[0]
    rows = np.vstack([run.chains.read(0, 0, p) for run in sampler.samples(9001, 0, 40)])
    assert "reduction" in network.cache and len(np.unique(rows, axis=0)) == 9001
    references.assert_means(rows, truth.mean[:p], slack=0.01)
    direction = network.weights(0)[:, 0]
    references.assert_means((rows @ direction) ** 2, direction @ truth.second[:p, :p] @ direction, slack=0.01)
    estimate, error = log_partition(sampler, 0, 300, enumerate_states=False)
    assert abs(estimate - truth.log_sum) < 5 * error + 0.01


def test_many_small_tiles_on_any_threads_give_the_same_machine(monkeypatch):
    def weights(n_threads):
        return reduction(references.random_network("gaussian", (333, 5)), 10**6, n_threads).network.weights(0)

    whole = weights(1)
    monkeypatch.setattr("percepfuse.boltzmann.reduction._WORK_PER_TILE", 32 * 5**2)
    np.testing.assert_allclose(weights(1), whole, atol=1e-6)
    np.testing.assert_array_equal(weights(3), weights(1))


def test_binary_or_narrow_layers_and_short_runs_are_left_alone():
    assert reduction(references.random_network("bernoulli", (200, 5)), 10**6, 1) is None
    assert reduction(references.random_network("gaussian", (200, 200)), 10**6, 1) is None
    assert reduction(references.random_network("gaussian", (200, 5)), 100, 1) is None
