"""From the evidence for each topic to weights that rank images."""

import numpy as np

_FAINT = 15.0  # Less evidence than about this many nats counts as none.


def affinities(evidence: np.ndarray) -> np.ndarray:
    """Return how much each topic (row) speaks for each other (column), from the training images' `evidence` (n, z).

    That is their correlation where it is positive. Topics that share out one class respond to the same images.
    """
    centred = _strengths(evidence.astype(float))
    centred -= centred.mean(axis=0)
    centred /= np.sqrt((centred**2).sum(axis=0)) + 1e-6
    correlations = np.maximum(np.einsum("ni,nj->ij", centred, centred), np.eye(evidence.shape[1]))
    return (correlations / correlations.sum(axis=0)).astype(np.float32)


def topic_weights(evidence: np.ndarray, affinities: np.ndarray) -> np.ndarray:
    """Return weights (n, z) that sum to 1.

    The posterior would be 0 or 1, since regions overlap and are not independent. It would rank a motorbike that
    belongs to another motorbike topic no higher than a wall.
    """
    # Summed topic by topic: a matrix product's rounding can depend on the number of rows.
    weights = np.sum([own[:, None] * row for own, row in zip(_strengths(evidence).T, affinities, strict=True)], axis=0)
    return weights / weights.sum(axis=1, keepdims=True)


def _strengths(evidence: np.ndarray) -> np.ndarray:
    return np.sqrt(1 + np.logaddexp(0, evidence / _FAINT))
