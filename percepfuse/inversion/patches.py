"""Cutting maps and images into overlapping patches, and blending patches of pixels back into images.

A patch is `side` cells a side. Patches start at every cell from ``side // 2`` before the first, so that those at a
border hang over it, and a map of any size has some.
"""

from collections.abc import Callable

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft

from .._scaling import row_chunks

_PIXELS_AT_ONCE = 1 << 21  # of patches


def feature_patches(maps: np.ndarray, side: int) -> np.ndarray:
    """Return a view of shape (n, rows, columns, side, side, channels). Past the border there are zeros."""
    margin = (side // 2, side // 2)
    padded = np.pad(maps, ((0, 0), margin, margin, (0, 0)))
    return sliding_window_view(padded, (1, side, side, maps.shape[3]))[:, :, :, 0, 0]


def pixel_patches(images: np.ndarray, side: int, cell: int) -> np.ndarray:
    """Return a view of shape (n, rows, columns, side * cell, side * cell). Past the border the image is mirrored."""
    margin = (side // 2 * cell, side // 2 * cell)
    padded = np.pad(images, ((0, 0), margin, margin), "symmetric")
    return sliding_window_view(padded, (1, side * cell, side * cell))[:, ::cell, ::cell, 0]


def blend(windows: np.ndarray, cell: int, paint: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
    """Paint `feature_patches`, and return the slopes down and across, as an array of shape (2, n, height, width).

    `paint` turns flat patches of features into flat patches of pixels. HOG says nothing of a patch's brightness, so
    averaging the pixels would lose all shading wider than a patch. Their slopes are averaged instead, under a
    Gaussian window. The slope between two pixels is stored at the first of them.
    """
    n, rows, columns, side = windows.shape[:4]
    width = side * cell
    on_pixels, between = _gaussian(width, width / 4), np.pad(_gaussian(width - 1, width / 4), (0, 1))
    tapers = (between, on_pixels), (on_pixels, between)
    slopes = np.zeros((2, n, rows + side - 1, cell, columns + side - 1, cell), np.float32)
    for some in row_chunks(n, rows * columns * width**2, _PIXELS_AT_ONCE):
        for band in row_chunks(rows, columns * width**2, _PIXELS_AT_ONCE):
            part = windows[some, band]
            pixels = paint(part.reshape(-1, part[0, 0, 0].size)).ravel()
            for axis, step in enumerate((width, 1)):
                steps = np.zeros_like(pixels)
                np.subtract(pixels[step:], pixels[:-step], out=steps[:-step])
                steps.reshape(-1, width, width)[...] *= np.outer(*tapers[axis])
                _add_patches(slopes[axis, some, band.start :], steps.reshape(*part.shape[:3], side, cell, side, cell))
    slopes = slopes.reshape(2, n, (rows + side - 1) * cell, -1)
    for sums, (down, across) in zip(slopes, tapers, strict=True):
        sums /= np.outer(_cover(down, rows, cell), _cover(across, columns, cell))
    inner = slice(side // 2 * cell, -(side // 2) * cell)
    return slopes[:, :, inner, inner]


def integrate(slopes: np.ndarray, reach: float, workers: int = 1) -> np.ndarray:
    """Return the images I, of mean 0, that minimise |∇I - slopes|² + |I / reach|², by the cosine transform."""
    down, across = slopes[0, :, :-1], slopes[1, :, :, :-1]
    sources = np.zeros(slopes.shape[1:], np.float32)
    sources[:, 1:] += down
    sources[:, :-1] -= down
    sources[:, :, 1:] += across
    sources[:, :, :-1] -= across
    tall, wide = _curvatures(slopes.shape[2]), _curvatures(slopes.shape[3])
    spectra = fft.dctn(sources, axes=(1, 2), overwrite_x=True, workers=workers)
    spectra /= tall[:, None] + (wide + np.float32(reach**-2))
    spectra[:, 0, 0] = 0
    return fft.idctn(spectra, axes=(1, 2), overwrite_x=True, workers=workers)


def _curvatures(length: int) -> np.ndarray:
    """The eigenvalue of minus the second difference for each cosine."""
    return (2 * np.sin(np.pi / 2 * np.arange(length) / length)).astype(np.float32) ** 2


def _add_patches(cells: np.ndarray, patches: np.ndarray) -> None:
    """Add (n, rows, columns, side, cell, side, cell) patches to the top left of (n, rows, cell, columns, cell)."""
    _, rows, columns, side = patches.shape[:4]
    for i, j in np.ndindex(side, side):
        cells[:, i : i + rows, :, j : j + columns] += patches[:, :, :, i, :, j].swapaxes(2, 3)


def _gaussian(length: int, deviation: float) -> np.ndarray:
    return np.exp(-0.5 * ((np.arange(length) - (length - 1) / 2) / deviation) ** 2).astype(np.float32)


def _cover(window: np.ndarray, count: int, cell: int) -> np.ndarray:
    """The sum of `count` copies of a window, a cell apart; 1 where none reaches."""
    total = np.zeros((count - 1 + len(window) // cell, cell), np.float32)
    for i, part in enumerate(window.reshape(-1, cell)):
        total[i : i + count] += part
    return np.where(total > 0, total, np.float32(1)).ravel()
