"""Plain NumPy references of the kernels, and brute-force answers for small machines."""

from itertools import pairwise, product

import numpy as np
from scipy.special import expit, logsumexp, ndtri

from percepfuse.boltzmann.columns import Columns
from percepfuse.boltzmann.network import Layer, Network, to_blocks

# Visible kind, layer sizes and linear hidden units of machines that can be enumerated.
SMALL = {
    "gaussian rbm": ("gaussian", (5, 7), 0),
    "bernoulli rbm": ("bernoulli", (6, 7), 0),
    "linear units": ("gaussian", (5, 6), 2),
    "26-6-1": ("gaussian", (26, 6, 1), 0),
    "bernoulli dbm": ("bernoulli", (5, 4, 3, 3), 0),
}


def random_network(visible, sizes, n_linear=0, *, seed=0, strength=1.0):
    rng = np.random.default_rng(seed)
    kinds = [np.full(sizes[0], visible == "gaussian"), np.arange(sizes[1]) < n_linear]
    kinds += [np.zeros(n, bool) for n in sizes[2:]]
    layers = [Layer.of(kind, rng.integers(16, 48, len(kind)) / 64) for kind in kinds]
    for layer in layers:
        layer.bias[:] = rng.normal(0, 0.5, layer.n)
    if visible == "gaussian":
        layers[0].sd[:] = rng.uniform(0.6, 1.2, sizes[0])
        layers[0].gain[:] = 1 / layers[0].sd ** 2
    weights = [rng.normal(0, 2 * strength / np.sqrt(a + b), (a, b)) for a, b in pairwise(sizes)]
    if n_linear and visible == "gaussian":
        U = weights[0][:, :n_linear]
        U *= 0.7 / np.linalg.norm(U / layers[0].sd[:, None], 2)
    return Network(layers, [to_blocks(w) for w in weights])


def random_rows(network, n, *, missing=0.4, seed=0):
    rng = np.random.default_rng(seed)
    shape = (n, network.sizes[0])
    Z = rng.standard_normal(shape) if network.layers[0].n_gaussian else 1.0 * (rng.random(shape) < 0.5)
    return np.where(rng.random(shape) < missing, np.nan, Z)


def table_of(Z):
    return Columns.unscaled(Z.shape[1]).table(Z)


def derive_key(key, index):
    with np.errstate(over="ignore"):
        x = np.asarray(key, np.uint64) + (np.asarray(index, np.uint64) + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
        x = (x ^ x >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
        x = (x ^ x >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return x ^ x >> np.uint64(31)


def random_bits(seed, step, level, ids, n_units):
    rows = derive_key(derive_key(seed, 0), ids)[:, None]
    units = derive_key(derive_key(derive_key(derive_key(seed, 1), step), level), np.arange(n_units))
    x = rows.astype(np.uint32) + units.astype(np.uint32)
    x = (x ^ x >> 17) * np.uint32(0xED5AD4BB)
    x = ((x ^ x >> 11) + ((rows ^ units) >> np.uint64(32)).astype(np.uint32)) * np.uint32(0xAC4C1B51)
    x = (x ^ x >> 15) * np.uint32(0x31848BAB)
    return x ^ x >> 14


def normal(bits):
    return -ndtri(((bits >> 1) + 0.5) / 2**32) * np.where(bits & 1, -1, 1)


def draw(layer, means, bits):
    return np.where(layer.sd > 0, means + layer.sd * normal(bits), (bits >> 8) / 2**24 < means)


def coupled(layer, x):
    return (x - layer.offset) * layer.gain


def conditional_means(network, values, level, *, from_above=True):
    layer, total = network.layers[level], network.layers[level].bias.astype(float)
    if level:
        total = total + coupled(network.layers[level - 1], values[level - 1]) @ network.weights(level - 1)
    if from_above and level < len(network.blocks):
        total = total + coupled(network.layers[level + 1], values[level + 1]) @ network.weights(level).T
    return np.where(layer.sd > 0, total, expit(total))


def mean_coordinates(network, planes, hidden):
    """The mean of each chain's coordinates on its plane, given the first hidden layer."""
    return np.einsum("njk,nk->nj", planes[:, 1:], conditional_means(network, [None, hidden], 0))


def start(network, Z):
    """Gaps at their offsets, and hidden means from below."""
    values = [np.where(np.isnan(Z), network.layers[0].offset, Z)]
    for level in range(1, len(network.layers)):
        values.append(conditional_means(network, values, level, from_above=False))
    return values


def mean_field(network, Z, n_iterations):
    values, levels = start(network, Z), range(len(network.layers))
    for level in n_iterations * [*levels[::2], *levels[1::2]]:
        values[level] = conditional_means(network, values, level)
        values[0] = np.where(np.isnan(Z), values[0], Z)
    return values


class Enumeration:
    """All units' joint distribution given one row, as a mixture of normals over every state of the binary units."""

    def __init__(self, network, row):
        self.network, self.edges = network, np.cumsum([0, *network.sizes])
        bias, offset, gain, sd = np.hstack([layer.units[:, : layer.n] for layer in network.layers]).astype(float)
        coupling = np.zeros((len(bias), len(bias)))
        for level, (a, b, c) in enumerate(zip(self.edges, self.edges[1:], self.edges[2:], strict=False)):
            coupling[a:b, b:c] = network.weights(level)
        coupling = (coupling + coupling.T) * np.outer(gain, gain)
        x = np.concatenate([row, np.full(len(bias) - len(row), np.nan)])
        binary, normal = np.isnan(x) & (sd == 0), np.isnan(x) & (sd > 0)
        x = np.tile(np.nan_to_num(x), (2 ** binary.sum(), 1))
        x[:, binary] = list(product([0, 1], repeat=binary.sum()))
        covariance = np.linalg.inv((np.diag(gain) - coupling)[np.ix_(normal, normal)])
        x[:, normal] = (bias * gain + (x - offset) @ coupling)[:, normal] @ covariance
        log_weights = np.where(sd > 0, -gain * (x - bias) ** 2 / 2, bias * x).sum(axis=1)
        log_weights += np.einsum("si,ij,sj->s", x - offset, coupling, x - offset) / 2
        self.log_sum = logsumexp(log_weights) + np.linalg.slogdet(2 * np.pi * covariance)[1] / 2
        weights = np.exp(log_weights - logsumexp(log_weights))
        self.mean = weights @ x
        self.second = x.T * weights @ x
        self.second[np.ix_(normal, normal)] += covariance
        self.variance = np.diag(self.second) - self.mean**2


def log_likelihood(network, Z):
    sums = np.array([Enumeration(network, row).log_sum for row in Z])
    return sums - Enumeration(network, np.full(Z.shape[1], np.nan)).log_sum


def assert_means(samples, expected, *, slack=0.0):
    """Each column's mean is within 5 standard errors of what it should be."""
    error = samples.std(axis=0) / np.sqrt(len(samples))
    np.testing.assert_array_less(np.abs(samples.mean(axis=0) - expected), 5 * error + slack + 1e-6)
