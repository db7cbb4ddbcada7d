"""From each topic's window to one box for an image, and how far to trust it.

Boxes here are x0, y0, x1, y1 as shares of the image's width and height.
"""

import numpy as np
from scipy.special import softmax

from .ground import varied_boxes
from .template import Images

_SOFTNESS = 15.0  # nats
_WEAK = 0.11  # With this much evidence a word, in nats, the box is halfway to the one that needs no template.


def as_shares(boxes: np.ndarray, images: Images) -> np.ndarray:
    """Convert boxes (n, m, 4) from units of each image's longer side, and cut them at its edges."""
    return np.clip(boxes / np.tile(images.sizes, 2)[:, None], 0, 1)


def likely_boxes(
    boxes: np.ndarray, evidence: np.ndarray, kinship: np.ndarray, images: Images
) -> tuple[np.ndarray, np.ndarray]:
    """Return a box (n, 4) and a score (n,) from the `boxes` (n, z, 4) and the `evidence` (n, z) of every topic.

    A category is often shared among several topics, of which the one that was asked for may not fit this image best.
    So their boxes are averaged, each by its evidence and by its `kinship`, (z,) or (n, z), to that topic. The score,
    from 0 to 1, is the weight of that average against `varied_boxes`.
    """
    with np.errstate(divide="ignore"):
        weights = softmax(evidence / _SOFTNESS + 2 * np.log(kinship), axis=1)
    n_words = np.bincount(np.repeat(np.arange(len(images)), np.diff(images.indptr)), images.weights, len(images))
    strength = (np.maximum((weights * evidence).sum(axis=1), 0) / np.maximum(n_words, 1) / _WEAK) ** 4
    scores = (strength / (1 + strength)).astype(np.float32)
    blend = scores[:, None] * (weights[..., None] * boxes).sum(axis=1) + (1 - scores[:, None]) * varied_boxes(images)
    return np.minimum(blend, 1).astype(np.float32), scores
