"""Strips of pictures that run from low to high."""

import numpy as np

from .._messages import number
from ..explanation.result import Explanation
from .canvas import GAP, LARGEST, LINE, Canvas, check_rows
from .style import MUTED, WIDTH, Figure, label, literal


def plot_strips(explanation: Explanation, rows: slice = slice(None)) -> Figure:
    """Draw each strip of an `Explanation` from low to high, with the real mean images and the values beneath.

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
    real = explanation.real
    left, depth = (0.0, down) if real is None else (LINE, 2 * down + GAP)
    step = depth + 2.4 * LINE
    canvas = Canvas(left + total, len(strips) * step - 0.4 * LINE)
    for row, k in enumerate(strips):
        top, lefts = row * step, left + (across + GAP) * np.arange(n_steps)
        canvas.write(label(explanation.names[k], 28, explanation.names), left, top, "left", weight="bold")
        weak = "mostly noise" if explanation.unreliable[k] else ""
        note = "; ".join(filter(None, [weak, explanation.notes[k]]))
        canvas.write(label(note, round(14 * (total - 2.2))), left + total, top, "right", color=MUTED)
        lines = {"drawn": explanation.in_colour(k)}
        if real is not None and not np.isnan(real[k]).any():
            lines["real"] = real[k]
        for line, (name, pictures) in enumerate(lines.items()):
            y = top + LINE + line * (down + GAP)
            if real is not None:
                canvas.write(name, left / 2, y + (down - LINE) / 2, color=MUTED, rotation=90)
            for x, picture in zip(lefts, pictures, strict=True):
                canvas.show(picture, x, y, across, down)
        for x, text in zip(lefts, _ticks(explanation.values[k]), strict=True):
            canvas.write(text, x + across / 2, y + down, color=MUTED)
    return literal(canvas.figure)


def _ticks(values: np.ndarray) -> list[str]:
    """Evenly spaced values, with the digits that tell them apart."""
    step = abs(values[1] - values[0])
    if 1e-4 < step < 1e7 and abs(values).max() < 1e7:
        return [number(value, f",.{max(0, -int(np.floor(np.log10(step / 2))))}f") for value in values]
    return [number(value, ".4g") for value in values]
