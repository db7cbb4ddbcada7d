"""Images beside their features and what is rebuilt from them."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from .._messages import number
from ..images.collections import listed
from ..inversion.base import Inverter
from ..inversion.hog_base import HogInverter
from ..inversion.views import Views
from .canvas import GAP, LARGEST, LINE, Canvas, check_rows
from .style import MUTED, Figure, label, literal


def plot_inversions(inverter: Inverter, images: Iterable[Any], names: Sequence[str] | None = None) -> Figure:
    """Draw each image beside its features and what is rebuilt from them, with the NCC.

    Parameters
    ----------
    inverter : fitted inverter
    images : stack, or iterable of arrays or paths
        Up to 50, of any sizes. They are scaled as the training images were.
    names : sequence of str, optional
        A heading for each.

    Returns
    -------
    matplotlib.figure.Figure
    """
    pictures = listed(images)
    check_rows(len(pictures), "images")
    if names is not None and len(names) != len(pictures):
        raise ValueError(f"There are {len(pictures)} images, but {len(names)} names.")
    return plot_views([Views.of(inverter, image) for image in pictures], names, isinstance(inverter, HogInverter))


def plot_views(views: Sequence[Views], names: Sequence[str] | None, hog: bool) -> Figure:
    """Draw what `plot_inversions` does, from views already made."""
    n_columns = 1 if len(views) < 4 else 2
    across = LARGEST if n_columns == 1 else 1.3
    aspects = [min(len(view.original) / view.original.shape[1], 1.5) for view in views]
    downs = across * np.maximum.reduceat(aspects, range(0, len(views), n_columns))
    wide, tops = 3 * across + 2 * GAP, np.cumsum([0, *(downs + 1.3 * LINE)])
    canvas = Canvas(n_columns * (wide + LINE) - LINE, tops[-1] + 0.7 * LINE)
    for k, view in enumerate(views):
        left, top, down = k % n_columns * (wide + LINE), tops[k // n_columns], downs[k // n_columns]
        if names is not None:
            canvas.write(label(names[k], 36, names), left, top, "left")
        canvas.write(f"NCC {number(view.ncc, '.2f')}", left + wide, top, "right", color=MUTED)
        parts = {"original": view.original, "HOG" if hog else "feature maps": view.features, "rebuilt": view.rebuilt}
        for i, (heading, picture) in enumerate(parts.items()):
            canvas.show(picture, left + i * (across + GAP), top + LINE, across, down)
            if k + n_columns >= len(views):
                canvas.write(heading, left + i * (across + GAP) + across / 2, top + LINE + down, color=MUTED)
    return literal(canvas.figure)
