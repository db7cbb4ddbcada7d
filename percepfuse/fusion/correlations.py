"""Correlations of columns with gaps."""

import numpy as np

from .._kernels.blas import map_tiles
from .._validation import Scaling, row_chunks

_TILE_CELLS = 1 << 16


def pairwise_correlations(table: np.ndarray, n_threads: int | None = None) -> tuple[np.ndarray, np.ndarray]:
    """Return each pair of columns' correlation over the rows that have both, and the number of those rows.

    It is NaN where either column does not vary in them. This is far faster than `DataFrame.corr`.

    Examples
    --------
    >>> correlations, counts = pairwise_correlations(np.array([[1, 2], [2, 1], [3, 3], [4, np.nan]]))
    >>> float(correlations[0, 1].round(2)), int(counts[0, 1])
    (0.5, 3)
    """
    scaling, q = Scaling.of(table), table.shape[1]

    def moments(rows: slice) -> np.ndarray:
        Z, seen = scaling.scores(table[rows]), 1.0 * ~np.isnan(table[rows])
        return np.stack([seen.T @ seen, Z.T @ seen, (Z * Z).T @ seen, Z.T @ Z])

    tiles = row_chunks(len(table), q, max(_TILE_CELLS, 8 * q * q))
    counts, sums, squares, products = sum(map_tiles(moments, tiles, n_threads), np.zeros((4, q, q)))
    spread = counts * squares - sums**2
    spread[spread <= 1e-12 * counts * squares] = np.nan
    return (counts * products - sums * sums.T) / np.sqrt(spread * spread.T), counts
