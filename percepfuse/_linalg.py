"""Ridge regression, principal components and the means of clusters. No result depends on the number of threads."""

from collections.abc import Callable

import numpy as np
from scipy import sparse
from scipy.linalg import cho_factor, cho_solve, lapack
from sklearn.utils.extmath import randomized_svd

from ._blas import map_tiles, serial_blas
from ._scaling import row_chunks

_PRODUCTS_AT_ONCE = 1 << 31  # Ctrl-C must wait for a tile of this many multiplications.
_ROWS = (32, 256)  # the fewest and the most in a tile
_LEAST_PENALTY = 1e-6
_FAINTEST = 1e-3  # A component with less than this share of the first one's spread holds only rounding error.


def ridge_solver(
    gram: np.ndarray, penalty: float | np.ndarray, *, lower: bool = False
) -> Callable[[np.ndarray], np.ndarray]:
    """Return a function that solves ``(gram + diag(penalty)) @ x = b`` for x, given b. `gram` is overwritten.

    `lower` chooses the triangle of the Cholesky factor, which changes only the rounding.
    """
    gram.flat[:: len(gram) + 1] += penalty
    with serial_blas():  # The transpose is the same matrix in the order that LAPACK wants, so it is not copied.
        factor = cho_factor(gram.T, lower=lower, overwrite_a=True, check_finite=False)
    return serial_blas()(lambda b: cho_solve(factor, b, check_finite=False))


def inverse(matrix: np.ndarray) -> np.ndarray:
    """Return the inverse of a positive definite float64 matrix, symmetric to the last bit."""
    factor, failed = lapack.dpotrf(matrix.T, lower=True)
    if failed:  # Rounding has made it indefinite.
        found = np.linalg.inv(matrix)
        return (found + found.T) / 2
    return mirrored(lapack.dpotri(factor, lower=True, overwrite_c=True)[0].T)


def mirrored(triangle: np.ndarray) -> np.ndarray:
    """Return the symmetric matrix of which `triangle` has the diagonal and one side. Its other side must be 0."""
    whole = np.add(triangle, triangle.T, order="C")
    np.fill_diagonal(whole, triangle.diagonal())
    return whole


def gram_matrix(X: np.ndarray, dtype: type, n_threads: int | None) -> np.ndarray:
    """Return ``X @ X.T``, stored as `dtype`."""
    gram: np.ndarray = np.empty((len(X), len(X)), dtype)

    def fill(rows: slice) -> None:
        products = X[rows] @ X[: rows.stop].T
        gram[rows, : rows.stop], gram[: rows.start, rows] = products, products[:, : rows.start].T

    map_tiles(fill, row_chunks(len(X), 1, int(np.clip(_PRODUCTS_AT_ONCE // X.size, *_ROWS))), n_threads)
    return gram


def ridge_regression(
    X: np.ndarray, Y: np.ndarray, penalty: float, n_threads: int | None
) -> tuple[np.ndarray, np.ndarray]:
    """Return float32 coefficients, as (targets, features), and intercepts.

    X is centred in place. The unit of `penalty` is the mean squared length of its rows. The system has one equation
    for each row, which suits an X that is wider than it is tall.
    """
    x_mean, y_mean = (values.mean(axis=0, dtype=np.float64).astype(np.float32) for values in (X, Y))
    X -= x_mean
    gram = gram_matrix(X, np.float32, n_threads)
    duals = ridge_solver(gram, penalty * gram.diagonal().mean() + _LEAST_PENALTY)(Y - y_mean)
    with serial_blas():
        parts = row_chunks(X.shape[1], duals.size, _PRODUCTS_AT_ONCE)
        coefficients = np.hstack(map_tiles(lambda columns: duals.T @ X[:, columns], parts, n_threads))
        return coefficients, y_mean - coefficients @ x_mean


def principal_axes(centred: np.ndarray, most: int, rng: np.random.Generator) -> np.ndarray:
    """Return up to `most` principal axes of centred rows, strongest first, as float32 of shape (k, n_features)."""
    with serial_blas():
        seed = int(rng.integers(2**32))
        _, spreads, axes = randomized_svd(centred, min(most, *centred.shape), n_iter=4, random_state=seed)
    return np.ascontiguousarray(axes[spreads >= _FAINTEST * spreads[0]], np.float32)


def move_to_means(centres: np.ndarray, X: np.ndarray, clusters: np.ndarray) -> np.ndarray:
    """Move each centre to the mean of its cluster's float32 rows, and return a mask of the centres that have any."""
    members = sparse.csc_array((np.ones(len(X), np.float32), clusters, np.arange(len(X) + 1)), (len(centres), len(X)))
    counts = np.bincount(clusters, minlength=len(centres))
    used = counts > 0
    centres[used] = (members @ X)[used] / counts[used, None]
    return used
