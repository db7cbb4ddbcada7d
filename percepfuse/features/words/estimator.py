"""Visual words: images as sets of quantised regions."""

import math
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from functools import partial
from typing import Any, Self, TypeVar

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from ... import _kernels, _limits
from ..._kernels import _features as core
from ..._progress import Callback, Monitor, fitting
from ..._state import checked_array
from ..._validation import check_count, check_number, generator
from ...images.collections import Group, check_images, count_of, each_result
from ...images.pixels import grey_levels, read_pixels
from .descriptors import Layout, describe, lay_out
from .regions import Regions
from .vocabulary import k_means, sample_rows, word_finder

_Result = TypeVar("_Result")
_Described = tuple[np.ndarray, Layout, tuple[int, int]]  # an image's descriptors, their layout, its width and height
_SAMPLES_A_WORD = 128
_MOST_IMAGES = 1000  # More would add nothing to the sample that the words are learnt from.
_MOST_DIAMETERS = 100
_REGIONS_A_GROUP = 16_000


class VisualWords(BaseEstimator):
    """Turn images into visual words: SIFT-like descriptors on a dense grid, quantised by k-means.

    Regions are sized and placed relative to the image, and its grey levels are stretched to a fixed range, so
    neither its resolution nor its number type is a cue. Each region is described by 4 × 4 upright histograms of 8
    gradient directions, divided by their sum and square-rooted (RootSIFT). Nearly flat regions fade to zero.

    Images are arrays of shape (height, width) or (height, width, channels) and any number type, or paths of image
    files, in any iterable. Only a few are in memory at a time. Colour and opacity are not used.

    Parameters
    ----------
    n_words : int, default=350
        The size of the vocabulary.
    n_regions : int, default=1000
        About how many regions an image gets, shared equally among the diameters.
    diameters : sequence of float, default=(0.1, 0.14, 0.2, 0.28)
        The regions' sizes, as shares of the square root of the image's area, from 0.01 up to 1.
    random_state : int, Generator or RandomState, optional
        Seeds the vocabulary.
    n_threads : int, optional
        By default, all that are allowed. It does not change the result.
    verbose : bool, default=False
        Show progress bars.

    Attributes
    ----------
    vocabulary_ : ndarray of shape (n_words, 128), float32
        Each word's descriptor, ordered by cell column, cell row and direction.
    n_regions_ : int
    diameters_ : tuple of float
        The settings with which the words were learnt, and which `transform` uses.

    Examples
    --------
    >>> images = np.random.default_rng(0).random((5, 60, 80))
    >>> regions = VisualWords(20, random_state=0).fit_transform(images)
    >>> regions.counts().shape
    (5, 20)
    """

    def __init__(
        self,
        n_words: int = 350,
        *,
        n_regions: int = 1000,
        diameters: Sequence[float] = (0.1, 0.14, 0.2, 0.28),
        random_state: Any = None,
        n_threads: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.n_words = n_words
        self.n_regions = n_regions
        self.diameters = diameters
        self.random_state = random_state
        self.n_threads = n_threads
        self.verbose = verbose

    def fit(self, images: Iterable[Any], y: None = None, *, callback: Callback | None = None) -> Self:
        """Learn the vocabulary from a sample of the regions; of a longer list, from 1,000 random images.

        `callback` gets a `Progress` now and then, and ends the fit early by returning True.
        """
        check_count(self.n_words, "n_words")
        _limits.WORDS.check(self.n_words, "The vocabulary")
        check_images(images)
        with fitting(self, callback) as monitor:
            self._adopt(self.n_regions, self.diameters)
            rng, size, chosen = generator(self.random_state), _SAMPLES_A_WORD * int(self.n_words), None
            if isinstance(images, Sequence | np.ndarray) and len(images) > _MOST_IMAGES:
                chosen = np.sort(rng.choice(len(images), _MOST_IMAGES, replace=False))
            held = min(size, (count_of(images if chosen is None else chosen) or size) * self.n_regions_)
            _limits.check_memory(4 * core.DESCRIPTOR * (2.5 * held + 5 * self.n_words), "Learning the words")
            with closing(self._each(images, _descriptors, monitor, "Describing", chosen)) as batches:
                sample = sample_rows(batches, size, rng)
            if not len(sample):
                raise ValueError("There are no images to learn words from.")
            self.vocabulary_ = k_means(sample, self.n_words, rng, _kernels.thread_count(self.n_threads), monitor)
        return self

    def transform(self, images: Iterable[Any]) -> Regions:
        """Return the images' regions, each with its nearest word."""
        check_is_fitted(self)
        check_images(images)
        _limits.check_memory(
            64 * count_of(images) * self.n_regions_, "Keeping the regions", "Pass fewer images a call."
        )
        found = list(self._each(images, partial(_quantised, self.vocabulary_), Monitor(self.verbose), "Finding words"))
        words, positions, scales, sizes = ([image[part] for image in found] for part in range(4))
        return Regions.from_images(
            words, positions, np.reshape(sizes, (-1, 2)), scales=scales, n_words=len(self.vocabulary_)
        )

    def fit_transform(self, images: Iterable[Any], y: None = None, *, callback: Callback | None = None) -> Regions:
        """Do `fit` and then `transform`. An iterator is first read into a list, since both go through it."""
        images = list(images) if isinstance(images, Iterator) else images
        return self.fit(images, callback=callback).transform(images)

    def _adopt(self, n_regions: Any, diameters: Any) -> None:
        check_count(n_regions, "n_regions")
        _limits.REGIONS.check(n_regions, "With this n_regions, an image")
        if np.ndim(diameters) != 1 or not 0 < len(diameters) <= _MOST_DIAMETERS:
            raise ValueError(f"diameters must be a sequence of 1 to {_MOST_DIAMETERS} numbers, not {diameters!r}.")
        for diameter in diameters:
            check_number(diameter, "Each diameter", 0.01, 1)
        self.n_regions_, self.diameters_ = int(n_regions), tuple(map(float, diameters))

    def _each(
        self,
        images: Any,
        finish: Callable[[Iterator[_Described]], list[_Result]],
        monitor: Monitor,
        stage: str,
        chosen: np.ndarray | None = None,
    ) -> Generator[_Result, None, None]:
        """Yield what `finish` makes of each image, or of those chosen, until the monitor says to stop."""
        n_regions, diameters = self.n_regions_, self.diameters_

        def described(number: int, image: Any) -> _Described:
            pixels, (height, width), label = read_pixels(number, image, math.ceil(2 * core.REGION / min(diameters)))
            layout = lay_out(width / height, n_regions, diameters)
            return describe(grey_levels(pixels, label), layout), layout, (width, height)

        def work(group: Group) -> list[_Result]:
            return finish(described(*numbered) for numbered in group)

        most = max(1, _REGIONS_A_GROUP // max(n_regions, 250))
        return each_result(work, images, most, self.n_threads, monitor, stage, chosen)

    def _export(self) -> dict[str, Any]:
        check_is_fitted(self)
        return {"vocabulary": self.vocabulary_, "n_regions": self.n_regions_, "diameters": self.diameters_}

    def _restore(self, state: Mapping[str, Any]) -> None:
        vocabulary = checked_array(state, "vocabulary", (None, core.DESCRIPTOR), np.float32)
        if set(state) != {"vocabulary", "n_regions", "diameters"}:
            raise ValueError(f"The saved words have the wrong parts: {list(state)}.")
        if not len(vocabulary) or vocabulary.min() < 0 or vocabulary.max() > 1.001:
            raise ValueError("The saved vocabulary is empty, or has values outside 0 to 1.")
        _limits.WORDS.check(len(vocabulary), "The saved vocabulary")
        self._adopt(state["n_regions"], state["diameters"])
        self.vocabulary_ = vocabulary


def _descriptors(images: Iterator[_Described]) -> list[np.ndarray]:
    return [descriptors for descriptors, _, _ in images]


def _quantised(vocabulary: np.ndarray, images: Iterator[_Described]) -> list[tuple[Any, ...]]:
    """Each image's words, their positions and diameters in pixels, and its size."""
    find = word_finder(vocabulary)
    return [
        (
            find(found),
            layout.positions * np.array(size, np.float32),
            layout.diameters * math.sqrt(math.prod(size)),
            size,
        )
        for found, layout, size in images
    ]
