"""The log-likelihood of a standardised row's observed cells under a coupled machine: log Z(row) - log Z."""

import numpy as np
from scipy.special import logsumexp

from .. import likelihood
from ..columns import Columns
from ..inference import Sampler
from .energy import Coupling
from .gaps import Gaps, gaps_of
from .moments import state_weights


def log_likelihood(
    sampler: Sampler, coupling: Coupling, Z: np.ndarray, n_ratings: int, seed: int, n_temperatures: int, *, exact: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Return the log density of each row's ratings given its summaries, and the standard error."""
    values, errors = _log_sums(sampler, coupling, Z, seed, n_temperatures, exact)
    if n_ratings < Z.shape[1]:
        summaries = np.where(np.arange(Z.shape[1]) < n_ratings, np.nan, Z)
        log_z, z_errors = _log_sums(sampler, coupling, summaries, seed + 1, n_temperatures, exact)
    else:
        log_z, z_errors = np.add(
            likelihood.log_partition(sampler, seed, n_temperatures, enumerate_states=exact), (coupling.log_z_shift, 0)
        )
    rated = ~np.isnan(Z[:, :n_ratings]).all(axis=1)
    return rated * (values - log_z), rated * np.hypot(errors, z_errors)


def _log_sums(
    sampler: Sampler, coupling: Coupling, Z: np.ndarray, seed: int, n_temperatures: int, exact: bool
) -> tuple[np.ndarray, np.ndarray]:
    """The log of the sum of exp(-energy) over each row's hidden units and gaps, and its standard error."""
    sums, errors = np.empty(len(Z)), np.zeros(len(Z))
    ids = Columns.unscaled(Z.shape[1]).row_ids(Z, np.arange(len(Z)))
    for gaps in gaps_of(coupling, Z, complete_too=True):
        # The bound is exact for an RBM's complete rows, however many hidden units there are.
        if not gaps.columns.size and not (exact and len(sampler.network.layers) > 2):
            hidden = _bounded(sampler, gaps)
        elif exact:
            hidden = np.full(len(gaps.rows), -np.inf)
            for part, log_weights, _ in state_weights(sampler.network, gaps):
                hidden[part] = np.logaddexp(hidden[part], logsumexp(log_weights, axis=1))
        else:
            hidden, errors[gaps.rows] = _annealed(sampler, gaps, seed + 1, ids[gaps.rows], n_temperatures)
        sums[gaps.rows] = gaps.log_integrals + hidden
    return sums, errors


def _bounded(sampler: Sampler, gaps: Gaps) -> np.ndarray:
    """The network's own bound for complete rows, less its x² / 2, which the coupled columns' energy replaces."""
    x = gaps.anchors.astype(np.float32).astype(float)
    sums = (x**2).sum(axis=1) / 2
    for run in sampler.mean_field(Columns.unscaled(x.shape[1]).table(x), np.arange(len(x))):
        sums[run.part] += likelihood.bound(sampler.network, run, x[run.part])
    return sums


def _annealed(
    sampler: Sampler, gaps: Gaps, seed: int, row_ids: np.ndarray, n_temperatures: int
) -> tuple[np.ndarray, np.ndarray]:
    network, n = sampler.network, likelihood.row_temperatures(n_temperatures)
    runs = gaps.chains(sampler, seed, row_ids[:, None] + np.arange(likelihood.ROW_CHAINS), n)
    weights = [run.chains.sum_out(0) + likelihood.anneal(run, n, sum_out_odd=True) for _, run in runs]
    estimates, errors = likelihood.log_mean(np.concatenate(weights).reshape(-1, likelihood.ROW_CHAINS))
    bias = network.layers[0].bias.astype(float)
    squares = ((gaps.pattern_directions @ bias) ** 2).sum(axis=1)[gaps.patterns] - bias @ bias
    return estimates + gaps.anchors @ bias + squares / 2 + likelihood.uncoupled_hidden(network), errors
