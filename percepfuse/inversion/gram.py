"""The products of all pairs of rows, and ridge regression on them, in tiles short enough for Ctrl-C."""

import numpy as np
from scipy.linalg import cho_factor, cho_solve

from .._blas import map_tiles, serial_blas
from .._scaling import row_chunks

_PRODUCTS_AT_ONCE = 1 << 31
_ROWS = (32, 256)  # the fewest and the most in a tile
_LEAST_PENALTY = 1e-6


def gram_matrix(X: np.ndarray, dtype: type, n_threads: int | None) -> np.ndarray:
    """Return ``X @ X.T``, stored as `dtype`."""
    gram: np.ndarray = np.empty((len(X), len(X)), dtype)

    def fill(rows: slice) -> None:
        products = X[rows] @ X[: rows.stop].T
        gram[rows, : rows.stop], gram[: rows.start, rows] = products, products[:, : rows.start].T

    map_tiles(fill, row_chunks(len(X), 1, int(np.clip(_PRODUCTS_AT_ONCE // X.size, *_ROWS))), n_threads)
    return gram


def ridge(X: np.ndarray, Y: np.ndarray, penalty: float, n_threads: int | None) -> tuple[np.ndarray, np.ndarray]:
    """Return float32 coefficients, as (targets, features), and intercepts.

    X is centred in place, and `penalty` is in mean squared lengths of its rows.
    """
    x_mean, y_mean = (values.mean(axis=0, dtype=np.float64).astype(np.float32) for values in (X, Y))
    X -= x_mean
    gram = gram_matrix(X, np.float32, n_threads)
    gram.flat[:: len(X) + 1] += penalty * gram.diagonal().mean() + _LEAST_PENALTY
    with serial_blas():
        duals = cho_solve(cho_factor(gram.T, overwrite_a=True, check_finite=False), Y - y_mean, check_finite=False)
        parts = row_chunks(X.shape[1], duals.size, _PRODUCTS_AT_ONCE)
        coefficients = np.hstack(map_tiles(lambda columns: duals.T @ X[:, columns], parts, n_threads))
        return coefficients, y_mean - coefficients @ x_mean
