"""Files with raters in rows and items in columns, as online surveys export them."""

from __future__ import annotations

import re

import numpy as np

from ..._messages import warn
from ..._optional import require
from ...exceptions import LeftOutWarning
from .grid import quoted, tidy
from .roles import RECORDED, counts_rows, is_recorded, names_code, names_rater
from .rows import Rows, spread
from .shapes import refuse_labels
from .sheet import Sheet

# How the grids of Google Forms and of Qualtrics, and MTurk, head a column.
_HEADINGS = ("{attribute} [{item}]", "{attribute} - {item}", "{item} - {attribute}", "Answer.{item}")


def read_survey(sheet: Sheet) -> Rows:
    """Read each column as an item, or as an item and an attribute, as its heading says."""
    grid, options, pandas = sheet.grid, sheet.options, require("pandas")
    columns = sheet.free if options.columns is None else grid.find_all(options.columns)
    roles = {j: role for j in columns if options.columns is None and (role := _why_no_item(sheet, j))}
    refuse_labels(sheet, columns)
    parts = _parts_of_headings(sheet, [j for j in columns if j not in roles])
    if options.columns is None and len(parts) > 3:
        tops = {j: np.fmax.reduce(sheet.reader.checked(j)) for j in parts}
        if np.nanquantile(list(tops.values()), 0.75, method="lower") <= 11:
            roles |= {j: "off the scale" for j in parts if np.fmin.reduce(sheet.reader.checked(j)) > 15}
        if off := [grid.names[j] for j in parts if j in roles]:  # such as the raters' ages
            warn(f"{grid.source}: left out, as wholly off the items' scale: {quoted(off)}.", LeftOutWarning)
    roles |= {j: "no item's heading" for j in columns if j not in parts and j not in roles}
    parts = {j: part for j, part in parts.items() if j not in roles}

    n_rows, name = len(grid.rows), options.value or options.attribute
    blocks = grid.text(sheet.attribute[0]) if sheet.attribute else [name or sheet.name] * n_rows
    if "" in blocks:
        raise ValueError(f"{grid.source}: {grid.place(blocks.index(''))} does not say which attribute it rates.")
    attributes = [[part["attribute"]] * n_rows if "attribute" in part else blocks for part in parts.values()]
    if name and not sheet.attribute and len({own[0] for own in attributes}) == 1:
        attributes = [blocks] * len(parts)
    raters = grid.keys(*sheet.raters).ranks() if sheet.raters else np.arange(n_rows)
    items = pandas.Index([part["item"] for part in parts.values()], name="item").repeat(n_rows)
    long = pandas.DataFrame({"": np.concatenate([sheet.reader.checked(j) for j in parts])}, items)
    by_name = {grid.names[j]: role for j, role in sorted(roles.items())}
    rows = Rows(long, [""], by_name, np.tile(raters, len(parts)), ("the column names",))
    return spread(rows, np.array(attributes, object).ravel())


def _why_no_item(sheet: Sheet, column: int) -> str | None:
    """An item may be called "count" or "judge", so a name alone does not make a column something else."""
    grid, numbers = sheet.grid, sheet.reader[column]
    if numbers.is_text or column in grid.unnamed:
        return "text" if numbers.is_text else "no name"
    if is_recorded(grid, column) and (grid.questions or not grid.names[column].isalpha()):
        return RECORDED
    if numbers.stray is None and np.isnan(numbers.values).all():
        return "empty"
    named = names_rater(grid.names[column]) or names_code(grid.names[column])
    differ = len(set(grid.text(column))) == len(grid.rows)
    is_id = (named and (column == 0 or differ)) or (counts_rows(numbers) and len(grid.rows) > 11)
    return "identifier" if is_id else None


def _parts_of_headings(sheet: Sheet, columns: list[int]) -> dict[int, dict[str, str]]:
    """Split the headings by the caller's pattern, or else by the usual one that finds the most items."""
    grid, pattern = sheet.grid, sheet.options.items_in_columns
    if isinstance(pattern, str) and not pattern.count("{item}") == 1 >= pattern.count("{attribute}"):
        raise ValueError(f"`items_in_columns` takes a pattern such as '{{item}}_{{attribute}}', not {pattern!r}.")
    names = {j: grid.names[j].removesuffix(f" (column {j + 1})") for j in columns}
    questions = {j: tidy(grid.questions[j]) for j in columns if j < len(grid.questions)}
    found = [
        _split(headings, own)
        for own in ([pattern] if isinstance(pattern, str) else _HEADINGS)
        for headings in (names, questions)
    ]
    if not isinstance(pattern, str):
        bare = {j: name.removeprefix("Answer.") for j, name in names.items()}
        joined = (_split(bare, own) for own in ("{item}_{attribute}", "{attribute}_{item}"))
        found = [parts for parts in joined if _is_crossed(parts) and not questions] or found
    best = max(found, key=lambda parts: len({part["item"] for part in parts.values()}))
    if not isinstance(pattern, str) and 2 * len(best) <= len(columns):
        are_numbered = questions and 2 * sum(bool(re.fullmatch(r"Q(ID)?\d+", n)) for n in names.values()) > len(names)
        best = _split(questions if are_numbered else names, "{item}")
    if not best:
        fitting = f" headed like {pattern!r}" if isinstance(pattern, str) else ""
        raise ValueError(
            f"{grid.source} has no column of numbers{fitting} among {quoted(grid.names)}. "
            "If the answers are words, list them in order with `labels`."
        )
    return best


def _is_crossed(parts: dict[int, dict[str, str]]) -> bool:
    """Whether each of a few attributes is rated for each item. Otherwise the mark is only part of the items' names."""
    n_items, n_attributes = (len({part[name] for part in parts.values()}) for name in ("item", "attribute"))
    are_named = not any(part["attribute"][:1].isdigit() for part in parts.values())  # unlike the end of cat_1.jpg
    return are_named and n_items > n_attributes > 1 and n_items * n_attributes == len(parts)


def _split(headings: dict[int, str], pattern: str) -> dict[int, dict[str, str]]:
    """The item takes as much of a heading as it can, unless it comes after a question, which may hold anything."""
    own = re.escape(pattern).replace(r"\{item\}", "(?P<item>.+)")
    own = own.replace(r"\{attribute\}", "(?P<attribute>.+)" if " " in pattern else "(?P<attribute>.+?)")
    matches = {j: match for j, text in headings.items() if (match := re.fullmatch(own, text, re.DOTALL))}
    return {j: {part: text.strip() for part, text in match.groupdict().items()} for j, match in matches.items()}
