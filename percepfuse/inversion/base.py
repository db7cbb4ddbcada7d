"""What the inverters share: all but how they learn, and how a map of features becomes pixels."""

import math
from abc import ABCMeta, abstractmethod
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from .._kernels import thread_count
from .._limits import check_memory
from .._progress import Callback, Monitor, fitting
from .._scaling import row_chunks
from .._validation import check_count
from ..images.collections import listed
from ..images.grey import DEFAULT_SHAPE, check_shape, common_shape, grey_stack, whole_cells
from ..images.pixels import Shape
from .quality import ncc

_PIXELS_AT_ONCE = 1 << 22
_LARGEST_FEATURE = 1e6  # far past any real one, and far short of an overflow in float32


class Inverter(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator, metaclass=ABCMeta):
    """Turns images into features, and learns to turn features back into grey images.

    Images come as a stack of shape (n, height, width) or (n, height, width, channels), or as any iterable of arrays
    or paths. Colour is turned to grey. White is 1 for floats, 65,535 for uint16 and 255 for other integers; an image
    that passes black or white is squeezed to fit.

    Parameters
    ----------
    image_shape : (height, width), optional
        Training images are scaled to cover this size, and cropped about their centre. By default they keep their size
        if they all have the same, and otherwise become 64 × 64.
    n_threads : int, optional
        By default, all that are allowed. It does not change the result.
    verbose : bool, default=False
        Show progress bars.

    Attributes
    ----------
    image_shape_ : (height, width)
        The size trained at.
    cell_size_ : int
        The side, in pixels, of what one place in a map of features stands for.
    n_channels_ : int
        The features at each place.
    """

    image_shape: Shape | None
    n_threads: int | None
    verbose: bool
    _any_size = True  # whether `_decode` takes maps of other sizes than the training images'

    @abstractmethod
    def _check_settings(self) -> None:
        """Check the parameters that only this inverter has."""

    @abstractmethod
    def _cell_and_channels(self) -> tuple[int, int]:
        """Return `cell_size_` and `n_channels_`, from the parameters."""

    @abstractmethod
    def _fit(self, images: np.ndarray, y: Any, monitor: Monitor) -> None:
        """Learn from a read-only float32 stack; if `_any_size`, it is cropped to whole cells."""

    @abstractmethod
    def _encode(self, images: np.ndarray) -> np.ndarray:
        """Return float32 maps of shape (n, height // cell, width // cell, channels)."""

    @abstractmethod
    def _decode(self, maps: np.ndarray) -> np.ndarray:
        """Return images of at least (n, rows * cell, columns * cell), whose values need not be clipped."""

    @abstractmethod
    def _export_model(self) -> dict[str, Any]:
        """Return what `_fit` learnt."""

    @abstractmethod
    def _restore_model(self, state: Mapping[str, Any]) -> None:
        """Check and take what `_export_model` gave. The attributes that all inverters have are already set."""

    def fit(self, images: Iterable[Any], y: Any = None, *, callback: Callback | None = None) -> Self:
        """Learn to rebuild images like these from their features.

        Parameters
        ----------
        images : stack, or iterable of arrays or paths
        y : array-like of shape (n,), optional
            Class labels, which only `SVMInverter` uses.
        callback : callable, optional
            Called with a `Progress` as training goes on. If it returns True, training stops, and keeps what it has.
        """
        with fitting(self, callback) as monitor:
            self._check_settings()
            self.cell_size_, self.n_channels_ = self._cell_and_channels()
            thread_count(self.n_threads)
            images = listed(images)
            given = None if self.image_shape is None else check_shape(self.image_shape)
            self.image_shape_ = shape = given or common_shape(images, self.n_threads) or DEFAULT_SHAPE
            self._map_shape(shape)
            stack = grey_stack(images, shape, self.n_threads, self.verbose)
            self._fit(whole_cells(stack, self.cell_size_) if self._any_size else stack, y, monitor)
        return self

    def transform(self, images: Iterable[Any]) -> np.ndarray:
        """Return flat features, as float32 of shape (n, n_features).

        Images of another size than `image_shape_` are first scaled and cropped to it. `feature_maps` keeps their size.
        """
        check_is_fitted(self)
        maps = self._maps(listed(images), self.image_shape_)
        return maps.reshape(len(maps), -1)

    def fit_transform(self, images: Iterable[Any], y: Any = None, *, callback: Callback | None = None) -> np.ndarray:
        """Do `fit` and then `transform`."""
        images = listed(images)
        return self.fit(images, y, callback=callback).transform(images)

    def feature_maps(self, images: Iterable[Any]) -> np.ndarray:
        """Return the features of images of any one size, as float32 of shape (n, rows, columns, channels)."""
        check_is_fitted(self)
        images = listed(images)
        return self._maps(images, self._own_shape(images))

    def inverse_transform(self, features: Any, image_shape: Shape | None = None) -> np.ndarray:
        """Turn features into images.

        Parameters
        ----------
        features : array-like of shape (n, n_features) or (n, rows, columns, channels)
            From `transform`, `feature_maps`, or anywhere else. `SVMInverter` takes only those of the training size.
        image_shape : (height, width), optional
            The size of the images that they describe. By default it is `image_shape_`, or for maps of another size,
            that of their cells. Pixels that fill no cell repeat their neighbours.

        Returns
        -------
        ndarray of shape (n, height, width), float32
            From 0 for black to 1 for white.
        """
        check_is_fitted(self)
        maps, shape = self._as_maps(features, image_shape)
        check_memory(4 * len(maps) * math.prod(shape), f"Rebuilding {len(maps):,} images", "Pass fewer at a time.")
        images = np.empty((len(maps), *shape), np.float32)
        for rows in row_chunks(len(maps), math.prod(shape), _PIXELS_AT_ONCE):
            if not (maps[rows].max() <= _LARGEST_FEATURE and maps[rows].min() >= -_LARGEST_FEATURE):
                raise ValueError(f"The features hold NaN, infinity or values beyond ±{_LARGEST_FEATURE:,.0f}.")
            part = self._decode(self._with_margin(np.ascontiguousarray(maps[rows], np.float32)))
            height, width = part.shape[1:]
            np.clip(part, 0, 1, out=images[rows, :height, :width])
            images[rows, :height, width:] = images[rows, :height, width - 1 : width]
            images[rows, height:] = images[rows, height - 1 : height]
        return images

    def reconstruct(self, images: Iterable[Any]) -> np.ndarray:
        """Return images of any one size as rebuilt from their features, as float32 of shape (n, height, width).

        `SVMInverter` answers at its training size.
        """
        check_is_fitted(self)
        images = listed(images)
        shape = self._own_shape(images) if self._any_size else self.image_shape_
        return self.inverse_transform(self._maps(images, shape), shape)

    def score(self, images: Iterable[Any], y: Any = None) -> float:
        """Return the mean `ncc` of the images, at the training size, with what is rebuilt from their features."""
        check_is_fitted(self)
        stacks = self._stacks(listed(images), self.image_shape_)
        return float(np.concatenate([ncc(stack, self.reconstruct(list(stack))) for _, stack in stacks]).mean())

    @property
    def _margin(self) -> int:
        """The places at each side of `_encode`'s maps that are only padding, and that users never see."""
        return 0

    @property
    def _n_features_out(self) -> int:
        return math.prod(self._map_shape(self.image_shape_))

    def _with_margin(self, maps: np.ndarray) -> np.ndarray:
        sides = (self._margin, self._margin)
        return np.pad(maps, ((0, 0), sides, sides, (0, 0))) if self._margin else maps

    def _without_margin(self, maps: np.ndarray) -> np.ndarray:
        inner = slice(self._margin, -self._margin or None)
        return maps[:, inner, inner]

    def _map_shape(self, shape: Shape) -> tuple[int, int, int]:
        """The shape of the features of an image, which is refused if it is too small to have any."""
        rows, columns = (side // self.cell_size_ - 2 * self._margin for side in shape)
        if min(rows, columns) < 1:
            least = (1 + 2 * self._margin) * self.cell_size_
            raise ValueError(f"Images of {shape[0]} × {shape[1]} pixels are too small: the least is {least} × {least}.")
        return rows, columns, self.n_channels_

    def _own_shape(self, images: Any) -> Shape:
        if (shape := common_shape(images, self.n_threads)) is None:
            raise ValueError("The images differ in size. Pass one size at a time, or use transform, which scales them.")
        return shape

    def _stacks(self, images: Any, shape: Shape) -> Iterator[tuple[slice, np.ndarray]]:
        """Yield the images a few at a time."""
        for rows in row_chunks(len(images), math.prod(shape), _PIXELS_AT_ONCE):
            yield rows, grey_stack(images[rows], shape, self.n_threads, first=rows.start)

    def _maps(self, images: Any, shape: Shape) -> np.ndarray:
        size = (len(images), *self._map_shape(shape))
        check_memory(4 * math.prod(size), f"Describing {len(images):,} images", "Pass fewer at a time.")
        maps = np.empty(size, np.float32)
        for rows, stack in self._stacks(images, shape):
            maps[rows] = self._without_margin(self._encode(stack))
        return maps

    def _as_maps(self, features: Any, image_shape: Any) -> tuple[np.ndarray, Shape]:
        """Check the features' shape, and return them as maps, with the size of their images."""
        values = np.asarray(features)
        if values.dtype.kind not in "biuf":
            raise TypeError(f"The features must be an array of numbers, not of {values.dtype}.")
        if values.ndim not in (2, 4) or not values.size:
            hint = " For one image, pass features[None]." if values.ndim in (1, 3) else ""
            forms = "(n, n_features) or (n, rows, columns, channels)"
            raise ValueError(f"The features have shape {values.shape}, not {forms}.{hint}")
        shape = self.image_shape_ if image_shape is None else check_shape(image_shape)
        if image_shape is None and values.ndim == 4 and values.shape[1:3] != self._map_shape(shape)[:2]:
            height, width = ((places + 2 * self._margin) * self.cell_size_ for places in values.shape[1:3])
            shape = height, width
        if shape != self.image_shape_ and not self._any_size:
            trained = " × ".join(map(str, self.image_shape_))
            raise ValueError(f"{type(self).__name__} gives only images of the size that it was trained at, {trained}.")
        wanted = self._map_shape(shape)
        if values.shape[1:] not in (wanted, (math.prod(wanted),)):
            raise ValueError(
                f"The features have shape {values.shape}, but an image of {shape[0]} × {shape[1]} pixels has "
                f"{math.prod(wanted):,}, or a map of shape {wanted}."
            )
        return values.reshape(len(values), *wanted), shape

    def __sklearn_is_fitted__(self) -> bool:
        return "image_shape_" in self.__dict__

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array, tags.input_tags.three_d_array = False, True
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags

    def _export(self) -> dict[str, Any]:
        check_is_fitted(self)
        sizes = {"image_shape": self.image_shape_, "cell_size": self.cell_size_, "n_channels": self.n_channels_}
        return sizes | {"model": self._export_model()}

    def _restore(self, state: Mapping[str, Any]) -> None:
        check_count(state["cell_size"], "The saved cell size")
        check_count(state["n_channels"], "The saved number of channels")
        self.cell_size_, self.n_channels_ = int(state["cell_size"]), int(state["n_channels"])
        self.image_shape_ = check_shape(state["image_shape"], "The saved image shape")
        self._map_shape(self.image_shape_)
        self._restore_model(state["model"])
