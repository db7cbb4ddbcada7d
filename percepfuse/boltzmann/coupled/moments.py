"""Means and variances under a coupled machine, in standardised units: by enumeration, or from Gibbs chains.

A chain's plain average is noisy. But the gradient g of a log density has mean 0, and its covariance with the point t
is -I, so any multiple of g can be added to t without changing the mean. With the right multiple, the sum is constant
under a normal density. What noise remains comes only from the machine's departure from a normal one.
"""

from collections.abc import Iterator

import numpy as np
from scipy.special import softmax

from ..._scaling import row_chunks
from ...imputation.normal.distribution import symmetric
from .. import exact
from ..columns import Columns
from ..filling import MAX_ENUMERATED
from ..inference import Sampler
from ..network import Network
from .energy import Coupling
from .gaps import Gaps, gaps_of

SETTLING_SWEEPS = 12  # before a chain's points are used
_SWEEPS = 32  # of a chain whose points are averaged
_CHAINS = (1, 4)  # the fewest and the most for a row
_WEIGHTS_OF_ALL_CHAINS = 1 << 16
_CELLS = 1 << 20


def conditional_moments(sampler: Sampler, coupling: Coupling, Z: np.ndarray, seed: int) -> np.ndarray:
    """Each cell's mean and variance given its row, as (2, n, q). A row's result depends on that row alone."""
    moments, enumerable = np.stack([Z, np.zeros(Z.shape)]), exact.n_enumerated(sampler.network) <= MAX_ENUMERATED
    ids = None if enumerable else Columns.unscaled(Z.shape[1]).row_ids(Z, np.arange(len(Z)))
    for gaps in gaps_of(coupling, Z):
        shifts, variances = _enumerated(sampler.network, gaps) if ids is None else _sampled(sampler, gaps, seed, ids)
        # Rounding to float32 drops the last bits, in which BLAS lets a row depend on its batch.
        moments[0][gaps.cells], moments[1][gaps.cells] = np.float32(gaps.centres + shifts), np.float32(variances)
    return moments


def state_weights(network: Network, gaps: Gaps) -> Iterator[tuple[slice, np.ndarray, np.ndarray]]:
    """Yield some of the rows with some of the enumerated states, until all have met.

    With the rows come each state's log weight, (row, state), and the coordinates' means, (row, state, g).
    """
    bias = network.layers[0].bias.astype(float)
    for log_weights, inputs in exact.states(network):
        free_means = bias + inputs
        for part in row_chunks(len(gaps.rows), len(inputs) * (1 + gaps.columns.shape[1]), _CELLS):
            distinct, same = np.unique(gaps.patterns[part], return_inverse=True)
            means = (free_means @ gaps.pattern_directions[distinct].swapaxes(1, 2))[same]
            squares = np.einsum("rsg,rsg->rs", means, means) - bias @ bias
            yield part, log_weights + gaps.anchors[part] @ free_means.T + squares / 2, means


def _enumerated(network: Network, gaps: Gaps) -> tuple[np.ndarray, np.ndarray]:
    """The gaps' means less their centres, and their variances. The states must come in one chunk."""
    shifts, variances = np.empty(gaps.columns.shape), (gaps.roots**2).sum(axis=1)
    for part, log_weights, means in state_weights(network, gaps):
        chances, by_state = softmax(log_weights, axis=1)[:, None], means @ gaps.roots[part]
        shifts[part] = (chances @ by_state)[:, 0]
        variances[part] += (chances @ (by_state - shifts[part, None]) ** 2)[:, 0]
    return shifts, variances


def _sampled(sampler: Sampler, gaps: Gaps, seed: int, row_ids: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The same from chains, whose random numbers follow the ids of the table's rows."""
    n_chains = int(np.clip(_WEIGHTS_OF_ALL_CHAINS // sampler.network.n_weights, *_CHAINS))
    ids, steps = row_ids[gaps.rows, None] + np.arange(n_chains), gaps.normal_covariances @ gaps.roots
    roots, single_steps = gaps.roots.astype(np.float32), steps.astype(np.float32)
    sums = np.empty((3, ids.size, gaps.columns.shape[1]))
    for places, run in gaps.chains(sampler, seed, ids, SETTLING_SWEEPS + _SWEEPS):
        run.sweep(SETTLING_SWEEPS)
        points, gradients = run.trace(_SWEEPS)
        values = points @ roots[places]
        steadied = values + gradients @ single_steps[places]
        terms = values, steadied, values * steadied
        sums[:, run.part] = [np.einsum("csg->cg", each) for each in terms]
    plain, shifts, products = sums.reshape(3, *ids.shape, -1).mean(axis=2) / _SWEEPS
    variances = (gaps.roots * steps).sum(axis=1) + products - plain * shifts
    return shifts, np.maximum(variances, (gaps.roots**2).sum(axis=1))


def free_moments(sampler: Sampler, seed: int, n_chains: int, n_sweeps: int) -> tuple[np.ndarray, np.ndarray]:
    """The mean and covariance of the network's visible units, from so many chains and sweeps."""
    k = sampler.network.sizes[0]
    whole_space, sums = np.eye(1 + k, k, -1, np.float32)[None], np.zeros((1 + 2 * k, 1 + 2 * k))
    for run in sampler.on_planes(whole_space, np.zeros(n_chains, np.intp), seed, np.arange(n_chains), 2 * n_sweeps):
        run.sweep(SETTLING_SWEEPS)
        points, gradients = (each.reshape(-1, k) for each in run.trace(n_sweeps))
        terms = np.hstack([np.ones((len(points), 1), np.float32), points, gradients])
        sums += terms.T @ terms
    means = sums[1:, 0] / sums[0, 0]
    scatter = sums[1:, 1:] / sums[0, 0] - np.outer(means, means)
    multiple = np.linalg.inv(scatter[k:, k:])
    return means[:k] + multiple @ means[k:], symmetric(scatter[:k, :k] + multiple @ (np.eye(k) + scatter[k:, :k]))
