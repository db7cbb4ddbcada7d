"""Learning from search results: a noisy validation set, the topic that it picks, and measures of a ranking."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.stats import rankdata
from sklearn.metrics import precision_recall_curve, roc_auc_score, roc_curve

from .._validation import check_count, check_number
from ..images.collections import check_images
from ..images.files import list_images

_LEAST_GAIN = 0.03  # A further topic must add this much to the area under the ROC curve.
_CLOSE = 0.1  # Areas this close count as tied. With a few dozen hits, it is about two standard errors.


def validation_set(searches: Iterable[Any], background: Any, *, n_hits: int = 5) -> tuple[list[Any], np.ndarray]:
    """Label the first hits of several searches as the category, and background images as not.

    A search engine's first few hits are mostly right, so one query in several languages gives a noisy set of
    positives at no cost. Nothing is downloaded.

    Parameters
    ----------
    searches : iterable
        Each is a ranked list of images, or a folder whose natural file order is the ranking.
    background : iterable of images, or a folder
        Images of other things.
    n_hits : int, default=5
        How many to take from each search.

    Returns
    -------
    images : list
        The hits, then the background.
    labels : ndarray of bool
        True for the hits.

    Examples
    --------
    >>> images, labels = validation_set([["en1", "en2", "en3"], ["de1", "de2"]], ["sky", "road"], n_hits=2)
    >>> images, labels.sum().item()
    (['en1', 'en2', 'de1', 'de2', 'sky', 'road'], 4)
    """
    check_count(n_hits, "n_hits")
    if isinstance(searches, str | os.PathLike):
        raise TypeError("searches must be a list with one folder, or one list of images, for each search.")
    hits = [image for search in searches for image in _first(search, n_hits)]
    others = _first(background, None)
    if not hits or not others:
        raise ValueError(f"A validation set needs {'background images' if hits else 'at least one hit'}.")
    return hits + others, np.repeat([True, False], [len(hits), len(others)])


def _first(images: Any, n: int | None) -> list[Any]:
    if isinstance(images, str | os.PathLike):
        return list_images(images, limit=n)
    check_images(images)
    return list(islice(images, n))


@dataclass(frozen=True)
class TopicChoice:
    """The topics that best sort a validation set.

    Attributes
    ----------
    topics : tuple of int
        The best topic, then any that improve on it.
    threshold : float
        Their joint weight above which an image counts as the category.
    area : float
        The area under the ROC curve of that weight: 0.5 by chance, and 1 if it sorts the set perfectly.
    areas : ndarray of shape (n_topics,)
        The same for each topic alone.
    """

    topics: tuple[int, ...]
    threshold: float
    area: float
    areas: np.ndarray


def pick_topics(weights: ArrayLike, labels: ArrayLike, *, max_topics: int = 3) -> TopicChoice:
    """Pick the topic whose weight best tells a validation set's hits from its background, and any that add to it.

    Of the topics whose area under the ROC curve is within 0.1 of the largest, the first is the one whose mean weight
    in the hits most exceeds that in the background. The area alone cannot tell the category's own topic from one that
    responds to it faintly, and more strongly to other things.

    A category often splits, by viewpoint or by setting. So of the other topics with more weight in the hits, the one
    that adds most to the area joins in, for as long as it adds 0.03. The threshold gives the largest difference
    between the rates of hits and of false alarms. Wrong hits that look like the background shrink all these
    measures, but on average do not move their peaks.

    Parameters
    ----------
    weights : array-like of shape (n, n_topics)
        Each image's topic weights, from a topic model's ``transform``.
    labels : array-like of shape (n,)
        True or 1 for the hits.
    max_topics : int, default=3
        1 picks the best topic alone.

    Examples
    --------
    >>> choice = pick_topics([[0.1, 0.9], [0.25, 0.75], [0.9, 0.1], [0.75, 0.25]], [1, 1, 0, 0])
    >>> choice.topics, choice.threshold
    ((1,), 0.5)
    """
    check_count(max_topics, "max_topics")
    weights = np.asarray(weights)
    if weights.ndim != 2 or not weights.shape[1]:
        raise ValueError(f"weights must have a row for each image and a column for each topic, not {weights.shape}.")
    if not (np.isfinite(weights).all() and (weights >= 0).all() and weights.any(axis=1).all()):
        raise ValueError("weights must be probabilities: finite, never negative, and not all 0 in any row.")

    is_hit = _checked_labels(labels, weights[:, 0])

    def area(topics: tuple[int, ...]) -> float:
        return float(roc_auc_score(is_hit, joint_weight(weights, topics)))

    areas = np.array([area((topic,)) for topic in range(weights.shape[1])])
    shares = weights / weights.sum(axis=1, keepdims=True, dtype=np.float64)
    margins = shares[is_hit].mean(axis=0) - shares[~is_hit].mean(axis=0)
    topics: tuple[int, ...] = (int(np.where(areas >= areas.max() - _CLOSE, margins, -np.inf).argmax()),)
    while len(topics) < min(max_topics, len(areas) - 1):
        choices = ((*topics, z) for z in np.flatnonzero(margins > 0).tolist() if z not in topics)
        wider = max(choices, key=area, default=topics)
        if area(wider) < area(topics) + _LEAST_GAIN:
            break
        topics = wider
    false_alarms, hits, scores = roc_curve(is_hit, joint_weight(weights, topics), drop_intermediate=False)
    lowest = 1 + int((hits - false_alarms)[1:].argmax())  # The curve's first point accepts no image.
    return TopicChoice(topics, float(scores[lowest : lowest + 2].mean()), area(topics), areas)


def joint_weight(weights: np.ndarray, topics: Sequence[int]) -> np.ndarray:
    """Each row's share of weight on `topics`, in float64, which keeps apart many weights that round to 1 in float32."""
    inside = weights[:, list(topics)].sum(axis=1, dtype=np.float64)
    return inside / (inside + np.delete(weights, topics, axis=1).sum(axis=1, dtype=np.float64))


