"""From the evidence for each topic to weights that rank images."""

import numpy as np

_FAINT = 15.0  # Less evidence than about this many nats counts as none.
_LEAD = 0.1  # the most by which the weight of an image's own topic exceeds the others
_CLEAR = 50.0  # A topic that is ahead by this many nats gets half of that lead.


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


def with_winners_first(weights: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """Raise the weight of each image's highest-scoring topic above the rest, the more so the further it is ahead.

    Pooling makes the weights of related topics nearly equal, so alone they would not tell those topics apart.
    """
    if scores.shape[1] == 1:
        return weights
    second, first = np.partition(scores, -2, axis=1)[:, -2:].T
    lead = 1e-4 * (first > second) + _LEAD * (first - second) / (first - second + _CLEAR)
    weights = weights.copy()
    weights[np.arange(len(weights)), scores.argmax(axis=1)] = weights.max(axis=1) * (1 + lead)
    return weights / weights.sum(axis=1, keepdims=True)


def _strengths(evidence: np.ndarray) -> np.ndarray:
    return np.sqrt(1 + np.logaddexp(0, evidence / _FAINT))
