"""A multinomial logistic regression of one nominal column on the rest of a row.

A normal distribution classifies badly wherever the other columns are not normal within each category, as with age
among the retired. A regression assumes nothing about them. Besides a slope in every column, it has a few smooth steps
along each of the most telling numbers, so that a category can be common in the middle of a range.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax

from ..._state import checked_array

_QUANTILES = np.linspace(0.03, 0.97, 8)
_MOST_STEPPED = 12  # columns
_LEAST_STEP_WIDTH = 0.05
_ROUNDS = 5  # of choosing the penalties; each has a short fit
_ITERATIONS = 8
_FIRST_PENALTIES = 0.1, 4.0, 30.0  # of the intercepts, the slopes and the steps
_PRIOR_COUNT, _PRIOR_SQUARES = 0.2, 0.002  # these keep a penalty finite where its weights all but vanish
_WILDEST = 50.0  # standard deviations


@dataclass(frozen=True)
class Logistic:
    """The regression of k categories on q columns, with s steps."""

    stepped: np.ndarray  # (s,) the column along which each step rises
    centres: np.ndarray  # (s,)
    widths: np.ndarray  # (s,)
    weights: np.ndarray  # (k, 1 + q + s) of the intercept, the columns and the steps

    @classmethod
    def fit(cls, X: np.ndarray, hits: np.ndarray, numbers: np.ndarray) -> "Logistic":
        """Fit to complete rows.

        Parameters
        ----------
        X : ndarray of shape (n, q)
            Standardised, with 0 in the target's own contrasts.
        hits : ndarray of shape (n, k)
            Each row's weight under its category, and 0 under the others.
        numbers : ndarray of int
            The columns of `X` that are not contrasts.
        """
        if not len(X):  # a fold of the held-out check may hold every row that has the column
            X, hits = np.zeros((1, X.shape[1])), np.full((1, hits.shape[1]), 1 / hits.shape[1])
        stepped, centres, widths = _steps(X, hits, numbers)
        design = _design(X, stepped, centres, widths)
        groups = np.concatenate([[0], np.ones(X.shape[1], int), 2 + np.unique(stepped, return_inverse=True)[1]])
        return cls(stepped, centres, widths, _weights(design, hits, groups))

    def chances(self, X: np.ndarray) -> np.ndarray:
        """Return the (n, k) chances for complete rows. Unlike BLAS, einsum rounds a row alike in any batch."""
        design = _design(X, self.stepped, self.centres, self.widths)
        return softmax(np.einsum("nd,kd->nk", design, self.weights), axis=1)

    @classmethod
    def restore(cls, state: Mapping[str, Any], k: int, q: int) -> "Logistic":
        """Rebuild a regression from its fields, or raise ValueError."""
        stepped = checked_array(state, "stepped", (None,), np.int64)
        centres, widths = (checked_array(state, key, stepped.shape, np.float64) for key in ("centres", "widths"))
        weights = checked_array(state, "weights", (k, 1 + q + len(stepped)), np.float64)
        if ((stepped < 0) | (stepped >= q) | (widths < _LEAST_STEP_WIDTH)).any() or np.abs(weights).max() > 1e6:
            raise ValueError("The saved regression of a nominal column is not valid.")
        return cls(stepped, centres, widths, weights)


def _design(X: np.ndarray, stepped: np.ndarray, centres: np.ndarray, widths: np.ndarray) -> np.ndarray:
    design = np.ones((len(X), 1 + X.shape[1] + len(stepped)))
    np.clip(X, -_WILDEST, _WILDEST, out=design[:, 1 : 1 + X.shape[1]])
    design[:, 1 + X.shape[1] :] = np.tanh((X[:, stepped] - centres) / widths)
    return design


def _steps(X: np.ndarray, hits: np.ndarray, numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Steps along those columns whose steps go most closely with the categories."""
    totals, steps = hits.sum(axis=0), {j: _steps_along(X[:, j]) for j in numbers.tolist()}
    surprises = (hits - np.outer(hits.sum(axis=1), totals / totals.sum())) / np.sqrt(totals + 1)
    telling = {j: np.sum((surprises.T.dot(np.tanh((X[:, [j]] - own[0]) / own[1]))) ** 2) for j, own in steps.items()}
    chosen = sorted(sorted(steps, key=lambda j: -telling[j])[:_MOST_STEPPED])
    stepped = np.repeat(np.array(chosen, dtype=np.int64), [steps[j].shape[1] for j in chosen])
    centres, widths = np.hstack([np.empty((2, 0)), *(steps[j] for j in chosen)])
    return stepped, centres, widths


