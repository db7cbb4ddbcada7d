"""What a covariance is shrunk towards, and how far.

The target is low-rank plus diagonal. It also settles the pairs of columns that were never observed together, of which
the likelihood says nothing.
"""

from typing import NamedTuple

import numpy as np
from scipy.sparse.csgraph import connected_components

from ..._blas import map_tiles
from .distribution import symmetric

_PRIOR_DISCOUNT = 0.3
_MIN_UNIQUENESS = 0.02
_FACTOR_STEPS = 40
_SETTLED = 1e-3  # the largest change in a step, as a share of the columns' own noise
_WORTH_THREADS = 100  # columns
_MOST_AMENDMENTS = 20


def shrinkage_target(covariance: np.ndarray, pair_counts: np.ndarray, n_threads: int | None) -> np.ndarray:
    """Return the target for a covariance whose entries were informed by so many rows."""
    target = _factor_target(covariance, pair_counts, n_threads)
    return _amended(_tempered(target, covariance, pair_counts), covariance, pair_counts)


class _FactorModel(NamedTuple):
    threshold: float
    covariance: np.ndarray
    noise: np.ndarray
    settled: bool


def _factor_target(covariance: np.ndarray, pair_counts: np.ndarray, n_threads: int | None) -> np.ndarray:
    """The mean of three factor models, fitted to those entries of `covariance` that many rows support.

    No rank is chosen: a factor whose signal-to-noise ratio is s is kept in the share s² / (s² + t²), for three
    thresholds t that rise with the number of columns per row.
    """
    variances = np.diag(covariance)
    trust = np.minimum(1, 2.5 * pair_counts / pair_counts.max())
    np.fill_diagonal(trust, 1)
    unit = (25 * len(covariance) / max(float(np.median(np.diag(pair_counts))), 1)) ** 0.25
    start = 1 / np.diag(np.linalg.inv(covariance))

    def step(model: _FactorModel) -> _FactorModel:
        if model.settled:
            return model
        scale = np.sqrt(np.outer(model.noise, model.noise))
        values, vectors = np.linalg.eigh((trust * covariance + (1 - trust) * model.covariance) / scale)
        signal, vectors = values[values > 1] - 1, vectors[:, values > 1]
        loadings = vectors * np.sqrt(signal**3 / (signal**2 + model.threshold**2))
        common = loadings @ loadings.T * scale
        noise = np.maximum(variances - np.diag(common), _MIN_UNIQUENESS * variances)
        fitted = common + np.diag(noise)
        change = max(np.abs((fitted - model.covariance) / scale).max(), np.abs(noise / model.noise - 1).max())
        return _FactorModel(model.threshold, fitted, noise, change < _SETTLED)

    models = [_FactorModel(unit * factor, covariance, start, False) for factor in (0.5, 1.0, 2.0)]
    for _ in range(_FACTOR_STEPS):
        models = map_tiles(step, models, n_threads) if len(covariance) > _WORTH_THREADS else list(map(step, models))
        if all(model.settled for model in models):
            break
    return np.mean([model.covariance for model in models], axis=0)


def _tempered(target: np.ndarray, covariance: np.ndarray, pair_counts: np.ndarray) -> np.ndarray:
    """Move the target's guesses for unobserved pairs towards conditional independence, if they deserve it.

    Given all other columns, the target predicts residual correlations among those in such pairs. Some can be
    checked, within a study; all are scaled by the slope of the observed ones on the predicted.
    """
    concerned = (pair_counts == 0).any(axis=0)
    block = np.ix_(concerned, concerned)
    predicted, observed = (np.linalg.inv(np.linalg.inv(matrix)[block]) for matrix in (target, covariance))
    checks = np.triu(pair_counts[block], 1) * predicted / np.outer(np.diag(predicted), np.diag(predicted))
    if (checks * predicted).sum() <= 0:
        return target
    slope = np.clip((checks * observed).sum() / (checks * predicted).sum(), 0, 1)
    tempered = target.copy()
    tempered[block] -= (1 - slope) * (predicted - np.diag(np.diag(predicted)))
    return tempered


def _amended(target: np.ndarray, covariance: np.ndarray, pair_counts: np.ndarray) -> np.ndarray:
    """Give the target the direct links that a small bridge between studies clearly shows.

    The target can outweigh a few dozen rows, so it would bias those pairs. The pair with the largest score test is
    matched to the data by one step of iterative proportional scaling, for as long as that test is beyond chance.
    """
    thin = np.triu((pair_counts > 0) & (pair_counts < pair_counts.max() / 2), 1)
    chance = max(np.log(max(thin.sum(), 1)), 2)  # lenient: a false link costs a little noise, a missed one bias
    for _ in range(min(thin.sum(), _MOST_AMENDMENTS)):
        precision = np.linalg.inv(target)
        variances = np.outer(np.diag(precision), np.diag(precision)) + precision**2
        scores = thin * pair_counts * (precision @ (covariance - target) @ precision) ** 2 / variances
        if scores.max() < chance:
            break
        pair = np.ix_(*2 * [np.unravel_index(scores.argmax(), scores.shape)])
        thin[pair] = False
        precision[pair] += np.linalg.inv(covariance[pair]) - np.linalg.inv(target[pair])
        target = symmetric(np.linalg.inv(precision))
    return target


def prior_worth(covariance: np.ndarray, target: np.ndarray, pair_counts: np.ndarray) -> float:
    """How many rows the target is worth: a Wishart prior of v rows lets whitened entries stray by 1 / sqrt(v).

    The estimate is discounted, because the target was fitted to the same rows.
    """
    values, vectors = np.linalg.eigh(target)
    whiten = (vectors / np.sqrt(values)) @ vectors.T
    misfit = np.average((whiten @ covariance @ whiten - np.eye(len(target))) ** 2, weights=pair_counts)
    return float(np.clip(_PRIOR_DISCOUNT / max(misfit, 1e-12), 1, max(pair_counts.max(), 30)))


def credible_shares(correlations: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """How much of each covariance to keep, so that a small table's chance correlations do not pass for structure.

    Columns joined by clearly real correlations form blocks, which are kept whole; most tables are one block. Between
    blocks, the share is that of the squared correlations which chance does not explain. The product stays positive
    definite, being a mean of the covariance and its diagonal blocks.
    """
    q, r2 = len(counts), np.minimum(np.nan_to_num(correlations) ** 2, 1 - 1e-12)
    # -n log(1 - r²) is χ² under chance, and the largest of q² / 2 such is about 4 log q.
    blocks = connected_components(-(counts - 2.5) * np.log1p(-r2) > 4 * np.log(q) + 4, directed=False)[1]
    between = blocks[:, None] != blocks
    tested = between & (counts > 2)
    evidence = np.mean(((counts - 1) * r2)[tested]) if tested.any() else np.inf
    return np.where(between, 1 - 1 / max(evidence, 1), 1)
