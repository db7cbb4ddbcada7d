"""Sampling from Boltzmann machines, beside hand-written PyTorch. Both sides sample the same fitted machine."""

from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
from benchmarks.simulated import factor_table

from ._case import Case, Job, close
from ._torch import beside_torch, bits

VISIBLE, HIDDEN, GAPS = 5602, 1024, 9
ROWS, SWEEPS = 2000, 100
FREE_CHAINS, FREE_SWEEPS = 1024, 40
ANNEALED_CHAINS, TEMPERATURES = 128, 300


def fitted(deep: bool) -> tuple[Any, np.ndarray]:
    import percepfuse as pf

    X, settings = factor_table(ROWS, VISIBLE), {"literal": True, "n_epochs": 2, "random_state": 0}
    return (pf.DBM((HIDDEN, HIDDEN), **settings) if deep else pf.RBM(HIDDEN, **settings)).fit(X), X


def for_torch(machine: Any) -> tuple[list[Any], list[Any], np.ndarray]:
    """Weights and biases for visible units of variance 1, and the size of such a unit in the table's own units."""
    import torch

    sd, weights, biases = np.sqrt(machine.variances_), machine.weights_, machine.biases_
    weights[0], biases[0] = weights[0] / sd[:, None], biases[0] / sd
    weights, biases = ([torch.tensor(array, dtype=torch.float32) for array in group] for group in (weights, biases))
    return weights, biases, sd * machine.scale_


def spread_and_error(X: np.ndarray, gaps: np.ndarray) -> list[float]:
    return [gaps.std(), np.sqrt(np.mean((gaps - X[:, :GAPS]) ** 2))]


def our_sweeps() -> Job:
    machine, X = fitted(deep=True)
    shown = X.copy()
    shown[:, :GAPS] = np.nan
    return Job(partial(machine.draw, shown, 1, SWEEPS), lambda draws: spread_and_error(X, draws[0, :, :GAPS]))


def torch_sweeps(kind: str) -> Job:
    """The observed cells' input is multiplied once."""
    import torch

    dtype, (machine, X) = getattr(torch, kind), fitted(deep=True)
    (lower, upper), (b0, b1, b2), unit = for_torch(machine)
    observed = torch.tensor(((X - machine.mean_) / unit)[:, GAPS:], dtype=torch.float32)
    to_observed, to_gaps, upper, b0, b1, b2 = (x.to(dtype) for x in (lower[GAPS:], lower[:GAPS], upper, b0, b1, b2))

    def sweep(rows: Any) -> Any:
        fixed = torch.addmm(b1, rows.to(dtype), to_observed)
        gaps, top = torch.zeros(len(rows), GAPS, dtype=dtype), torch.zeros_like(fixed)
        for _ in range(SWEEPS):
            middle = bits(torch.addmm(fixed, gaps, to_gaps).addmm_(top, upper.T).sigmoid_())
            gaps = torch.randn_like(gaps).add_(b0[:GAPS]).addmm_(middle, to_gaps.T)
            top = bits(torch.addmm(b2, middle, upper).sigmoid_())
        return gaps

    return Job(
        lambda: torch.cat([sweep(rows) for rows in observed.split(500)]),
        lambda gaps: spread_and_error(X, gaps.float().numpy() * unit[:GAPS] + machine.mean_[:GAPS]),
    )


def anew(machine: Any) -> Any:
    """The machine without its reduced form, tables and normaliser, so that each run pays for making them."""
    machine._network.changed()
    return machine


def spreads(X: np.ndarray, samples: np.ndarray) -> list[float]:
    """The samples' SD in a cell, and along the rows of the data, where a machine that has learnt spreads more."""
    samples, directions = samples - samples.mean(axis=0), X[:100] / np.linalg.norm(X[:100], axis=1, keepdims=True)
    return [samples.std(), (samples @ directions.T).std()]


def gain(X: np.ndarray, log_likelihoods: np.ndarray) -> float:
    """How much likelier the first rows are than under independent normal columns, in nats a row."""
    independent = -0.5 * ((X[:32] - X.mean(axis=0)) ** 2 / X.var(axis=0) + np.log(2 * np.pi * X.var(axis=0)))
    return float(log_likelihoods.mean() - independent.sum(axis=1, dtype=float).mean())


