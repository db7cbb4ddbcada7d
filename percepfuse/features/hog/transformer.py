"""HOG features of many images, as a step of a pipeline."""

import math
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing
from dataclasses import asdict, fields, replace
from itertools import chain
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.exceptions import NotFittedError

from ... import _kernels, _limits
from ..._parallel import n_workers
from ..._progress import progress_bar
from ...images.collections import Group, check_images, count_of, in_groups
from .recipe import Recipe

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
        inner = _kernels.thread_count(self.n_threads) if shared and recipe.resizes_arrays(images) else 1

        def place(group: Group) -> None:  # Each thread writes its own rows, and so shares the page faults.
            out[group[0][0] : group[-1][0] + 1] = recipe.rows(group, inner)

        done, streamed, work = 0, [out], place if shared else recipe.rows
        with (
            progress_bar("HOG", total, "image", self.verbose) as advance,
            closing(in_groups(work, images, _IMAGES_A_GROUP, self.n_threads, inner_threads=inner)) as groups,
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

    def _recipe_for(self, images: Any) -> tuple[Recipe, Any]:
        """The current settings for these images, and the images again, since an iterator may lose its first."""
        check_images(images)
        given = {field.name: getattr(self, field.name) for field in fields(Recipe) if field.name != "image_shape"}
        recipe = Recipe(**given, image_shape=self.size)
        if self.size is not None:
            return recipe, images
        rest = iter(images)
        for first in rest:
            pixels, label = recipe.pixels(0, first)
            recipe.extractor.shape(pixels.shape[0], pixels.shape[1], label)
            again = chain([first], rest) if isinstance(images, Iterator) else images
            return replace(recipe, image_shape=pixels.shape[:2]), again
        raise ValueError("There are no images to take the size from.")

    def _adopt(self, recipe: Recipe) -> None:
        self.feature_shape_, self.image_shape_, self._recipe = recipe.feature_shape(), recipe.image_shape, recipe

    def _check_fitted(self) -> None:
        if not hasattr(self, "_recipe"):
            raise NotFittedError("This HOG instance is not fitted yet. Call fit first.")

    def _export(self) -> dict[str, Any]:
        self._check_fitted()
        return asdict(self._recipe)

    def _restore(self, state: Mapping[str, Any]) -> None:
        if not isinstance(state, Mapping) or set(state) != {field.name for field in fields(Recipe)}:
            raise ValueError("The saved settings are not those of HOG.")
        recipe = Recipe(**state)
        if recipe.image_shape is None or recipe.size not in (None, recipe.image_shape):
            raise ValueError("The saved sizes do not agree.")
        self._adopt(recipe)
