"""Correlations of columns with gaps."""

import numpy as np

from .._blas import map_tiles
from .._scaling import Scaling, row_chunks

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
        return pair_moments(scaling.scores(table[rows]), 1.0 * ~np.isnan(table[rows]))

    tiles = row_chunks(len(table), q, max(_TILE_CELLS, 8 * q * q))
    found = sum(map_tiles(moments, tiles, n_threads), np.zeros((4, q, q)))
    return correlations_from(found), found[0]


def pair_moments(Z: np.ndarray, seen: np.ndarray, scales: np.ndarray | None = None) -> np.ndarray:
    """(4, q, q): the sums of 1, x, x² and xy over the rows that have both columns. `Z` and `seen` are 0 in gaps.

    With `scales`, these are rows from `em.condense`.
    """
    ones = seen if scales is None else seen * scales[:, None]
    return np.stack([ones.T @ ones, Z.T @ ones, (Z * Z).T @ seen, Z.T @ Z])


def correlations_from(moments: np.ndarray) -> np.ndarray:
    """Return the correlations, given `pair_moments` of columns whose means are near 0."""
    counts, sums, squares, products = moments
    spread = counts * squares - sums**2
    spread[spread <= 1e-12 * counts * squares] = np.nan
    return (counts * products - sums * sums.T) / np.sqrt(spread * spread.T)
