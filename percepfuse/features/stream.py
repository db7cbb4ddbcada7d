"""Taking images as users give them, and working through them in parallel with few in memory."""

import os
from collections.abc import Callable, Generator, Iterable, Iterator, Sized
from contextlib import closing
from typing import Any, TypeVar

import numpy as np

from .. import _kernels, _limits
from .._parallel import in_parallel

_Out = TypeVar("_Out")
LUMA = np.array([0.299, 0.587, 0.114], np.float32)
_PIXELS_A_GROUP = 1 << 19

Group = list[tuple[int, Any]]  # images, each after its number


def in_groups(
    work: Callable[[Group], _Out], images: Any, most: int, n_threads: int | None, chosen: np.ndarray | None = None
) -> Generator[tuple[int, _Out], None, None]:
    """Yield the size of each group of images, or of those chosen, and what `work` makes of it, as `in_parallel` does.

    Handing over a small image costs more than its features, so up to `most` arrays go together.
    """
    total = count_of(images if chosen is None else chosen)
    threads = _kernels.thread_count(n_threads, useful=total or np.inf)
    numbered = enumerate(images) if chosen is None else ((int(i), images[i]) for i in chosen)
    groups = _groups(numbered, min(most, -(-total // (4 * threads))) if total else most)
    with closing(in_parallel(lambda group: (len(group), work(group)), groups, threads)) as results:
        yield from results


def _groups(numbered: Iterable[tuple[int, Any]], most: int) -> Iterator[Group]:
    group, pixels = [], 0
    for item in numbered:
        group.append(item)
        pixels += item[1].size if isinstance(item[1], np.ndarray) else _PIXELS_A_GROUP
        if len(group) == most or pixels >= _PIXELS_A_GROUP:
            yield group
            group, pixels = [], 0
    if group:
        yield group


def count_of(images: Any) -> int:
    """Return the number of images, or 0 if it is not known."""
    return len(images) if isinstance(images, Sized) else 0


def check_images(images: Any) -> None:
    """Refuse one image, or one path, where a collection of them belongs."""
    if isinstance(images, str | bytes | os.PathLike):
        raise TypeError(f"Expected several images, not the one path {images!r}. For a folder, use list_images(folder).")
    if isinstance(images, np.ndarray) and images.dtype.kind in "biuf":
        if images.ndim < 3 or (images.ndim == 3 and images.shape[2] in (1, 3, 4)):
            raise ValueError(f"An array of shape {images.shape} is one image, not several. Put it in a list.")
    elif not isinstance(images, Iterable):
        raise TypeError(f"Expected several images, such as a list of arrays or paths, not a {type(images).__name__}.")


def checked_pixels(image: Any, label: str) -> np.ndarray:
    """Return an image as an array of numbers, of shape (height, width) or (height, width, 1 to 4 channels)."""
    pixels = np.asarray(image)
    if pixels.dtype.kind not in "biuf":
        raise TypeError(f"{label} must be an array of numbers or a path, not {type(image).__name__} of {pixels.dtype}.")
    if not pixels.size or not (pixels.ndim == 2 or (pixels.ndim == 3 and pixels.shape[2] <= 4)):
        raise ValueError(f"{label} has shape {pixels.shape}, not (height, width) or (height, width, 1 to 4 channels).")
    _limits.PIXELS.check(pixels.shape[0] * pixels.shape[1], label)
    return pixels


def grey_levels(image: Any, label: str) -> np.ndarray:
    """Return a new grey float32 image in C order, stretched to run from 0 to 1. A flat image is all 0.

    A fourth channel, or the second of two, is opacity, and is ignored.
    """
    pixels = checked_pixels(image, label)
    _limits.check_memory(8 * pixels.size, f"Turning {label} grey")
    if pixels.ndim == 3:
        pixels = pixels[..., :3] if pixels.shape[2] >= 3 else pixels[..., 0]
    if pixels.itemsize > 2:  # Any offset and unit go first, since float32 may not hold them.
        pixels = _stretched(pixels.astype(np.result_type(pixels.dtype, np.float32)), label)
    if pixels.ndim == 2:
        return _stretched(pixels.astype(np.float32, order="C"), label)
    grey = np.zeros(pixels.shape[:2], np.float32)
    for channel, weight in enumerate(LUMA):
        grey += np.multiply(pixels[..., channel], weight, dtype=np.float32)
    return _stretched(grey, label)


def _stretched(pixels: np.ndarray, label: str) -> np.ndarray:
    low, high = float(pixels.min()), float(pixels.max())
    if not high - low <= float(np.finfo(pixels.dtype).max):
        raise ValueError(f"{label} has pixels that are NaN, infinite or too large.")
    pixels -= low
    if high > low:
        pixels /= high - low
    return pixels
