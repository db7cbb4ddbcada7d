"""Which topic an image belongs to: that with the most evidence from its template and from the image's look."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy.special import softmax

from ..._state import checked_array
from ...features.words.regions import Regions
from ..looks import Looks
from ..seen import Seen

LOOK_NATS = 110.0  # what a vote of 1 from the images that look alike is worth
_LEAST_SHARE = 0.4  # of an even share of the images, for the smallest topic
_SOFTNESS = 2.0  # nats
_ROUNDS = 50


@dataclass(frozen=True)
class Assignment:
    """What a fit learns beside the templates.

    Attributes
    ----------
    looks : Looks
    coefficients : ndarray of shape (z, looks.width)
        They turn a look into votes for the topics.
    head_starts : ndarray of shape (z,)
    seen : Seen
        For each training image and topic, with the image left out: the evidence, the window's corners and the vote.
    boxes : Seen
        Each training image's box under its own topic, and that box's score, as means over all the runs.
    """

    looks: Looks
    coefficients: np.ndarray
    head_starts: np.ndarray
    seen: Seen
    boxes: Seen

    def scores(self, regions: Regions, evidence: np.ndarray) -> np.ndarray:
        """Return scores (n, z) in nats, of which the highest names each image's topic. An empty image has none."""
        known, answers = self.seen.recall(regions)
        votes = np.empty_like(evidence)
        votes[known] = answers[..., 5]
        if not known.all():
            votes[~known] = self.looks.times(regions[~known], self.coefficients)
        return (evidence + LOOK_NATS * votes + self.head_starts) * (np.diff(regions.indptr) > 0)[:, None]

    def exported(self) -> dict[str, Any]:
        return vars(self) | {"looks": vars(self.looks), "seen": vars(self.seen), "boxes": vars(self.boxes)}

    @classmethod
    def restored(cls, state: Mapping[str, Any], n_topics: int, n_words: int) -> Self:
        looks = Looks.restored(state["looks"], n_words)
        return cls(
            looks,
            checked_array(state, "coefficients", (n_topics, looks.width), np.float32),
            checked_array(state, "head_starts", (n_topics,), np.float32),
            Seen.restored(state["seen"], (n_topics, 6)),
            Seen.restored(state["boxes"], (5,)),
        )


def head_starts(scores: np.ndarray) -> np.ndarray:
    """Return the least nats (z,) to add to `scores` (n, z) for each topic to win a fair number of the images.

    A template that is learnt from more images predicts every image better. Without this, the large topics would take
    the images of the small ones, and several categories would end in one topic while others stood empty.
    """
    n, n_topics = scores.shape
    added, wanted = np.zeros(n_topics), _LEAST_SHARE * n / n_topics
    for _ in range(_ROUNDS if n else 0):
        sizes = softmax((scores + added) / _SOFTNESS, axis=1).sum(axis=0)
        added = np.maximum(added + _SOFTNESS * np.log(wanted / (sizes + 1e-9)), 0)
    return added.astype(np.float32)
