"""The log-likelihood of a row's observed cells: log Z(row) - log Z, where Z(row) sums over hidden units and gaps."""

from dataclasses import replace

import numpy as np
from scipy.special import entr
from sklearn.exceptions import ConvergenceWarning

from .._messages import warn
from .._scaling import row_chunks
from . import exact
from .columns import Columns
from .inference import Run, Sampler
from .network import SIDE, Network
from .reduction import reduction

_MAX_ENUMERATED = 20
_MAX_ENUMERATED_CELLS = 1 << 26
_FREE_CHAINS = 128
ROW_CHAINS = 16
_ROW_SHARE = 10  # A row is annealed with this many times fewer temperatures, as its cells pin its hidden units.
_LARGEST_TRUSTED_ERROR = 0.5


def is_enumerable(network: Network) -> bool:
    n = exact.n_enumerated(network)
    return n <= _MAX_ENUMERATED and 2**n * sum(network.sizes[::2]) <= _MAX_ENUMERATED_CELLS


def log_likelihood(
    sampler: Sampler, columns: Columns, X: np.ndarray, seed: int, n_temperatures: int, *, enumerate_states: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Return each row's log-likelihood in the user's units, and its standard error."""
    network, odd = sampler.network, _has_more_odd_units(sampler.network)
    log_z, z_error = log_partition(sampler, seed, n_temperatures, enumerate_states=enumerate_states)
    values, errors = np.empty(len(X)), np.full(len(X), z_error)
    for part in row_chunks(len(X), X.shape[1], 1 << 22):
        cells = X[part].astype(np.float64, copy=False)
        Z = columns.standardise(cells)
        gaps = np.isnan(Z) & columns.on
        table, sums = columns.table(cells), values[part]
        # The bound is exact for an RBM's complete rows, however many hidden units there are.
        hard = gaps.any(axis=1) if len(network.layers) == 2 else np.full(len(Z), enumerate_states)
        easy = np.flatnonzero(~hard)
        for run in sampler.mean_field(table, easy):
            sums[easy[run.part]] = bound(network, run, Z[easy[run.part]])
        if enumerate_states:
            sums[hard] = exact.log_sums(network, Z[hard]) if hard.any() else 0
        elif hard.any():
            rows, n = np.repeat(np.flatnonzero(hard), ROW_CHAINS), row_temperatures(n_temperatures)
            ids = (columns.row_ids(cells, np.flatnonzero(hard))[:, None] + np.arange(ROW_CHAINS)).ravel()
            runs = sampler.clamped(table, rows, seed + 1, ids, n)
            weights = np.concatenate([run.chains.sum_out(0) + anneal(run, n, sum_out_odd=odd) for run in runs])
            estimates, row_errors = log_mean(weights.reshape(-1, ROW_CHAINS))
            sums[hard] = estimates + _uncoupled(network, Z[hard])
            errors[part][hard] = np.hypot(z_error, row_errors)
        sums += (~gaps * columns.log_jacobian).sum(axis=1) - log_z
        empty = (gaps | ~columns.on).all(axis=1)
        sums[empty], errors[part][empty] = 0, 0
    warn_if_unreliable(errors)
    return values, errors


def row_temperatures(n_temperatures: int) -> int:
    return max(n_temperatures // _ROW_SHARE, 1)


def warn_if_unreliable(errors: np.ndarray) -> None:
    if errors.max() > _LARGEST_TRUSTED_ERROR:
        warn(
            "The annealed estimate rests on a few chains, and may be off by more than its standard error: "
            "raise n_temperatures.",
            ConvergenceWarning,
        )


def log_partition(sampler: Sampler, seed: int, n_temperatures: int, *, enumerate_states: bool) -> tuple[float, float]:
    """Return log Z and its standard error."""
    network, odd = sampler.network, _has_more_odd_units(sampler.network)
    key = "log Z" if enumerate_states else ("log Z", sampler.precision, seed, n_temperatures)
    if key not in network.cache:
        nothing = np.full((1, network.sizes[0]), np.nan)
        if enumerate_states:
            network.cache[key] = exact.log_sums(network, nothing)[0], 0.0
        elif smaller := reduction(network, _FREE_CHAINS * n_temperatures, sampler.n_threads):
            inner = replace(sampler, network=smaller.network)
            estimate, error = log_partition(inner, seed, n_temperatures, enumerate_states=False)
            network.cache[key] = estimate + smaller.log_z_shift, error
        else:
            runs = sampler.free(_FREE_CHAINS, seed, n_temperatures)
            weights = np.concatenate(
                [run.chains.sum_out(0) + anneal(run, n_temperatures, sum_out_odd=odd) for run in runs]
            )
            estimate, error = map(float, log_mean(weights))
            network.cache[key] = estimate + float(_uncoupled(network, nothing)[0]), error
    return network.cache[key]


def _has_more_odd_units(network: Network) -> bool:
    """Annealing is more precise if it sums out the larger half of the units."""
    return sum(network.sizes[1::2]) >= sum(network.sizes[::2])


def _odd_normalisers(network: Network) -> float:
    return sum(layer.log_normalisers().sum() for layer in network.layers[1::2])


def _uncoupled(network: Network, Z: np.ndarray) -> np.ndarray:
    """log Z(row) with the free units uncoupled, less the part that `sum_out` gives."""
    visible = network.layers[0]
    cells = np.where(np.isnan(Z), visible.log_sums(np.zeros(visible.n)), visible.log_own_terms(Z))
    return cells.sum(axis=1) + uncoupled_hidden(network)


def uncoupled_hidden(network: Network) -> float:
    """The hidden layers' part of that."""
    return sum(layer.log_sums(np.zeros(layer.n)).sum() for layer in network.layers[2::2]) + _odd_normalisers(network)


def anneal(run: Run, n_temperatures: int, *, sum_out_odd: bool) -> np.ndarray:
    """Annealed importance sampling (Neal, 2001): each chain's log weight as the couplings grow from 0 to full."""
    # Variances grow fastest near full strength, so the steps are finest there.
    betas = (1 - np.linspace(1, 0, n_temperatures + 1) ** 2).astype(np.float32)
    log_weights = np.zeros(run.chains.n_rows + SIDE)
    run.sweep(np.zeros(2, np.float32))
    run.sweep(betas, sum_out_odd, log_weights)
    return log_weights[: run.chains.n_rows]


def log_mean(log_weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The log of the mean weight along the last axis, and its standard error by the delta method."""
    top = log_weights.max(axis=-1)
    weights = np.exp(log_weights - top[..., None])
    mean = weights.mean(axis=-1)
    return top + np.log(mean), weights.std(axis=-1, ddof=1) / mean / np.sqrt(weights.shape[-1])


def bound(network: Network, run: Run, Z: np.ndarray) -> np.ndarray:
    """The variational bound on log Z(row): the even layers factorise, and the odd ones are summed out given them."""
    total = run.chains.sum_out(1) + _odd_normalisers(network)
    for level in range(0, len(network.layers), 2):
        layer = network.layers[level]
        free = np.isnan(Z) if level == 0 else np.ones((1, layer.n), bool)
        x = Z
        if free.any():
            x = run.chains.read(level, 0, layer.n).astype(float)
            x = np.where(free, x, Z) if level == 0 else x
            # A free Gaussian keeps its variance σ², whose -½ in the energy cancels the +½ in its entropy.
            p = np.clip(x, 0, 1)
            entropy = np.where(layer.sd > 0, layer.log_normalisers(), (entr(p) + entr(1 - p)) * layer.gain)
            total += (entropy * free).sum(axis=1)
        total += layer.log_own_terms(x).sum(axis=1)
    return total
