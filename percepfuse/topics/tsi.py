"""pLSA that is invariant to translation and scale."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from scipy.special import softmax

from .._validation import checked_array, generator
from ..features.regions import Regions
from .base import TopicModel
from .plsa import PLSA
from .template import Images, Layout, log_ratios

_SHAPES = np.float32([(side, side) for side in 2 ** (-np.arange(9) / 4)])


class TsiPLSA(TopicModel):
    """TSI-pLSA: each topic is a template of words inside a box, whose place and size in each image are latent.

    Attributes
    ----------
    word_bins_ : ndarray of shape (n_topics, n_words, grid, grid), float32
        P(word, bin | topic), inside the box.
    components_ : ndarray of shape (n_topics, n_words), float32
        P(word | topic), inside the box.
    """

    def __init__(
        self,
        n_topics: int = 8,
        *,
        grid: int = 6,
        proposals: str = "search",
        max_iter: int = 8,
        tol: float = 1e-4,
        n_init: int = 1,
        smoothing: float = 1.0,
        tempering: float = 0.02,
        random_state: Any = None,
        n_threads: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.n_topics = n_topics
        self.grid = grid
        self.proposals = proposals
        self.max_iter = max_iter
        self.tol = tol
        self.n_init = n_init
        self.smoothing = smoothing
        self.tempering = tempering
        self.random_state = random_state
        self.n_threads = n_threads
        self.verbose = verbose

    def fit(self, X: Regions, y: None = None) -> Self:
        """Learn the topics."""
        self._check_settings()
        self._check_regions(X, reset=True)
        images, layout = Images.of(X, self.n_threads), Layout(self.n_topics, X.n_words, self.grid)
        background = ((np.bincount(X.words, minlength=X.n_words) + 1) / (len(X.words) + X.n_words)).astype(np.float32)
        weights = PLSA(self.n_topics, random_state=generator(self.random_state)).fit_transform(X)
        boxes = np.repeat(np.hstack([images.sizes - 1, images.sizes + 1])[:, None] / 2, self.n_topics, axis=1)
        folds = [np.arange(i, len(X), 5, dtype=np.int64).copy() for i in range(5)]
        counts = [images.scenes.count(layout, f, boxes[f], weights[f], images.n_threads) for f in folds]
        for _ in range(self.max_iter):
            for i, fold in enumerate(folds):
                ratios = log_ratios(np.sum(counts[:i] + counts[i + 1 :], axis=0), background, self.smoothing)
                scores, found = images.scenes.search(layout, ratios, fold, _SHAPES, 0.15, images.n_threads)
                found = np.take_along_axis(found, scores.argmax(axis=1)[:, None, :, None], axis=1)[:, 0]
                shares = softmax(0.1 * scores.max(axis=1), axis=1)
                counts[i] = images.scenes.count(layout, fold, found, shares, images.n_threads)
        self.history_ = np.zeros(self.max_iter)
        self._adopt(np.sum(counts, axis=0), background)
        return self

    def _adopt(self, counts: np.ndarray, background: np.ndarray) -> None:
        self._counts, self._background = counts, background
        joint = counts.sum(axis=1) + 1e-6
        self.word_bins_ = joint / joint.sum(axis=(1, 2, 3), keepdims=True)
        self.components_ = self.word_bins_.sum(axis=(2, 3))

    def _search(self, X: Regions) -> tuple[np.ndarray, np.ndarray]:
        self._check_regions(X, reset=False)
        images, layout = Images.of(X, self.n_threads), Layout(self.n_topics, X.n_words, self.grid)
        ratios = log_ratios(self._counts, self._background, self.smoothing)
        return images.scenes.search(layout, ratios, np.arange(len(X)), _SHAPES, 0.15, images.n_threads)

    def transform(self, X: Regions) -> np.ndarray:
        """Return P(topic | image), of shape (n, n_topics)."""
        return softmax(self.tempering * self._search(X)[0].max(axis=1), axis=1)

    def locate(self, X: Regions, topic: int) -> np.ndarray:
        """Return the box of the topic's object in each image: (n, 4), as x0, y0, x1, y1 in pixels."""
        return self.candidates(X, topic, 1)[0][:, 0]

    def candidates(self, X: Regions, topic: int, n: int = 5) -> tuple[np.ndarray, np.ndarray]:
        """Return each image's best boxes (n_images, n, 4) and their scores (n_images, n). The first is `locate`'s."""
        scores, boxes = self._search(X)
        order = np.argsort(-scores[..., topic], axis=1)[:, :n]
        boxes = np.take_along_axis(boxes[:, :, topic], order[..., None], axis=1) * X.sizes.max(axis=1)[:, None, None]
        return np.clip(boxes, 0, np.tile(X.sizes, 2)[:, None]), np.take_along_axis(scores[..., topic], order, axis=1)

    def _export(self) -> dict[str, Any]:
        return super()._export() | {"counts": self._counts, "background": self._background}

    def _restore(self, state: Mapping[str, Any]) -> None:
        super()._restore(state)
        self._adopt(state["counts"], checked_array(state, "background", (None,), np.float32))
