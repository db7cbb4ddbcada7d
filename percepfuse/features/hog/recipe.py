"""A `HOG`'s checked settings, and the rows that they make of arrays and files."""

import math
from dataclasses import dataclass
from itertools import groupby
from typing import Any

import numpy as np

from ..._validation import check_choice
from ...images.collections import Group
from ...images.files import as_float
from ...images.pixels import KERNEL_TYPES, is_path, read_pixels
from ...images.resizing import resized_together, side_to_decode
from .cells import Extractor, extractor_for, pair


@dataclass
class Recipe:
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
        _ = self.extractor

    @property
    def extractor(self) -> Extractor:
        norm = self.block_norm or ""
        return extractor_for(self.variant, self.orientations, self.pixels_per_cell, self.cells_per_block, norm)

    def feature_shape(self) -> tuple[int, ...]:
        return self.extractor.shape(self.image_shape[0], self.image_shape[1], "An image of this size")

    def pixels(self, number: int, image: Any) -> tuple[np.ndarray, str]:
        """An image as (height, width, channels), and its name for messages."""
        pixels, _, label = read_pixels(number, image, side_to_decode(self.size), self.channel_axis)
        return as_float(pixels) if is_path(image) else pixels, label

    def rows_at_once(self, images: Any, n_threads: int | None) -> np.ndarray | None:
        """The features, if one call of the kernel can read all the arrays without copying them; or else None."""
        if isinstance(images, np.ndarray) and self._takes_whole(images):
            return self._rows_of_stack(images[..., None] if images.ndim == 3 else images, "Image 0", n_threads)
        first = images[0] if isinstance(images, list | tuple) and images else None
        if isinstance(first, np.ndarray) and first.ndim >= 2 and self._takes_whole(first[None]):
            return self.extractor.features_in_place(tuple(images), n_threads)
        return None

    def _takes_whole(self, images: np.ndarray) -> bool:
        """Whether a stack of images needs no resizing, nor a converted copy."""
        if images.dtype.char not in "Bfd" or self.transform_sqrt:
            return False
        in_order = images.flags.c_contiguous and (images.ndim == 3 or images.shape[3] == 3)
        last = self.channel_axis is None or (images.ndim == 4 and self.channel_axis in (2, -1))
        return in_order and last and images.ndim <= 4 and images.shape[1:3] == self.image_shape

    def resizes_arrays(self, images: Any) -> bool:
        """Whether these are arrays to be resized. The kernels then do all the work, and use threads best themselves."""
        if self.size is None or self.transform_sqrt or not isinstance(images, np.ndarray | list | tuple):
            return False
        return all(isinstance(image, np.ndarray) and image.dtype in KERNEL_TYPES for image in images[:16])

    def rows(self, group: Group, n_threads: int = 1) -> np.ndarray:
        """The features of a group of images, one to a row."""
        runs = groupby((self.pixels(*numbered) for numbered in group), lambda image: self._kind(image[0]))
        rows = [self._rows_of_run(list(run), n_threads) for _, run in runs]
        return rows[0] if len(rows) == 1 else np.concatenate(rows)

    def _resizes(self, pixels: np.ndarray) -> bool:
        return self.size is not None and self.size != pixels.shape[:2]

    def _kind(self, pixels: np.ndarray) -> Any:
        """A key that is equal for images that can go in one stack."""
        return pixels.shape[2] if self._resizes(pixels) else (pixels.shape, pixels.dtype)

    def _rows_of_run(self, images: list[tuple[np.ndarray, str]], n_threads: int) -> np.ndarray:
        first, label = images[0]
        try:
            if self._resizes(first):
                stack = resized_together(images, self.size, n_threads)
            else:
                stack = np.array([pixels for pixels, _ in images]) if len(images) > 1 else first[None]
            return self._rows_of_stack(stack, label, n_threads)
        except ValueError:
            if len(images) == 1:
                raise
        # Try the images one by one, so that the error names the one at fault.
        return np.concatenate([self._rows_of_run([image], n_threads) for image in images])

    def _rows_of_stack(self, images: np.ndarray, label: str, n_threads: int | None) -> np.ndarray:
        """The features of images of shape (n, height, width, channels), one to a row."""
        extractor, (n, height, width, _) = self.extractor, images.shape
        shape = extractor.shape(height, width, label)
        if shape != self.feature_shape():
            raise ValueError(
                f"{label} is {height} pixels high and {width} wide, so its features do not line up with those of "
                f"{self.image_shape[0]} by {self.image_shape[1]}. Give HOG a size to resize the images to."
            )
        return extractor.features(images, self.transform_sqrt, n_threads, label).reshape(n, math.prod(shape))
