"""An ensemble of gated Boltzmann machines, started from a normal fit and trained by EM on the kernels.

A gated machine has Gaussian visible units and one hidden unit with 16 states, which selects their biases and their
couplings to each other. That makes it a mixture of normals, so a row's gaps and state are inferred exactly.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from .. import _kernels
from .._kernels import _gated as core
from .._kernels import thread_count
from .._validation import checked_array
from .normal import Normal
from .patterns import pattern_ids, rarest_counts, rows_by_need

_WORK_PER_CALL = 1.5e8  # operations on all states at once, for each thread: about 0.1 s
_WORK_PER_THREAD = 2e5
_SAMPLE_LIMITS = (500, 20_000)  # rows that one member learns from
_POOLED_SHARE = 0.85  # of the prior covariance; the rest is the normal fit's
_STEPS = 8


@dataclass(frozen=True)
class Ensemble:
    """The members' parameters, laid out as src/gated/layout.h says."""

    means: np.ndarray
    precisions: np.ndarray
    biases: np.ndarray

    @classmethod
    def zeros(cls, n_members: int, q: int) -> "Ensemble":
        return cls(*(core.zeros((n_members, *shape, core.STATES)) for shape in ((q,), (q * (q + 1) // 2,), ())))

    def __len__(self) -> int:
        return len(self.means)

    def bind(self, n_threads: int, members: slice = slice(None)) -> core.Gated:
        arrays = self.means[members], self.precisions[members], self.biases[members]
        return core.Gated(_kernels.instruction_set, *arrays, n_threads)

    def conditional(self, Z: np.ndarray, n_threads: int | None) -> tuple[np.ndarray, np.ndarray]:
        """Return each gap's mean and mean square given its row, in arrays shaped like `Z`."""
        means, squares = np.empty((2, *Z.shape))
        threads, parts = _plan(Z, len(self), n_threads)
        machines = self.bind(threads)
        for rows in parts:
            means[rows], squares[rows] = machines.predict(_cells(Z[rows]))
        return means, squares

    def draws(self, Z: np.ndarray, rng: np.random.Generator, n_threads: int | None) -> Iterator[np.ndarray]:
        """Yield completed copies of `Z` without end, from each member in turn."""
        threads, parts = _plan(Z, 1, n_threads)
        while True:
            for member in rng.permutation(len(self)):
                drawn, machine = np.empty(Z.shape), self.bind(threads, slice(member, member + 1))
                # Drawn for the whole table, since the parts depend on the number of threads.
                noise, uniforms = rng.standard_normal(Z.shape, np.float32), rng.random(len(Z), np.float32)
                for rows in parts:
                    drawn[rows] = machine.draw(_cells(Z[rows]), noise[rows], uniforms[rows])
                yield drawn

    def export(self) -> dict[str, Any]:
        return {"means": self.means, "precisions": self.precisions, "biases": self.biases}

    @classmethod
    def restore(cls, state: Mapping[str, Any], q: int) -> "Ensemble":
        n_members = len(checked_array(state, "precisions", (None, q * (q + 1) // 2, core.STATES), np.float32))
        if not n_members:
            raise ValueError("The saved ensemble has no members.")
        ensemble = cls.zeros(n_members, q)
        for key, array in ensemble.export().items():
            array[:] = checked_array(state, key, array.shape, np.float32)
        return ensemble

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self).restore, (self.export(), self.means.shape[1])  # which aligns the arrays again


def fit_ensemble(
    Z: np.ndarray,
    normal: Normal,
    n_members: int,
    rng: np.random.Generator,
    n_threads: int | None = None,
    progress: Callable[[int], object] = lambda count: None,
) -> Ensemble:
    """Train gated machines on a standardised table with gaps, to which `normal` was fitted.

    Each member learns from its own bootstrap sample, so that draws from different members carry the sampling error.
    Each state's covariance is pulled towards the states' mean covariance and the normal's, and EM stops early: both
    keep a state from fitting noise.
    """
    gaps, q = np.isnan(Z), Z.shape[1]
    ids = pattern_ids(gaps)[1]
    work = _work_per_row(gaps, ids.max() + 1)
    size = min(int(np.clip(_WORK_PER_CALL / work, *_SAMPLE_LIMITS)), int(np.sum(~gaps.all(axis=1))))
    triangle = np.tril_indices(q)
    ensemble = Ensemble.zeros(n_members, q)
    ensemble.precisions[:] = np.linalg.inv(0.5 * normal.covariance + 0.01 * q * np.eye(q))[triangle][:, None]
    prior_mean, prior_covariance = (
        normal.mean.astype(np.float32),
        ((1 - _POOLED_SHARE) * normal.covariance[triangle]).astype(np.float32),
    )
    prior_covariance[triangle[0] == triangle[1]] += 1e-4  # keeps a sum of other columns invertible in float32
    prior_rows = 0.7 * q + 5
    n_steps = round(_STEPS * max(1, size / (100 * q)) ** 0.25)  # more rows bear more steps

    pool = rows_by_need(gaps)[: 8 * size]
    pool = pool[np.argsort(ids[pool], kind="stable")]
    cells = _cells(Z[pool])
    counts = rarest_counts(gaps[pool])
    subsets = (np.argpartition(rng.random(len(pool)) * counts, size - 1)[:size] for _ in range(n_members))
    samples = np.sort([rng.choice(subset, size) for subset in subsets])
    starts = np.take_along_axis(samples, rng.integers(size, size=(n_members, core.STATES)), axis=1)
    completed = normal.conditional(Z[pool[starts.ravel()]])[0]
    ensemble.means[:] = 0.7 * completed.reshape(n_members, core.STATES, q).swapaxes(1, 2)

    threads = thread_count(n_threads, useful=min(n_members, n_members * size * work / _WORK_PER_THREAD))
    at_once = threads * max(1, int(_WORK_PER_CALL / (size * work)))
    for first in range(0, n_members, at_once):
        members = slice(first, first + at_once)
        machines = ensemble.bind(threads, members)
        for _ in range(n_steps):
            machines.learn(cells, samples[members], prior_mean, prior_covariance, 1, prior_rows, _POOLED_SHARE)
        progress(len(samples[members]))
    return ensemble


def is_affordable(Z: np.ndarray) -> bool:
    """Whether a machine can learn from enough rows in a step; not with hundreds of gaps that differ in every row."""
    gaps = np.isnan(Z[:: max(1, len(Z) // _SAMPLE_LIMITS[1])])
    work = _work_per_row(gaps, len(pattern_ids(gaps)[0]))
    return min(len(Z), _SAMPLE_LIMITS[0]) * work <= 4 * _WORK_PER_CALL


def _work_per_row(gaps: np.ndarray, n_patterns: int) -> float:
    """A row's products with the precision and the scatter, and its share of the factorisations."""
    return gaps.shape[1] ** 2 + 100 + float(np.mean(gaps.sum(axis=1) ** 3.0)) * n_patterns / len(gaps)


def _cells(Z: np.ndarray) -> np.ndarray:
    """Rows for the kernels. The limit keeps a wild value's square within float32."""
    return np.ascontiguousarray(np.clip(Z, -1e6, 1e6), np.float32)


def _plan(Z: np.ndarray, n_members: int, n_threads: int | None) -> tuple[int, list[np.ndarray]]:
    """A number of threads, and the rows for each kernel call, with like patterns together."""
    gaps = np.isnan(Z)
    first, ids = pattern_ids(gaps) if len(Z) > 1 else 2 * (np.zeros(1, np.intp),)
    work = n_members * _work_per_row(gaps, len(first))
    threads = thread_count(n_threads, useful=min(len(Z), len(Z) * work / _WORK_PER_THREAD))
    size = threads * max(1, int(_WORK_PER_CALL / work))
    return threads, np.split(np.argsort(ids, kind="stable"), range(size, len(Z), size))
