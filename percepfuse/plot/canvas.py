"""Rows of pictures with lines of text between them."""

from typing import Any

import numpy as np

from .style import TEXT, new_figure

_MOST_ROWS = 50
GAP = 0.04  # inches between pictures
LINE = 0.24  # inches for a line of text
_MARGIN = 0.1
LARGEST = 2.0  # inches a side


class Canvas:
    """One pair of axes, in inches from the top left, for all the pictures: that draws far faster than one for each."""

    def __init__(self, width: float, height: float) -> None:
        self.figure = new_figure(height + 2 * _MARGIN, width + 2 * _MARGIN)
        self.figure.set_layout_engine("none")
        limits: dict[str, Any] = {"xlim": (-_MARGIN, width + _MARGIN), "ylim": (height + _MARGIN, -_MARGIN)}
        self.axes = self.figure.add_axes((0, 0, 1, 1), **limits)
        self.axes.set_axis_off()

    def show(self, pixels: np.ndarray, left: float, top: float, width: float, height: float) -> None:
        """Draw a grey or RGB picture, from 0 to 1, as large as fits in the middle of a box."""
        scale = min(width / pixels.shape[1], height / pixels.shape[0])
        x, y = left + (width - scale * pixels.shape[1]) / 2, top + (height - scale * pixels.shape[0]) / 2
        extent = (x, x + scale * pixels.shape[1], y + scale * pixels.shape[0], y)
        self.axes.imshow(pixels, extent=extent, cmap="gray", vmin=0, vmax=1, interpolation="lanczos", aspect="auto")

    def write(self, text: str, x: float, top: float, align: str = "center", **look: Any) -> None:
        """Write a line of text."""
        self.axes.text(x, top + LINE / 2, text, ha=align, va="center", **TEXT | look)


def check_rows(count: int, things: str) -> None:
    if not 1 <= count <= _MOST_ROWS:
        raise ValueError(f"A figure holds 1 to {_MOST_ROWS} {things}, not {count:,}. Draw some at a time.")
