"""The object bank: an image as the responses of many detectors."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from itertools import product
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from ..._kernels import thread_count
from ..._limits import BANK_FEATURES, DETECTORS, check_memory
from ..._progress import Callback, Monitor, fitting
from ..._state import checked_array
from ..._validation import check_choice, check_count, check_number, generator
from ...images.collections import check_images, count_of, each_result, numbered_classes
from ...images.pixels import Shape
from .pyramid import CHANNELS, cell_pyramid, level_shapes, margins, pack, pool, read_planes, respond
from .training import Training

# The window and the scales that suit parts of images, and whole objects.
_FOR_PARTS = 4, (0.125, 0.177, 0.25)
_FOR_OBJECTS = 10, (0.25, 0.315, 0.4, 0.5, 0.63, 0.8, 1.0, 1.26, 1.6)
_PARTS, _VIEWS_A_CLASS = 136, 4
_WIDEST_WINDOW, _FINEST_LEVEL, _FINEST_GRID = 12, 128, 64
_IMAGES_A_GROUP, _PRODUCTS_A_GROUP = 8, 1 << 30


class ObjectBank(TransformerMixin, BaseEstimator):
    """Describe images by linear detectors, run over an image pyramid and max-pooled on a spatial pyramid.

    A detector weighs a window of cells. Each cell holds Felzenszwalb's 31 HOG values and its mean colour. Detectors
    are learnt for clusters of the training images' own windows or for clusters of each class's labelled crops.
    The default settings give 136 detectors × 41 bins = 5,576 values.

    Images are arrays of shape (height, width) or (height, width, channels), or paths of image files, of any sizes and
    in any iterable. Only a few are in memory at a time. White is 1 for floats, 65,535 for uint16 and 255 for other
    integers; an image that passes black or white is squeezed to fit.

    Parameters
    ----------
    n_detectors : int, optional
        By default 136 or, from crops, 4 for each class. Classes share them equally.
    learn_from : {"images", "crops"}, default="images"
        What `fit` is given: whole images, or crops of one object each, with their classes.
    window : int, optional
        A detector's side in cells, up to 12. By default 4 or, from crops, 10.
    scales : sequence of float, optional
        The window's sides, as shares of the square root of the image's area, from ``window / 128`` up to 4. By default
        three from 0.125 to 0.25 or, from crops, nine from 0.25 to 1.6.
    grids : sequence of int, default=(1, 2, 6)
        The spatial pyramid: the bins along a side of each grid, up to 64.
    pool_scales : bool, default=True
        Take the greatest response over all scales, rather than keep a value for each.
    colour : bool, default=True
        Let detectors see each cell's brightness and colour.
    random_state : int, Generator or RandomState, optional
        Seeds the sample of windows and the clusters.
    n_threads : int, optional
        By default, all that are allowed. It does not change the result.
    verbose : bool, default=False
        Show progress bars.

    Attributes
    ----------
    detectors_ : ndarray of shape (n_detectors, window, window, 34), float32
        Weights on the cells less `mean_`: 31 for HOG, then Y, Cb and Cr. A response counts standard deviations above
        the background's.
    mean_ : ndarray of shape (34,), float32
        The background's mean cell.
    shapes_ : ndarray of shape (n_detectors, 2)
        The rows and columns in the middle of the window that each detector uses.
    labels_ : ndarray of shape (n_detectors,), or None
        Each detector's class, if it was learnt from crops.
    scales_, grids_ : tuple
        The scales, rising, and the grids in use.

    Examples
    --------
    >>> images = np.random.default_rng(0).random((3, 60, 80, 3))
    >>> ObjectBank(random_state=0).fit_transform(images).shape
    (3, 5576)
    """

    def __init__(
        self,
        n_detectors: int | None = None,
        *,
        learn_from: str = "images",
        window: int | None = None,
        scales: Sequence[float] | None = None,
        grids: Sequence[int] = (1, 2, 6),
        pool_scales: bool = True,
        colour: bool = True,
        random_state: Any = None,
        n_threads: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.n_detectors = n_detectors
        self.learn_from = learn_from
        self.window = window
        self.scales = scales
        self.grids = grids
        self.pool_scales = pool_scales
        self.colour = colour
        self.random_state = random_state
        self.n_threads = n_threads
        self.verbose = verbose

    def fit(
        self,
        images: Iterable[Any],
        y: Any = None,
        *,
        background: Iterable[Any] | None = None,
        callback: Callback | None = None,
    ) -> Self:
        """Learn the detectors.

        Parameters
        ----------
        images : iterable of arrays or paths
            Whole images, of which up to 500 give a sample of windows; or crops, as `learn_from` says.
        y : array-like of shape (n,), optional
            Each crop's class. It is ignored for whole images, so a `Pipeline` may have any targets.
        background : iterable of arrays or paths, optional
            With crops: whole scenes that the objects should stand out from. By default the crops serve.
        callback : callable, optional
            Called with a `Progress` as the fit goes on. If it returns True, the fit ends with what it has seen.
        """
        with fitting(self, callback) as monitor:
            check_images(images)
            check_choice(self.learn_from, "learn_from", "images", "crops")
            names = None
            if self.learn_from == "crops":
                if y is None:
                    raise ValueError("Learning from crops needs their classes: fit(crops, labels).")
                crops = images if isinstance(images, Sequence) else list(images)
                if not crops:
                    raise ValueError("There are no images to learn detectors from.")
                names, classes = numbered_classes(y, len(crops))
            elif background is not None:
                raise ValueError('background is only for learn_from="crops".')
            side, scales = _FOR_PARTS if names is None else _FOR_OBJECTS
            side = side if self.window is None else self.window
            n = self.n_detectors
            n = n if n is not None else _PARTS if names is None else _VIEWS_A_CLASS * len(names)
            self._take_layout(n, side, scales if self.scales is None else self.scales, self.grids, self.pool_scales)
            check_choice(self.colour, "colour", True, False)
            rng, n_threads = generator(self.random_state), thread_count(self.n_threads)
            training = Training(int(side), self.scales_, int(n), bool(self.colour), rng, monitor, n_threads)
            if names is None:
                self.labels_, learnt = None, training.from_images(images)
            else:
                if n < len(names):
                    raise ValueError(f"n_detectors is {n}, but each of the {len(names):,} classes needs one.")
                if background is not None:
                    check_images(background)
                owners = np.arange(n) * len(names) // n
                self.labels_, learnt = names[owners], training.from_crops(crops, classes, owners, background)
            self.mean_, self.detectors_, self.shapes_ = learnt
        return self

    def transform(self, images: Iterable[Any]) -> np.ndarray:
        """Return the greatest response of each detector in each bin, as float32 of shape (n, n_features).

        The order is detector, scale (unless they are pooled), grid, row and column.
        """
        check_is_fitted(self)
        n, grids, pool_scales = len(self.detectors_), self.grids_, self._pool_scales

        def pooled(levels: Iterator[np.ndarray], shapes: list[Shape], size: Shape) -> np.ndarray:
            bins = np.array([pool(responses, grids) for responses in levels])[..., :n]
            return np.moveaxis(bins.max(axis=0) if pool_scales else bins, -1, 0).ravel()

        return self._each(images, pooled, (self._n_features_out,), "Running detectors")

    def fit_transform(self, images: Iterable[Any], y: Any = None, **options: Any) -> np.ndarray:
        """Do `fit`, with its options, and `transform`. An iterator is first read into a list, since both need it."""
        images = list(images) if isinstance(images, Iterator) else images
        return self.fit(images, y, **options).transform(images)

    def detect(self, images: Iterable[Any]) -> tuple[np.ndarray, np.ndarray]:
        """Find where each detector responds most in each image.

        Returns
        -------
        scores : ndarray of shape (n, n_detectors), float32
        boxes : ndarray of shape (n, n_detectors, 4), float32
            ``x0, y0, x1, y1`` in pixels, cut to the image.
        """
        check_is_fitted(self)
        n, side = self.detectors_.shape[:2]
        starts, overhang = (side - self.shapes_) // 2, self._overhang
        corners = np.stack([starts, starts + self.shapes_], axis=1)  # in cells of the window: (n, 2, row and column)

        def best(levels: Iterator[np.ndarray], shapes: list[Shape], size: Shape) -> np.ndarray:
            found = np.full((n, 5), -np.inf, np.float32)
            for responses, shape in zip(levels, shapes, strict=True):
                flat = responses.reshape(-1, responses.shape[2])[:, :n]
                places = flat.argmax(axis=0)
                cells = np.column_stack(np.divmod(places, responses.shape[1]))[:, None] + corners
                cells -= margins(shape, side, overhang)
                boxes = ((cells / shape).clip(0, 1) * size)[..., ::-1].reshape(n, 4)
                level = np.column_stack([flat[places, np.arange(n)], boxes])
                np.copyto(found, level, where=level[:, :1] > found[:, :1])
            return found

        found = self._each(images, best, (n, 5), "Detecting")
        return found[..., 0].copy(), found[..., 1:].copy()

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Return names like ``detector7_6x6_0_5``: the detector, any class and scale, the grid, row and column."""
        check_is_fitted(self)
        detectors = [f"detector{i}" for i in range(len(self.detectors_))]
        if self.labels_ is not None:
            detectors = [f"{name}_{label}" for name, label in zip(detectors, self.labels_, strict=True)]
        scales = [""] if self._pool_scales else [f"_scale{i}" for i in range(len(self.scales_))]
        bins = [f"_{side}x{side}_{i}_{j}" for side in self.grids_ for i in range(side) for j in range(side)]
        return np.array(["".join(parts) for parts in product(detectors, scales, bins)], dtype=object)

    @property
    def _overhang(self) -> int:
        """Objects may be cut off by the image's edge. Parts are better left inside it."""
        return 0 if self.labels_ is None else self.detectors_.shape[1] // 2

    def _take_layout(self, n: Any, side: Any, scales: Any, grids: Any, pool_scales: Any) -> None:
        """Check and keep what sets the features' number and order."""
        check_count(n, "n_detectors")
        DETECTORS.check(n, "The bank")
        check_count(side, "window")
        check_number(side, "window", 1, _WIDEST_WINDOW + 1)
        check_choice(pool_scales, "pool_scales", True, False)
        for name, values in (("scales", scales), ("grids", grids)):
            if np.ndim(values) != 1 or not 1 <= len(set(values)) == len(values) <= 64:
                raise ValueError(f"{name} must be a sequence of 1 to 64 different numbers, not {values!r}.")
        for scale in scales:
            check_number(scale, "Each scale", side / _FINEST_LEVEL, 4)
        for grid in grids:
            check_count(grid, "Each grid")
            check_number(grid, "Each grid", 1, _FINEST_GRID + 1)
        self.scales_, self.grids_ = tuple(sorted(map(float, scales))), tuple(map(int, grids))
        self._pool_scales = bool(pool_scales)
        self._n_features_out = int(n) * (1 if pool_scales else len(scales)) * sum(grid**2 for grid in self.grids_)
        BANK_FEATURES.check(self._n_features_out, "The bank", "Use fewer detectors or bins.")

    def _each(
        self,
        images: Iterable[Any],
        finish: Callable[[Iterator[np.ndarray], list[Shape], Shape], np.ndarray],
        shape: tuple[int, ...],
        label: str,
    ) -> np.ndarray:
        """Stack what `finish` makes of each image's responses at each level, the levels' shapes and its size."""
        check_images(images)
        n, side = self.detectors_.shape[:2]
        scales, mean, packed, overhang = self.scales_, self.mean_, pack(self.detectors_), self._overhang

        def work(numbered: tuple[int, Any]) -> np.ndarray:
            planes, size = read_planes(*numbered, side / scales[0])
            shapes = level_shapes(size, side, scales)
            levels = (respond(cells, mean, packed, n, overhang) for cells in cell_pyramid(planes, shapes))
            return finish(levels, shapes, size)

        total = count_of(images)
        check_memory(4 * total * int(np.prod(shape)), f"Describing {total:,} images", "Pass fewer at a time.")
        products = packed.size * sum((side / scale) ** 2 for scale in scales)
        most = max(1, min(int(_PRODUCTS_A_GROUP / products), _IMAGES_A_GROUP))
        found = each_result(
            lambda group: list(map(work, group)), images, most, self.n_threads, Monitor(self.verbose), label
        )
        with closing(found):
            return np.fromiter(found, np.dtype((np.float32, shape)), total or -1)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "detectors_")

    def _export(self) -> dict[str, Any]:
        check_is_fitted(self)
        arrays = {"detectors": self.detectors_, "mean": self.mean_, "shapes": self.shapes_, "labels": self.labels_}
        return {**arrays, "scales": self.scales_, "grids": self.grids_, "pool_scales": self._pool_scales}

    def _restore(self, state: Mapping[str, Any]) -> None:
        side = checked_array(state, "detectors", (None, None, None, CHANNELS), np.float32).shape[1]
        detectors = checked_array(state, "detectors", (None, side, side, CHANNELS), np.float32)
        n, labels = len(detectors), state["labels"]
        self._take_layout(n, side, state["scales"], state["grids"], state["pool_scales"])
        mean = checked_array(state, "mean", (CHANNELS,), np.float32)
        shapes = checked_array(state, "shapes", (n, 2), np.int64)
        if np.abs(mean).max() > 2 or np.abs(detectors).max() > 1e9 or not 1 <= shapes.min() <= shapes.max() <= side:
            raise ValueError("The saved detectors are out of range.")
        if labels is not None and not (isinstance(labels, np.ndarray) and labels.shape == (n,)):
            raise ValueError(f"The saved labels are not an array of {n} values.")
        self.detectors_, self.mean_, self.shapes_, self.labels_ = detectors, mean, shapes, labels