def equal_error_rate(labels: ArrayLike, scores: ArrayLike) -> float:
    """Return the error rate, from 0 to 1, at the threshold where misses and false alarms are equally likely.

    Parameters
    ----------
    labels : array-like of shape (n,)
        True or 1 for the category.
    scores : array-like of shape (n,)
        Higher for the category. Between thresholds, and across ties, the ROC curve is a straight line.

    Examples
    --------
    >>> equal_error_rate([1, 1, 1, 0, 1, 0, 0, 0], [8, 7, 6, 5, 4, 3, 2, 1])
    0.25
    """
    false_alarms, hits, _ = roc_curve(*_ranking(labels, scores), drop_intermediate=False)
    return float(np.interp(0, false_alarms + hits - 1, false_alarms))


def precision_at_recall(labels: ArrayLike, scores: ArrayLike, recall: float = 0.15) -> float:
    """Return the share of right images in the shortest top of a ranking that holds `recall` of the category.

    Parameters
    ----------
    labels : array-like of shape (n,)
        True or 1 for the category.
    scores : array-like of shape (n,)
        Higher for the category. Images that tie are taken together.
    recall : float, default=0.15
        Above 0 and up to 1.

    Examples
    --------
    >>> precision_at_recall([1, 1, 1, 0, 1, 0, 0, 0], [8, 7, 6, 5, 4, 3, 2, 1], recall=1)
    0.8
    """
    if recall != 1:
        check_number(recall, "recall, unless it is 1,", 0, 1, allow_low=False)
    precisions, recalls, _ = precision_recall_curve(*_ranking(labels, scores))
    return float(precisions[recalls >= recall][-1])


def _ranking(labels: ArrayLike, scores: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    """The checked labels, and ranks in place of the scores, since scikit-learn refuses infinite scores."""
    scores = np.asarray(scores, dtype=np.float64)
    labels = _checked_labels(labels, scores)
    if np.isnan(scores).any():
        raise ValueError(f"Score {np.isnan(scores).argmax()} is NaN.")
    return labels, rankdata(scores)


def _checked_labels(labels: ArrayLike, scores: np.ndarray) -> np.ndarray:
    labels = np.asarray(labels)
    if labels.ndim != 1 or labels.shape != scores.shape:
        raise ValueError(f"Expected one label for each score, not shapes {labels.shape} and {scores.shape}.")
    if set(labels.tolist()) != {0, 1}:
        raise ValueError("labels must be 0 and 1, or False and True, with some of each.")
    return labels.astype(bool)
