"""Online dictionary learning, after Mairal, Bach, Ponce and Sapiro."""

from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from .. import _kernels
from .._kernels import _sparse
from .._limits import WEIGHTS, check_memory
from .._messages import warn
from .._progress import Callback, Monitor
from .._scaling import row_chunks
from .._validation import check_count, generator
from .pursuit import Coder, as_rows, working_type

_FORGETTING = 6  # Batch s of t counts (s / t) to this power, since early codes come from poor atoms.
_MEMORY = 6  # The sums stand for at least this many signals for each atom, or the atoms would overfit.
_IDLE = 1e-4  # An atom with less than this share of the mean use is replaced.


def learn_dictionary(
    X: Any,
    n_atoms: int,
    *,
    penalty: float | None = None,
    positive: bool = False,
    n_nonzero: int | None = None,
    n_iter: int = 100,
    batch_size: int = 512,
    random_state: Any = None,
    n_threads: int | None = None,
    verbose: bool = False,
    callback: Callback | None = None,
) -> np.ndarray:
    """Learn atoms by which signals have sparse codes.

    Each iteration codes a batch of signals, adds them to running sums in which older batches fade, and updates every
    atom once by block coordinate descent. The atoms start as random signals, and so does any that falls out of use.

    Parameters
    ----------
    X : array-like of shape (n_signals, n_features)
        The work is done in float32 if it is float32, and otherwise in float64.
    n_atoms : int
    penalty : float, optional
        Code by `lasso` with this penalty.
    positive : bool, default=False
        Allow the lasso no negative coefficient.
    n_nonzero : int, optional
        Code by `omp` with this many atoms. Give either this or `penalty`.
    n_iter : int, default=100
        The number of batches.
    batch_size : int, default=512
    random_state : int, Generator or RandomState, optional
    n_threads : int, optional
        By default, all that are allowed. It does not change the result.
    verbose : bool, default=False
        Show a progress bar.
    callback : callable, optional
        Called with a `Progress` after each iteration. If it returns True, learning stops.

    Returns
    -------
    ndarray of shape (n_atoms, n_features)
        Atoms of norm at most 1.

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(200, 8))
    >>> learn_dictionary(X, 16, penalty=0.5, n_iter=10, random_state=0).shape
    (16, 8)
    """
    if (penalty is None) == (n_nonzero is None):
        raise ValueError("Give either penalty, to code by the lasso, or n_nonzero, to code by matching pursuit.")
    if positive and penalty is None:
        raise ValueError("Only the lasso has positive codes: give penalty, not n_nonzero.")
    coder = Coder.pursuit(n_nonzero) if penalty is None else Coder.lasso(penalty, positive)
    for value, name in ((n_atoms, "n_atoms"), (n_iter, "n_iter"), (batch_size, "batch_size")):
        check_count(value, name)
    X, rng, n_threads = as_rows(X, "X"), generator(random_state), _kernels.thread_count(n_threads)
    dtype, batch_size = working_type(X), min(int(batch_size), len(X))
    check_dictionary_size(n_atoms, X.shape[1], batch_size, dtype.itemsize)
    largest = float(np.finfo(dtype).max) ** 0.4
    for rows in row_chunks(len(X), X.shape[1], 1 << 18):
        if not (float(X[rows].max()) < largest and float(X[rows].min()) > -largest):
            row = rows.start + (abs(X[rows].astype(np.float64)) < largest).all(axis=1).argmin()
            raise ValueError(f"Row {row} of X holds NaN, infinity or too large a value.")

    start = X[rng.choice(len(X), min(n_atoms, len(X)), replace=False)].astype(dtype)
    learner, order = OnlineDictionary(start, n_atoms, coder, rng, n_threads), np.empty(0, np.intp)
    with Monitor(verbose, callback).stage("Learning atoms", n_iter, "batch") as advance:
        for _ in range(n_iter):
            if len(order) < batch_size:
                order = np.concatenate([order, rng.permutation(len(X))])
            learner.learn(np.ascontiguousarray(X[order[:batch_size]], dtype))
            order = order[batch_size:]
            if advance(1):
                break
    if not learner.is_used() and X.any():
        message = "Every code was zero, so the atoms are random signals: lower the penalty, or scale X up."
        warn(message, ConvergenceWarning)
    return learner.atoms()


def check_dictionary_size(n_atoms: int, size: int, batch_size: int, item: int = 4) -> None:
    """Refuse a dictionary that is too large to learn."""
    n_atoms, size = int(n_atoms), int(size)
    WEIGHTS.check(n_atoms * size, "The dictionary", "Use fewer or smaller atoms.")
    n_bytes = item * (n_atoms * (2 * n_atoms + 6 * size) + 4 * int(batch_size) * size)
    check_memory(n_bytes, f"Learning {n_atoms:,} atoms of {size:,} features", "Use fewer or smaller atoms.")


class OnlineDictionary:
    """Atoms that learn from one batch after another. Those that `start` lacks are random."""

    def __init__(self, start: np.ndarray, n_atoms: int, coder: Coder, rng: np.random.Generator, n_threads: int) -> None:
        self._coder, self._rng, self._n_threads, self._n_batches = coder, rng, n_threads, 0
        rows = np.zeros((n_atoms, start.shape[1]), start.dtype)
        rows[: len(start)] = start
        self._learner = _sparse.Learner(_kernels.instruction_set, self._directions(rows), n_threads)

    def learn(self, batch: np.ndarray) -> None:
        """Take one step on signals in C order, of the atoms' type."""
        learner, t = self._learner, self._n_batches
        learner.pack()
        learner.relate()
        kept = max((t / (t + 1)) ** _FORGETTING, 1 - len(batch) / (_MEMORY * len(learner.rows)))
        for rows, codes in self._coder.batches(learner, batch, self._n_threads):
            learner.accumulate(codes, batch[rows], kept)
            kept = 1.0
        learner.improve()
        use = learner.uses.diagonal()
        if len(idle := np.flatnonzero(use <= _IDLE * use.mean())[: len(batch)]):
            learner.rows[idle] = self._directions(batch[self._rng.choice(len(batch), len(idle), replace=False)])
            learner.uses[idle] = learner.uses[:, idle] = learner.targets[idle] = 0
        self._n_batches += 1

    def is_used(self) -> bool:
        """Whether the codes so far have used any atom."""
        return bool(self._learner.uses.diagonal().any())

    def atoms(self) -> np.ndarray:
        return self._learner.rows.copy()

    def _directions(self, signals: np.ndarray) -> np.ndarray:
        """The signals at unit norm, with random directions for those that have none."""
        rows = signals.astype(np.float64)
        empty = ~(np.einsum("ij,ij->i", rows, rows) > 1e-300)
        rows[empty] = self._rng.standard_normal((np.count_nonzero(empty), rows.shape[1]))
        return (rows / np.linalg.norm(rows, axis=1, keepdims=True)).astype(signals.dtype)
