"""Correlations of columns with gaps."""

import numpy as np

from .._blas import map_tiles
from .._scaling import Scaling, row_chunks

_TILE_CELLS = 1 << 16
_MANY_COLUMNS = 200  # so that the rows may all be in one tile


def pairwise_correlations(table: np.ndarray, n_threads: int | None = None) -> tuple[np.ndarray, np.ndarray]:
    """Return each pair of columns' correlation over the rows that have both, and the number of those rows.

    It is NaN where either column does not vary in them. This is far faster than `DataFrame.corr`.

    Examples
    --------
    >>> correlations, counts = pairwise_correlations(np.array([[1, 2], [2, 1], [3, 3], [4, np.nan]]))
    >>> float(correlations[0, 1].round(2)), int(counts[0, 1])
    (0.5, 3)
    """
    found = pair_moments(table, n_threads, scaling=Scaling.of(table))
    return correlations_from(found), found[0]


def pair_moments(
    table: np.ndarray, n_threads: int | None = 1, *, scaling: Scaling | None = None, scales: np.ndarray | None = None
) -> np.ndarray:
    """(4, q, q): the sums of 1, x, x² and xy over the rows that have both columns, which `scaling` may standardise.

    With `scales`, these are rows from `em.condense`.
    """

    def of_tile(rows: slice) -> np.ndarray:
        gaps = np.isnan(table[rows])
        Z, seen = np.where(gaps, 0, table[rows]) if scaling is None else scaling.scores(table[rows]), 1.0 * ~gaps
        ones = seen if scales is None else seen * scales[rows, None]
        pairs = (ones, ones), (Z, ones), (Z * Z, seen), (Z, Z)
        return np.stack(map_tiles(lambda pair: pair[0].T.dot(pair[1]), pairs, n_threads if q > _MANY_COLUMNS else 1))

    q = table.shape[1]
    tiles = row_chunks(len(table), q, max(_TILE_CELLS, 8 * q * q))
    return sum(map_tiles(of_tile, tiles, n_threads), np.zeros((4, q, q)))


def correlations_from(moments: np.ndarray) -> np.ndarray:
    """Return the correlations, given `pair_moments` of columns whose means are near 0."""
    counts, sums, squares, products = moments
    spread = counts * squares - sums**2
    spread[spread <= 1e-12 * counts * squares] = np.nan
    return (counts * products - sums * sums.T) / np.sqrt(spread * spread.T)
