"""The cells of a table as every file format hands them over: named columns, not yet interpreted."""

from __future__ import annotations

import difflib
import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._optional import require
from ..names import name_key

# A spreadsheet runs a CSV cell that starts like this, unless an apostrophe comes first.
FORMULA = re.compile(r"[\s']*[=+\-@]")


@dataclass(frozen=True)
class Grid:
    """The rows below a table's header."""

    source: str  # the file, and the sheet, as messages name them
    names: list[str]  # distinct under name_key
    columns: list[Any]  # Arrow arrays of text or of numbers
    rows: np.ndarray  # the row of the file that each row came from, counted from 1
    unnamed: frozenset[int] = frozenset()  # columns whose header cell was empty
    coded: frozenset[int] = frozenset()  # columns that the file declares to hold category codes
    typed: frozenset[int] = frozenset()  # columns of text in which the file stored fractions as numbers
    separator: str | None = None  # of a text file

    @property
    def has_header(self) -> bool:
        """Whether any column has a name."""
        return len(self.unnamed) < len(self.names)

    def find(self, name: str) -> int:
        """Return the position of a column, ignoring letter case and outer spaces."""
        keys = [name_key(known) for known in self.names]
        key = name_key(name)
        if key in keys:
            return keys.index(key)
        close = [k for k in keys if k.startswith(f"{key} (column ")] or difflib.get_close_matches(key, keys)
        if close:
            hint = f"Did you mean {listing([self.names[keys.index(k)] for k in close], ' or ')}?"
        else:
            hint = f"Its columns are {listing(self.names)}."
        raise ValueError(f"{self.source} has no column {name!r}. {hint}")

    def text(self, column: int) -> list[str]:
        """Return a column's cells as text, with '' for an empty cell."""
        cells = self.columns[column]
        if require("pyarrow").types.is_floating(cells.type):
            return [cell_text(value) for value in cells.to_pylist()]
        return [tidy(value or "") for value in cells.cast("large_string").to_pylist()]

    def cell(self, column: int, row: int) -> str:
        """Name a cell and its value, for a message."""
        value = cell_text(self.columns[column][row].as_py())
        return f"{self.source}: column {self.names[column]!r}, row {self.rows[row]}, holds {value[:60]!r}"

    def keep(self, mask: np.ndarray) -> Grid:
        """Return the grid with only the rows in a boolean mask."""
        if mask.all():
            return self
        chosen = require("pyarrow").array(mask)
        return replace(self, columns=[cells.filter(chosen) for cells in self.columns], rows=self.rows[mask])


def make_grid(source: str, header: Sequence[str], columns: list[Any], rows: np.ndarray, **details: Any) -> Grid:
    """Build a grid, naming by their position the columns whose header cell is empty or repeated."""
    header = [tidy(name) for name in header] + [""] * (len(columns) - len(header))
    counts = Counter(map(name_key, header))
    names = [
        f"column {place}" if not name else name if counts[name_key(name)] == 1 else f"{name} (column {place})"
        for place, name in enumerate(header, 1)
    ]
    return Grid(source, names, columns, rows, frozenset(j for j, name in enumerate(header) if not name), **details)


def text_columns(rows: Sequence[Sequence[str]], width: int) -> list[Any]:
    """Turn rows of any length into ``width`` Arrow columns."""
    pa = require("pyarrow")
    return [pa.array([row[j] if j < len(row) else "" for row in rows], pa.string()) for j in range(width)]


def cell_text(value: object) -> str:
    """Write a typed cell as a spreadsheet shows it."""
    if value is None or value != value:
        return ""
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return str(value)


def tidy(text: str) -> str:
    """Drop from an id or a name what is no part of it: padding, and the apostrophe that guards a formula."""
    text = text.strip().strip("\0\ufeff")
    if text.startswith("'") and FORMULA.match(text):
        text = text[1:].lstrip()
    return unicodedata.normalize("NFC", text)


def listing(names: Sequence[str], joint: str = ", ", limit: int = 12) -> str:
    """Quote the first few names, for a message."""
    more = f" and {len(names) - limit} more" if len(names) > limit else ""
    return joint.join(map(repr, names[:limit])) + more
