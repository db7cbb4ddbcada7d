"""Pictures of histograms of oriented gradients: in each cell, a stroke along the edge that each bin stands for."""

from functools import lru_cache

import numpy as np
from numpy.typing import ArrayLike

from .._limits import check_memory
from .._validation import check_choice
from .hog.cells import VARIANTS, pair


def glyph_picture(cells: ArrayLike, size: int | tuple[int, int] = 16, *, variant: str = "felzenszwalb") -> np.ndarray:
    """Draw HOG features as white strokes on black.

    A stroke runs across the gradient, and so along the edge. Negative values, as in weights or atoms, are left out.

    Parameters
    ----------
    cells : array-like
        What ``hog(..., feature_vector=False)`` gives, or a stack of them: of shape (..., rows, columns, 31) for
        Felzenszwalb's variant, and (..., rows, columns, block rows, block columns, bins) for Dalal's. There, a cell
        shows its mean over the blocks that hold it.
    size : int or (int, int), default=16
        The height and width of a cell in the picture.
    variant : {"felzenszwalb", "dalal"}, default="felzenszwalb"

    Returns
    -------
    ndarray of shape (..., cell rows * height, cell columns * width), float32
        From 0 to 1, which is each picture's strongest stroke.

    Examples
    --------
    >>> from percepfuse import hog
    >>> glyph_picture(hog(np.eye(32), feature_vector=False, variant="felzenszwalb"), 10).shape
    (40, 40)
    """
    check_choice(variant, "variant", *VARIANTS)
    height, width = pair(size, "size")
    values = np.asarray(cells, np.float32)
    if not np.isfinite(values).all():
        raise ValueError("The features hold NaN or infinity.")
    strengths = _cell_means(values) if variant == "dalal" else _unsigned(values)
    *stack, rows, columns, bins = strengths.shape
    check_memory(12 * height * width * (strengths.size // bins + 3 * bins), "Drawing the glyphs")
    strongest = strengths.max(axis=(-3, -2, -1), keepdims=True, initial=np.finfo(np.float32).tiny)
    # Shared votes light up a bin's neighbours too, and squaring dims those again.
    strengths = (strengths / strongest) ** (1 if variant == "dalal" else 2)
    tiles = np.zeros((*stack, rows, columns, height, width), np.float32)
    # The brightest stroke wins where they cross. Their sum would make a dot in every cell, and dim the rest.
    for b, stroke in enumerate(_strokes(bins, height, width, 0.5 if variant == "dalal" else 0.0)):
        np.maximum(tiles, strengths[..., b, None, None] * stroke, out=tiles)
    return tiles.swapaxes(-3, -2).reshape(*stack, rows * height, columns * width)


def _unsigned(cells: np.ndarray) -> np.ndarray:
    """The mean of a direction's unsigned value and its two signed ones, which are clipped less often."""
    bins = half_turn_bins(cells)
    return np.maximum(cells[..., : 3 * bins], 0).reshape(*cells.shape[:-1], 3, bins).mean(axis=-2)


def half_turn_bins(cells: np.ndarray) -> int:
    """Return the number of unsigned bins of Felzenszwalb's features, or raise ValueError if they are none."""
    if cells.ndim < 3 or cells.shape[-1] < 7 or cells.shape[-1] % 3 != 1:
        raise ValueError(f"Expected features of shape (..., rows, columns, 31), not {cells.shape}.")
    return (cells.shape[-1] - 4) // 3


def _cell_means(blocks: np.ndarray) -> np.ndarray:
    if blocks.ndim < 5 or not all(blocks.shape[-5:]):
        raise ValueError(f"Expected features of shape (..., rows, columns, 3, 3, 9) or the like, not {blocks.shape}.")
    *stack, rows, columns, down, across, bins = blocks.shape
    sums = np.zeros((*stack, rows + down - 1, columns + across - 1, bins), np.float32)
    counts = np.zeros((*sums.shape[-3:-1], 1), np.float32)
    for i, j in np.ndindex(down, across):
        sums[..., i : i + rows, j : j + columns, :] += np.maximum(blocks[..., i, j, :], 0)
        counts[i : i + rows, j : j + columns] += 1
    return sums / counts


@lru_cache(maxsize=8)
def _strokes(bins: int, height: int, width: int, offset: float) -> np.ndarray:
    """Smooth strokes of shape (bins, height, width), for gradients at `offset`, ``offset + 1``, ... bins from x."""
    angles = np.pi * (np.arange(bins)[:, None, None] + offset) / bins
    y, x = np.arange(height)[:, None] - (height - 1) / 2, np.arange(width) - (width - 1) / 2
    side = min(height, width)
    across = np.abs(x * np.cos(angles) + y * np.sin(angles))
    strokes = np.clip(1 + side / 48 - across, 0, 1) * np.clip(side / 2 - np.hypot(x, y), 0, 1)
    return (strokes / np.maximum(strokes.max(axis=(1, 2), keepdims=True), 1e-9)).astype(np.float32)


def line_picture(means: np.ndarray, cell: tuple[int, int], shape: tuple[int, int]) -> np.ndarray:
    """Return scikit-image's picture, of this shape: the sum of a plain line for each of means[row, column, bin]."""
    rows, columns, bins = means.shape
    radius = min(cell) // 2 - 1
    angles = np.pi * (np.arange(bins) + 0.5) / bins
    # The ends are truncated in the picture's coordinates, where rounding differs from cell to cell.
    centres = [np.arange(n) * side + side // 2 for n, side in zip((rows, columns), cell, strict=True)]
    picture = np.zeros((shape[0] + 2, shape[1] + 2), np.float32)  # Lines of one-pixel cells stick out.
    for b, angle in enumerate(angles):
        reaches = (-radius * np.cos(angle), radius * np.sin(angle))
        (ys, y_kinds), (xs, x_kinds) = map(_ends, centres, reaches)
        for i, j in np.ndindex(len(ys), len(xs)):
            down, across = np.flatnonzero(y_kinds == i), np.flatnonzero(x_kinds == j)
            dy, dx = _line(ys[i], xs[j])
            at = centres[0][down, None, None] + dy, centres[1][across, None] + dx
            picture[at] += means[down[:, None], across, b, None]
    return picture[: shape[0], : shape[1]].copy()


def _ends(centres: np.ndarray, reach: float) -> tuple[np.ndarray, np.ndarray]:
    """The distinct pairs of a line's ends, relative to its centre, and which pair each centre has."""
    ends = (centres[:, None] + np.array([reach, -reach])).astype(np.int64) - centres[:, None]
    kinds, which = np.unique(ends, axis=0, return_inverse=True)
    return kinds, which.ravel()


def _line(ys: np.ndarray, xs: np.ndarray) -> list[np.ndarray]:
    """The rows and columns of Bresenham's line from (ys[0], xs[0]) to (ys[1], xs[1])."""
    n = max(abs(ys[1] - ys[0]), abs(xs[1] - xs[0]))
    steps = np.arange(n + 1)
    return [a + np.sign(b - a) * ((2 * abs(b - a) * steps + n) // max(2 * n, 1)) for a, b in (ys, xs)]
