"""Which part of a topic's window is the object.

Aligned images agree on the object and differ around it. So the words of half of them, counted on a fine grid that
reaches beyond the window, predict those of the other half there and only there.
"""

import math

import numpy as np

from .template import Images, Layout, log_ratios, within

_GRID = 24
_MARGIN = 0.3  # of the window's side, on each side
_SMOOTHING = 0.25
_FLOOR = 0.2  # Evidence below this share of the peak is put down to the surroundings.
_POWER = 1.0
_FIRST = -3.5


def extents(images: Images, background: np.ndarray, windows: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """Return each topic's object as a part (z, 4) of its `windows` (n, z, 4), from the images that have `shares`."""
    frames = within(windows, np.float32([-_MARGIN, -_MARGIN, 1 + _MARGIN, 1 + _MARGIN]))
    topics = range(shares.shape[1])
    return np.float32([_outline(_evidence(images, background, frames[:, [z]], shares[:, [z]])) for z in topics])


def _evidence(images: Images, background: np.ndarray, frames: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """The held-out log-likelihood ratio that each cell gives one topic."""
    layout = Layout(1, images.n_words, _GRID, 2, _FIRST - math.log2(1 + 2 * _MARGIN))
    members = np.flatnonzero(shares)
    halves = [images.count(layout, members[i::2].copy(), frames, shares) for i in (0, 1)]
    return sum((halves[i] * log_ratios(halves[1 - i], background, _SMOOTHING)).sum(axis=(0, 1, 2)) for i in (0, 1))


def _outline(evidence: np.ndarray) -> np.ndarray:
    """The rectangle with the mean and variance of the evidence, or the whole window if there is none."""
    peak = np.quantile(evidence, 0.98)
    if peak <= 0:
        return np.array([0, 0, 1, 1])
    mass = np.maximum(evidence - _FLOOR * peak, 0) ** _POWER
    profiles = np.array([mass.sum(axis=0), mass.sum(axis=1)]) / mass.sum()
    cell = (1 + 2 * _MARGIN) / _GRID
    centres = (np.arange(_GRID) + 0.5) * cell - _MARGIN
    mean = (profiles * centres).sum(axis=1)
    reach = np.sqrt(3 * (profiles * (centres - mean[:, None]) ** 2).sum(axis=1) + cell**2 / 4)
    return np.concatenate([mean - reach, mean + reach])
