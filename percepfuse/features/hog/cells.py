"""Checking the settings and pixels of a histogram of oriented gradients, and running its kernel."""

import math
from dataclasses import dataclass
from functools import lru_cache
from numbers import Integral
from typing import Any

import numpy as np

from ... import _kernels, _limits
from ..._kernels import _features as core
from ..._scaling import row_chunks
from ..._validation import check_choice, check_count
from ...images.pixels import KERNEL_TYPES, unit_of
from .edges import cotangents, slack

VARIANTS = ("dalal", "felzenszwalb")
_PIXELS_A_THREAD = 1 << 15  # Waking a thread takes about as long as describing this many pixels.
_NUMBERS_AT_ONCE = 1 << 20  # Large images are converted in pieces of this size, so that Ctrl-C works.
_LARGEST_PIXEL = 2.0**40  # The kernel squares gradients as float32.


@dataclass(frozen=True)
class Extractor:
    """HOG's checked settings and their kernel, which `extractor_for` makes. Sizes are (rows, columns)."""

    is_felzenszwalb: bool
    cell: tuple[int, int]
    block: tuple[int, int]
    block_features: tuple[int, ...]  # the shape of one block's features
    kernel: core.Hog

    def shape(self, height: int, width: int, label: str = "The image") -> tuple[int, ...]:
        """Return the shape of the features of an image of this size."""
        rows, columns = height // self.cell[0] - self.block[0] + 1, width // self.cell[1] - self.block[1] + 1
        if rows < 1 or columns < 1:
            raise ValueError(
                f"{label} is too small: it has {height} rows and {width} columns of pixels, and one "
                f"{'cell' if self.is_felzenszwalb else 'block'} needs at least {self.block[0] * self.cell[0]} rows and "
                f"{self.block[1] * self.cell[1]} columns."
            )
        _limits.PIXELS.check(height * width, label)
        return (rows, columns, *self.block_features)

    def features(
        self, images: np.ndarray, root: bool = False, n_threads: int | None = 1, label: str = "The image"
    ) -> np.ndarray:
        """Return float32 features of shape ``(n, *self.shape(height, width))``.

        `images` has shape (n, height, width, channels), and `root` takes its square root first. `label` starts a
        message about what is wrong with the images.
        """
        n, height, width, _ = images.shape
        shape = (n, *self.shape(height, width, label))
        as_they_are = images.dtype in KERNEL_TYPES and not root
        _limits.check_memory(4 * math.prod(shape) + (0 if as_they_are else 8 * images.size), "Computing HOG features")
        unit = self._unit(images)
        if not as_they_are:
            images, unit = _floats(images, root), math.sqrt(unit) if root else unit
        threads = _kernels.thread_count(n_threads, useful=images.size / _PIXELS_A_THREAD)
        found = self.kernel(_kernels.instruction_set, images, unit, threads)
        if found is None:
            labels = [label] if n == 1 else [f"Image {i}" for i in range(n)]
            scaled = np.stack(list(map(_within_range, images, labels)))
            found = self.kernel(_kernels.instruction_set, scaled, unit, threads)
            assert found is not None
        return found.reshape(shape)

    def features_in_place(self, images: tuple[np.ndarray, ...], n_threads: int | None) -> np.ndarray | None:
        """The same for separate arrays, one to a row; or None if they differ, or need a copy or a message."""
        if images[0].dtype not in KERNEL_TYPES:
            return None
        threads = _kernels.thread_count(n_threads, useful=len(images) * images[0].size / _PIXELS_A_THREAD)
        found = self.kernel(_kernels.instruction_set, images, self._unit(images[0]), threads)
        return None if found is None else found.reshape(len(images), -1)

    def _unit(self, pixels: np.ndarray) -> float:
        """The factor for the pixels. Dalal's variant leaves integers unscaled, as scikit-image does."""
        return unit_of(pixels) if self.is_felzenszwalb else 1.0


def extractor_for(
    variant: Any, orientations: Any, pixels_per_cell: Any, cells_per_block: Any, block_norm: Any
) -> Extractor:
    """Check `hog`'s settings. A `block_norm` of None leaves the cells' mean votes as they are."""
    try:
        return _checked(variant, orientations, pixels_per_cell, cells_per_block, block_norm)
    except TypeError:  # A list cannot be a key of the cache.
        return _checked.__wrapped__(variant, orientations, pixels_per_cell, cells_per_block, block_norm)


@lru_cache(maxsize=64, typed=True)
def _checked(variant: Any, orientations: Any, pixels_per_cell: Any, cells_per_block: Any, block_norm: Any) -> Extractor:
    check_choice(variant, "variant", *VARIANTS)
    check_count(orientations, "orientations")
    if orientations > core.MOST_BINS:
        raise ValueError(f"orientations is {orientations}, and the limit is {core.MOST_BINS}.")
    if block_norm is not None:
        check_choice(block_norm, "block_norm", "L1", "L1-sqrt", "L2", "L2-Hys")
    cell, block = pair(pixels_per_cell, "pixels_per_cell"), pair(cells_per_block, "cells_per_block")
    bins = int(orientations)
    if variant == "felzenszwalb":
        return Extractor(
            True, cell, (1, 1), (3 * bins + 4,), core.Hog(variant, cotangents(bins), [0.0] * 8, cell, (1, 1))
        )
    return Extractor(
        False, cell, block, (*block, bins), core.Hog(block_norm, cotangents(bins), slack(bins), cell, block)
    )


def pair(value: Any, name: str) -> tuple[int, int]:
    """Return two positive integers, given two or one."""
    both = (value, value) if isinstance(value, Integral) else value
    if not isinstance(both, tuple | list | np.ndarray) or np.shape(np.array(both, object)) != (2,):
        raise ValueError(f"{name} must be a positive integer or a pair of them, not {value!r}.")
    for side in both:
        check_count(side, f"Each side of {name}")
        _limits.PIXELS.check(int(side), f"A side of {name}")
    return int(both[0]), int(both[1])


def _floats(images: np.ndarray, root: bool) -> np.ndarray:
    """A copy in the precision in which scikit-image works, or in float32 where that is exact."""
    single = images.itemsize <= 4 if images.dtype.kind == "f" else images.itemsize <= 2 and not root
    pixels = np.empty_like(images, np.float32 if single else np.float64)
    if images.size <= _NUMBERS_AT_ONCE:
        _convert(pixels, images, root)
        return pixels
    n, height, width, channels = images.shape
    for some in row_chunks(n, height * width * channels, _NUMBERS_AT_ONCE):
        for rows in row_chunks(height, width * channels, _NUMBERS_AT_ONCE):
            _convert(pixels[some, rows], images[some, rows], root)
    return pixels


def _convert(pixels: np.ndarray, images: np.ndarray, root: bool) -> None:
    with np.errstate(over="ignore"):
        pixels[...] = images
    if root and (images.dtype.kind in "bu" or pixels.min(initial=0) >= 0):
        np.sqrt(pixels, out=pixels)
    elif root:
        np.copysign(np.sqrt(np.abs(pixels, out=pixels), out=pixels), images, out=pixels)


def _within_range(image: np.ndarray, label: str) -> np.ndarray:
    """The image, divided by a power of two if it is huge. At that size, features do not depend on contrast."""
    largest = float(np.abs(image).max())
    if not math.isfinite(largest):
        raise ValueError(f"{label} has pixels that are NaN or infinite.")
    return np.ldexp(image, -math.ceil(math.log2(largest / _LARGEST_PIXEL))) if largest > _LARGEST_PIXEL else image
