"""Noticing that a file has another shape than the one it is read in, and naming the option that reads it."""

from __future__ import annotations

import re
from collections import Counter
from typing import TYPE_CHECKING

import numpy as np

from ..._messages import listing, warn
from ..._optional import require
from ...exceptions import IdWarning
from ...names import name_key
from .grid import cell_text, quoted
from .keys import count_distinct
from .labels import MOST_LEVELS, are_answers
from .roles import is_recorded, is_survey, names_attribute, names_rater, names_thing
from .sheet import Sheet

if TYPE_CHECKING:
    import pandas as pd

_TIME = re.compile(r"\d{1,4}[-/.] ?\d\d?[-/.] ?\d{1,4}\D{1,6}\d\d?[:.]\d\d")


def refuse_labels(sheet: Sheet, columns: list[int]) -> None:
    """Raise if a column of text is worded like a scale, has some of the `labels`, or is one of many alike."""
    grid, reader = sheet.grid, sheet.reader
    columns = [j for j in columns if not is_recorded(grid, j) and j not in grid.ordered]
    texts = {j: grid.keys(j).texts for j in columns if reader[j].is_text}
    few = {
        j: sorted(filter(reader.codes.is_text, own.to_pylist())) for j, own in texts.items() if len(own) <= MOST_LEVELS
    }
    uses = Counter(text for own in few.values() for text in own)
    alike = [j for j, own in few.items() if sum(uses[text] >= 3 for text in own) >= 3]
    n_numbers = sum(not reader[j].is_text and not np.isnan(reader[j].values).all() for j in columns)
    for j, own in few.items():
        is_scale = are_answers(own) and (len(own) > 2 or uses[own[0]] > 1)  # and so no question about consent
        is_listed = sum(name_key(text) in reader.codes.labels for text in own) > 1
        if is_scale or is_listed or (j in alike and len(alike) >= n_numbers):
            raise ValueError(
                f"{grid.source}: column {grid.names[j]!r} holds answers in words: {quoted(own)}. "
                "List them all in order with `labels`, or `exclude` the column."
            )


def refuse_survey(sheet: Sheet, ids: list[int], ratings: list[int]) -> None:
    """Raise if the rows seem to be a survey's raters, and nothing says that these are the items."""
    grid = sheet.grid
    if sheet.options.id is not None or any(names_thing(grid.names[j]) for j in ids):
        return
    if sheet.raters is None and not sheet.attribute:
        is_timed = is_survey(grid) or _TIME.match(cell_text(grid.columns[0][0].as_py()))
        by_rater = len(ratings) > (2 if is_timed else 4) and (is_timed or any(names_rater(grid.names[j]) for j in ids))
        by_rater = by_rater and (bool(grid.questions) or _are_single(sheet, ratings))
    else:
        by_rater = len(ratings) > 2 and bool(sheet.raters) and grid.keys(*sheet.raters or ()).all_differ
    if by_rater or (ids and _TIME.match(grid.keys(ids[0]).texts[0].as_py())):
        raise ValueError(
            f"{grid.source} seems to have a row for each rater. If its columns are the items, read it with "
            "`items_in_columns`. Otherwise name the column that identifies a row with `id`."
        )


def refuse_numbered_ratings(sheet: Sheet, ids: list[int], ratings: list[int]) -> None:
    """Raise if a long file's own numbering of its rows was taken for the ids, so that no id is seen to repeat."""
    grid = sheet.grid
    if sheet.options.id is not None or sheet.raters is not None or sheet.attribute or len(ratings) > 2:
        return
    if any(sheet.reader[j].is_text or names_thing(grid.names[j]) for j in ids):
        return
    if ids and not grid.keys(*ids).all_differ:
        return
    for j in sheet.free:
        by_rater = names_rater(grid.names[j]) and _are_single(sheet, ratings)
        by_attribute = names_attribute(grid.names[j]) and sheet.reader[j].is_text
        if (by_rater or by_attribute) and 1 < grid.keys(j).count <= len(grid.rows) / 3:
            raise ValueError(
                f"{grid.source} seems to have a row for each rating. Name the column {grid.names[j]!r} with "
                f"`{'rater' if by_rater else 'attribute'}`. If each row is an item, name its column with `id`."
            )


