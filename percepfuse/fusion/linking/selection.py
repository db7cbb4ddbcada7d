"""Noticing that a reference study chose its items by its own ratings, such as only neutral words.

A regression of its ratings x on another study's y is then too flat, and no imputer can see that. But the regression
of y on x still holds, and with the spread of y over all items it gives their whole joint distribution (Pearson's
correction for selection).
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr

_FEWEST_ITEMS = 30  # both shared and not
_MOST_ITEMS = 5000
_CLEAR_GAIN = 8  # in log-likelihood
_N_BINS = 10


@dataclass(frozen=True)
class Window:
    """The reference took this `share` of the items that it would rate from `low` to `high`, and no others."""

    low: float
    high: float
    share: float

    def passed_over(self, means: np.ndarray, sd: float) -> tuple[np.ndarray, np.ndarray]:
        """The mean and variance of a normal rating, given that its item was not taken."""
        a, b = (np.clip((end - means) / sd, -40, 40) for end in (self.low, self.high))
        at_a, at_b = (np.exp(-0.5 * z**2) / np.sqrt(2 * np.pi) for z in (a, b))
        inside = ndtr(b) - ndtr(a)
        left = 1 - self.share * inside
        first = -self.share * (at_a - at_b) / left
        second = (1 - self.share * (inside + a * at_a - b * at_b)) / left
        return means + sd * first, sd**2 * np.maximum(second - first**2, 0)


@dataclass(frozen=True)
class Selection:
    """The joint distribution of x and y before the selection, and the window that was applied."""

    means: tuple[float, float]
    sds: tuple[float, float]
    r: float
    window: Window


def find_selection(x: np.ndarray, y: np.ndarray, others: np.ndarray) -> Selection | None:
    """Return the selection on `x` that explains which of a study's items are shared, if there is one.

    `y` and `others` are that study's ratings of the shared items and of the rest. The ends of `x` must be sharp, as
    a threshold leaves them, and they must predict which items are shared about as well as `y` itself can.
    """
    if min(len(x), len(others)) < _FEWEST_ITEMS:
        return None
    everything, r = np.concatenate([y, others]), float(np.corrcoef(x, y)[0, 1])
    gain, noise_var = r * y.std() / x.std(), (1 - r**2) * y.var()
    if not 0.09 < r**2 < 0.999 or everything.var() < 1.1 * noise_var:
        return None
    mean, sd = x.mean() + (everything.mean() - y.mean()) / gain, np.sqrt(everything.var() - noise_var) / abs(gain)
    full_r = gain * sd / everything.std()

    step = len(everything) // _MOST_ITEMS + 1
    is_shared, sample = (np.arange(len(everything)) < len(y))[::step], everything[::step]
    expected, spread = mean + full_r * sd * (sample - everything.mean()) / everything.std(), sd * np.sqrt(1 - full_r**2)
    bins = np.searchsorted(np.quantile(sample, np.arange(1, _N_BINS) / _N_BINS), sample)
    by_bin = np.bincount(bins, is_shared) / np.maximum(np.bincount(bins), 1)
    at_random = _log_likelihood(is_shared, np.full(len(sample), is_shared.mean()))
    explainable = _log_likelihood(is_shared, by_bin[bins]) - at_random - _N_BINS / 2

    margin = np.diff(np.unique(x)).min() / 2  # so that a Likert level lies well inside
    low, high, found, best = x.min() - margin, x.max() + margin, None, max(_CLEAR_GAIN, 0.85 * explainable)
    for ends in ((low, np.inf), (-np.inf, high), (low, high)):
        inside = np.maximum(ndtr((ends[1] - expected) / spread) - ndtr((ends[0] - expected) / spread), 1e-300)
        share = min(is_shared.sum() / inside.sum(), 0.995)
        explained = _log_likelihood(is_shared, share * inside) - at_random
        # How much likelier the shared ratings are under the cut-off distribution than under their plain regression.
        scores = (x[::step] - expected[is_shared]) / spread
        densities = 0.5 - 0.5 * scores**2 - np.log(inside[is_shared] * spread / (x.std() * np.sqrt(1 - r**2)))
        if explained > best and densities.sum() > _CLEAR_GAIN:
            found, best = Window(float(ends[0]), float(ends[1]), float(share)), explained
    moments = (float(mean), float(everything.mean())), (float(sd), float(everything.std()))
    return None if found is None else Selection(*moments, float(full_r), found)


def _log_likelihood(happened: np.ndarray, chances: np.ndarray) -> float:
    return float(np.log(np.maximum(np.where(happened, chances, 1 - chances), 1e-4)).sum())
