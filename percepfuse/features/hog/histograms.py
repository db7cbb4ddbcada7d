"""Histograms of oriented gradients (HOG) of one image."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ...images.pixels import checked_pixels
from ..glyphs import glyph_picture, half_turn_bins, line_picture
from .cells import extractor_for


def hog(
    image: ArrayLike,
    orientations: int = 9,
    pixels_per_cell: int | tuple[int, int] = (8, 8),
    cells_per_block: int | tuple[int, int] = (3, 3),
    block_norm: str = "L2-Hys",
    visualize: bool = False,
    transform_sqrt: bool = False,
    feature_vector: bool = True,
    *,
    channel_axis: int | None = None,
    variant: str = "dalal",
    n_threads: int | None = None,
) -> Any:
    """Return an image's histograms of oriented gradients.

    The default variant has the arguments, layout and values of ``skimage.feature.hog``. Felzenszwalb's gives 31 values
    for every cell: 18 signed directions, 9 unsigned ones and 4 sums. It shares each vote between the two nearest
    directions and the four nearest cells, and so keeps more of the image.

    Parameters
    ----------
    image : array-like of shape (height, width) or (height, width, channels)
        Of any real type. Each pixel votes with the channel whose gradient is strongest there. Pixels past the last
        whole cell do not vote. Felzenszwalb's variant reads uint8 and uint16 as running from 0 to 1.
    orientations : int, default=9
        The number of bins in half a turn, up to 360. Felzenszwalb's variant has ``3 * orientations + 4`` values.
    pixels_per_cell : (int, int) or int, default=(8, 8)
        A cell's height and width.
    cells_per_block : (int, int) or int, default=(3, 3)
        The rows and columns of cells that are normalised together. Only for Dalal's variant.
    block_norm : {"L2-Hys", "L2", "L1", "L1-sqrt"}, default="L2-Hys"
        Only for Dalal's variant.
    visualize : bool, default=False
        Also return a picture of the histograms.
    transform_sqrt : bool, default=False
        Take the square root of each pixel first. A negative pixel keeps its sign.
    feature_vector : bool, default=True
        Flatten the features.
    channel_axis : int, optional
        The axis of the channels, all of which vote. By default a third axis is grey or RGB, and any opacity after
        that is not used.
    variant : {"dalal", "felzenszwalb"}, default="dalal"
    n_threads : int, optional
        By default, all that are allowed, if the image is large. It does not change the result.

    Returns
    -------
    features : ndarray, float32
        Before flattening, of shape (rows of blocks, columns of blocks, *cells_per_block, orientations) for Dalal's
        variant, and (rows of cells, columns of cells, 31) for Felzenszwalb's.
    picture : ndarray of shape (height, width), float32
        Only if `visualize` is set. For Dalal's variant it is scikit-image's, and shows the votes before normalising.

    Raises
    ------
    ValueError
        If the image is smaller than one block, or a gradient is NaN or infinite.

    Examples
    --------
    >>> image = np.random.default_rng(0).random((64, 48))
    >>> hog(image, cells_per_block=(2, 2), feature_vector=False).shape
    (7, 5, 2, 2, 9)
    >>> hog(image, variant="felzenszwalb", feature_vector=False).shape
    (8, 6, 31)
    """
    extractor = extractor_for(variant, orientations, pixels_per_cell, cells_per_block, block_norm or "")
    pixels = checked_pixels(image, channel_axis=channel_axis)[None]
    cells = extractor.features(pixels, transform_sqrt, n_threads)[0]
    features = cells.reshape(-1) if feature_vector else cells
    if not visualize:
        return features
    height, width = pixels.shape[1:3]
    if extractor.is_felzenszwalb:
        picture = glyph_picture(cells, extractor.cell)
        return features, np.pad(picture, [(0, height - picture.shape[0]), (0, width - picture.shape[1])])
    means = extractor_for(variant, orientations, extractor.cell, 1, None).features(pixels, transform_sqrt, n_threads)
    return features, line_picture(means[0, :, :, 0, 0], extractor.cell, (height, width))


def mirror_hog(cells: ArrayLike) -> np.ndarray:
    """Return Felzenszwalb's features of ``image[:, ::-1]``, given those of `image`.

    They are exact, but for rounding, if the image's width is a multiple of the cell's.

    Parameters
    ----------
    cells : array-like of shape (..., rows, columns, 31)

    Returns
    -------
    ndarray of the same shape

    Examples
    --------
    >>> image = np.random.default_rng(0).random((16, 24))
    >>> cells, mirrored = (hog(x, variant="felzenszwalb", feature_vector=False) for x in (image, image[:, ::-1]))
    >>> np.allclose(mirror_hog(cells), mirrored, atol=1e-5)
    True
    """
    cells = np.asarray(cells)
    n = half_turn_bins(cells)
    order = np.r_[(n - np.arange(2 * n)) % (2 * n), 2 * n + -np.arange(n) % n, 3 * n + np.array([1, 0, 3, 2])]
    return np.take(cells[..., ::-1, :], order, axis=-1)
