"""One image's pixels: their source, checks, channels, unit and grey levels."""

import math
import os
from typing import Any

import numpy as np

from .. import _limits

LUMA = np.array([0.299, 0.587, 0.114], np.float32)


def check_real(pixels: np.ndarray, label: str) -> None:
    if pixels.dtype.kind not in "biuf":
        raise TypeError(f"{label} must be an array of real numbers, not of {pixels.dtype}.")


def unit_of(pixels: np.ndarray) -> float:
    """Return what puts uint8 or uint16 pixels on the scale from 0 to 1, or 1 for others."""
    return 1.0 / (256**pixels.itemsize - 1) if pixels.dtype.char in "BH" else 1.0


def with_channels(image: Any, channel_axis: int | None, label: str = "The image") -> np.ndarray:
    """Return a view of shape (height, width, channels). With no `channel_axis`, opacity is left out."""
    pixels = np.asarray(image)
    if pixels.ndim == 2 and channel_axis is None:
        return pixels[..., None]
    if pixels.ndim == 3 and channel_axis is not None and channel_axis in range(-3, 3) and pixels.shape[channel_axis]:
        return pixels if channel_axis in (2, -1) else np.moveaxis(pixels, channel_axis, 2)
    if pixels.ndim == 3 and channel_axis is None and 1 <= pixels.shape[2] <= 4:
        return pixels[..., : 3 if pixels.shape[2] >= 3 else 1]
    if pixels.dtype.kind in "OSU":
        raise TypeError(f"{label} must be an array of numbers, not {image!r:.40}. read_image reads a file.")
    wanted = "(height, width) or (height, width, 1 to 4 channels)"
    if channel_axis is not None:
        wanted = f"two axes of pixels with channels along axis {channel_axis}"
    elif pixels.ndim == 3:
        wanted += ". Other channels need channel_axis"
    raise ValueError(f"{label} has shape {pixels.shape}, not {wanted}.")


def checked_pixels(image: Any, label: str) -> np.ndarray:
    """Return an image as an array of numbers, of shape (height, width) or (height, width, 1 to 4 channels)."""
    pixels = np.asarray(image)
    if pixels.dtype.kind not in "biuf":
        raise TypeError(f"{label} must be an array of numbers or a path, not {type(image).__name__} of {pixels.dtype}.")
    if not pixels.size or not (pixels.ndim == 2 or (pixels.ndim == 3 and pixels.shape[2] <= 4)):
        raise ValueError(f"{label} has shape {pixels.shape}, not (height, width) or (height, width, 1 to 4 channels).")
    _limits.PIXELS.check(pixels.shape[0] * pixels.shape[1], label)
    return pixels


def read_pixels(number: int, image: Any, least_side: int | None) -> tuple[np.ndarray, tuple[int, int], str]:
    """Return an array's or a file's `checked_pixels`, its full height and width, and its name for messages.

    A large file may be reduced, as long as `least_side` pixels remain.
    """
    if isinstance(image, str | os.PathLike):
        from .files import read_reduced

        pixels, (width, height) = read_reduced(image, least_side)
        return pixels, (height, width), str(image)
    pixels = checked_pixels(image, label := f"Image {number}")
    return pixels, (pixels.shape[0], pixels.shape[1]), label


def within_white(pixels: np.ndarray, label: str) -> tuple[np.ndarray, float]:
    """Return pixels that lie from 0 to white, and white: 1 for floats, 65,535 for uint16 and 255 for other integers.

    An image that passes black or white is squeezed to fit.
    """
    white = 1.0 if pixels.dtype.kind in "bf" else 65535.0 if pixels.dtype.char == "H" else 255.0
    if pixels.dtype.char in "?BH":
        return pixels, white
    low, high = min(float(pixels.min()), 0.0), float(pixels.max())
    if not math.isfinite(high - low):
        raise ValueError(f"{label} has pixels that are NaN, infinite or too large.")
    if low < 0 or high > white:
        return (pixels.astype(np.float64) - low) / (max(high, white) - low), 1.0
    return pixels, white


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
