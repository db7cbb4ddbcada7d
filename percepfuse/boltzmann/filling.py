"""Fills the gaps of a table in the user's units: with means, their standard deviations, or draws."""

from functools import reduce
from typing import Any

import numpy as np

from .._blas import serial_blas
from .._kernels import thread_count
from .._limits import check_memory
from .._parallel import in_threads
from .._scaling import row_chunks
from . import exact
from .columns import Columns
from .inference import Sampler

MAX_ENUMERATED = 8
_MAX_SAMPLED_WEIGHTS = 1 << 14
_MEAN_RUN, _SPREAD_RUN = (2, 200), (1, 48)  # The chains for each row and their sweeps: for means, and for SDs alone.


def impute(
    sampler: Sampler, columns: Columns, X: np.ndarray, seed: int, return_std: bool
) -> tuple[np.ndarray, np.ndarray | None]:
    """Return `X` with means in its gaps and, if asked, each cell's standard deviation."""
    (filled,), rows, span = copies_of(X, 1, sampler.n_threads)
    sds = np.zeros_like(filled) if return_std else None
    for part in row_chunks(len(rows), X.shape[1], 1 << 24):
        means, variances = _moments(sampler, columns, filled, rows[part], span, seed, return_std)
        cells = filled[rows[part], span]
        gaps = np.isnan(cells)
        filled[rows[part], span] = np.where(gaps, columns.in_user_units(means, span), cells)
        if sds is not None:
            scale = np.where(np.isnan(columns.mean[span]), np.nan, columns.scale[span])  # an empty column has no SD
            sds[rows[part], span] = np.where(gaps, np.sqrt(variances) * scale, 0)
    return filled, sds


def draw(sampler: Sampler, columns: Columns, X: np.ndarray, n_draws: int, n_sweeps: int, seed: int) -> np.ndarray:
    """Return `n_draws` copies of `X` with draws in their gaps."""
    draws, rows, span = copies_of(X, n_draws, sampler.n_threads)
    flat = draws.reshape(-1, X.shape[1])
    ids = (rows + len(X) * np.arange(n_draws)[:, None]).ravel()
    for run in sampler.clamped(columns.table(flat), ids, seed, ids, n_sweeps):
        run.sweep(n_sweeps)
        cells, values = flat[ids[run.part], span], run.chains.read(0, span.start, span.stop)
        flat[ids[run.part], span] = np.where(np.isnan(cells), columns.in_user_units(values, span), cells)
    return draws


def copies_of(X: np.ndarray, n_copies: int, n_threads: int | None) -> tuple[np.ndarray, np.ndarray, slice]:
    """Copies of `X` in floats, the rows that have gaps, and the run of columns that holds them all."""
    dtype = np.dtype(np.float32 if X.dtype == np.float32 else np.float64)
    check_memory(int(n_copies) * X.size * dtype.itemsize, f"Filling {n_copies:,} × {len(X):,} rows")
    copies, in_rows = np.empty((n_copies, *X.shape), dtype), np.empty(len(X), bool)

    def copy(part: slice) -> Any:
        copies[:, part] = X[part]
        gaps = np.isnan(copies[0, part])
        in_rows[part] = gaps.any(axis=1)
        return gaps.any(axis=0)

    parts = row_chunks(len(X), X.shape[1], max(1 << 18, 32 * X.shape[1]))
    in_columns = reduce(np.logical_or, in_threads(copy, parts, thread_count(n_threads, useful=copies.size >> 20)))
    return copies, np.flatnonzero(in_rows), slice(int(in_columns.argmax()), X.shape[1] - int(in_columns[::-1].argmax()))


def _moments(
    sampler: Sampler, columns: Columns, X: np.ndarray, rows: np.ndarray, span: slice, seed: int, spread: bool
) -> np.ndarray:
    """The standardised means and, with `spread`, variances of some cells, as float32 of shape (2, row, column)."""
    visible = sampler.network.layers[0]
    moments = np.empty((2, len(rows), span.stop - span.start), np.float32)
    if exact.n_enumerated(sampler.network) <= MAX_ENUMERATED:
        # Rounding to float32 also drops the last bits, in which BLAS lets a row depend on its batch.
        with serial_blas():
            for part in row_chunks(len(rows), X.shape[1], 1 << 20):
                found = exact.conditional_moments(sampler.network, columns.standardise(X[rows[part]]))
                moments[:, part] = [values[:, span] for values in found]
        return moments

    table, (means, variances) = columns.table(X), moments
    # A small network has few, strongly coupled units: mean field is overconfident there, and sampling is cheap. In a
    # large network, mean field is accurate and sampling is slow.
    by_sampling = sampler.network.n_weights <= _MAX_SAMPLED_WEIGHTS
    if not by_sampling:
        for run in sampler.mean_field(table, rows):
            means[run.part] = run.chains.read(0, span.start, span.stop)
    if by_sampling or (spread and visible.n_gaussian):
        (n_chains, n_sweeps), noise = _MEAN_RUN if by_sampling else _SPREAD_RUN, visible.sd[span] ** 2
        ids = (columns.row_ids(X, rows)[:, None] + np.arange(n_chains)).ravel()
        for run in sampler.clamped(table, np.repeat(rows, n_chains), seed, ids, n_sweeps):
            run.sweep(n_sweeps // 4)
            part = slice(run.part.start // n_chains, run.part.stop // n_chains)
            by_chain = run.moments(n_sweeps, span.start, span.stop)
            first, second = by_chain.reshape(2, -1, n_chains, len(noise)).mean(axis=2)
            # E[cell | hidden] is σ² s for a Gaussian unit, and s + offset for a binary one.
            if by_sampling:
                means[part] = first * noise if visible.n_gaussian else first + visible.offset[span]
            centre = means[part]
            variances[part] = noise + np.maximum(second * noise**2 - 2 * first * noise * centre + centre**2, 0)
    if not visible.n_gaussian:
        variances[:] = np.clip(means, 0, 1, out=means) * (1 - means)
    return moments
