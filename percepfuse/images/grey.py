"""Images as the inverters work on them: grey, from 0 to 1 and of one size."""

from collections.abc import Sequence
from contextlib import closing
from numbers import Integral
from typing import Any

import numpy as np

from .._kernels import thread_count
from .._limits import PIXELS, check_memory
from .._parallel import in_threads
from .._progress import progress_bar
from .._scaling import row_chunks
from .pixels import Shape, brightness, is_path, read_pixels, within_white
from .resizing import covering, side_to_decode

DEFAULT_SHAPE: Shape = (64, 64)  # what images of mixed sizes are brought to


def check_shape(shape: Any, name: str = "image_shape") -> Shape:
    """Return a height and width as Python integers."""
    if not (
        isinstance(shape, Sequence | np.ndarray)
        and len(shape) == 2
        and all(isinstance(side, Integral) and not isinstance(side, bool) and int(side) > 0 for side in shape)
    ):
        raise ValueError(f"{name} must be a height and a width in pixels, such as (64, 64), not {shape!r}.")
    PIXELS.check(int(shape[0]) * int(shape[1]), name)
    return int(shape[0]), int(shape[1])


def common_shape(images: Any, n_threads: int | None = None) -> Shape | None:
    """Return the height and width that all of the `listed` images have, or None if they differ."""
    if _is_stack(images):
        return images.shape[1], images.shape[2]

    def shape_of(number: int) -> Shape:
        return read_pixels(number, images[number], least_side=1)[1]

    threads = thread_count(n_threads) if is_path(images[0]) else 1
    with closing(in_threads(shape_of, range(len(images)), threads)) as shapes:
        first = next(shapes)
        return first if all(shape == first for shape in shapes) else None


def grey_stack(
    images: Any, shape: Shape, n_threads: int | None = None, verbose: bool = False, *, first: int = 0
) -> np.ndarray:
    """Return `listed` images as float32 of shape (n, *shape) in C order, which may be the very array given.

    Errors count the images from `first`.
    """
    ready = _is_stack(images) and images.shape[1:] == shape and images.dtype.kind == "f"
    if ready and all(
        images[rows].min() >= 0 and images[rows].max() <= 1 for rows in row_chunks(len(images), images[0].size)
    ):
        return np.ascontiguousarray(images, np.float32)
    job = f"Holding {len(images):,} images of {shape[0]:,} × {shape[1]:,} pixels"
    check_memory(4 * len(images) * shape[0] * shape[1], job, "Use fewer, or set a smaller image_shape.")
    stack = np.empty((len(images), *shape), np.float32)
    from_files = is_path(images[0])

    def fill(number: int) -> None:
        stack[number] = grey_image(images[number], shape, first + number)

    threads = thread_count(n_threads) if from_files or np.size(images[0]) > 1 << 16 else 1
    with progress_bar("Reading images", len(images), "image", verbose and from_files) as advance:
        for _ in in_threads(fill, range(len(images)), threads):
            advance(1)
    return stack


def grey_image(image: Any, shape: Shape | None = None, number: int = 0) -> np.ndarray:
    """Return an array's or a file's grey levels from 0 to 1 as float32, scaled and cropped to any `shape` given.

    `within_white` gives the unit, and opacity in an array is ignored. Errors name an array by its `number`.
    """
    pixels, _, label = read_pixels(number, image, side_to_decode(shape))
    pixels, white = within_white(pixels, label)
    grey = brightness(pixels)
    grey /= white
    if shape is not None and grey.shape != shape:
        grey = covering(grey, shape)
    return grey.clip(0, 1, out=grey)


def whole_cells(images: np.ndarray, cell: int) -> np.ndarray:
    """Drop the rows at the bottom and the columns at the right that fill no cell; the result is in C order."""
    return np.ascontiguousarray(images[:, : images.shape[1] // cell * cell, : images.shape[2] // cell * cell])


def _is_stack(images: Any) -> bool:
    return isinstance(images, np.ndarray) and images.dtype.kind in "biuf" and images.ndim == 3
