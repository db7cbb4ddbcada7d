"""Which topic an image belongs to: that with the most evidence from its template and from the image's look."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy.special import softmax

from ..._state import checked_array
from ...features.words.regions import Regions
from ..base import checked_between
from ..looks import Looks, cropped
from ..seen import Seen
from .template import of_best_topic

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
    in_windows : bool
        Whether a look is that of the window with the most evidence, or else of the whole image.
    coefficients : ndarray of shape (z, looks.width)
        They turn a look into votes for the topics.
    head_starts : ndarray of shape (z,)
    seen : Seen
        For each training image and topic, with the image left out: the evidence, the window's corners and the vote.
    boxes : Seen
        Each training image's box under its own topic, and that box's score, as means over all the runs.
    figure_odds : ndarray of shape (n_words,)
        As the function of that name returns them for those boxes.
    """

    looks: Looks
    in_windows: bool
    coefficients: np.ndarray
    head_starts: np.ndarray
    seen: Seen
    boxes: Seen
    figure_odds: np.ndarray

    def scores(self, regions: Regions, evidence: np.ndarray, windows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return each topic's `support` (n, z), and scores in nats of which the highest names each image's topic.

        An empty image has neither.
        """
        known, answers = self.seen.recall(regions)
        votes = np.empty_like(evidence)
        votes[known] = answers[..., 5]
        if not known.all():
            new = regions[~known]
            if self.in_windows:
                new = cropped(new, of_best_topic(windows, evidence)[~known])
            votes[~known] = self.looks.times(new, self.coefficients)
        scores, has_words = evidence + LOOK_NATS * votes + self.head_starts, (np.diff(regions.indptr) > 0)[:, None]
        return support(evidence, votes, self.in_windows) * has_words, scores * has_words

    def exported(self) -> dict[str, Any]:
        return vars(self) | {"looks": vars(self.looks), "seen": vars(self.seen), "boxes": vars(self.boxes)}

    @classmethod
    def restored(cls, state: Mapping[str, Any], n_topics: int, n_words: int) -> Self:
        looks = Looks.restored(state["looks"], n_words)
        if not isinstance(state["in_windows"], bool):
            raise ValueError("The saved model does not say where its looks are taken.")
        return cls(
            looks,
            state["in_windows"],
            checked_array(state, "coefficients", (n_topics, looks.width), np.float32),
            checked_array(state, "head_starts", (n_topics,), np.float32),
            Seen.restored(state["seen"], (n_topics, 6)),
            Seen.restored(state["boxes"], (5,)),
            checked_between(state, "figure_odds", (n_words,), -100, 100),
        )


def support(evidence: np.ndarray, votes: np.ndarray, in_windows: bool) -> np.ndarray:
    """Return the nats (n, z) by which images are ranked.

    Where objects move, a template also finds its object's outline in clutter, and the looks of the windows tell the two
    apart. A vote against a topic is left out, since it may only mean that another topic has the same category.
    """
    return evidence + LOOK_NATS * np.maximum(votes, 0) if in_windows else evidence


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
