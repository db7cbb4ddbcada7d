"""pLSA that is invariant to translation and scale."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, Self

import numpy as np

from .._progress import progress_bar
from .._validation import check_choice, check_count, checked_array, generator
from ..features.regions import Regions
from .alignment import Alignment, Windows, log_mean_exp
from .base import TopicModel, check_fraction, check_topic, checked_probabilities
from .em import Corpus
from .proposals import mixture_boxes
from .template import Images, Layout, lenient, log_ratios, within
from .terms import region_weights, term_counts, word_corpus
from .weights import affinities, topic_weights

_PLAIN_ITERATIONS = 50
_ALIGNING_GRID = 6  # Finer bins cost more, and align no better.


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

    def fit(self, X: Regions, y: None = None) -> Self:
        """Learn the topics, and which part of each one's window is the object.

        Parameters
        ----------
        X : Regions
        y : ignored
        """
        self._check_settings()
        self._check_regions(X, reset=True)
        images, rng = Images(X, self.damping, self.n_threads), generator(self.random_state)
        words, background = self._words(X, images), images.background()

        def align(advance: Callable[[int], object]) -> tuple[Alignment, np.ndarray]:
            plain = words.plain_fit(self.n_topics, rng)
            windows = self._windows(X, images, plain.topics, min(self.grid, _ALIGNING_GRID))
            run = Alignment(windows, background, plain.mixtures, rng)
            run.run(self.max_iter, self.tol, self.smoothing, self.tempering, advance)
            return run, plain.topics

        with progress_bar("TSI-pLSA", self.n_init * self.max_iter, "iteration", self.verbose) as advance:
            run, self._plain = max((align(advance) for _ in range(self.n_init)), key=lambda each: each[0].history[-1])
        everyone, layout = np.arange(len(X)), Layout(self.n_topics, X.n_words, self.grid)
        self._background = background
        self._ratios = log_ratios(images.count(layout, everyone, run.boxes, run.shares), background, self.smoothing)
        self.extents_, self.history_ = run.extents(), np.array(run.history)
        counts = images.count(replace(layout, n_levels=1), everyone, within(run.boxes, self.extents_), run.shares)[:, 0]
        counts += background[:, None, None]
        self._adopt(counts / counts.sum(axis=(1, 2, 3), keepdims=True))
        self._affinities = affinities(self.evidence(X))
        return self

    def evidence(self, X: Regions) -> np.ndarray:
        """Return each topic's score in its best window, whatever the other topics score.

        It is the log-likelihood ratio against the background, with half of what clutter costs on average given back.

        Returns
        -------
        ndarray of shape (n, n_topics), float32
        """
        return self._windows_of(X).best(lenient(self._ratios, self._background), np.arange(len(X)))[0]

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
        return self._perplexity(self.score_samples(X), region_weights(X, self.damping).sum(dtype=float))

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
        scores, boxes = windows.scored(lenient(self._ratios, self._background), np.arange(len(X)))
        order = np.argsort(-scores[..., topic], axis=1, kind="stable")[:, :n]
        boxes = within(np.take_along_axis(boxes[:, :, topic], order[..., None], axis=1), self.extents_[topic])
        boxes = np.clip(boxes * windows.images.units[:, None, None], 0, np.tile(X.sizes, 2)[:, None])
        return boxes, np.take_along_axis(scores[..., topic], order, axis=1)

    def _words(self, X: Regions, images: Images) -> Corpus:
        return word_corpus(X, images.weights, _PLAIN_ITERATIONS, self.n_threads)

    def _windows(self, X: Regions, images: Images, plain: np.ndarray, grid: int) -> Windows:
        proposed = None
        if self.proposals == "gaussians":
            proposed = mixture_boxes(images, self._words(X, images).fold_in(plain), plain)
        return Windows(images, Layout(self.n_topics, X.n_words, grid), proposed)

    def _windows_of(self, X: Regions) -> Windows:
        self._check_regions(X, reset=False)
        return self._windows(X, Images(X, self.damping, self.n_threads), self._plain, self.grid)

    def _adopt(self, word_bins: np.ndarray) -> None:
        self.word_bins_, self.components_ = word_bins, word_bins.sum(axis=(2, 3))

    def _check_settings(self) -> None:
        super()._check_settings()
        check_choice(self.proposals, "proposals", "search", "gaussians")
        check_fraction(self.damping, "damping")
        check_count(self.grid, "grid")
        if self.grid > 32:
            raise ValueError(f"grid must be at most 32, not {self.grid}.")

    def _export(self) -> dict[str, Any]:
        return super()._export() | {
            "background": self._background,
            "ratios": self._ratios,
            "affinities": self._affinities,
            "plain": self._plain,
            "extents": self.extents_,
            "word_bins": self.word_bins_,
        }

    def _restore(self, state: Mapping[str, Any]) -> None:
        super()._restore(state)
        self._background = checked_array(state, "background", (None,), np.float32)
        k, n_words = self.n_topics, len(self._background)
        self._ratios = checked_array(state, "ratios", Layout(k, n_words, self.grid).shape, np.float32)
        self._affinities = checked_array(state, "affinities", (k, k), np.float32)
        self._plain = checked_probabilities(state, "plain", (k, n_words))
        self.extents_ = checked_array(state, "extents", (k, 4), np.float32)
        sides = self.extents_[:, 2:] - self.extents_[:, :2]
        if not all((each > 0).all() for each in (self._background, self._affinities.diagonal(), sides)):
            raise ValueError("The saved background, affinities or extents are not positive.")
        self._adopt(checked_probabilities(state, "word_bins", (k, n_words, self.grid, self.grid)))
