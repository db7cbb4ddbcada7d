"""Rows of grey pictures: images beside their features and reconstructions, and strips from low to high."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from ..inversion.base import Inverter
from ..inversion.explanation import Explanation
from ..inversion.hog_base import HogInverter
from ..inversion.images import listed
from ..inversion.views import Views
from .style import MUTED, TEXT, WIDTH, Figure, label, literal, new_figure, number

MOST_ROWS = 50
_GAP = 0.04  # inches between pictures
_LINE = 0.24  # inches for a line of text
_MARGIN = 0.1
_LARGEST = 2.0  # inches a side


class _Page:
    """One pair of axes, in inches from the top left, for all the pictures: that draws far faster than one for each."""

    def __init__(self, width: float, height: float) -> None:
        self.figure = new_figure(height + 2 * _MARGIN, width + 2 * _MARGIN)
        self.figure.set_layout_engine("none")
        limits: dict[str, Any] = {"xlim": (-_MARGIN, width + _MARGIN), "ylim": (height + _MARGIN, -_MARGIN)}
        self.axes = self.figure.add_axes((0, 0, 1, 1), **limits)
        self.axes.set_axis_off()

    def show(
        self,
        pixels: np.ndarray,
        left: float,
        top: float,
        width: float,
        height: float,
        black: float = 0,
        white: float = 1,
    ) -> None:
        """Draw a picture as large as fits, in the middle of a box."""
        scale = min(width / pixels.shape[1], height / pixels.shape[0])
        x, y = left + (width - scale * pixels.shape[1]) / 2, top + (height - scale * pixels.shape[0]) / 2
        extent = (x, x + scale * pixels.shape[1], y + scale * pixels.shape[0], y)
        self.axes.imshow(
            pixels, extent=extent, cmap="gray", vmin=black, vmax=white, interpolation="lanczos", aspect="auto"
        )

    def write(self, text: str, x: float, top: float, align: str = "center", **look: Any) -> None:
        """Write a line of text."""
        self.axes.text(x, top + _LINE / 2, text, ha=align, va="center", **TEXT | look)


def plot_strips(explanation: Explanation, rows: slice = slice(None)) -> Figure:
    """Draw each strip of an `Explanation` from low to high, with its values beneath.

    Expected pictures are faint, so the contrast is raised, by the same amount all along a strip.

    Parameters
    ----------
    explanation : Explanation
    rows : slice, optional
        Which strips. A figure holds up to 50.

    Returns
    -------
    matplotlib.figure.Figure
    """
    strips = range(len(explanation.names))[rows]
    _check_rows(len(strips), "strips")
    n_steps, height, width = explanation.pictures.shape[1:]
    across = min(max(WIDTH / n_steps, 0.8), _LARGEST * min(1, width / height))
    down, total = across * height / width, max(n_steps * (across + _GAP) - _GAP, WIDTH * 0.75)
    step = down + 2.4 * _LINE
    page = _Page(total, len(strips) * step - 0.4 * _LINE)
    for row, k in enumerate(strips):
        top, values = row * step, explanation.values[k]
        page.write(label(explanation.names[k], 28, explanation.names), 0, top, "left", weight="bold")
        weak = "mostly noise" if explanation.unreliable[k] else ""
        note = "; ".join(filter(None, [weak, explanation.notes[k]]))
        page.write(label(note, round(14 * (total - 2.2))), total, top, "right", color=MUTED)
        levels = _levels(explanation.pictures[k])
        for i, (picture, text) in enumerate(zip(explanation.pictures[k], _ticks(values), strict=True)):
            page.show(picture, i * (across + _GAP), top + _LINE, across, down, *levels)
            page.write(text, i * (across + _GAP) + across / 2, top + _LINE + down, color=MUTED)
    return literal(page.figure)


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
    _check_rows(len(pictures), "images")
    if names is not None and len(names) != len(pictures):
        raise ValueError(f"There are {len(pictures)} images, but {len(names)} names.")
    return plot_views([Views.of(inverter, image) for image in pictures], names, isinstance(inverter, HogInverter))


def plot_views(views: Sequence[Views], names: Sequence[str] | None, hog: bool) -> Figure:
    """Draw what `plot_inversions` does, from views already made."""
    n_columns = 1 if len(views) < 4 else 2
    across = _LARGEST if n_columns == 1 else 1.3
    aspects = [min(len(view.original) / view.original.shape[1], 1.5) for view in views]
    downs = across * np.maximum.reduceat(aspects, range(0, len(views), n_columns))
    wide, tops = 3 * across + 2 * _GAP, np.cumsum([0, *(downs + 1.3 * _LINE)])
    page = _Page(n_columns * (wide + _LINE) - _LINE, tops[-1] + 0.7 * _LINE)
    for k, view in enumerate(views):
        left, top, down = k % n_columns * (wide + _LINE), tops[k // n_columns], downs[k // n_columns]
        if names is not None:
            page.write(label(names[k], 36, names), left, top, "left")
        page.write(f"NCC {number(view.ncc, '.2f')}", left + wide, top, "right", color=MUTED)
        parts = {"original": view.original, "HOG" if hog else "feature maps": view.features, "rebuilt": view.rebuilt}
        for i, (heading, picture) in enumerate(parts.items()):
            page.show(picture, left + i * (across + _GAP), top + _LINE, across, down)
            if k + n_columns >= len(views):
                page.write(heading, left + i * (across + _GAP) + across / 2, top + _LINE + down, color=MUTED)
    return literal(page.figure)


def _check_rows(count: int, things: str) -> None:
    if not 1 <= count <= MOST_ROWS:
        raise ValueError(f"A figure holds 1 to {MOST_ROWS} {things}, not {count:,}. Draw some at a time.")


def _levels(strip: np.ndarray) -> tuple[float, float]:
    """The greys to show as black and as white: the strip's own darkest and lightest, unless it is nearly flat."""
    low, high = float(strip.min()), float(strip.max())
    room = max(0.05 - (high - low) / 2, 0)
    return max(low - room, 0), min(high + room, 1)


def _ticks(values: np.ndarray) -> list[str]:
    """Evenly spaced values, with the digits that tell them apart."""
    step = abs(values[1] - values[0])
    if 1e-4 < step < 1e7 and abs(values).max() < 1e7:
        return [number(value, f",.{max(0, -int(np.floor(np.log10(step / 2))))}f") for value in values]
    return [number(value, ".4g") for value in values]
