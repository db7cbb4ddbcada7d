"""Choosing the columns that identify a table's items, and checking the ids."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from ..._ids import Candidate, likeliest_id
from ...names import JOINT
from .cells import NumberReader
from .grid import Grid
from .header import HEAD_COLUMNS
from .roles import counts_rows, names_code, names_item, names_rater


@dataclass(frozen=True)
class Ids:
    """The id of each row, and where it came from."""

    labels: list[str]
    columns: tuple[int, ...]
    name: str
    numbered: bool  # the labels only count the rows


def find_ids(reader: NumberReader, id: str | Sequence[str] | None, raters: Sequence[int] = ()) -> Ids:
    """Read the ids from the named columns, or from the likeliest one. They may repeat only if there are raters."""
    grid = reader.grid
    columns = _guess(reader, raters) if id is None else find_columns(grid, id)
    if not columns:
        if raters:
            raise ValueError(f"{grid.source}: name the column that holds the items with `id`.")
        return Ids(list(map(str, range(1, len(grid.rows) + 1))), (), "id", numbered=True)
    if set(columns) & set(raters):
        raise ValueError(f"{grid.source}: `id` and `rater` must name different columns.")

    labels = join_columns(grid, columns)
    name = JOINT.join("id" if column in grid.unnamed else grid.names[column] for column in columns)
    if not raters and (grid.n_distinct(columns[0]) if len(columns) == 1 else len(set(labels))) < len(labels):
        raise ValueError(_describe_repeats(grid, labels, name))
    numbered = id is None and columns[0] in grid.unnamed and counts_rows(reader[columns[0]])
    return Ids(labels, tuple(columns), name, numbered)


def find_columns(grid: Grid, names: str | Sequence[str]) -> list[int]:
    """Return the positions of one named column or of several."""
    return [grid.find(name) for name in ([names] if isinstance(names, str | int) else names)]


def join_columns(grid: Grid, columns: Sequence[int]) -> list[str]:
    """Return one label for each row from the text of some columns, of which at least one must be filled."""
    parts = [grid.text(column) for column in columns]
    labels = parts[0] if len(parts) == 1 else list(map(JOINT.join, zip(*parts, strict=True)))
    if (empty := JOINT * (len(parts) - 1)) in labels:
        names = " and ".join(repr(grid.names[column]) for column in columns)
        row = grid.rows[labels.index(empty)]
        raise ValueError(f"{grid.source}: row {row} has nothing in column {names}. Fill it in or delete the row.")
    return labels


def _guess(reader: NumberReader, raters: Sequence[int]) -> list[int]:
    """Return the likeliest column of ids in a list, which is empty if there is none."""
    grid = reader.grid
    n_rows = len(grid.rows)
    free = [j for j in range(len(grid.names)) if j not in raters and (j < HEAD_COLUMNS or j == len(grid.names) - 1)]
    cells = {j: grid.text(j) for j in free if reader[j].is_text or j == free[0] or _names_id(grid, j)}
    filled = {j: n_rows - text.count("") for j, text in cells.items()}
    cells = {j: text for j, text in cells.items() if 2 * filled[j] > n_rows}
    share = {j: (grid.n_distinct(j) - (filled[j] < n_rows)) / filled[j] for j in cells}  # of distinct cells

    counters = [j for j in cells if counts_rows(reader[j])]
    words = [j for j in cells if reader[j].is_text or (reader[j].stray is not None and _names_id(grid, j))]
    codes = [
        j for j in cells if j not in words + counters and _holds_codes(reader, j, cells[j], share[j], j == free[0])
    ]
    if raters:  # every id repeats, so only the names and the order of the columns can decide
        named = [j for j in words + codes if names_item(grid.names[j])]
        return (named + [j for j in words if not names_rater(grid.names[j])] + codes)[:1]

    first = next((j for j in free if j not in counters and not names_rater(grid.names[j])), None)
    purpose = {j: _named_for(grid.names[j]) for j in cells}
    best = likeliest_id(
        [Candidate(j, "text", share[j], purpose[j], last_resort=j == first) for j in words]
        + [Candidate(j, "codes", share[j], purpose[j]) for j in codes]
        + [Candidate(j, "row numbers", share[j], purpose[j]) for j in counters if _names_id(grid, j)]
    )
    return [] if best is None else [best]


def _named_for(name: str) -> Literal["items", "raters"] | None:
    return "items" if names_item(name) else "raters" if names_rater(name) else None


def _names_id(grid: Grid, column: int) -> bool:
    """Whether a column's header suggests ids of items or of raters. pandas and R save their index with no name."""
    is_saved_index = column == 0 and column in grid.unnamed and grid.has_header
    return is_saved_index or _named_for(grid.names[column]) is not None


def _holds_codes(reader: NumberReader, column: int, cells: list[str], share: float, first: bool) -> bool:
    """Whether a column without words holds ids and not ratings."""
    if names_code(reader.grid.names[column]):
        return True
    if share < 1 or not all(cell.isdigit() or cell.lower() in reader.missing.words for cell in cells):
        return False
    padded = any(len(cell) > 1 and cell.startswith("0") for cell in cells)
    # No rating scale has more steps than the 101 from 0 to 100, so a longer run of distinct whole numbers is ids.
    return _names_id(reader.grid, column) or (first and (padded or len(cells) > 101))


def _describe_repeats(grid: Grid, labels: list[str], name: str) -> str:
    counts = Counter(labels)
    label = next(label for label, count in counts.items() if count > 1)
    first, second, *_ = (row for row, other in zip(grid.rows, labels, strict=True) if other == label)
    likely = next((f" (perhaps {column!r})" for column in grid.names if names_rater(column)), "")
    return (
        f"{grid.source}: ids repeat in column {name!r}: {label!r} is in rows {first} and {second}. "
        f"If each rater has a row, name the raters' column with `rater`{likely}. "
        "Otherwise name the columns that tell the items apart with `id`, or remove the repeats."
    )
