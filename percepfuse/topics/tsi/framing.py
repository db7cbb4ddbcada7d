"""Roughly where each image's object is, and whether the objects are framed alike.

Whole images look alike if their objects fill them in the same way. If the objects are small or lie anywhere, it is the
surroundings that look alike, and topics that follow those looks never gather an object's images.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ..neighbours import Neighbourhood
from ..restarts import never_stop
from .alignment import SIZE_COST, Alignment, Windows
from .boxes import as_shares
from .template import Images, Layout, of_best_topic

_GRID, _ITERATIONS, _SMOOTHING = 6, 4, 0.1  # These are fixed, so that a model's settings do not shift `objects_move`.
_OFF_CENTRE = 0.1  # as a share of an image's sides


@dataclass(frozen=True)
class Framing:
    """Each image's window (n, 4) after a short run of EM in which looks have no vote.

    `objects_move` says whether the windows lie off centre, on average. Cropping to them then helps to compare the
    images. Otherwise it would only lose some of each object.
    """

    windows: np.ndarray
    objects_move: bool

    @classmethod
    def of(cls, images: Images, alike: Neighbourhood, n_topics: int, rng: np.random.Generator) -> Self:
        search = Windows(images, Layout(n_topics, images.n_words, _GRID), None, SIZE_COST)
        groups, order = alike.groups(n_topics, rng), rng.permutation(len(images))
        em = Alignment(search, images.background(), alike, groups, order, look_nats=0)
        em.run(_ITERATIONS, 0, _SMOOTHING, 1, never_stop)
        windows, weights = of_best_topic(em.boxes, em.mixtures), em.shares.sum(axis=1)
        corners = as_shares(windows[:, None], images)[:, 0]
        distances = np.linalg.norm((corners[:, :2] + corners[:, 2:]) / 2 - 0.5, axis=1)
        return cls(windows, bool((weights * distances).sum() > _OFF_CENTRE * weights.sum()))
