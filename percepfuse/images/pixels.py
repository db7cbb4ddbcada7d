"""One image's pixels. `read_pixels` takes any array or file, and the rest turn its answer into what a model needs."""

import math
import os
from typing import Any

import numpy as np

from .. import _limits
from .files import read_reduced

Shape = tuple[int, int]  # rows and columns
KERNEL_TYPES = frozenset(map(np.dtype, (np.uint8, np.float32, np.float64)))  # which kernels read without a copy
LUMA = np.array([0.299, 0.587, 0.114], np.float32)


def is_path(image: Any) -> bool:
    return isinstance(image, str | os.PathLike)


def read_pixels(
    number: int, image: Any, least_side: int | None, channel_axis: int | None = None
) -> tuple[np.ndarray, Shape, str]:
    """Return an array's or a file's `checked_pixels`, its full height and width, and its name for messages.

    An array is named by its `number`. A large file may be reduced, as long as `least_side` pixels remain.
    """
    if is_path(image):
        pixels, size = read_reduced(image, least_side)
        return np.atleast_3d(pixels), size, str(image)
    pixels = checked_pixels(image, label := f"Image {number}", channel_axis)
    return pixels, (pixels.shape[0], pixels.shape[1]), label


def checked_pixels(image: Any, label: str = "The image", channel_axis: int | None = None) -> np.ndarray:
    """Return a view of shape (height, width, channels).

    With no `channel_axis` there are one or three channels: a fourth, or the second of two, is opacity, and is left out.
    """
    pixels = np.asarray(image)
    if pixels.dtype.kind not in "biuf":
        hint = " read_image reads a file." if is_path(image) else ""
        given = f"{type(image).__name__} of {pixels.dtype}"
        raise TypeError(f"{label} must be an array of real numbers, not {given}.{hint}")
    if channel_axis is not None:
        if pixels.ndim != 3 or channel_axis not in range(-3, 3):
            wanted = f"two axes of pixels with channels along axis {channel_axis}"
            raise ValueError(f"{label} has shape {pixels.shape}, not {wanted}.")
        pixels = pixels if channel_axis in (2, -1) else np.moveaxis(pixels, channel_axis, 2)
    elif pixels.ndim == 2:
        pixels = pixels[..., None]
    elif pixels.ndim == 3 and pixels.shape[2] <= 4:
        pixels = pixels[..., : 3 if pixels.shape[2] >= 3 else 1]
    else:
        hint = " In hog and HOG, channel_axis allows other channels." * (pixels.ndim == 3)
        wanted = "(height, width) or (height, width, 1 to 4 channels)"
        raise ValueError(f"{label} has shape {pixels.shape}, not {wanted}.{hint}")
    if not pixels.size:
        raise ValueError(f"{label} has shape {np.shape(image)}, which is too small to hold a pixel.")
    _limits.PIXELS.check(pixels.shape[0] * pixels.shape[1], label)
    return pixels


def unit_of(pixels: np.ndarray) -> float:
    """Return the factor that puts uint8 or uint16 pixels on the scale from 0 to 1, or 1 for others."""
    return 1.0 / (256**pixels.itemsize - 1) if pixels.dtype.char in "BH" else 1.0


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


def colour_planes(pixels: np.ndarray, label: str) -> np.ndarray:
    """Return `checked_pixels` as float32 of shape (channels, height, width), from 0 to 1 as `within_white` says."""
    _limits.check_memory(4 * (pixels.size + pixels[..., 0].size), f"Describing {label}")
    planes, white = within_white(pixels.transpose(2, 0, 1), label)
    planes = planes.astype(np.float32, order="C")
    planes /= white
    return planes


def brightness(pixels: np.ndarray) -> np.ndarray:
    """Return `checked_pixels` as a new grey float32 image in C order, in the same unit."""
    if pixels.shape[2] == 1:
        return pixels[..., 0].astype(np.float32, order="C")
    grey = np.zeros(pixels.shape[:2], np.float32)
    for channel, weight in enumerate(LUMA):
        grey += np.multiply(pixels[..., channel], weight, dtype=np.float32)
    return grey


def grey_levels(image: Any, label: str) -> np.ndarray:
    """Return an array's `brightness`, stretched to run from 0 to 1. A flat image is all 0."""
    pixels = checked_pixels(image, label)
    _limits.check_memory(8 * pixels.size, f"Turning {label} grey")
    if pixels.itemsize > 2:  # Wide types are stretched first, since float32 may not hold their range or their digits.
        pixels = _stretched(pixels.astype(np.result_type(pixels.dtype, np.float32)), label)
    return _stretched(brightness(pixels), label)


def _stretched(pixels: np.ndarray, label: str) -> np.ndarray:
    low, high = float(pixels.min()), float(pixels.max())
    if not high - low <= float(np.finfo(pixels.dtype).max):
        raise ValueError(f"{label} has pixels that are NaN, infinite or too large.")
    pixels -= low
    if high > low:
        pixels /= high - low
    return pixels