def our_free_chains(anneal: bool) -> Job:
    machine, X = fitted(deep=False)
    if anneal:
        return Job(lambda: anew(machine).score_samples(X[:32], n_temperatures=TEMPERATURES), partial(gain, X))
    return Job(lambda: anew(machine).sample(FREE_CHAINS, FREE_SWEEPS), partial(spreads, X))


def torch_free_chains(kind: str, anneal: bool) -> Job:
    import torch
    from torch.nn.functional import softplus

    dtype, (machine, X) = getattr(torch, kind), fitted(deep=False)
    (exact,), (visible_bias, hidden_bias), unit = for_torch(machine)
    weights, (n_chains, n_sweeps) = (
        exact.to(dtype),
        (ANNEALED_CHAINS, TEMPERATURES) if anneal else (FREE_CHAINS, FREE_SWEEPS),
    )
    betas = np.linspace(0 if anneal else 1, 1, n_sweeps + 1).tolist()
    # Annealing starts from the machine without its weights. Measured from the mean of the hidden units, as here, that
    # machine has the right mean.
    centre, drive = visible_bias + exact.sum(1) / 2, -exact.sum(1) / 2
    hidden_bias = hidden_bias + centre @ exact

    def sweep() -> tuple[Any, Any]:
        visible, log_weights = torch.randn(n_chains, VISIBLE).to(dtype), torch.zeros(n_chains)
        for before, beta in pairwise(betas):
            inputs = visible @ weights
            logits = torch.add(hidden_bias, inputs, alpha=beta)
            if anneal:
                earlier = torch.add(hidden_bias, inputs, alpha=before)
                log_weights += (softplus(logits) - softplus(earlier)).sum(1) - (beta - before) / 2 * inputs.sum(1)
            states = bits(logits.sigmoid_()).sub_(0.5).to(dtype)
            visible = torch.randn(n_chains, VISIBLE).to(dtype).addmm_(states, weights.T, alpha=beta)
        return visible, log_weights

    def figures(result: tuple[Any, Any]) -> Any:
        visible, log_weights = result
        if not anneal:
            return spreads(X, visible.float().numpy() * unit)
        rows = torch.tensor((X[:32] - machine.mean_) / unit) - centre
        log_z = log_weights.logsumexp(0) - np.log(n_chains) + softplus(hidden_bias.double()).sum()
        own = -0.5 * rows.square().sum(1) + rows @ drive.double() + softplus(hidden_bias + rows @ exact.double()).sum(1)
        return gain(X, (own - log_z).numpy() - np.log(np.sqrt(2 * np.pi) * unit).sum())

    return Job(sweep, figures)


_LOWER, _UPPER = VISIBLE * HIDDEN, HIDDEN * HIDDEN  # weights
_FREE, _ANNEALED = _UPPER * FREE_CHAINS * FREE_SWEEPS, _UPPER * ANNEALED_CHAINS * TEMPERATURES
_REDUCING = _LOWER * HIDDEN // 2
CASES = {
    "sweeps": Case(
        beside_torch(our_sweeps, torch_sweeps),
        close("the draws' SD and error", within=0.02),
        {"16-bit": _LOWER * ROWS, "look-up": 2 * _UPPER * ROWS * SWEEPS},
    ),
    # These run on the reduced machine, of 1,024 × 1,024. Sampling ends with one product down.
    "free-sampling": Case(
        beside_torch(our_free_chains, torch_free_chains, False),
        close("the samples' SDs", within=0.03),
        {"16-bit": _FREE, "look-up": _FREE, "float32": _REDUCING + _LOWER * FREE_CHAINS},
    ),
    "annealing": Case(
        beside_torch(our_free_chains, torch_free_chains, True),
        close("the gain in log-likelihood", within=0.03),
        {"16-bit": _ANNEALED, "look-up": _ANNEALED, "float32": _REDUCING},
    ),
}
