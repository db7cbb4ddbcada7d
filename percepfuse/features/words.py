"""Visual words: images as sets of quantised regions."""

import math
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Sized
from typing import Any, Self, TypeVar

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from .. import _kernels
from .._kernels import _features as core
from .._progress import progress_bar
from .._validation import check_count, check_number, checked_array, generator
from .descriptors import Layout, describe, lay_out
from .regions import Regions
from .stream import check_images, grey_levels, in_parallel
from .vocabulary import k_means, sample_rows

_Result = TypeVar("_Result")
_SAMPLES_A_WORD = 128
_MOST_IMAGES = 1000  # More would add nothing to the sample that the words are learnt from.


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

    def fit(self, images: Iterable[Any], y: None = None) -> Self:
        """Learn the vocabulary from a sample of the regions; of a longer list, from 1,000 random images."""
        self._check_settings()
        check_images(images)
        rng = generator(self.random_state)
        chosen = None
        if isinstance(images, Sequence | np.ndarray) and len(images) > _MOST_IMAGES:
            chosen = np.sort(rng.choice(len(images), _MOST_IMAGES, replace=False))
        batches = self._each(images, lambda descriptors, layout, size: descriptors, "Learning words", chosen)
        sample = sample_rows(batches, _SAMPLES_A_WORD * self.n_words, rng)
        if not len(sample):
            raise ValueError("There are no images to learn words from.")
        self.vocabulary_ = k_means(sample, self.n_words, rng, _kernels.thread_count(self.n_threads))
        return self

    def transform(self, images: Iterable[Any]) -> Regions:
        """Return the images' regions, each with its nearest word."""
        check_is_fitted(self)
        self._check_settings()
        check_images(images)
        vocabulary = core.Vocabulary(_kernels.instruction_set, self.vocabulary_)

        def quantise(descriptors: np.ndarray, layout: Layout, size: tuple[int, int]) -> tuple[Any, ...]:
            positions = layout.positions * np.array(size, np.float32)
            return vocabulary.nearest(descriptors), positions, layout.diameters * math.sqrt(math.prod(size)), size

        found = list(self._each(images, quantise, "Finding words"))
        words, positions, scales, sizes = ([image[part] for image in found] for part in range(4))
        return Regions.from_images(
            words, positions, np.reshape(sizes, (-1, 2)), scales=scales, n_words=len(self.vocabulary_)
        )

    def fit_transform(self, images: Iterable[Any], y: None = None) -> Regions:
        """Do `fit` and then `transform`. An iterator is first read into a list, since both go through it."""
        images = list(images) if isinstance(images, Iterator) else images
        return self.fit(images).transform(images)

    def _check_settings(self) -> None:
        check_count(self.n_words, "n_words")
        check_count(self.n_regions, "n_regions")
        if np.ndim(self.diameters) != 1 or not len(self.diameters):
            raise ValueError(f"diameters must be a sequence of numbers, not {self.diameters!r}.")
        for diameter in self.diameters:
            check_number(diameter, "Each diameter", 0.01, 1)

    def _each(
        self,
        images: Any,
        finish: Callable[[np.ndarray, Layout, tuple[int, int]], _Result],
        label: str,
        chosen: np.ndarray | None = None,
    ) -> Iterator[_Result]:
        """Yield what `finish` makes of the descriptors, layout and size of each image, or of those chosen."""
        diameters = tuple(map(float, self.diameters))

        def work(numbered: tuple[int, Any]) -> _Result:
            grey, size = _grey_and_size(*numbered, least_side=math.ceil(2 * core.REGION / min(diameters)))
            layout = lay_out(size[0] / size[1], int(self.n_regions), diameters)
            return finish(describe(grey, layout), layout, size)

        numbered = enumerate(images) if chosen is None else ((i, images[i]) for i in chosen)
        total = len(chosen) if chosen is not None else len(images) if isinstance(images, Sized) else 0
        with progress_bar(label, total, "image", self.verbose) as advance:
            for result in in_parallel(work, numbered, _kernels.thread_count(self.n_threads)):
                advance(1)
                yield result

    def _export(self) -> dict[str, Any]:
        check_is_fitted(self)
        return {"vocabulary": self.vocabulary_}

    def _restore(self, state: Mapping[str, Any]) -> None:
        self._check_settings()
        self.vocabulary_ = checked_array(state, "vocabulary", (self.n_words, core.DESCRIPTOR), np.float32)


def _grey_and_size(number: int, image: Any, least_side: int) -> tuple[np.ndarray, tuple[int, int]]:
    """An image's grey levels, which for a large file may be reduced, and its full width and height."""
    if isinstance(image, str | os.PathLike):
        from ..io.images import read_reduced

        pixels, size = read_reduced(image, least_side)
        return grey_levels(pixels, str(image)), size
    grey = grey_levels(image, f"Image {number}")
    return grey, (grey.shape[1], grey.shape[0])
