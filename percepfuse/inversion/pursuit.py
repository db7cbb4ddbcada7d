"""Sparse codes of signals, by orthogonal matching pursuit or the lasso."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy import sparse

from .. import _kernels
from .._kernels import _sparse
from .._limits import WEIGHTS, available_memory, check_memory
from .._validation import check_choice, check_count, check_number

_CELLS_A_CALL = 1 << 22  # of signals and codes, for each thread
_LARGEST_GRAM = 1 << 30  # bytes; pursuit does without a larger one
_GROUP_BYTES = 1 << 25  # the working memory for a group of signals that are coded together
_SAFE_SQUARES = (1e-12, 1e12)


def omp(
    X: Any, dictionary: Any, n_nonzero: int | None = None, *, tol: float | None = None, n_threads: int | None = None
) -> sparse.csr_array:
    """Code signals by orthogonal matching pursuit.

    Each step takes the atom at the least angle to the residual, and fits all the chosen atoms anew by least squares.
    A signal's pursuit stops early if no atom adds more than rounding error. Its code does not depend on the other
    signals.

    Parameters
    ----------
    X : array-like of shape (n_signals, n_features) or (n_features,)
        The signals. The work is done in float32 if they are float32, and otherwise in float64.
    dictionary : array-like of shape (n_atoms, n_features)
        The atoms, of any norms.
    n_nonzero : int, optional
        The most atoms in a code.
    tol : float, optional
        Stop once the squared norm of the residual is at most this. Give `n_nonzero`, `tol` or both.
    n_threads : int, optional
        By default, all that are allowed. It does not change the result.

    Returns
    -------
    scipy.sparse.csr_array of shape (n_signals, n_atoms)
        ``codes @ dictionary`` approximates `X`. A single signal gives one row.

    Examples
    --------
    >>> dictionary = np.array([[1.0, 0, 0], [0, 2, 0], [1, 1, 1]])
    >>> omp([[1, 4, 0], [5, 5, 5]], dictionary, 2).toarray().round(6)
    array([[1., 2., 0.],
           [0., 0., 5.]])
    """
    if n_nonzero is None and tol is None:
        raise ValueError("Give n_nonzero, tol or both, to say where the pursuit stops.")
    return _encode(X, dictionary, Coder.pursuit(n_nonzero, tol), n_threads)


def lasso(
    X: Any, dictionary: Any, penalty: float, *, positive: bool = False, n_threads: int | None = None
) -> sparse.csr_array:
    """Find for each signal x the code a that minimises ½ |x - a D|² + `penalty` Σ |a|.

    The method is an active set, so the codes are exact but for rounding. It leaves out an atom that rounding cannot
    tell from a sum of the others in the code.

    Parameters
    ----------
    X, dictionary, n_threads
        As in `omp`. The dictionary's Gram matrix, of n_atoms² numbers, must fit in memory.
    penalty : float
        More gives sparser codes. For stability it counts as at least 4e-6 (in float64, 3e-8) times the norms of the
        signal and the atom.
    positive : bool, default=False
        Allow no negative coefficient.

    Returns
    -------
    scipy.sparse.csr_array of shape (n_signals, n_atoms)

    Examples
    --------
    >>> lasso([[3, -2, 0.5]], np.eye(3), 1.0, positive=True).toarray()
    array([[2., 0., 0.]])
    """
    return _encode(X, dictionary, Coder.lasso(penalty, positive), n_threads)


@dataclass(frozen=True)
class Coder:
    """A way to code signals, in the kernels' terms."""

    method: int
    level: float  # the tolerance or the penalty
    n_nonzero: int | None = None

    @classmethod
    def pursuit(cls, n_nonzero: int | None, tol: float | None = None) -> Self:
        if n_nonzero is not None:
            check_count(n_nonzero, "n_nonzero")
        if tol is not None:
            check_number(tol, "tol", 0)
        return cls(_sparse.PURSUIT, -np.inf if tol is None else float(tol), n_nonzero)

    @classmethod
    def lasso(cls, penalty: float, positive: bool) -> Self:
        check_number(penalty, "penalty", 0)
        check_choice(positive, "positive", False, True)
        return cls(_sparse.POSITIVE_LASSO if positive else _sparse.LASSO, float(penalty))

    def capacity(self, atoms: _sparse.Atoms) -> int:
        """The most non-zeros that a code can have."""
        return int(min(*atoms.rows.shape, self.n_nonzero or np.inf))

    def batches(self, atoms: _sparse.Atoms, X: np.ndarray, n_threads: int) -> Iterator[tuple[slice, _sparse.Codes]]:
        """Yield a few rows at a time, with their codes."""
        capacity = self.capacity(atoms)
        step = _batch_size(atoms, capacity, n_threads)
        n_bytes = atoms.scratch_bytes(self.method, capacity, min(step, len(X)))
        check_memory(n_bytes, f"Coding with up to {capacity:,} of {len(atoms.rows):,} atoms", "Ask for fewer.")
        for first in range(0, len(X), step):
            rows = slice(first, first + step)
            codes = atoms.code(np.require(X[rows], atoms.rows.dtype, "A"), self.method, capacity, self.level)
            if codes.counts.min() == _sparse.UNFIT:
                raise ValueError(f"Row {first + codes.counts.argmin()} of X holds NaN, infinity or too large a value.")
            yield rows, codes

    def encode(self, atoms: _sparse.Atoms, X: np.ndarray, n_threads: int) -> sparse.csr_array:
        """Return the codes of all the signals."""
        parts = []
        for _, codes in self.batches(atoms, X, n_threads):
            width = codes.counts.max()
            used = np.s_[:] if codes.counts.min() == width else np.arange(width) < codes.counts[:, None]
            parts.append((codes.counts, *(part[:, :width][used].flatten() for part in (codes.chosen, codes.values))))
        counts, chosen, values = map(np.concatenate, zip(*parts, strict=True))
        starts = np.zeros(len(X) + 1, np.int32 if len(values) < 1 << 31 else np.int64)
        np.cumsum(counts, out=starts[1:], dtype=starts.dtype)
        return sparse.csr_array((values, chosen, starts), (len(X), len(atoms.rows)))


