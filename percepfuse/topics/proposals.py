"""Boxes proposed by Gaussian mixtures, fitted to where each plain pLSA topic's regions lie."""

import numpy as np

from .._validation import row_chunks
from .template import Images

_STEPS = 8
_LEAST_VARIANCE = 0.02**2
_REGIONS_A_CHUNK = 1 << 14


def mixture_boxes(images: Images, mixtures: np.ndarray, topics: np.ndarray) -> np.ndarray:
    """Return boxes of shape (n, 3 z, 4): for each topic, those of one Gaussian and of a mixture of two.

    Each region is weighted by P(topic | word, image), from `mixtures` (n, z) and `topics` (z, words). A box has
    the mean and variance of its Gaussian. An image without regions gets its own outline.
    """
    boxes = np.repeat(np.hstack([0 * images.sizes, images.sizes]).clip([0, 0, 0.01, 0.01])[:, None], 3 * len(topics), 1)
    lengths = np.diff(images.indptr)
    filled = np.flatnonzero(lengths)
    for rows in row_chunks(len(filled), int(lengths.max()), _REGIONS_A_CHUNK):
        chosen = filled[rows]
        regions = slice(images.indptr[chosen[0]], images.indptr[chosen[-1] + 1])
        weights = np.repeat(mixtures[chosen].T, lengths[chosen], axis=1) * topics[:, images.words[regions]]
        means, variances = _gaussians(images.points[:2, regions], weights / weights.sum(axis=0), lengths[chosen])
        reach = np.sqrt(3 * variances)
        boxes[chosen] = np.concatenate([means - reach, means + reach]).reshape(4, -1, len(chosen)).T
    return boxes.astype(np.float32)


def _gaussians(points: np.ndarray, weights: np.ndarray, lengths: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Means and variances, of shape (2, 3, z, images), for points (2, m) with weights (z, m)."""
    starts, places = np.cumsum(lengths) - lengths, points[:, None, None]

    def moments(shares: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        mass = np.add.reduceat(shares, starts, axis=-1) + 1e-30
        weighted = shares * places
        mean = np.add.reduceat(weighted, starts, axis=-1) / mass
        square = np.add.reduceat(weighted * places, starts, axis=-1) / mass
        return mass, mean, np.maximum(square - mean**2, _LEAST_VARIANCE)

    def spread(values: np.ndarray) -> np.ndarray:
        return np.repeat(values, lengths, axis=-1)

    mass, one_mean, one_variance = moments(weights[None])
    # The two start either side of the one, along its longer axis.
    step = np.sqrt(one_variance) * (one_variance == one_variance.max(axis=0))
    mean, variance = np.concatenate([one_mean - step, one_mean + step], axis=1), one_variance
    for _ in range(_STEPS):
        distances = ((places - spread(mean)) ** 2 / spread(variance)).sum(axis=0)
        logs = spread(np.log(mass) - np.log(variance).sum(axis=0) / 2) - distances / 2
        first = (1 + np.tanh((logs[0] - logs[1]) / 2)) / 2
        mass, mean, variance = moments(weights * np.stack([first, 1 - first]))
    return np.concatenate([one_mean, mean], axis=1), np.concatenate([one_variance, variance], axis=1)
