"""Removing raters' offsets: how far each rater's ratings of one attribute lie above or below other raters'.

A rating is the item's true value, plus the rater's offset, plus noise. An offset shows in two ways. The rater differs
from the other raters of the same items, which is sound evidence whatever those items are. And the rater's items differ
from the other items, which is evidence only if items were dealt to raters at random. The second kind is used as far
as the differences are no larger than such a dealing would leave.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

_SIMULATED_RATINGS = 1 << 20
_SIMULATIONS = (4, 48)  # the fewest and the most
_MOST_STEPS = 100
_TOLERANCE = 1e-4


@dataclass(frozen=True, eq=False)
class Offsets:
    """What was found of the offsets on one attribute.

    Attributes
    ----------
    by_trial : ndarray of shape (n_trials,)
        The amount to take from each rating.
    variance : ndarray of shape (n_items,)
        The error variance of each item's mean once that is taken, apart from `shared`.
    plain_variance : ndarray of shape (n_items,)
        The same for its plain mean.
    shared : float
        The variance of the error that all items share, since the raters' mean offset cannot be known.
    """

    by_trial: np.ndarray
    variance: np.ndarray
    plain_variance: np.ndarray
    shared: float


class _Design:
    """Who rated what. Its methods take arrays with one column for each of several data sets."""

    def __init__(self, item: np.ndarray, rater: np.ndarray) -> None:
        self.item, self.rater = item, rater
        ones, trial = np.ones(len(item)), np.arange(len(item))
        self.item_sums = sparse.csr_array((ones, (item, trial)))
        self.rater_sums = sparse.csr_array((ones, (rater, trial)))
        self.n = np.bincount(item)[:, None]
        self.shares = sparse.csr_array((1 / self.n[item, 0], (item, rater)))  # of each rater in each item's mean
        self.items_of = sparse.csr_array((ones, (rater, item)))
        self.load = np.bincount(rater)[:, None]
        self.comparisons = np.bincount(rater, 1 - 1 / self.n[item, 0])[:, None]  # a lone rating is compared with none

    def means(self, ratings: np.ndarray) -> np.ndarray:
        return self.item_sums @ ratings / self.n

    def excess(self, offsets: np.ndarray) -> np.ndarray:
        """The sum by which offsets would put each rater's ratings above their items' means."""
        return self.load * offsets - self.items_of @ (self.shares @ offsets)

    def offsets_within_items(self, ratings: np.ndarray, penalty: float) -> np.ndarray:
        """Solve the ridge regression of the deviations from items' means on the raters, by conjugate gradients."""
        left = self.rater_sums @ (ratings - self.means(ratings)[self.item])
        offsets, direction, previous = np.zeros_like(left), np.zeros_like(left), np.ones(left.shape[1])
        enough = _TOLERANCE**2 * np.sum(left**2 / (self.comparisons + penalty), axis=0)
        for _ in range(_MOST_STEPS):
            scaled = left / (self.comparisons + penalty)
            size = np.sum(left * scaled, axis=0)
            if not (active := size > enough).any():
                break
            direction = scaled + size / np.where(active, previous, np.inf) * direction
            image = self.excess(direction) + penalty * direction
            step = size / np.where(active, np.sum(direction * image, axis=0), np.inf)
            offsets, left, previous = offsets + step * direction, left - step * image, size
        return offsets

    def level_of_other_items(self, means: np.ndarray, penalty: float) -> np.ndarray:
        """For each item, how far its raters' other items lie above the average, shrunk where these are few."""
        centred = means - means.mean(axis=0)
        others = (self.items_of @ centred)[self.rater] - centred[self.item]
        return self.means(others / (self.load[self.rater] - 1 + penalty))


def find_offsets(item: np.ndarray, rater: np.ndarray, value: np.ndarray) -> Offsets:
    """Estimate the offsets from one attribute's trials.

    `item` and `rater` number the items and the raters from 0, with no number unused. Some item has two raters.
    """
    design, rng = _Design(item, rater), np.random.default_rng(0)
    ratings, n, n_raters = (value - value.mean())[:, None], design.n[:, 0], len(design.load)
    n_simulations = int(np.clip(_SIMULATED_RATINGS // len(item), *_SIMULATIONS))
    offset_var, noise_var = _variances(design, ratings, rng.standard_normal((n_raters, n_simulations)))
    # The share of the raters' offsets that is common to all items moves no item against another.
    shared = offset_var * float(np.sum(design.shares.mean(axis=0) ** 2))
    plain_variance = noise_var / n + np.maximum(offset_var / n - shared, 0)
    if offset_var == 0:
        return Offsets(np.zeros(len(item)), plain_variance, plain_variance, 0.0)

    # How much of the offsets a method leaves depends on who rated what, so it is measured on simulated ratings.
    item_var = max(float(design.means(ratings).var()) - plain_variance.mean(), 0)
    true = np.sqrt(offset_var) * rng.standard_normal((n_raters, n_simulations))
    simulated = np.sqrt(item_var) * rng.standard_normal((len(n), n_simulations))[item] + true[rater]
    simulated += np.sqrt(noise_var) * rng.standard_normal(simulated.shape)
    ratings = np.hstack([ratings, simulated])

    penalty = noise_var / offset_var
    offsets = design.offsets_within_items(ratings, penalty)
    left = design.shares @ (true - offsets[:, 1:])
    left -= left.mean(axis=0)
    means = design.means(ratings) - design.shares @ offsets
    levels = design.level_of_other_items(means, (item_var + plain_variance.mean()) / offset_var)
    real, chance = np.mean(levels[:, 0] ** 2), np.mean(levels[:, 1:] ** 2)
    overlap = max(np.mean(left * levels[:, 1:]), 0)
    seen = max(real, chance)
    weight = overlap * chance / seen**2 if overlap > 0 else 0.0
    left_var = max(np.mean(left**2) - 2 * weight * overlap + weight**2 * seen, 0)

    # What is left falls mostly on the items whose raters are few and have been little compared.
    doubt = design.shares.power(2) @ (1 / (design.comparisons[:, 0] + penalty))
    by_trial = offsets[rater, 0] + weight * levels[item, 0]
    variance = noise_var / n + left_var * doubt / doubt.mean()
    # A few raters also leave the size of offsets in doubt.
    return Offsets(by_trial, variance, plain_variance, offset_var / n_raters * (n_raters + 1) / (n_raters - 1))


def _variances(design: _Design, ratings: np.ndarray, probes: np.ndarray) -> tuple[float, float]:
    """Return the variances of the offsets and of the noise, by the method of moments.

    With L the matrix of `excess`, the deviations from the items' means have the sum of squares (offset + noise) tr L.
    Their totals by rater have offset tr L² + noise tr L.
    """
    deviations = ratings - design.means(ratings)[design.item]
    freedom = float(design.comparisons.sum())
    total = float(np.sum(deviations**2)) / freedom
    # The diagonal of L is known, and random probes estimate the squares of the rest without forming it.
    off_diagonal = np.sum((design.excess(probes) - design.comparisons * probes) ** 2) / np.sum(probes**2) * len(probes)
    contrast = float(np.sum(design.comparisons**2) + off_diagonal) - freedom
    if contrast < 0.25 * freedom:  # Raters with one item each have offsets that are just more noise.
        return 0.0, total
    offset = (float(np.sum((design.rater_sums @ deviations) ** 2)) - total * freedom) / contrast
    offset = float(np.clip(offset, 0, 0.99 * total))
    return offset, total - offset
