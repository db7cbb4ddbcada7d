"""A smaller machine with the same hidden layers, for free chains under a wide Gaussian layer.

With x = bias + σ u, the hidden units feel the standard normals u only through (W / σ)' u. So any R with
R' R = W' Σ⁻¹ W can stand in for W / σ, over as many visible units as there are hidden ones. The hidden layers then have
the same distribution, and their Gibbs chain the same transitions.
"""

from contextlib import closing
from dataclasses import dataclass

import numpy as np
from scipy.fft import dct
from scipy.linalg import cholesky, solve_triangular

from .._blas import serial_blas
from .._kernels import thread_count
from .._parallel import in_threads
from .network import SIDE, Layer, Network, from_blocks, to_blocks

_TILES = 4  # The fewest tiles. Each one under way holds a matrix of hidden units by hidden units.
_WORK_PER_TILE = 1 << 33  # Multiply-adds in one tile. Symmetry saves half of them, which leaves about 0.1 s.
_MOST_HIDDEN = 4096  # Ctrl-C would wait too long for a larger factorisation.


@dataclass(frozen=True)
class Reduction:
    """The smaller network, and how much less its log Z is."""

    network: Network
    log_z_shift: float


def reduction(network: Network, n_row_sweeps: int, n_threads: int | None) -> Reduction | None:
    """Return the smaller machine if there is one, and if so many sweeps of one chain repay the making of it."""
    visible, hidden = network.layers[:2]
    if visible.n_gaussian < visible.n or visible.n < 1.5 * hidden.n + 2 * SIDE or n_row_sweeps < 8 * hidden.n + 4096:
        return None
    if hidden.n > _MOST_HIDDEN:
        return None
    if "reduction" not in network.cache:
        with serial_blas():
            network.cache["reduction"] = _reduce(network, n_threads)
    return network.cache["reduction"]


def _reduce(network: Network, n_threads: int | None) -> Reduction:
    visible, hidden = network.layers[:2]
    root_gain = np.sqrt(visible.gain.astype(float))
    size = SIDE * min(-(-len(network.blocks[0]) // _TILES), _WORK_PER_TILE // (SIDE * hidden.n**2))

    def products(first: int) -> tuple[np.ndarray, np.ndarray]:
        part = slice(first, min(first + size, visible.n))
        scaled = from_blocks(network.blocks[0][first // SIDE :], part.stop - first, hidden.n) * root_gain[part, None]
        return scaled.T @ scaled, (visible.bias[part] * root_gain[part]) @ scaled

    gram, drive = np.zeros((hidden.n, hidden.n)), np.zeros(hidden.n)
    threads = thread_count(n_threads, useful=_TILES)
    with closing(in_threads(products, range(0, visible.n, size), threads)) as tiles:
        for tile_gram, tile_drive in tiles:
            gram += tile_gram
            drive += tile_drive
    gram.flat[:: hidden.n + 1] += 1e-12 * np.trace(gram) + 1e-30  # The matrix may be singular.
    root = cholesky(gram, overwrite_a=True, check_finite=False)
    small = Layer.of(np.ones(hidden.n, bool))
    # A rotation spreads strong factors over all the units, so that none is too large for low precision.
    small.bias[:] = dct(solve_triangular(root, drive, "T", check_finite=False), norm="ortho")
    weights = to_blocks(dct(root.astype(np.float32), axis=0, norm="ortho"))
    shift = visible.log_normalisers().sum() - small.log_normalisers().sum()
    return Reduction(Network([small, *network.layers[1:]], [weights, *network.blocks[1:]]), float(shift))
