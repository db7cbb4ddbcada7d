"""An ensemble of gated Boltzmann machines, started from a normal fit and trained by EM on the kernels.

A gated machine has Gaussian visible units and one hidden unit with 16 states, which selects their biases and their
couplings to each other. That makes it a mixture of normals, so a row's gaps and state are inferred exactly.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from .. import _kernels
from .._kernels import _gated, thread_count
from .._parallel import in_parallel, in_threads, n_workers
from .._progress import Advance
from .._validation import checked_array, row_chunks
from .normal import Normal
from .patterns import Patterns, rarest_counts, rows_by_need

_WORK_PER_CALL = 1.5e8  # operations on all states at once, for each thread: about 0.1 s
_WORK_PER_THREAD = 2e5
_SAMPLE_LIMITS = (500, 20_000)  # rows that one member learns from
_POOLED_SHARE = 0.85  # of the prior covariance; the rest is the normal fit's
_STEPS = 8
_LARGEST = {"means": 1e6, "precisions": 1e15, "biases": 1e6}


@dataclass(frozen=True)
class Ensemble:
    """The members' parameters, laid out as src/gated/layout.h says."""

    means: np.ndarray
    precisions: np.ndarray
    biases: np.ndarray

    @classmethod
    def zeros(cls, n_members: int, q: int) -> "Ensemble":
        return cls(*(_gated.zeros((n_members, *shape, _gated.STATES)) for shape in ((q,), (q * (q + 1) // 2,), ())))

    def __len__(self) -> int:
        return len(self.means)

    def bind(self, n_threads: int, members: slice = slice(None)) -> _gated.Gated:
        arrays = self.means[members], self.precisions[members], self.biases[members]
        return _gated.Gated(_kernels.instruction_set, *arrays, n_threads)

    def conditional(
        self, Z: np.ndarray, n_threads: int | None, patterns: Patterns | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return each gap's mean and mean square given its row, in arrays shaped like `Z`."""
        means, squares = np.empty((2, *Z.shape))
        threads, parts = _plan(Z, patterns, len(self), n_threads)
        machines = self.bind(threads)
        for rows in parts:
            means[rows], squares[rows] = machines.predict(_cells(Z, rows))
        return means, squares

    def draw(
        self, member: int, Z: np.ndarray, rng: np.random.Generator, patterns: Patterns | None = None
    ) -> np.ndarray:
        """Return a copy of `Z` that one member has completed."""
        drawn, machine = np.empty(Z.shape), self.bind(1, slice(member, member + 1))
        for rows in _plan(Z, patterns, 1, 1)[1]:
            noise = rng.standard_normal((len(rows), Z.shape[1]), np.float32)
            drawn[rows] = machine.draw(_cells(Z, rows), noise, rng.random(len(rows), np.float32))
        return drawn

    @classmethod
    def joined(cls, parts: Sequence["Ensemble"]) -> "Ensemble":
        """Return the members of all the parts."""
        ensemble = cls.zeros(sum(map(len, parts)), parts[0].means.shape[1])
        for key, array in ensemble.export().items():
            np.concatenate([getattr(part, key) for part in parts], out=array)
        return ensemble

    def export(self) -> dict[str, Any]:
        return {"means": self.means, "precisions": self.precisions, "biases": self.biases}

    @classmethod
    def restore(cls, state: Mapping[str, Any], q: int) -> "Ensemble":
        n_members = len(checked_array(state, "precisions", (None, q * (q + 1) // 2, _gated.STATES), np.float32))
        if not n_members:
            raise ValueError("The saved ensemble has no members.")
        ensemble = cls.zeros(n_members, q)
        for key, array in ensemble.export().items():
            array[:] = checked_array(state, key, array.shape, np.float32)
            if np.abs(array).max() > _LARGEST[key]:
                raise ValueError(f"The saved {key} of the machines are not those of standardised columns.")
        if (ensemble.precisions[:, np.cumsum(np.arange(1, q + 1)) - 1] <= 0).any():
            raise ValueError("The saved precisions of the machines are not positive.")
        return ensemble

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self).restore, (self.export(), self.means.shape[1])  # which aligns the arrays again


def fit_ensemble(
    Z: np.ndarray,
    normal: Normal,
    n_members: int,
    rng: np.random.Generator,
    n_threads: int | None = None,
    advance: Advance = lambda count: False,
) -> Ensemble:
    """Train gated machines on a standardised table with gaps, to which `normal` was fitted.

    Each member learns from its own bootstrap sample, so that draws from different members carry the sampling error.
    Each state's covariance is pulled towards the states' mean covariance and the normal's, and EM stops early: both
    keep a state from fitting noise. If `advance` asks to stop, the ensemble has the members trained until then.
    """
    q, triangle = Z.shape[1], np.tril_indices(Z.shape[1])
    gaps = np.isnan(Z)
    pool = rows_by_need(gaps, 8 * _SAMPLE_LIMITS[1])
    work = _work_per_row(Patterns.of(gaps[pool[: _SAMPLE_LIMITS[1]]]), q)
    size = min(int(np.clip(_WORK_PER_CALL / work, *_SAMPLE_LIMITS)), len(pool))
    start = np.linalg.inv(0.5 * normal.covariance + 0.01 * q * np.eye(q))[triangle][:, None]
    prior_mean, prior_covariance = (
        normal.mean.astype(np.float32),
        ((1 - _POOLED_SHARE) * normal.covariance[triangle]).astype(np.float32),
    )
    prior_covariance[triangle[0] == triangle[1]] += 1e-4  # keeps a sum of other columns invertible in float32
    prior_rows = 0.7 * q + 5
    n_steps = round(_STEPS * max(1, size / (100 * q)) ** 0.25)  # more rows bear more steps

    pool = np.sort(pool[: 8 * size])
    pool = pool[Patterns.of(gaps.take(pool, axis=0)).order]
    cells, counts = _cells(Z, pool), rarest_counts(gaps.take(pool, axis=0)).astype(np.float32)
    seeds = rng.integers(2**63, size=n_members)

    def sample(seed: int) -> tuple[np.ndarray, np.ndarray]:
        """A member's rows in order, and those that its states start from."""
        own = np.random.default_rng(seed)
        subset = np.arange(len(cells))
        if size < len(cells):
            keys = own.random(len(cells), np.float32) * counts
            subset = np.flatnonzero(keys <= np.partition(keys, size - 1)[size - 1])
        rows = np.repeat(subset, np.bincount(own.integers(len(subset), size=size), minlength=len(subset)))
        return rows, rows[own.integers(size, size=_gated.STATES)]

    def train(members: slice) -> Ensemble:
        group = Ensemble.zeros(len(seeds[members]), q)
        threads = thread_count(n_threads, useful=min(len(group), len(group) * size * work / _WORK_PER_THREAD))
        drawn = in_threads(sample, seeds[members], threads if len(cells) > _SAMPLE_LIMITS[1] else 1)
        samples, starts = (np.array(rows, dtype=np.int64) for rows in zip(*drawn, strict=True))
        completed = normal.conditional(cells[starts.ravel()])[0]
        group.means[:] = 0.7 * completed.reshape(len(group), _gated.STATES, q).swapaxes(1, 2)
        group.precisions[:] = start
        machines = group.bind(threads)
        for _ in range(n_steps):
            machines.learn(cells, samples, prior_mean, prior_covariance, 1, prior_rows, _POOLED_SHARE)
        return group

    normal.conditional(cells[:1])  # inverts the covariance here, so that a worker's BLAS has no say
    at_once = thread_count(n_threads, useful=n_members) * max(1, int(_WORK_PER_CALL / (size * work)))
    at_once = min(at_once, -(-n_members // max(n_workers(), 1)))
    groups = []
    for group in in_parallel(train, (slice(first, first + at_once) for first in range(0, n_members, at_once)), 1):
        groups.append(group)
        if advance(len(group)):
            break
    return Ensemble.joined(groups)


def ensemble_bytes(n_members: int, n_rows: int, q: int) -> int:
    """About the memory that `fit_ensemble` takes."""
    return 4 * _gated.STATES * q * q * (n_members + 3) + 16 * n_members * min(n_rows, _SAMPLE_LIMITS[1])


def is_affordable(Z: np.ndarray) -> bool:
    """Whether a machine can learn from enough rows in a step; not past 700 columns, or 100 scattered gaps a row."""
    work = _work_per_row(Patterns.of(np.isnan(Z[:: max(1, len(Z) // _SAMPLE_LIMITS[1])])), Z.shape[1])
    return min(len(Z), _SAMPLE_LIMITS[0]) * work + Z.shape[1] ** 3 <= 4 * _WORK_PER_CALL


def _work_per_row(patterns: Patterns, q: int) -> float:
    """A row's products with the precision and the scatter, and its share of the factorisations."""
    return q**2 + 100 + float(np.sum(patterns.sizes[patterns.fresh] ** 3.0)) / len(patterns.order)


def _cells(Z: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Rows for the kernels. The limit keeps a wild value's square within float32."""
    cells = np.empty((len(rows), Z.shape[1]), np.float32)
    for part in row_chunks(*cells.shape):
        np.clip(Z[rows[part]], -1e6, 1e6, out=cells[part])
    return cells


def _plan(
    Z: np.ndarray, patterns: Patterns | None, n_members: int, n_threads: int | None
) -> tuple[int, list[np.ndarray]]:
    """A number of threads, and the rows for each kernel call, with like patterns together."""
    patterns = patterns or Patterns.of(np.isnan(Z))
    work = n_members * _work_per_row(patterns, Z.shape[1])
    threads = thread_count(n_threads, useful=min(len(Z), len(Z) * work / _WORK_PER_THREAD))
    size = threads * max(1, int(_WORK_PER_CALL / work))
    return threads, [patterns.order[first : first + size] for first in range(0, len(Z), size)]