def _steps_along(values: np.ndarray) -> np.ndarray:
    """(2, s): the centres and widths of steps between a column's quantiles.

    No step rises at a value that many rows share, where the least shift would change all their chances. Such a value
    counts as one quantile only. A column of two values needs no step beside its slope.
    """
    levels, counts = np.unique(values, return_counts=True)
    shares = np.minimum(counts, len(values) / len(_QUANTILES)).cumsum()
    edges = np.unique(levels[np.searchsorted(shares, _QUANTILES * shares[-1])]) if len(levels) > 2 else levels[:0]
    return np.array([(edges[1:] + edges[:-1]) / 2, np.maximum(np.diff(edges) / 2.5, _LEAST_STEP_WIDTH)])


def _weights(design: np.ndarray, hits: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """The ridge estimate, with a penalty for each group of the design's columns that MacKay's evidence rule chooses.

    The curvature is taken as the Kronecker product of one matrix over the design's columns and one over the
    categories. Its eigenvectors serve both that rule and, as coordinates, the optimiser.
    """
    sizes, totals = hits.sum(axis=1), hits.sum(axis=0) + 0.5
    offsets, means = np.log(totals / totals.sum()), sizes @ design / sizes.sum() * (groups > 0)
    design, weights = design - means, np.zeros((design.shape[1], len(totals)))
    penalties = np.take(_FIRST_PENALTIES, np.arange(groups.max() + 1), mode="clip")

    def loss(flat: np.ndarray) -> tuple[float, np.ndarray]:
        found = axes @ (flat.reshape(sds.shape) * sds) @ category_axes.T
        logs, pulls = log_softmax(offsets + design @ found, axis=1), penalties[groups, None] * found
        gradient = design.T.dot(sizes[:, None] * np.exp(logs) - hits) + pulls  # `@` would keep the GIL
        return np.vdot(pulls, found) / 2 - np.vdot(hits, logs), (axes.T @ gradient @ category_axes * sds).ravel()

    for turn in range(_ROUNDS):
        chances = softmax(offsets + design @ weights, axis=1)
        doubts = sizes * (1 - (chances**2).sum(axis=1)) + 1e-9
        scaled = np.sqrt(doubts)[:, None] * design / np.sqrt(penalties[groups])
        strengths, vectors = np.linalg.eigh(scaled.T @ scaled)
        spread = np.diag(sizes @ chances) - (sizes * chances.T) @ chances
        category_strengths, category_axes = np.linalg.eigh(spread / doubts.sum())
        sds = 1 / np.sqrt(1 + np.maximum(np.outer(strengths, category_strengths), 0))
        axes = vectors / np.sqrt(penalties[groups, None])
        start = axes.T @ (penalties[groups, None] * weights) @ category_axes / sds
        options = {"maxiter": _ITERATIONS * (3 if turn == _ROUNDS - 1 else 1), "gtol": 0.01}
        found = minimize(loss, start.ravel(), jac=True, method="L-BFGS-B", options=options).x
        weights = axes @ (found.reshape(sds.shape) * sds) @ category_axes.T
        determined = np.bincount(groups, vectors**2 @ (1 - sds**2).sum(axis=1))
        squares = np.bincount(groups, (weights**2).sum(axis=1))
        penalties[1:] = (determined[1:] + _PRIOR_COUNT) / (squares[1:] + _PRIOR_SQUARES)
    weights[0] += offsets - means @ weights
    return np.ascontiguousarray(weights.T)