def refuse_unlike_files(sheet: Sheet, ratings: pd.DataFrame) -> None:
    """Raise if no two of a folder's files have a column of ratings in common."""
    files = sheet.grid.files
    if files is None or files[0] == files[-1] or ratings.shape[1] < 2:
        return
    if all(len(set(files[cells.notna().to_numpy()])) < 2 for _, cells in ratings.items()):
        raise ValueError(
            f"{sheet.grid.source}: no two files share a column of ratings: {quoted(list(ratings))}. If each is one "
            "participant's, give these columns one name. If each is a study, name the files one by one."
        )


def _are_single(sheet: Sheet, ratings: list[int]) -> bool:
    """Whether most columns could be one rater's answers. Those have at most one decimal, and means have more."""
    tenths = (10 * sheet.reader[j].values for j in ratings)
    return 2 * sum(not (np.abs(own - np.rint(own)) > 1e-6).any() for own in tenths) > len(ratings)


def check_repeats(sheet: Sheet, ratings: pd.DataFrame, items: np.ndarray, kept: np.ndarray) -> None:
    """In a file without raters, warn of a few repeated ids, and raise if there are many. Exact copies do not count.

    `items` are the codes of the rows' ids.
    """
    grid, ids = sheet.grid, ratings.index
    keys = require("pandas").DataFrame({0: items, 1: grid.keys(*sheet.attribute).codes})
    if not (again := keys.duplicated().to_numpy() & kept).any():
        return
    for k, (_, cells) in enumerate(ratings.items(), 2):
        keys = keys.join(cells.reset_index(drop=True).rename(k))
    named = [grid.keys(j).codes for j in sheet.free if names_attribute(grid.names[j]) and sheet.reader[j].is_text]
    is_long = any(count_distinct(items, keys[1].to_numpy(), own) == len(ids) for own in named)
    if not is_long and 5 * (again & ~keys.duplicated().to_numpy()).sum() <= kept.sum():
        repeated = ids[again].unique()
        names = listing(map(repr, repeated), len(repeated))
        warn(f"{grid.source} has several rows for {names}; they are averaged. If they differ, add to `id`.", IdWarning)
        return
    second = int(again.argmax())
    first = int((keys[[0, 1]] == keys.loc[second, [0, 1]]).all(axis="columns").to_numpy().argmax())
    rater, attribute = (
        next((f" (perhaps {grid.names[j]!r})" for j in sheet.free if fits(grid.names[j])), "")
        for fits in (names_rater, names_attribute)
    )
    raise ValueError(
        f"{grid.source}: ids repeat in column {ids.name!r}: {ids[second]!r} is in rows {grid.rows[first]} and "
        f"{grid.rows[second]}. If each rater has a row, name the raters' column with `rater`{rater}, or give it an "
        f"empty list. If each attribute has one, name their column with `attribute`{attribute}. "
        "Otherwise name the columns that tell the items apart with `id`."
    )


def refuse_hidden_attribute(sheet: Sheet, ratings: pd.DataFrame, items: np.ndarray, columns: list[int]) -> None:
    """In a file with raters, raise if a column seems to say what was rated, so that averaging would mix attributes."""
    grid, raters = sheet.grid, sheet.grid.keys(*sheet.raters or ()).codes
    rated = np.flatnonzero(ratings.notna().any(axis="columns"))

    def distinct(*codes: np.ndarray) -> int:
        return count_distinct(*(own[rated] for own in codes))

    n_items, n_pairs = distinct(items), distinct(items, raters)
    for j in columns:
        named, is_text = names_attribute(grid.names[j]), sheet.reader[j].is_text
        if named or (is_text and grid.names[j] not in ratings):
            cells = grid.keys(j).codes
            crosses_items = distinct(items, cells) >= max(1.5 * n_items, 2 * distinct(cells), 1)
            separates = distinct(items, raters, cells) >= max(0.9 * len(rated), 1.5 * n_pairs)
            separates &= is_text or distinct(items, raters, cells) == len(rated)
            if crosses_items and (separates or (named and is_text and ratings.shape[1] <= 2)):
                values = quoted(sorted(set(grid.text(j)) - {""}), limit=4)
                raise ValueError(
                    f"{grid.source}: each item has ratings under several values of {grid.names[j]!r}: "
                    f"{values}. If those are what was rated, name the column with "
                    "`attribute`. If they are part of the item, add it to `id`. To average over them, `exclude` it."
                )
