"""Plots of HOG features."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..features.glyphs import glyph_picture
from ..images.pixels import grey_levels
from .style import WIDTH, Figure, new_figure, panels

_PICTURE_PIXELS = 768  # along the longer side


def plot_glyphs(cells: ArrayLike, image: Any = None) -> Figure:
    """Draw one image's HOG features as strokes along its edges.

    Parameters
    ----------
    cells : array-like
        What ``hog(image, feature_vector=False)`` gives, in either variant.
    image : array-like, optional
        Shown in grey beside the features.

    Examples
    --------
    >>> from percepfuse import hog
    >>> len(plot_glyphs(hog(np.eye(32), feature_vector=False), np.eye(32)).axes)
    2
    """
    cells = np.asarray(cells)
    if cells.ndim not in (3, 5) or not cells.size:
        raise ValueError(f"Expected one image's features from hog(..., feature_vector=False), not shape {cells.shape}.")
    size = int(np.clip(_PICTURE_PIXELS // max(cells.shape[:2]), 7, 32))
    pictures = [glyph_picture(cells, size, variant="felzenszwalb" if cells.ndim == 3 else "dalal")]
    if image is not None:
        pictures.insert(0, grey_levels(image, "The image"))
    aspect = float(np.clip(pictures[0].shape[0] / pictures[0].shape[1], 0.2, 3))
    side = min(WIDTH / len(pictures), WIDTH / aspect)
    figure = new_figure(side * aspect, side * len(pictures))
    for axes, picture in zip(panels(figure, len(pictures), len(pictures)), pictures, strict=True):
        axes.imshow(picture, cmap="gray", vmin=0, vmax=1, interpolation="antialiased")
        axes.set_axis_off()
    return figure
