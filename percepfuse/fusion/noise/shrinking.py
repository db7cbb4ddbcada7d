"""The best linear estimate of true values from noisy means of several attributes.

If true values vary between items with covariance S, and an item's means have errors with covariance V, the estimate
is the mean item plus S (S + V)⁻¹ times the item's difference from it.
"""

from dataclasses import dataclass

import numpy as np

from ..._scaling import row_chunks

_NO_INFORMATION = 1e8  # the error variance of a gap, in units of its column's variance
_CELLS_AT_ONCE = 1 << 19


@dataclass(frozen=True, eq=False)
class Errors:
    """The errors of a table of means, as the sum of each study's part.

    Attributes
    ----------
    variance : ndarray of shape (n, p)
    parts : list of (ndarray of shape (n, p), ndarray of shape (p, p))
        Signed standard deviations of errors that go together within a row, and their correlations.
    """

    variance: np.ndarray
    parts: list[tuple[np.ndarray, np.ndarray]]

    def covariances(self, rows: slice) -> np.ndarray:
        """Return a (p, p) matrix for each of some rows."""
        variance = self.variance[rows]
        matrices = np.zeros((*variance.shape, variance.shape[1]))
        for sd, correlations in self.parts:
            matrices += sd[rows, :, None] * correlations * sd[rows, None, :]
        np.einsum("ijj->ij", matrices)[:] = variance
        return matrices

    def total(self, weights: np.ndarray) -> np.ndarray:
        """Return the sum of all rows' matrices, once each cell is multiplied by its weight."""
        matrix = np.zeros((weights.shape[1],) * 2)
        for sd, correlations in self.parts:
            matrix += (sd * weights).T @ (sd * weights) * correlations
        np.fill_diagonal(matrix, np.sum(self.variance * weights**2, axis=0))
        return matrix


def shrink(means: np.ndarray, errors: Errors) -> tuple[np.ndarray, np.ndarray]:
    """Return the estimate of each cell's true value and its error variance.

    `means` has the shape (n, p), with NaN for gaps, where `errors` holds zeros. Each column has several values.
    """
    rated = ~np.isnan(means)
    count, p = rated.sum(axis=0), means.shape[1]
    unit = np.sqrt(np.maximum(np.nanvar(means, axis=0), errors.variance.sum(axis=0) / count))
    errors = Errors(errors.variance / unit**2, [(sd / unit, correlations) for sd, correlations in errors.parts])
    signal = np.maximum(1 - errors.variance.sum(axis=0) / count, 0.1)
    weights = rated / (signal + errors.variance)
    centre = np.nansum(weights * means, axis=0) / weights.sum(axis=0)
    scores = np.nan_to_num((means - centre) / unit)
    between = _true_covariance(scores, weights, errors)

    estimate, variance = np.empty(means.shape), np.empty(means.shape)
    for rows in row_chunks(len(means), p * p, _CELLS_AT_ONCE):
        total = errors.covariances(rows) + between
        np.einsum("ijj->ij", total)[:] += _NO_INFORMATION * ~rated[rows]
        gain = np.linalg.inv(total) @ between
        estimate[rows] = np.einsum("ijk,ij->ik", gain, scores[rows])
        variance[rows] = between.diagonal() - np.einsum("ijk,jk->ik", gain, between)
    # The weights come from a finite number of items, which costs a share of what shrinking seems to gain.
    variance = np.maximum(variance, 0)
    variance += np.minimum((p + 2) / count, 1) * np.maximum(errors.variance - variance, 0)
    return centre + unit * estimate, unit**2 * variance


def _true_covariance(scores: np.ndarray, weights: np.ndarray, errors: Errors) -> np.ndarray:
    """Estimate S as the covariance of the means less that of their errors, with precise cells counting for more."""
    p, mass = scores.shape[1], weights.T @ weights
    pairs = mass**2 / np.maximum((weights**2).T @ weights**2, 1e-300)  # the effective number of items
    mass = np.maximum(mass, 1e-300)
    observed, noise = (weights * scores).T @ (weights * scores) / mass, errors.total(weights) / mass
    # The inverse of a sample covariance is too large by this factor, which would shrink too much.
    between = observed * (pairs + p + 2) / np.maximum(pairs, 1) - noise

    # Covariances that chance could have made are drawn towards 0.
    chance = (np.outer(observed.diagonal(), observed.diagonal()) + observed**2) / np.maximum(pairs, 1)
    off = ~np.eye(p, dtype=bool)
    if p > 1:
        usual = max(np.mean((between**2 - chance)[off & (pairs > 0)] if (pairs[off] > 0).any() else 0), 1e-12)
        between[off] *= (usual / (usual + chance))[off]

    # No direction is known to have less true variance than the doubt about it, and none has less than none.
    values, axes = np.linalg.eigh(between)
    doubt = np.sqrt((axes**2).T @ (2 / pairs.diagonal())) * np.maximum(np.sum(axes * (noise @ axes), axis=0), 0.02)
    return axes * ((values + np.hypot(values, 2 * doubt)) / 2) @ axes.T
