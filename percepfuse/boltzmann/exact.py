"""Exact answers for machines whose odd layers have few enough binary units to enumerate.

Given those units, the even layers factorise, and linear hidden units and Gaussian gaps are jointly normal. Everything
is in float64 and standardised units.
"""

from collections.abc import Iterator

import numpy as np
from scipy.special import expit, logsumexp, softmax

from .._scaling import row_chunks
from .network import Network

_CELLS = 1 << 21


def n_enumerated(network: Network) -> float:
    """How many binary units would have to be enumerated; infinite if linear units meet binary visible ones."""
    visible, first = network.layers[:2]
    if first.n_gaussian and visible.n_gaussian < visible.n:
        return np.inf
    return sum(network.sizes[1::2]) - first.n_gaussian


def states(network: Network) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield chunks of states: their log weight with the even hidden layers summed out, and the visible units' input."""
    layers, n, k = network.layers, int(n_enumerated(network)), network.layers[1].n_gaussian
    weights = [network.weights(level).astype(float) for level in range(len(network.blocks))]
    for part in row_chunks(1 << n, sum(network.sizes), _CELLS):
        bits = np.arange(part.start, part.stop)[:, None] >> np.arange(n) & 1
        values = np.hstack([np.zeros((len(bits), k)), bits])  # linear units stand at 0 here
        odd = dict(
            zip(range(1, len(layers), 2), np.split(values, np.cumsum(network.sizes[1::2]), axis=1), strict=False)
        )
        log_weight = sum(layers[level].log_own_terms(x).sum(axis=1) for level, x in odd.items())
        centred = {level: x - layers[level].offset for level, x in odd.items()}
        for level in range(2, len(layers), 2):
            inputs = centred[level - 1] @ weights[level - 1]
            if level + 1 in centred:
                inputs += centred[level + 1] @ weights[level].T
            log_weight += layers[level].log_sums(inputs).sum(axis=1)
        yield np.asarray(log_weight), centred[1] @ weights[0].T


class _Rows:
    """What a chunk of rows contributes, whatever the state."""

    def __init__(self, network: Network, Z: np.ndarray) -> None:
        self.visible, first = network.layers[:2]
        k = first.n_gaussian
        self.gaps = np.isnan(Z) * 1.0
        self.s = np.nan_to_num((Z - self.visible.offset) * self.visible.gain)
        self.own = np.nansum(self.visible.log_own_terms(Z), axis=1)
        # With U the linear units' weights, their precision is I - U' Σ⁻¹ U over the row's gaps.
        self.U = network.weights(0)[:, :k].astype(float)
        self.through_gaps = (self.gaps * self.visible.gain)[:, :, None] * self.U
        self.covariance = np.linalg.inv(np.eye(k) - self.U.T @ self.through_gaps)
        self.drive = first.bias[:k] + self.s @ self.U
        self.own += 0.5 * (np.linalg.slogdet(self.covariance)[1] + k * np.log(2 * np.pi))

    def given(self, log_weight: np.ndarray, inputs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The log weight of each (row, state) less `own`, and the linear units' means as (row, state, unit)."""
        drive = self.drive[:, None] + (self.visible.bias + inputs) @ self.through_gaps
        linear = drive @ self.covariance
        total = log_weight + self.s @ inputs.T + self.gaps @ self.visible.log_sums(inputs).T
        return total + 0.5 * np.einsum("rsk,rsk->rs", drive, linear), linear


def log_sums(network: Network, Z: np.ndarray) -> np.ndarray:
    """The log of the sum of exp(-energy) over each row's hidden units and gaps. For a row of NaN it is log Z."""
    sums, k = np.full(len(Z), -np.inf), network.layers[1].n_gaussian
    for log_weight, inputs in states(network):
        for part in row_chunks(len(Z), sum(inputs.shape) * (1 + k), _CELLS):
            rows = _Rows(network, Z[part])
            sums[part] = np.logaddexp(sums[part], rows.own + logsumexp(rows.given(log_weight, inputs)[0], axis=1))
    return sums


def conditional_moments(network: Network, Z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each gap's mean and variance given its row. The states must fit in memory at once."""
    if "states" not in network.cache:
        network.cache["states"] = [np.concatenate(parts) for parts in zip(*states(network), strict=True)]
    log_weight, inputs = network.cache["states"]
    visible, k = network.layers[0], network.layers[1].n_gaussian
    gaussian, noise = visible.sd > 0, visible.sd.astype(float) ** 2
    centres = np.where(gaussian, visible.bias + inputs, expit(visible.bias + inputs))
    squares = np.where(gaussian, centres**2 + noise, centres)
    means, seconds = np.empty((2, *Z.shape))
    for part in row_chunks(len(Z), inputs.size if k else sum(inputs.shape), _CELLS):
        rows = _Rows(network, Z[part])
        total, linear = rows.given(log_weight, inputs)
        posterior = softmax(total, axis=1)
        means[part], seconds[part] = posterior @ centres, posterior @ squares
        if k:
            shifts = linear @ rows.U.T
            means[part] += np.einsum("rs,rsi->ri", posterior, shifts)
            seconds[part] += np.einsum("rs,rsi->ri", posterior, shifts * (2 * centres + shifts))
            seconds[part] += np.einsum("rik,ik->ri", rows.U @ rows.covariance, rows.U)
    return means, np.maximum(seconds - means**2, 0)
