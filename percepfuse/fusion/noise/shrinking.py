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

    def in_units(self, unit: np.ndarray) -> "Errors":
        """Return the errors of the table once each column is divided by its unit."""
        return Errors(self.variance / unit**2, [(sd / unit, correlations) for sd, correlations in self.parts])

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


@dataclass(frozen=True, eq=False)
class Population:
    """How the true values of p attributes vary between items.

    Attributes
    ----------
    centre, unit : ndarray of shape (p,)
    between : ndarray of shape (p, p)
        Their covariances, in the attributes' units.
    count : ndarray of shape (p,)
        The items from which this was learnt.
    """

    centre: np.ndarray
    unit: np.ndarray
    between: np.ndarray
    count: np.ndarray

    @classmethod
    def of(cls, means: np.ndarray, errors: Errors) -> "Population":
        """Learn from (n, p) `means`, with NaN for gaps, where `errors` holds zeros. No column is empty."""
        rated = ~np.isnan(means)
        count = rated.sum(axis=0)
        unit = np.sqrt(np.maximum(np.nanvar(means, axis=0), errors.variance.sum(axis=0) / count))
        errors = errors.in_units(unit)
        weights = rated / (np.maximum(1 - errors.variance.sum(axis=0) / count, 0.1) + errors.variance)
        centre = np.nansum(weights * means, axis=0) / weights.sum(axis=0)
        return cls(centre, unit, _true_covariance(np.nan_to_num((means - centre) / unit), weights, errors), count)

    @property
    def variances(self) -> np.ndarray:
        """The variance of each attribute's true values."""
        return self.between.diagonal() * self.unit**2

    def shrink(self, means: np.ndarray, errors: Errors) -> tuple[np.ndarray, np.ndarray]:
        """Return the estimate of each cell's true value, and its error variance."""
        between, p, errors = self.between, len(self.unit), errors.in_units(self.unit)
        scores = np.nan_to_num((means - self.centre) / self.unit)
        estimate, variance = np.empty(means.shape), np.empty(means.shape)
        for rows in row_chunks(len(means), p * p, _CELLS_AT_ONCE):
            total = errors.covariances(rows) + between
            np.einsum("ijj->ij", total)[:] += _NO_INFORMATION * np.isnan(means[rows])
            gain = np.linalg.solve(total, between[None])
            estimate[rows] = np.einsum("ijk,ij->ik", gain, scores[rows])
            variance[rows] = np.maximum(between.diagonal() - np.einsum("ijk,jk->ik", gain, between), 1e-15)
        # The weights come from a finite number of items, which costs a share of what shrinking seems to gain.
        variance += np.minimum((p + 2) / self.count, 1) * np.maximum(errors.variance - variance, 0)
        return self.centre + self.unit * estimate, self.unit**2 * variance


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
