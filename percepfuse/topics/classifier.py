"""Cleaning a search: a classifier that learns from the hits and the results, blended with the chosen topics."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy.special import expit, logit
from sklearn.metrics import roc_auc_score

from .._blas import serial_blas
from .._linalg import gram_matrix
from .._state import checked_array
from ..features.words.regions import Regions
from .looks import Looks, Ridge
from .neighbours import first_copies
from .seen import Seen, fingerprints
from .selection import joint_weight

HIT, BACKGROUND, RESULT = range(3)  # the kinds of image that it learns from
_PENALTIES = np.array([1.0, 1.0, 4.0])  # for each kind. A result's label is only a guess, so it is fitted loosely.
_FEWEST_HITS = 4  # With fewer, a hit that is left out cannot be told from the others.
_WEIGHTS_LENGTH = 0.25  # the length of the topic weights as features, beside a length of 1 for the look
_TOPIC_SHARES = (0.2, 0.5, 0.8)
_WORTH = 0.02  # A larger share for the topics must add this much to the area under the ROC curve.
_ROUNDS, _MIXTURE_STEPS = 2, 30
_LEAST_PREVALENCE = 0.2  # The threshold does not count on a category being rarer, or commoner, than this allows.


@dataclass(frozen=True)
class Classifier:
    """A linear score of an image's look, the square roots of its topic weights, and the chosen topics' joint weight.

    Attributes
    ----------
    looks : Looks
    coefficients : ndarray of shape (looks.width + n_topics + 2,), float32
        For those in order, and then the intercept, which puts the threshold at 0.
    seen : Seen
        The score of each image that it learnt from, with that image left out.
    area : float
        The area under the ROC curve of hits against background, each image left out, before any result was labelled.
    """

    looks: Looks
    coefficients: np.ndarray
    seen: Seen
    area: float

    def scores(self, regions: Regions, weights: np.ndarray, topics: tuple[int, ...]) -> np.ndarray:
        """Return a score from 0 to 1 for each image. The threshold is 0.5."""
        by_look, by_topics = np.split(self.coefficients, [self.looks.width])
        others = np.column_stack([np.sqrt(weights), joint_weight(weights, topics), np.ones(len(weights))])
        scores = self.looks.times(regions, by_look[None])[:, 0] + (others * by_topics).sum(axis=1)
        known, answers = self.seen.recall(regions)
        scores[known] = answers
        return expit(scores)

    def exported(self) -> dict[str, Any]:
        return vars(self) | {"looks": vars(self.looks), "seen": vars(self.seen)}

    @classmethod
    def restored(cls, state: Mapping[str, Any], n_topics: int, n_words: int) -> Self:
        looks, area = Looks.restored(state["looks"], n_words), state["area"]
        if not isinstance(area, float) or not 0 <= area <= 1.001:
            raise ValueError("The saved classifier's area is not from 0 to 1.")
        coefficients = checked_array(state, "coefficients", (looks.width + n_topics + 2,), np.float32)
        return cls(looks, coefficients, Seen.restored(state["seen"], ()), area)


def train_classifier(
    regions: Regions, weights: np.ndarray, kinds: np.ndarray, topics: tuple[int, ...], n_threads: int | None
) -> Classifier | None:
    """Learn from images of the three `kinds`, in that order; or return None if there are too few hits.

    Ridge regression first tells the hits from all the rest. Its scores, blended with the topics' weight, then give
    each hit and each result a chance of showing the category, and it learns those chances instead. So wrong hits drop
    out and confident results join in. Every score that it acts on comes from a fit without that image or its copies.
    """
    looks = Looks.of(regions)
    parts = looks.parts(regions)
    _, firsts, same = np.unique(fingerprints(regions), return_index=True, return_inverse=True)
    kept, places = np.unique(firsts[same][first_copies(*parts, 2, n_threads)], return_inverse=True)
    given, kinds, roots = kinds, kinds[kept], np.sqrt(weights[kept])
    if np.count_nonzero(kinds == HIT) < _FEWEST_HITS or (kinds == HIT).all():
        return None
    stretch = _WEIGHTS_LENGTH / max(np.sqrt(roots.var(axis=0).sum()), 1e-6)
    rows = np.hstack([looks.joined(*(part[kept] for part in parts)), stretch * (roots - roots.mean(axis=0))])
    ridge = Ridge(gram_matrix(rows, np.float32, n_threads), _PENALTIES[kinds])
    left_out, topic = ridge.left_out(), joint_weight(weights[kept], topics)

    def fitted(chances: np.ndarray, share: float) -> tuple[np.ndarray, np.ndarray, float]:
        """The blended scores, and the ridge's targets and the topics' coefficient that give them."""
        targets = chances - np.average(chances, weights=1 / _PENALTIES[kinds])
        predicted = np.einsum("ij,j->i", left_out, targets)
        by_ridge, by_topic = (1 - share) / max(predicted.std(), 1e-6), share / max(topic.std(), 1e-6)
        return by_ridge * predicted + by_topic * topic, by_ridge * targets, by_topic

    def area(scores: np.ndarray) -> float:
        return float(roc_auc_score(given[given != RESULT] == HIT, scores[places][given != RESULT]))

    chances = (kinds == HIT).astype(float)
    areas = np.array([area(fitted(chances, share)[0]) for share in _TOPIC_SHARES])
    best = np.argmax(areas - _WORTH * np.arange(len(areas)))
    scores, targets, by_topic = fitted(chances, _TOPIC_SHARES[best])
    for _ in range(_ROUNDS):
        scores, targets, by_topic = fitted(_mixture(scores, kinds)[0], _TOPIC_SHARES[best])
    threshold = _mixture(scores, kinds)[1]

    with serial_blas():
        by_look, by_roots = np.split(ridge.duals(targets).astype(np.float32) @ rows, [looks.width])
        intercept = -threshold - stretch * by_roots @ roots.mean(axis=0)
    coefficients = np.concatenate([by_look, stretch * by_roots, [by_topic, intercept]]).astype(np.float32)
    return Classifier(looks, coefficients, Seen.of(regions, scores[places] - threshold), float(areas[best]))


def _mixture(scores: np.ndarray, kinds: np.ndarray) -> tuple[np.ndarray, float]:
    """Return each image's chance of showing the category, and the score at which a result's chance is a half.

    The scores are taken for a mixture of two normal distributions of one width. Most hits show the category, some of
    the results do, and none of the background.
    """
    chances, prevalences = 0.7 * (kinds == HIT), np.array([0.7, 0.0, 0.5])
    for _ in range(_MIXTURE_STEPS):
        high, low = (np.average(scores, weights=each + 1e-9) for each in (chances, 1 - chances))
        variance = np.mean(chances * (scores - high) ** 2 + (1 - chances) * (scores - low) ** 2)
        slope, middle = max(high - low, 1e-6) / max(variance, 1e-6), (high + low) / 2
        for kind, least in ((HIT, 0.5), (RESULT, 0.02)):
            if (kinds == kind).any():
                prevalences[kind] = np.clip(chances[kinds == kind].mean(), least, 0.95)
        chances = expit(logit(prevalences)[kinds] + slope * (scores - middle))
    odds = logit(np.clip(prevalences[RESULT], _LEAST_PREVALENCE, 1 - _LEAST_PREVALENCE))
    return chances, float(np.clip(middle - odds / slope, min(low, high), max(low, high)))
