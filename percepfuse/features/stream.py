"""Taking images as users give them, and working through them in parallel with few in memory."""

import os
from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

import numpy as np

_In = TypeVar("_In")
_Out = TypeVar("_Out")
_LUMA = np.array([0.299, 0.587, 0.114], np.float32)


def in_parallel(work: Callable[[_In], _Out], items: Iterable[_In], n_threads: int) -> Generator[_Out, None, None]:
    """Like `map`, with a few items ahead under way on other threads."""
    if n_threads == 1:
        yield from map(work, items)
        return
    pending: deque[Future[_Out]] = deque()
    pool = ThreadPoolExecutor(n_threads)
    try:
        for item in items:
            pending.append(pool.submit(work, item))
            if len(pending) > 4 * n_threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


def check_images(images: Any) -> None:
    """Refuse one image, or one path, where a collection of them belongs."""
    if isinstance(images, str | bytes | os.PathLike):
        raise TypeError(f"Expected several images, not the one path {images!r}. For a folder, use list_images(folder).")
    if isinstance(images, np.ndarray) and images.dtype.kind in "biuf":
        if images.ndim < 3 or (images.ndim == 3 and images.shape[2] in (1, 3, 4)):
            raise ValueError(f"An array of shape {images.shape} is one image, not several. Put it in a list.")
    elif not isinstance(images, Iterable):
        raise TypeError(f"Expected several images, such as a list of arrays or paths, not a {type(images).__name__}.")


def grey_levels(image: Any, label: str) -> np.ndarray:
    """Return a new grey float32 image in C order, stretched to run from 0 to 1. A flat image is all 0.

    A fourth channel, or the second of two, is opacity, and is ignored.
    """
    pixels = np.asarray(image)
    if pixels.dtype.kind not in "biuf":
        raise TypeError(f"{label} must be an array of numbers or a path, not {type(image).__name__} of {pixels.dtype}.")
    if not pixels.size or not (pixels.ndim == 2 or (pixels.ndim == 3 and pixels.shape[2] <= 4)):
        raise ValueError(f"{label} has shape {pixels.shape}, not (height, width) or (height, width, 1 to 4 channels).")
    if pixels.ndim == 3:
        pixels = pixels[..., :3] if pixels.shape[2] >= 3 else pixels[..., 0]
    if pixels.itemsize > 2:  # Any offset and unit go first, since float32 may not hold them.
        pixels = _stretched(pixels.astype(np.result_type(pixels.dtype, np.float32)), label)
    if pixels.ndim == 2:
        return _stretched(pixels.astype(np.float32, order="C"), label)
    grey = np.zeros(pixels.shape[:2], np.float32)
    for channel, weight in enumerate(_LUMA):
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
