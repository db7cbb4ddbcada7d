"""HOG features of many images, as a step of a pipeline."""

import math
import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, suppress
from dataclasses import asdict, dataclass, fields, replace
from itertools import chain
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.exceptions import NotFittedError

from .. import _kernels, _limits
from .._kernels import _features as core
from .._parallel import n_workers
from .._progress import progress_bar
from .._validation import check_choice
from .cells import Grid, grid_of, pair
from .pixels import check_real, unit_of, with_channels
from .stream import Group, check_images, count_of, in_groups

_IMAGES_A_GROUP = 256


class HOG(TransformerMixin, BaseEstimator):
    """Turn images into rows of histograms of oriented gradients, in parallel.

    Each row is what `hog` gives for the image, or for what `read_image` makes of its file. Images are arrays or paths
    in any iterable, and only a few are in memory at a time. Inside ``joblib.parallel_config(backend="dask")`` they are
    spread over the cluster. Nothing is learnt: `fit` only fixes the settings and the number of features, and
    `transform` works without it.

    Parameters
    ----------
    orientations, pixels_per_cell, cells_per_block, block_norm, transform_sqrt, channel_axis, variant
        As for `hog`. `channel_axis` is an axis of one image, and does not apply to files.
    size : (int, int) or int, optional
        Resize each image that has another size to this height and width, whatever its shape. A large JPEG is then
        decoded at a fraction of its size. By default all images must have as many rows and columns of cells.
    n_threads : int, optional
        By default, all that are allowed. It does not change the result.
    verbose : bool, default=False
        Show a progress bar.

    Attributes
    ----------
    image_shape_ : (int, int)
        `size`, or the height and width of the first image.
    feature_shape_ : tuple of int
        The shape of a row before it was flattened.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> model = HOG(variant="felzenszwalb", size=64)
    >>> model.fit_transform([rng.random((100, 80)), rng.random((50, 70, 3))]).shape
    (2, 1984)
    >>> model.feature_shape_
    (8, 8, 31)
    """

    def __init__(
        self,
        orientations: int = 9,
        pixels_per_cell: int | tuple[int, int] = (8, 8),
        cells_per_block: int | tuple[int, int] = (3, 3),
        block_norm: str = "L2-Hys",
        *,
        transform_sqrt: bool = False,
        channel_axis: int | None = None,
        variant: str = "dalal",
        size: int | tuple[int, int] | None = None,
        n_threads: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.orientations = orientations
        self.pixels_per_cell = pixels_per_cell
        self.cells_per_block = cells_per_block
        self.block_norm = block_norm
        self.transform_sqrt = transform_sqrt
        self.channel_axis = channel_axis
        self.variant = variant
        self.size = size
        self.n_threads = n_threads
        self.verbose = verbose

    def fit(self, images: Iterable[Any], y: Any = None) -> Self:
        """Check the settings, and take the size from the first image unless `size` gives it."""
        self._adopt(self._recipe_for(images)[0])
        return self

    def transform(self, images: Iterable[Any]) -> np.ndarray:
        """Return the features, as float32 of shape (n_images, n_features)."""
        check_images(images)
        recipe, images = (self._recipe, images) if hasattr(self, "_recipe") else self._recipe_for(images)
        total, width = count_of(images), math.prod(recipe.feature_shape())
        _limits.check_memory(4 * total * width, "Keeping the features", "Pass fewer images a call.")
        if not self.verbose and not n_workers() and (whole := recipe.rows_at_once(images, self.n_threads)) is not None:
            return whole
        out = np.empty((total, width), np.float32)
        shared = total and not n_workers()

        def place(group: Group) -> None:  # so that threads share the cost of first touching the output
            out[group[0][0] : group[-1][0] + 1] = recipe.rows(group)

        done, streamed = 0, [out]
        with (
            progress_bar("HOG", total, "image", self.verbose) as advance,
            closing(in_groups(place if shared else recipe.rows, images, _IMAGES_A_GROUP, self.n_threads)) as groups,
        ):
            for count, rows in groups:
                if rows is not None and total:
                    out[done : done + count] = rows
                elif rows is not None:
                    streamed.append(rows)
                done += count
                advance(count)
        return out[:done] if total else np.concatenate(streamed)

    def fit_transform(self, images: Iterable[Any], y: Any = None) -> np.ndarray:
        """Do `fit` and then `transform`, in one pass over the images."""
        recipe, images = self._recipe_for(images)
        self._adopt(recipe)
        return self.transform(images)

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Return names that give each feature's index in `feature_shape_`, such as ``hog_0_7_30``."""
        self._check_fitted()
        return np.array(["_".join(["hog", *map(str, index)]) for index in np.ndindex(self.feature_shape_)], object)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.requires_fit = False
        tags.input_tags.two_d_array, tags.input_tags.three_d_array = False, True
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags

    def _recipe_for(self, images: Any) -> tuple["_Recipe", Any]:
        """The current settings for these images, and the images again, since an iterator may lose its first."""
        check_images(images)
        given = {field.name: getattr(self, field.name) for field in fields(_Recipe) if field.name != "image_shape"}
        recipe = _Recipe(**given, image_shape=self.size)
        if self.size is not None:
            return recipe, images
        rest = iter(images)
        for first in rest:
            pixels, label = recipe.pixels(0, first)
            recipe.grid.shape(pixels.shape[0], pixels.shape[1], label)
            again = chain([first], rest) if isinstance(images, Iterator) else images
            return replace(recipe, image_shape=pixels.shape[:2]), again
        raise ValueError("There are no images to take the size from.")

    def _adopt(self, recipe: "_Recipe") -> None:
        self.feature_shape_, self.image_shape_, self._recipe = recipe.feature_shape(), recipe.image_shape, recipe

    def _check_fitted(self) -> None:
        if not hasattr(self, "_recipe"):
            raise NotFittedError("This HOG instance is not fitted yet. Call fit first.")

    def _export(self) -> dict[str, Any]:
        self._check_fitted()
        return asdict(self._recipe)

    def _restore(self, state: Mapping[str, Any]) -> None:
        if not isinstance(state, Mapping) or set(state) != {field.name for field in fields(_Recipe)}:
            raise ValueError("The saved settings are not those of HOG.")
        recipe = _Recipe(**state)
        if recipe.image_shape is None or recipe.size not in (None, recipe.image_shape):
            raise ValueError("The saved sizes do not agree.")
        self._adopt(recipe)


@dataclass
class _Recipe:
    """The settings of a `HOG`, checked and in a form that a worker can be sent."""

    orientations: int
    pixels_per_cell: Any
    cells_per_block: Any
    block_norm: str
    transform_sqrt: bool
    channel_axis: int | None
    variant: str
    size: Any
    image_shape: Any

    def __post_init__(self) -> None:
        check_choice(self.transform_sqrt, "transform_sqrt", False, True)
        if self.channel_axis not in (None, *range(-3, 3)):
            raise ValueError(f"channel_axis must be None or an axis from -3 to 2, not {self.channel_axis!r}.")
        self.channel_axis = None if self.channel_axis is None else int(self.channel_axis)
        self.pixels_per_cell = pair(self.pixels_per_cell, "pixels_per_cell")
        self.cells_per_block = pair(self.cells_per_block, "cells_per_block")
        self.size, self.image_shape = (None if at is None else pair(at, "size") for at in (self.size, self.image_shape))
        _ = self.grid

    @property
    def grid(self) -> Grid:
        norm = self.block_norm or ""
        return grid_of(self.variant, self.orientations, self.pixels_per_cell, self.cells_per_block, norm)

    def feature_shape(self) -> tuple[int, ...]:
        return self.grid.shape(self.image_shape[0], self.image_shape[1], "An image of this size")

    def pixels(self, number: int, image: Any) -> tuple[np.ndarray, str]:
        """An image as (height, width, channels), and its name for messages."""
        if isinstance(image, str | os.PathLike):
            from ..io.images import as_float, read_reduced

            label = str(image)
            pixels = with_channels(as_float(read_reduced(image, self.size and 2 * max(self.size))[0]), None)
        else:
            label = f"Image {number}"
            pixels = with_channels(image, self.channel_axis, label)
        return pixels, label

    def rows_at_once(self, images: Any, n_threads: int | None) -> np.ndarray | None:
        """The features of arrays that one call can read where they lie, or else None."""
        if isinstance(images, np.ndarray) and self._takes_whole(images):
            return self.rows_of_stack(images[..., None] if images.ndim == 3 else images, "Image 0", n_threads)
        first = images[0] if isinstance(images, list | tuple) and images else None
        if isinstance(first, np.ndarray) and first.ndim >= 2 and self._takes_whole(first[None]):
            return self.grid.features_in_place(tuple(images), n_threads)
        return None

    def _takes_whole(self, images: np.ndarray) -> bool:
        """Whether a stack of images needs no resizing, nor a converted copy."""
        if images.dtype.char not in "Bfd" or self.transform_sqrt:
            return False
        in_order = images.flags.c_contiguous and (images.ndim == 3 or images.shape[3] == 3)
        last = self.channel_axis is None or (images.ndim == 4 and self.channel_axis in (2, -1))
        return in_order and last and images.ndim <= 4 and images.shape[1:3] == self.image_shape

    def rows_of_stack(self, images: np.ndarray, label: str, n_threads: int | None = 1) -> np.ndarray:
        """The features of images of shape (n, height, width, channels), one to a row."""
        if self.size not in (None, images.shape[1:3]):
            images = _resized(images, self.size, label)
        grid, (n, height, width, _) = self.grid, images.shape
        shape = grid.shape(height, width, label)
        if shape != self.feature_shape():
            raise ValueError(
                f"{label} is {height} pixels high and {width} wide, so its features do not line up with those of "
                f"{self.image_shape[0]} by {self.image_shape[1]}. Give HOG a size to resize the images to."
            )
        return grid.features(images, self.transform_sqrt, n_threads, label).reshape(n, math.prod(shape))

    def rows(self, group: Group) -> np.ndarray:
        """The features of a group of images, one to a row."""
        images = [self.pixels(*numbered) for numbered in group]
        if len(images) > 1 and len({(pixels.shape, pixels.dtype) for pixels, _ in images}) == 1:
            with suppress(ValueError):  # One by one, the message will name the image.
                return self.rows_of_stack(np.array([pixels for pixels, _ in images]), images[0][1])
        rows = [self.rows_of_stack(pixels[None], label) for pixels, label in images]
        return rows[0] if len(rows) == 1 else np.concatenate(rows)


def _resized(images: np.ndarray, size: tuple[int, int], label: str) -> np.ndarray:
    """Float32 images of this size, with uint8 and uint16 put on the scale from 0 to 1."""
    check_real(images, label)
    if not images.size:
        raise ValueError(f"{label} has no pixels.")
    n, height, width, channels = images.shape
    _limits.PIXELS.check(height * width, label)
    _limits.check_memory(4 * (images.size + size[0] * (width + n * channels * size[1])), f"Resizing {label}")
    with np.errstate(over="ignore"):
        planes = np.require(images.transpose(0, 3, 1, 2), np.float32, ["C", "A"]).reshape(-1, height, width)
    planes = core.resize(_kernels.instruction_set, planes, *size)
    planes *= unit_of(images)
    return planes.reshape(n, channels, *size).transpose(0, 2, 3, 1)
