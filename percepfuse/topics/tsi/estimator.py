"""pLSA that is invariant to translation and scale."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from ..._limits import WEIGHTS, check_memory
from ..._progress import Advance, Callback, fitting
from ..._validation import check_choice, check_count, generator
from ...features.words.regions import Regions
from ..base import TopicModel, check_fraction, check_topic, checked_between, checked_probabilities
from ..restarts import likeliest
from ..terms import region_weights, term_counts, word_corpus
from .alignment import SHAPES, Alignment, Windows, log_mean_exp
from .extent import extents
from .template import Images, Layout, lenient, log_ratios, within
from .weights import affinities, topic_weights

_PLAIN_ITERATIONS = 50
_FINEST_GRID = 32
_ALIGNING_GRID = 6  # Finer bins cost more, and align no better.


@dataclass(frozen=True)
class _Run:
    """Each image's windows (n, z, 4) and shares (n, z) after one run, and the pLSA topics that it started from."""

    boxes: np.ndarray
    shares: np.ndarray
    history: list[float]
    plain: np.ndarray


class TsiPLSA(TopicModel):
    """TSI-pLSA: each topic is a grid of word probabilities in a window whose place and size in an image are latent.

    All that lies outside the window is one bin, with one distribution for all topics. Each image is taken to show
    one topic, and each run starts from a plain pLSA fit.

    Parameters
    ----------
    n_topics : int, default=8
    grid : int, default=8
        Bins along each side of the window, up to 32. The images are first aligned with at most 6.
    proposals : {"search", "gaussians"}, default="search"
        Try square windows of nine sizes at every place, or only the boxes of Gaussian mixtures fitted to where
        each plain pLSA topic's regions lie. The search is more accurate.
    max_iter : int, default=12
        The most EM iterations in a run.
    tol : float, default=1e-3
        From the ninth iteration on, a run stops when `history_` moves by less than this.
    smoothing : float, default=0.1
        Pseudo-counts of each word in each bin, on average.
    damping : float, default=1.0
        A word that occurs c times in an image counts c ** (1 - damping) times in all, so that sky or foliage does
        not outvote the object. 0 gives plain counts.
    tempering : float, default=1.0
        The power of an image's likelihood under each topic, in the E step.
    n_init : int, default=3
        Runs from different starts, of which the one with the highest held-out likelihood is kept.
    random_state, n_threads, verbose
        As for `PLSA`.

    Attributes
    ----------
    word_bins_ : ndarray of shape (n_topics, n_words, grid, grid), float32
        P(word, bin | topic), by rows and columns of the box that `locate` returns.
    components_ : ndarray of shape (n_topics, n_words), float32
        P(word | topic) in that box.
    extents_ : ndarray of shape (n_topics, 4), float32
        That box, as x0, y0, x1, y1 in shares of the window's sides.
    history_ : ndarray of shape (n_iter_,)
        After each iteration, the log-likelihood of a region above the background's. Each image is scored by
        templates learnt without it, so this can fall.

    Examples
    --------
    A simulated object of 16 words, 40 pixels wide, at a random place among other words:

    >>> rng = np.random.default_rng(0)
    >>> places, corners = rng.uniform(0, 100, (60, 400, 2)), rng.uniform(0, 60, (60, 1, 2))
    >>> cells = (places - corners) // 10
    >>> inside = ((cells >= 0) & (cells < 4)).all(axis=2)
    >>> words = np.where(inside, cells @ [1, 4], rng.integers(16, 60, (60, 400)))
    >>> regions = Regions.from_images(words, places, sizes=(100, 100))
    >>> boxes = TsiPLSA(1, random_state=0).fit(regions).locate(regions, topic=0)
    >>> bool(np.median(np.abs(boxes[:, :2] - corners[:, 0])) < 4)
    True
    """

    _KEPT = ("damping", "proposals")

    def __init__(
        self,
        n_topics: int = 8,
        *,
        grid: int = 8,
        proposals: str = "search",
        max_iter: int = 12,
        tol: float = 1e-3,
        n_init: int = 3,
        smoothing: float = 0.1,
        damping: float = 1.0,
        tempering: float = 1.0,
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
        self.damping = damping
        self.tempering = tempering
        self.random_state = random_state
        self.n_threads = n_threads
        self.verbose = verbose

    def fit(self, X: Regions, y: None = None, *, callback: Callback | None = None) -> Self:
        """Learn the topics, and which part of each one's window is the object.

        Parameters
        ----------
        X : Regions
        y : ignored
        callback : callable, optional
            Gets a `Progress` after each iteration, and may return True to stop with the likeliest run so far.
        """
        self._fit(X, callback)
        return self

    def fit_transform(self, X: Regions, y: None = None, *, callback: Callback | None = None) -> np.ndarray:
        """Do `fit` and then `transform`, with one search less."""
        evidence = self._fit(X, callback)
        return topic_weights(evidence, self._affinities)

    def _fit(self, X: Regions, callback: Callback | None) -> np.ndarray:
        """Return the training images' `evidence`."""
        with fitting(self, callback) as monitor:
            self._keep_settings()
            self._check_regions(X, reset=True)
            layout = Layout(int(self.n_topics), X.n_words, int(self.grid))
            WEIGHTS.check(math.prod(layout.shape), "The model", "Use fewer topics, words or bins.")
            _check_room(X, layout, n_tables=10)
            images = Images(X, self.damping, self.n_threads)
            self._background = background = images.background()
            with monitor.stage("TSI-pLSA", self.n_init * self.max_iter, "iteration") as advance:
                run = self._align(X, images, advance)
            everyone, self._plain, self.history_ = np.arange(len(X)), run.plain, np.array(run.history)
            self._ratios = log_ratios(images.count(layout, everyone, run.boxes, run.shares), background, self.smoothing)
            self.extents_ = extents(images, background, run.boxes, run.shares)
            objects = within(run.boxes, self.extents_)
            counts = images.count(replace(layout, n_levels=1), everyone, objects, run.shares)[:, 0]
            counts += background[:, None, None]
            self._adopt(counts / counts.sum(axis=(1, 2, 3), keepdims=True))
            evidence = self._evidence(self._windows(X, images))
            self._affinities = affinities(evidence)
        return evidence

    def _align(self, X: Regions, images: Images, advance: Advance) -> _Run:
        words, rng = word_corpus(X, images.weights, _PLAIN_ITERATIONS, self.n_threads), generator(self.random_state)
        proposing, grid = words if self.proposals == "gaussians" else None, min(self.grid, _ALIGNING_GRID)
        background, settings = self._background, (self.max_iter, self.tol, self.smoothing, self.tempering)

        def run(start: tuple[np.ndarray, np.ndarray], advance: Advance) -> _Run:
            plain = words.plain_fit(start[0])
            em = Alignment(Windows.of(images, proposing, plain.topics, grid), background, plain.mixtures, start[1])
            em.run(*settings, advance)
            return _Run(em.boxes, em.shares, em.history, plain.topics)

        starts = ((words.random_topics(self.n_topics, rng), rng.permutation(len(X))) for _ in range(self.n_init))
        return likeliest(run, starts, self.n_init, self.max_iter, advance)

    def evidence(self, X: Regions) -> np.ndarray:
        """Return each topic's score in its best window, whatever the other topics score.

        It is the log-likelihood ratio against the background, with half of what clutter costs on average given back.

        Returns
        -------
        ndarray of shape (n, n_topics), float32
        """
        return self._evidence(self._windows_of(X))

    def transform(self, X: Regions) -> np.ndarray:
        """Return each image's topic weights, which sum to 1.

        They grow with the square root of `evidence`, pooled over topics that respond to the same images. They are
        made for ranking, and are much flatter than a posterior.

        Returns
        -------
        ndarray of shape (n, n_topics), float32
        """
        return topic_weights(self.evidence(X), self._affinities)

    def score_samples(self, X: Regions) -> np.ndarray:
        """Return the log-likelihood of each image's words, given their places and each topic's best window."""
        windows = self._windows_of(X)
        inside = log_mean_exp(windows.best(self._ratios, np.arange(len(X)))[0])
        return inside + term_counts(X, windows.images.weights) @ np.log(self._background, dtype=float)

    def perplexity(self, X: Regions) -> float:
        """Return exp(-log-likelihood a word), with words counted as `damping` says. Lower is better."""
        return self._perplexity(self.score_samples(X), region_weights(X, self._fitted["damping"]).sum(dtype=float))

    def locate(self, X: Regions, topic: int) -> np.ndarray:
        """Return where the topic's object is in each image, if it is there at all.

        Returns
        -------
        ndarray of shape (n, 4), float32
            x0, y0, x1, y1 in pixels, within the image.
        """
        return self.candidates(X, topic, 1)[0][:, 0]

    def candidates(self, X: Regions, topic: int, n: int = 5) -> tuple[np.ndarray, np.ndarray]:
        """Return the box that `locate` chooses, and then its runners-up.

        They are the search's best of each size, or else the Gaussians' boxes.

        Returns
        -------
        boxes : ndarray of shape (n_images, m, 4), float32
            m is `n`, or less if there are fewer to choose from.
        scores : ndarray of shape (n_images, m), float32
            The highest first.
        """
        windows = self._windows_of(X)
        check_count(n, "n")
        check_topic(topic, len(self.extents_))
        alone = replace(windows, layout=replace(windows.layout, n_topics=1))
        scores, boxes = alone.scored(lenient(self._ratios[[int(topic)]], self._background), np.arange(len(X)))
        order = np.argsort(-scores[..., 0], axis=1, kind="stable")[:, :n]
        boxes = within(np.take_along_axis(boxes[:, :, 0], order[..., None], axis=1), self.extents_[topic])
        boxes = np.clip(boxes * windows.images.units[:, None, None], 0, np.tile(X.sizes, 2)[:, None])
        return boxes, np.take_along_axis(scores[..., 0], order, axis=1)

    def _evidence(self, windows: Windows) -> np.ndarray:
        return windows.best(lenient(self._ratios, self._background), np.arange(len(windows.images)))[0]

    def _windows(self, X: Regions, images: Images) -> Windows:
        words = word_corpus(X, images.weights, 0, self.n_threads) if self._fitted["proposals"] == "gaussians" else None
        return Windows.of(images, words, self._plain, self._ratios.shape[-1])

    def _windows_of(self, X: Regions) -> Windows:
        self._check_regions(X, reset=False)
        _check_room(X, Layout(len(self._plain), X.n_words, self._ratios.shape[-1]), n_tables=3)
        return self._windows(X, Images(X, self._fitted["damping"], self.n_threads))

    def _adopt(self, word_bins: np.ndarray) -> None:
        self.word_bins_, self.components_ = word_bins, word_bins.sum(axis=(2, 3))

    def _check_settings(self) -> None:
        super()._check_settings()
        check_choice(self.proposals, "proposals", "search", "gaussians")
        check_fraction(self.damping, "damping")
        check_count(self.grid, "grid")
        if self.grid > _FINEST_GRID:
            raise ValueError(f"grid must be at most {_FINEST_GRID}, not {self.grid}.")

    def _export(self) -> dict[str, Any]:
        return super()._export() | {
            "background": self._background,
            "ratios": self._ratios,
            "affinities": self._affinities,
            "plain": self._plain,
            "extents": self.extents_,
            "word_bins": self.word_bins_,
        }

    def _restore_parameters(self, state: Mapping[str, Any]) -> None:
        self._background = checked_between(state, "background", (None,), 1e-30, 1)
        self._adopt(checked_probabilities(state, "word_bins", (None, len(self._background), None, None)))
        k, n_words, grid, columns = self.word_bins_.shape
        if not grid == columns <= _FINEST_GRID:
            raise ValueError(f"The saved grid is not a square of at most {_FINEST_GRID} bins a side.")
        self._ratios = checked_between(state, "ratios", Layout(k, n_words, grid).shape, -200, 200)
        self._affinities = checked_between(state, "affinities", (k, k), 0, 1)
        self._plain = checked_probabilities(state, "plain", (k, n_words))
        self.extents_ = checked_between(state, "extents", (k, 4), -1, 2)
        sides = self.extents_[:, 2:] - self.extents_[:, :2]
        if not (self._affinities.diagonal() > 0).all() or not (sides > 0).all():
            raise ValueError("The saved affinities or extents are not positive.")


def _check_room(X: Regions, layout: Layout, n_tables: int) -> None:
    """Count the templates, two copies of the regions, and each image's scored windows."""
    k, n_windows = layout.n_topics, len(X) * layout.n_topics * len(SHAPES)
    n_bytes = 4 * n_tables * math.prod(layout.shape) + 48 * len(X.words) + 20 * n_windows
    check_memory(n_bytes, f"A model of {k:,} topics and {X.n_words:,} words on {len(X):,} images")
