"""Finding the columns that identify a table's items."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ..._ids import Candidate, Holds, ranked_ids
from ..._optional import require
from ...names import JOINT
from .cells import NumberReader
from .grid import Grid
from .header import HEAD_COLUMNS
from .keys import Keys, count_distinct
from .roles import counts_rows, is_recorded, names_code, names_item, names_rater, names_thing


def guess_ids(reader: NumberReader, free: Sequence[int], groups: Sequence[int] | None = None) -> list[int]:
    """Return those `free` columns that may hold the ids, likeliest first. An id may recur in each of the `groups`."""
    grid = reader.grid
    free = [j for j in (*free[:HEAD_COLUMNS], *free[HEAD_COLUMNS:][-1:]) if not is_recorded(grid, j)]
    reader.read_ahead(free)
    keys = {j: grid.keys(j) for j in free if reader[j].is_text or j == free[0] or _names_id(grid, j)}
    filled = {j: len(grid.rows) - np.count_nonzero(own.blank) for j, own in keys.items()}
    share = {j: (keys[j].count - int(keys[j].blank.any())) / filled[j] for j in keys if 2 * filled[j] > len(grid.rows)}
    named = {j for j in share if names_item(grid.names[j]) or (j == 0 and grid.indexed and j not in grid.unnamed)}

    holds: dict[int, Holds] = {}
    for j in share:
        if reader[j].is_text or (reader[j].stray is not None and _names_id(grid, j)):
            holds[j] = "text"
        elif counts_rows(reader[j]):
            holds |= {j: "row numbers"} if _names_id(grid, j) else {}
        elif _holds_codes(reader, j, share[j], j == free[0]):
            holds[j] = "codes"
    if groups is not None:  # An item's id changes from one of a rater's rows to the next, and recurs among raters.
        who = grid.keys(*groups)
        pairs = {j: count_distinct(who.codes, keys[j].codes) for j in holds if not names_rater(grid.names[j])}
        fixed = {j for j in pairs if pairs[j] == who.count}
        fixed -= {j for j in fixed if names_thing(grid.names[j]) and keys[j].count == 1}  # a study of one item
        # A number that goes with many different words is their order, and a few texts that recur are blocks.
        words = [keys[j] for j in pairs if holds[j] == "text" and names_thing(grid.names[j])]
        poor = fixed | {j for j in pairs if holds[j] != "text" and not all(_tells(keys[j], own) for own in words)}
        blocks = {j for j in pairs if keys[j].count < 5 and 2 * pairs[j] < filled[j]}
        likely = [j for j in pairs if j in named or j not in fixed | blocks]
        return sorted(likely, key=lambda j: (j in poor, share[j] == 1, j not in named, -pairs[j]))[:1]

    # Each lab numbers its own list, so a serial number is worth no more than a row number, whatever gaps it has.
    has_things = any(holds[j] == "text" and share[j] > 0.5 and names_thing(grid.names[j]) for j in holds)
    for j in [j for j in holds if holds[j] == "codes" and j in named and not names_thing(grid.names[j])]:
        if has_things or (share[j] == 1 and np.fmax.reduce(reader[j].values) <= 2 * len(grid.rows)):
            holds[j] = "row numbers"
    first = next((j for j in free if holds.get(j) != "row numbers" and not names_rater(grid.names[j])), None)
    ranked = ranked_ids(
        Candidate(j, kind, share[j], j in named, names_rater(grid.names[j]), last_resort=j == first and kind == "text")
        for j, kind in holds.items()
    )
    return ranked[:1] + [j for j in ranked[1:] if not is_numbering(reader, [j])]


def is_numbering(reader: NumberReader, ids: Sequence[int]) -> bool:
    """Whether some ids only count the rows: there are none, or they are an unnamed column that does so."""
    return all(j in reader.grid.unnamed and counts_rows(reader[j]) for j in ids)


def id_name(grid: Grid, columns: Sequence[int]) -> str:
    """Return the name of the ids that some columns give."""
    return JOINT.join("id" if column in grid.unnamed else grid.names[column] for column in columns)


def _tells(numbers: Keys, words: Keys) -> bool:
    """Whether most numbers go with just one word."""
    return count_distinct(numbers.codes, words.codes) < 1.5 * numbers.count


def _names_id(grid: Grid, column: int) -> bool:
    """Whether a column's header suggests ids of items or of raters. pandas and R save their index with no name."""
    is_saved_index = column == 0 and (grid.indexed or (column in grid.unnamed and grid.has_header))
    return is_saved_index or names_item(grid.names[column]) or names_rater(grid.names[column])


def _holds_codes(reader: NumberReader, column: int, share: float, first: bool) -> bool:
    """Whether a column without words holds ids and not ratings."""
    if names_code(reader.grid.names[column]):
        return True
    texts, pc = reader.grid.keys(column).texts, require("pyarrow.compute")
    if share < 1 or not (first or _names_id(reader.grid, column)):
        return False
    others = texts.filter(pc.invert(pc.match_substring_regex(texts, r"^\p{Nd}+(\.0)?$")))
    if not all(reader.codes.is_missing(text.as_py()) for text in others):
        return False
    # No rating scale has more steps than the 101 from 0 to 100, so a longer run of distinct whole numbers is ids.
    if _names_id(reader.grid, column) or len(reader.grid.rows) > 101:
        return True
    return pc.any(pc.match_substring_regex(texts, r"^0\p{Nd}")).as_py()  # padded with zeros
