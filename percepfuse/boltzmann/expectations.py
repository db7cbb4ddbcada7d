"""What a machine expects of its columns when almost nothing is known: a cell or two, or one hidden unit.

`impute` suits rows that are mostly observed. With so little to go on, its mean field settles in one mode and its few
chains are noisy, so a machine that cannot be enumerated gets many chains here.
"""

from copy import deepcopy

import numpy as np

from . import exact, filling
from .base import BoltzmannMachine
from .inference import Sampler
from .network import Network, to_blocks

_CHAINS = (256, 2048)  # the fewest and the most
_WEIGHTS_OF_ALL_CHAINS = 1 << 26
_SWEEPS = 200


def expected_given_cells(machine: BoltzmannMachine, rows: np.ndarray) -> np.ndarray:
    """Return float64 rows, in the user's units, with the mean in each gap."""
    return _means(machine, machine._network, rows)


def expected_given_unit(machine: BoltzmannMachine, layer: int, unit: int, values: np.ndarray) -> np.ndarray:
    """Return the columns' means at each value of a hidden unit. A binary unit's value is its chance of being on."""
    network, unknown = machine._network, np.full((1, machine.n_features_in_), np.nan)
    level = range(1, len(network.layers))[layer]

    def means(value: float) -> np.ndarray:
        return _means(machine, _clamped(network, level, unit, value), unknown)[0]

    if unit < network.layers[level].n_gaussian:
        return np.array([means(value) for value in values])
    return np.outer(1 - values, means(0)) + np.outer(values, means(1))


def _means(machine: BoltzmannMachine, network: Network, rows: np.ndarray) -> np.ndarray:
    sampler = Sampler(network, machine.precision, machine.n_threads)
    columns, seed = machine._columns, machine._training.seed
    if exact.n_enumerated(network) <= filling.MAX_ENUMERATED:
        return filling.impute(sampler, columns, rows, seed, False)[0]
    # All rows use the same random numbers, so that much of the noise drops out of their differences.
    n_chains = int(np.clip(_WEIGHTS_OF_ALL_CHAINS // network.n_weights, *_CHAINS))
    return np.vstack([filling.draw(sampler, columns, row[None], n_chains, _SWEEPS, seed).mean(axis=0) for row in rows])


def _clamped(network: Network, level: int, unit: int, value: float) -> Network:
    """A copy in which the unit is cut off, and its neighbours' biases hold what it would send them."""
    layers, weights = deepcopy(network.layers), [network.weights(k) for k in range(len(network.blocks))]
    links = {level - 1: weights[level - 1][:, unit]}
    if level < len(weights):
        links[level + 1] = weights[level][unit]
    for neighbour, link in links.items():
        layers[neighbour].bias[:] += (value - layers[level].offset[unit]) * link
        link[:] = 0
    return Network(layers, [to_blocks(matrix) for matrix in weights])
