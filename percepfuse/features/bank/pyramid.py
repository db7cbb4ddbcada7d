"""An image as a pyramid of cells that hold HOG and colour, and the responses of linear detectors on it."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ... import _kernels
from ..._kernels import _bank, _features
from ..._scaling import row_chunks
from ...images.pixels import LUMA, Shape, colour_planes, read_pixels
from ..hog.cells import extractor_for

CELL = 8  # pixels
HOG_CHANNELS, CHANNELS = 31, 34  # the last three are brightness, blueness and redness (Y, Cb, Cr)
_YCBCR = np.array([LUMA, [-0.168736, -0.331264, 0.5], [0.5, -0.418688, -0.081312]], np.float32)
_WIDEST = 8.0  # A longer strip is squeezed to this shape.
_PRODUCTS_A_CALL = 1 << 30  # under 100 ms, so that Ctrl-C works


def read_planes(number: int, image: Any, least_cells: float) -> tuple[np.ndarray, Shape]:
    """Return an image's one or three float32 planes from 0 to 1, and its full height and width.

    A large file may be reduced. Opacity in an array is ignored.
    """
    pixels, size, label = read_pixels(number, image, math.ceil(CELL * least_cells))
    return colour_planes(pixels, label), size


def level_shapes(size: Shape, side: int, scales: Sequence[float]) -> list[Shape]:
    """Each level's rows and columns of cells, such that `side` cells are `scale` times the root of the area."""
    stretch = math.sqrt(min(max(size[1] / size[0], 1 / _WIDEST), _WIDEST))
    return [(max(1, round(side / scale / stretch)), max(1, round(side / scale * stretch))) for scale in scales]


def cell_pyramid(planes: np.ndarray, shapes: Sequence[Shape]) -> list[np.ndarray]:
    """Return float32 cells of shape (rows, columns, CHANNELS) for each shape. The first must be the finest."""
    hog = extractor_for("felzenszwalb", 9, CELL, 1, None).kernel
    return _features.cell_pyramid(_kernels.instruction_set, hog, planes, _YCBCR, shapes)


def pack(detectors: np.ndarray) -> np.ndarray:
    """Lay out detectors of shape (n, side, side, channels) for `respond`."""
    n_groups = -(-len(detectors) // _bank.GROUP)
    packed = _bank.zeros((n_groups, *detectors.shape[1:], _bank.GROUP))
    for group, first in zip(packed, range(0, len(detectors), _bank.GROUP), strict=True):
        members = detectors[first : first + _bank.GROUP]
        group[..., : len(members)] = np.moveaxis(members, 0, -1)
    return packed


def margins(shape: Shape, side: int, overhang: int) -> Shape:
    """The rows and columns by which a window may pass each edge: `overhang`, or more if it would not fit."""
    return max(overhang, (side - shape[0] + 1) // 2), max(overhang, (side - shape[1] + 1) // 2)


def respond(cells: np.ndarray, mean: np.ndarray, packed: np.ndarray, n: int, overhang: int) -> np.ndarray:
    """Return the responses of `n` packed detectors to the cells less their `mean`. Beyond the image, that is 0.

    The shape is (rows, columns, `n` or a few more). Position (i, j) is the window that starts at cell (i, j) less
    the `margins`.
    """
    side, (height, width, channels) = packed.shape[1], cells.shape
    top, left = margins((height, width), side, overhang)
    if top or left:
        padded = np.zeros((height + 2 * top, width + 2 * left, channels), np.float32)
        np.subtract(cells, mean, out=padded[top : top + height, left : left + width])
    else:
        padded = np.subtract(cells, mean, order="C")
    rows, columns = padded.shape[0] - side + 1, padded.shape[1] - side + 1
    responses = np.empty((rows, columns, n + -n % _bank.STEP), np.float32)
    for band in row_chunks(rows, columns * packed.size, _PRODUCTS_A_CALL):
        _bank.respond(_kernels.instruction_set, padded[band.start : band.stop + side - 1], packed, responses[band])
    return responses


def pool(responses: np.ndarray, grids: Sequence[int]) -> np.ndarray:
    """Return the greatest responses, of shape (bins, channels), in the bins of each square grid, row by row."""
    return _bank.pool(_kernels.instruction_set, responses, np.array(grids, np.intp))
