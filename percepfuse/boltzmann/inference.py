"""Mean field and Gibbs sampling with fixed weights, a chunk of rows at a time, in standardised units."""

import time
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from .._kernels import _boltzmann as core
from .._kernels import thread_count
from .._limits import check_memory
from .._scaling import row_chunks
from .network import MANY_ROWS, SIDE, Network, Precision, aligned, n_blocks
from .reduction import reduction

_WORK_PER_CALL = 5e9  # Multiply-adds for each thread in one kernel call: about 0.1 s, so that Ctrl-C acts soon.
_SHORT_CALL = 0.04  # A kernel call of fewer seconds is followed by one with twice the sweeps.
_WORK_PER_THREAD = 1 << 22  # With fewer multiply-adds than this, a thread costs more than it saves.
_UNIT_WORK = 30  # One unit's sigmoid and random draw take as long as this many multiply-adds.
_PLANE_WORK = 8  # So does each entry of a plane's directions, which no two chains share.
_CELLS_PER_THREAD = 1 << 22
_MAX_ITERATIONS = 500
_TOLERANCE = 2e-4


@dataclass(frozen=True)
class Sampler:
    """Runs chains on a network. Methods yield a `Run` for each chunk of rows, and the next chunk overwrites it."""

    network: Network
    precision: Precision = "auto"
    n_threads: int | None = None

    def _sweep_work(self) -> int:
        return 2 * self.network.n_weights + _UNIT_WORK * sum(self.network.sizes)

    def _chunks(
        self, n: int, n_sweeps: int, *, means: bool = False, free: bool = False, n_directions: int = 0
    ) -> Iterator["Run"]:
        plane = n_directions * self.network.sizes[0]
        work, width = self._sweep_work() + _PLANE_WORK * plane, sum(self.network.sizes) + plane
        # With few rows, the threads share each layer and wait for each other after it.
        between_waits = max(n_sweeps, 1) if n >= MANY_ROWS else 4
        n_threads = thread_count(self.n_threads, useful=max(n, SIDE) * between_waits * work / _WORK_PER_THREAD)
        precision = "float32" if means else self.precision
        machine = self.network.machine(precision, n_free=n * free, on_planes=plane > 0, n_threads=n_threads)
        # The kernel works on core.REACH rows at a time. Each thread gets that many if they fit in its share of memory,
        # and up to four times as many if the network is small.
        # Sampling a deep network gets twice the memory, so that each pass over its look-up tables serves more rows.
        cells = _CELLS_PER_THREAD << (len(self.network.layers) > 2 and not means)
        per_thread = min(core.REACH * max(1, min(4, (1 << 16) // work)), cells // width)
        size = min(n, n_threads * max(SIDE, per_thread - per_thread % SIDE))
        if not size:
            return
        check_memory(12 * (size + SIDE) * width, "Running this machine's chains")
        chains = core.Chains(machine, size, not (free or plane), n_threads)
        per_call = max(1, int(_WORK_PER_CALL * n_threads / work / max(size, SIDE)))
        for start in range(0, n, size):
            yield Run(slice(start, min(start + size, n)), chains, per_call)

    def mean_field(self, table: core.Table, rows: np.ndarray) -> Iterator["Run"]:
        """Settle each row's hidden units and gaps. A row's result depends on that row alone."""
        for run in self._chunks(len(rows), 10, means=True):
            run.chains.seed(0, rows[run.part])
            run.chains.clamp(table, rows[run.part], False)
            for done in range(0, _MAX_ITERATIONS, run.per_call):
                run.chains.settle(min(run.per_call, _MAX_ITERATIONS - done), _TOLERANCE)
                if run.chains.settled:
                    break
            yield run

    def hidden_means(self, table: core.Table, rows: np.ndarray, level: int) -> np.ndarray:
        """The mean-field values of a layer."""
        check_memory(4 * len(rows) * self.network.sizes[level], f"The activations of {len(rows):,} rows")
        means = np.empty((len(rows), self.network.sizes[level]), np.float32)
        for run in self.mean_field(table, rows):
            means[run.part] = run.chains.read(level, 0, means.shape[1])
        return means

    def clamped(
        self, table: core.Table, rows: np.ndarray, seed: int, ids: np.ndarray, n_sweeps: int
    ) -> Iterator["Run"]:
        """Start a chain on each of `rows`, with the random numbers of its id, for about `n_sweeps` sweeps."""
        for run in self._chunks(len(rows), n_sweeps):
            run.chains.seed(seed, ids[run.part])
            run.chains.clamp(table, rows[run.part], True)
            yield run

    def free(self, n: int, seed: int, n_sweeps: int) -> Iterator["Run"]:
        """Start `n` free chains from independent units, for about `n_sweeps` sweeps."""
        for run in self._chunks(n, n_sweeps, free=True):
            run.chains.seed(seed, np.arange(run.part.start, run.part.stop))
            run.sweep(np.zeros(2, np.float32))
            yield run

    def on_planes(
        self, vectors: np.ndarray, rows: np.ndarray, seed: int, ids: np.ndarray, n_sweeps: int
    ) -> Iterator["PlaneRun"]:
        """Start a chain from independent units on each of the planes ``vectors[rows]``, for about `n_sweeps` sweeps.

        `vectors` is (plane, anchor and then each direction, visible unit), as src/boltzmann/planes.h describes.
        """
        n = vectors.shape[1] - 1
        for run in self._chunks(len(rows), n_sweeps, n_directions=n):
            run.chains.seed(seed, ids[run.part])
            padded = np.resize(rows[run.part], (n_blocks(run.chains.n_rows), SIDE))
            lanes = aligned(vectors[padded].transpose(0, 2, 3, 1))
            confined = PlaneRun(run.part, run.chains, run.per_call, lanes, core.zeros((len(padded), n, SIDE)))
            confined.sweep(np.zeros(2, np.float32))
            yield confined

    def samples(self, n: int, seed: int, n_sweeps: int) -> Iterator["Run"]:
        """Run `n` free chains for `n_sweeps` sweeps."""
        smaller = reduction(self.network, n * (n_sweeps - 1), self.n_threads)
        for run in replace(self, network=smaller.network if smaller else self.network).free(n, seed, n_sweeps):
            run.sweep(n_sweeps)
            yield from self._widened(run, seed) if smaller else [run]

    def _widened(self, reduced: "Run", seed: int) -> Iterator["Run"]:
        """Draw this network's visible units, given the hidden ones of chains on its reduction."""
        for run in replace(self, precision="float32")._chunks(reduced.chains.n_rows, 1, free=True):
            part = slice(reduced.part.start + run.part.start, reduced.part.start + run.part.stop)
            hidden = reduced.chains.values[1][run.part.start // SIDE : n_blocks(run.part.stop)]
            run.chains.seed(seed, np.arange(part.start, part.stop), reduced.chains.step)
            run.chains.values[1][: len(hidden)] = hidden
            run.chains.draw_visible()
            yield replace(run, part=part)


@dataclass(frozen=True)
class Run:
    """Chains for one chunk of rows."""

    part: slice
    chains: core.Chains
    per_call: int

    def sweep(
        self,
        betas: np.ndarray | int,
        odd_first: bool = True,
        log_weights: np.ndarray | None = None,
        sums: np.ndarray | None = None,
    ) -> None:
        """Sweep at each of ``betas[1:]``, or that many times at 1, in calls short enough to be interrupted."""
        if not isinstance(betas, np.ndarray):
            betas = np.broadcast_to(np.float32(1), betas + 1)
        count = self.per_call
        while len(betas) > 1:
            start = time.perf_counter()
            self._call(betas[: count + 1].copy(), odd_first, log_weights, sums)
            # Observed cells are not sampled, so the sizes overstate the work, and the clock is the better guide. How
            # the sweeps are split into calls changes no result.
            betas, count = betas[count:], count * (2 if time.perf_counter() - start < _SHORT_CALL else 1)

    def _call(
        self, betas: np.ndarray, odd_first: bool, log_weights: np.ndarray | None, sums: np.ndarray | None
    ) -> None:
        self.chains.sweep(betas, odd_first, log_weights, sums)

    def moments(self, n_sweeps: int, first: int, end: int) -> np.ndarray:
        """Sweep, and return the means of E[s | hidden] and of its square for visible units, as (2, row, unit)."""
        n_panels, width, _ = self.chains.values[0].shape
        sums = np.zeros((n_panels, width, 2, SIDE), np.float32)
        self.sweep(n_sweeps, sums=sums)
        by_row = sums[:, first:end].transpose(2, 0, 3, 1).reshape(2, -1, end - first)
        return by_row[:, : self.chains.n_rows] / n_sweeps


@dataclass(frozen=True)
class PlaneRun(Run):
    """Chains whose visible layers are confined to planes. Their odd layers always go first."""

    vectors: np.ndarray
    lanes: np.ndarray  # the coordinates, as (panel, direction, row)

    def _call(
        self, betas: np.ndarray, odd_first: bool, log_weights: np.ndarray | None, sums: np.ndarray | None
    ) -> None:
        self.chains.sweep_planes(self.vectors, self.lanes, betas, log_weights)

    @property
    def coordinates(self) -> np.ndarray:
        """Where each chain stands, as (chain, direction)."""
        return self.lanes.swapaxes(1, 2).reshape(-1, self.lanes.shape[1])[: self.chains.n_rows]

    def trace(self, n_sweeps: int) -> tuple[np.ndarray, np.ndarray]:
        """Sweep, and return the coordinates and the log density's gradient there, as (chain, sweep, direction)."""
        n_panels, n, _ = self.lanes.shape
        trace = core.zeros((n_sweeps, n_panels, 2, n, SIDE))
        for part in row_chunks(n_sweeps, 1, self.per_call):
            betas = np.ones(part.stop - part.start + 1, np.float32)
            self.chains.sweep_planes(self.vectors, self.lanes, betas, None, trace[part])
        points, means = trace.transpose(2, 1, 4, 0, 3).reshape(2, -1, n_sweeps, n)[:, : self.chains.n_rows]
        return points, means - points
