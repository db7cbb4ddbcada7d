"""One study's cells, and the parts that the caller's options give to their columns."""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from ..._messages import warn
from ...exceptions import ReadingWarning
from .cells import Codes, NumberReader
from .folders import is_many, participants_files, stack, study_name
from .formats import read_grid
from .grid import Grid, make_grid
from .ids import guess_ids
from .labels import Labels
from .roles import CATEGORIES, MOST_CATEGORIES, why_not_a_rating

Names = str | Sequence[str] | None


@dataclass(frozen=True)
class Options:
    """The options of `read_table`, which describes them."""

    id: Names = None
    rater: Names = None
    sheet: str | int | None = None
    columns: Names = None
    missing: str | float | Iterable[str | float] | None = None
    encoding: str | None = None
    separator: str | None = None
    attribute: str | None = None
    value: str | None = None
    items_in_columns: bool | str | None = False
    labels: Labels | None = None
    exclude: Names = None
    sd: Any = None  # this and those below are options of `read_study` alone
    n: Any = None
    categories: Names = None
    is_wave: bool = False


class Sheet:
    """An opened file, or folder of files. `raters` is None unless its rows are single raters' ratings."""

    def __init__(self, path: str | os.PathLike[str], options: Options) -> None:
        self.name, self.options = study_name(path := Path(path)), options
        codes = Codes(options.missing, options.labels)
        read = partial(
            read_grid, codes=codes, sheet=options.sheet, encoding=options.encoding, separator=options.separator
        )
        if many := is_many(path):
            files, others = participants_files(path)
            grid = stack(path, {file: read(file) for file in files}, others)
        else:
            grid = read(path)
        if len(grid.rows) < (1 if options.items_in_columns or options.is_wave else 2):
            raise ValueError(f"{grid.source} has {'only one row' if len(grid.rows) else 'no rows'} of data.")
        if len(grid.unnamed) == len(grid.names) - many:
            grid = self._named(grid, codes)
        self.grid, self.reader = grid, NumberReader(grid, codes)
        file_column = [len(grid.names) - 1] * many
        self.raters = (file_column or None) if options.rater is None else grid.find_all(options.rater)
        self.attribute = grid.find_all(options.attribute, strict=not options.items_in_columns)
        spoken_for = {*file_column, *(self.raters or ()), *self.attribute, *grid.find_all(options.exclude)}
        self.free = [j for j in range(len(grid.names)) if j not in spoken_for]

    def _named(self, grid: Grid, codes: Codes) -> Grid:
        """Name the columns of a table in which no header was found."""
        if self.options.items_in_columns and grid.files is None:  # its items are called by numbers
            names = [grid.text(j)[0] for j in range(len(grid.names))]
            return make_grid(grid.source, names, [cells[1:] for cells in grid.columns], grid.rows[1:])
        if len(grid.rows) < 3 or not NumberReader(grid, codes)[0].is_text:
            raise ValueError(f"{grid.source} has no row of column names above its numbers. Add one.")
        # Under a name such as "column 2", two lists of different ratings would pass for one attribute.
        ratings = [self.name] if len(grid.unnamed) == 2 else [f"{self.name} {k}" for k in range(1, len(grid.unnamed))]
        warn(f"{grid.source} has no row of column names, so its ratings are named after the file.", ReadingWarning)
        return replace(grid, names=["item id", *ratings, *grid.names[len(grid.unnamed) :]], unnamed=frozenset())

    def category_names(self) -> list[str]:
        """Return the names of the columns of text that this file alone shows to be categories."""
        texts = [j for j in self.free if self.reader[j].is_text]
        return [self.grid.names[j] for j in texts if why_not_a_rating(self.reader, j, self.grid.keys()) == CATEGORIES]

    @property
    def known_categories(self) -> list[int]:
        """The columns of text that are categories in other files, though this one may be too short to show it."""
        named = self.grid.find_all(self.options.categories, strict=False)
        return [j for j in named if self.reader[j].is_text and self.grid.keys(j).count <= MOST_CATEGORIES]

    @cached_property
    def possible_ids(self) -> list[list[int]]:
        """The sets of columns that may identify an item, likeliest first."""
        if self.options.items_in_columns:
            return []
        if self.options.id is not None:
            return [columns] if (columns := self.grid.find_all(self.options.id)) else []
        named = self.options.value or self.options.columns
        wanted = [j for j in self.grid.find_all(named, strict=False) if not self.reader[j].is_text]
        groups = None if self.raters is None and not self.attribute else [*(self.raters or ()), *self.attribute]
        return [[j] for j in guess_ids(self.reader, [j for j in self.free if j not in wanted], groups)]
