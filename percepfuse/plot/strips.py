"""Strips of pictures that run from low to high."""

import numpy as np

from .._messages import number
from ..explanation.result import Explanation
from .canvas import GAP, LARGEST, LINE, Canvas, check_rows
from .style import MUTED, WIDTH, Figure, label, literal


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
    check_rows(len(strips), "strips")
    n_steps, height, width = explanation.pictures.shape[1:]
    across = min(max(WIDTH / n_steps, 0.8), LARGEST * min(1, width / height))
    down, total = across * height / width, max(n_steps * (across + GAP) - GAP, WIDTH * 0.75)
    step = down + 2.4 * LINE
    canvas = Canvas(total, len(strips) * step - 0.4 * LINE)
    for row, k in enumerate(strips):
        top, values = row * step, explanation.values[k]
        canvas.write(label(explanation.names[k], 28, explanation.names), 0, top, "left", weight="bold")
        weak = "mostly noise" if explanation.unreliable[k] else ""
        note = "; ".join(filter(None, [weak, explanation.notes[k]]))
        canvas.write(label(note, round(14 * (total - 2.2))), total, top, "right", color=MUTED)
        levels = _levels(explanation.pictures[k])
        for i, (picture, text) in enumerate(zip(explanation.pictures[k], _ticks(values), strict=True)):
            canvas.show(picture, i * (across + GAP), top + LINE, across, down, *levels)
            canvas.write(text, i * (across + GAP) + across / 2, top + LINE + down, color=MUTED)
    return literal(canvas.figure)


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
