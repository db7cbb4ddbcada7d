"""Going through a table in chunks of rows, and each column's mean, scale and range."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from . import _kernels
from ._kernels import _columns

_CACHED_CELLS = 1 << 16  # as float64, this many cells stay in the second-level cache


def row_chunks(n_rows: int, n_columns: int, cells: int = _CACHED_CELLS) -> Iterator[slice]:
    """Yield consecutive slices of rows that hold about `cells` cells each."""
    step = max(1, cells // max(1, n_columns))
    for start in range(0, n_rows, step):
        yield slice(start, min(start + step, n_rows))


@dataclass(frozen=True)
class Scaling:
    """Summaries of each column's observed cells, as float64 arrays of shape (p,).

    `scale` is the standard deviation, and is 0 for a constant or empty column. `mean`, `low` and `high` are NaN
    for an empty one.
    """

    mean: np.ndarray
    scale: np.ndarray
    low: np.ndarray
    high: np.ndarray
    count: np.ndarray

    @classmethod
    def of(cls, X: np.ndarray, n_threads: int | None = 1) -> "Scaling":
        """Summarise `X` in one pass over chunks of its rows."""
        dtype, p = np.float32 if X.dtype == np.float32 else np.float64, X.shape[1]
        cells = 1 << 25 if X.dtype == dtype else _CACHED_CELLS  # others are converted
        chunks = (X[rows].astype(dtype, copy=False) for rows in row_chunks(len(X), p, cells))
        n_threads = _kernels.thread_count(n_threads, useful=X.size >> 20)
        origin, low, high, count, first, second = _columns.summarise(_kernels.instruction_set, chunks, p, n_threads)
        if np.isinf(second).any():
            raise ValueError(f"The values in column {np.isinf(second).argmax()} are too large to square: rescale them.")
        offset = first / np.maximum(count, 1)
        scale = np.sqrt(np.maximum(second / np.maximum(count, 1) - offset**2, 0))
        return cls(origin + offset, scale, low, high, count)

    def scores(self, X: np.ndarray) -> np.ndarray:
        """Return rows of the table in standard deviations from the mean, with 0 for gaps and in constant columns."""
        scores = X - self.mean
        scores /= np.where(self.scale > 0, self.scale, np.inf)
        bits = scores.view(np.int64)
        bits *= ~np.isnan(scores)  # a masked copy would branch on every cell
        return scores