def _batch_size(atoms: _sparse.Atoms, capacity: int, n_threads: int) -> int:
    """How many signals one call takes."""
    n_atoms, size = atoms.rows.shape
    if not atoms.has_gram:  # A group should stay in the cache, but a dozen signals are needed to keep up with memory.
        each = capacity * n_atoms * atoms.rows.itemsize
        return min(_sparse.GROUP, max(1, _GROUP_BYTES // each, min(12, 8 * _GROUP_BYTES // each)))
    share = max(1, _CELLS_A_CALL // (capacity + size))
    return n_threads * (share // _sparse.GROUP * _sparse.GROUP or share)


def as_rows(values: Any, name: str) -> np.ndarray:
    """Return a matrix of real numbers that is not empty, without copying an array."""
    if sparse.issparse(values):
        raise TypeError(f"{name} must be dense; use its toarray().")
    if np.ma.is_masked(values):
        raise ValueError(f"{name} has masked values.")
    rows = np.asarray(values)
    if rows.dtype.kind not in "biuf":
        raise TypeError(f"{name} must hold real numbers, not {rows.dtype}.")
    if rows.ndim != 2 or not rows.size:
        raise ValueError(f"{name} must be a matrix with at least one row and column, not of shape {rows.shape}.")
    return rows


def working_type(X: np.ndarray) -> np.dtype:
    return np.dtype(np.float32 if X.dtype.kind == "f" and X.itemsize <= 4 else np.float64)


def _encode(X: Any, dictionary: Any, coder: Coder, n_threads: int | None) -> sparse.csr_array:
    X = as_rows(X if sparse.issparse(X) else np.atleast_2d(X), "X")
    dictionary, dtype = as_rows(dictionary, "The dictionary"), working_type(X)
    n_atoms, size = dictionary.shape
    if X.shape[1] != size:
        hint = " Atoms are rows: transpose the dictionary." if X.shape[1] == n_atoms else ""
        raise ValueError(f"The signals have {X.shape[1]:,} features, but the atoms have {size:,}.{hint}")
    WEIGHTS.check(dictionary.size, "The dictionary")
    is_pursuit, gram_bytes = coder.method == _sparse.PURSUIT, n_atoms**2 * dtype.itemsize
    n_bytes = dtype.itemsize * (2 * n_atoms + 64) * size + (0 if is_pursuit else gram_bytes)
    check_memory(n_bytes, f"Coding by {n_atoms:,} atoms of {size:,} features")
    n_threads = _kernels.thread_count(n_threads, useful=len(X) * dictionary.size / 1e5)
    atoms, factors = _pack(dictionary, dtype, n_threads, is_pursuit)
    # The Gram matrix costs half its products, and the time to fill its memory. Without it, each step of each signal
    # but the first must compute one of its rows.
    pays = len(X) * (coder.capacity(atoms) - 1) * (size + 16) > n_atoms * (size / 2 + 64)
    fits = gram_bytes <= _GROUP_BYTES or (pays and gram_bytes <= min(_LARGEST_GRAM, available_memory() / 2))
    if not is_pursuit or (fits and (pays or len(X) > n_atoms)):
        atoms.relate()
    codes = coder.encode(atoms, X, n_threads)
    if factors is not None:
        with np.errstate(over="ignore"):
            codes.data = np.ldexp(codes.data, factors[codes.indices])
    if not np.isfinite(codes.data).all():
        raise ValueError(f"The codes are too large for {dtype}: rescale the signals or the atoms.")
    return codes


def _pack(dictionary: np.ndarray, dtype: np.dtype, n_threads: int, rescale: bool) -> tuple[_sparse.Atoms, Any]:
    """Pack the atoms. If their squares would be out of range, scale them by powers of two, and return those too."""
    with np.errstate(over="ignore"):
        atoms = _sparse.Atoms(_kernels.instruction_set, np.require(dictionary, dtype, ["C", "A"]), n_threads)
    low, high = _SAFE_SQUARES
    extreme = ~((low < atoms.squares) & (atoms.squares < high))
    if not (extreme.any() and dictionary[extreme].any()):
        return atoms, None
    if not (finite := np.isfinite(dictionary).all(axis=1)).all():
        raise ValueError(f"Atom {finite.argmin()} holds NaN or infinity.")
    if not rescale:  # A norm is part of the lasso's problem.
        if not atoms.squares.max() < np.finfo(dtype).max ** 0.5:
            raise ValueError(f"Atom {atoms.squares.argmax()} is too large for {dtype}: rescale the dictionary.")
        return atoms, None
    rows = dictionary.astype(np.result_type(dictionary, dtype), order="C")
    powers = -np.frexp(abs(rows).max(axis=1))[1]
    return _sparse.Atoms(_kernels.instruction_set, np.ldexp(rows, powers[:, None]).astype(dtype), n_threads), powers
