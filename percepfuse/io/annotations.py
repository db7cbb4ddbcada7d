"""Tables of what images truly show: labels, or boxes around their objects. The first column names the image."""

from pathlib import Path

import numpy as np

from ._reader.cells import Codes
from ._reader.formats import read_grid
from ._reader.grid import Grid

CORNERS = ("x0", "y0", "x1", "y1")
_LABEL_COLUMNS = ("label", "class", "category")


def read_labels(path: Path) -> dict[str, str]:
    """Return each image's label, from the column named label, class or category, or else the second of two."""
    grid = read_grid(path, Codes())
    columns = grid.find_all(_LABEL_COLUMNS, strict=False) or [1] * (len(grid.names) == 2)
    if not columns or not columns[0]:
        raise ValueError(f"{grid.source} needs a first column of image names, and another that is named label.")
    labels: dict[str, str] = {}
    for row, (image, label) in enumerate(zip(grid.text(0), grid.text(columns[0]), strict=True)):
        if image and not Codes().is_missing(label) and labels.setdefault(image, label) != label:
            raise ValueError(f"{grid.cell(columns[0], row)}, but {image} already has the label {labels[image]!r}.")
    return labels


def read_boxes(path: Path) -> dict[str, np.ndarray]:
    """Return each image's boxes (m, 4), from a row for each box with x0, y0, x1 and y1 in pixels."""
    grid = read_grid(path, Codes())
    columns = grid.find_all(CORNERS)
    boxes: dict[str, list[list[float]]] = {}
    for row, image in enumerate(grid.text(0)):
        if any(grid.text(column)[row] for column in columns):
            x0, y0, x1, y1 = box = [_number(grid, column, row) for column in columns]
            if not (x0 < x1 and y0 < y1):
                raise ValueError(f"{grid.source}: the box in {grid.place(row)} needs x0 below x1, and y0 below y1.")
            boxes.setdefault(image, []).append(box)
    if not boxes:
        raise ValueError(f"{grid.source} holds no box.")
    return {image: np.array(rows) for image, rows in boxes.items()}


def _number(grid: Grid, column: int, row: int) -> float:
    try:
        value = float(grid.text(column)[row].replace(",", "."))
    except ValueError:
        value = np.nan
    if not np.isfinite(value):
        raise ValueError(f"{grid.cell(column, row)}, which is not a number of pixels.")
    return value
