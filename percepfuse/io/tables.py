"""Reading rating tables as researchers save them."""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

import numpy as np

from .._messages import warn
from .._optional import require
from ..exceptions import LeftOutWarning
from ..fusion.study import Study
from ._reader.cells import Missing, NumberReader
from ._reader.formats import read_grid
from ._reader.grid import quoted
from ._reader.ids import Ids, find_columns, find_ids
from ._reader.roles import why_not_a_rating

if TYPE_CHECKING:
    import pandas as pd


def read_table(
    path: str | os.PathLike[str],
    *,
    id: str | Sequence[str] | None = None,
    rater: str | Sequence[str] | None = None,
    sheet: str | int | None = None,
    columns: str | Sequence[str] | None = None,
    missing: str | float | Iterable[str | float] | None = None,
) -> pd.DataFrame:
    """Read a table of ratings from a CSV, TSV, Excel, SPSS or Parquet file.

    The separator, the decimal mark and the header row are worked out from the file. Column names are matched
    ignoring letter case and outer spaces.

    Parameters
    ----------
    path : str or path-like
        The file. Text must be UTF-8.
    id : str or sequence of str, optional
        The column that identifies an item, or several, whose values are joined with ``" | "``. By default the
        likeliest column. The rows are numbered from 1 if there is none, or with ``id=[]``.
    rater : str or sequence of str, optional
        The column of raters, in a file with one row for each rater and item. Ratings are averaged over raters.
    sheet : str or int, optional
        The name of an Excel sheet, or its position from 0. Needed only if several sheets hold data.
    columns : str or sequence of str, optional
        The columns to return, in this order and spelling. By default every column of numbers; those that seem to be
        row numbers, counts or SDs are then listed in ``attrs["not_ratings"]``, and `fuse` leaves them out.
    missing : str, float or a sequence of them, optional
        Codes for a missing value, such as -99, beyond blank, ``NA``, ``N/A``, ``NaN``, ``null``, ``.`` and ``#N/A``.

    Returns
    -------
    DataFrame of shape (n_items, n_columns)
        float64 values with NaN where one is missing, indexed by item id as text.

    Raises
    ------
    ValueError
        If the file is damaged or ambiguous, or a column of numbers holds text or infinity; or if it has over
        2²⁰ columns or 2³¹ cells.
    MemoryError
        If the table would not fit in memory.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "norms.csv")
    ...     _ = path.write_text("word;valence\\nnull;3,5\\nsun;-99\\n")
    ...     read_table(path, missing=-99)["valence"].to_dict()
    {'null': 3.5, 'sun': nan}
    """
    return _read(path, id, rater, sheet, columns, missing, ratings_only=False).to_frame()


def read_study(
    path: str | os.PathLike[str],
    *,
    id: str | Sequence[str] | None = None,
    rater: str | Sequence[str] | None = None,
    sheet: str | int | None = None,
    columns: str | Sequence[str] | None = None,
    missing: str | float | Iterable[str | float] | None = None,
) -> Study:
    """Read a file as `read_table` does, but leave out row numbers, rater counts, SDs and the like.

    Parameters
    ----------
    path, id, rater, sheet, columns, missing
        As for `read_table`. Columns that ``columns`` names are taken whatever they seem to be.

    Returns
    -------
    Study
        The table and the roles of the other columns. `fuse` takes it as it is.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "norms.csv")
    ...     _ = path.write_text("word,size,size_sd,n\\nant,1.2,0.4,30\\nsun,6.9,0.3,28\\n")
    ...     read_study(path).left_out
    {'size_sd': 'standard deviation', 'n': 'rater count'}
    """
    return _read(path, id, rater, sheet, columns, missing, ratings_only=True)


def _read(
    path: str | os.PathLike[str],
    id: str | Sequence[str] | None,
    rater: str | Sequence[str] | None,
    sheet: str | int | None,
    columns: str | Sequence[str] | None,
    missing: str | float | Iterable[str | float] | None,
    *,
    ratings_only: bool,
) -> Study:
    pandas = require("pandas")
    codes = Missing.adding(missing)
    grid = read_grid(path, sheet, codes)
    if not grid.has_header:
        raise ValueError(f"{grid.source} has no row of column names above its numbers. Add one.")
    if len(grid.rows) == 1:
        raise ValueError(f"{grid.source} has only one row of data.")
    reader = NumberReader(grid, codes)
    raters = [] if rater is None else find_columns(grid, rater)
    ids = find_ids(reader, id, raters)

    left_out: dict[str, str] = {}
    if columns is None:
        taken, left_out = _choose_columns(reader, ids, raters, ratings_only)
        names = [grid.names[column] for column in taken]
    else:
        names = [columns] if isinstance(columns, str) else list(columns)
        taken = find_columns(grid, names)
        if not taken or len(set(taken)) < len(taken):
            raise ValueError(f"{grid.source}: `columns` must name at least one column, and none twice.")
        if id is None and set(taken) & set(ids.columns) and not reader[ids.columns[0]].is_text:
            ids = find_ids(reader, [], raters)  # what was guessed to hold ids is a rating

    values = np.stack([reader.checked(column) for column in taken]).T
    table = pandas.DataFrame(values, pandas.Index(ids.labels, name=ids.name), names, copy=False)
    if raters:
        table = _average_raters(table, list(zip(*map(grid.text, raters), strict=True)), grid.source)
    id_columns = () if ids.numbered else tuple(grid.names[column] for column in ids.columns)
    return Study(table, id_columns=id_columns, left_out=left_out, n_rows=len(grid.rows))


def _choose_columns(
    reader: NumberReader, ids: Ids, raters: list[int], ratings_only: bool
) -> tuple[list[int], dict[str, str]]:
    grid = reader.grid
    taken, left_out = [], {}
    for column, name in enumerate(grid.names):
        if column in ids.columns or column in raters:
            continue
        numbers = reader[column]
        if column in grid.unnamed and np.isnan(numbers.values).mean() > 0.5 and not numbers.is_text:
            continue  # trailing separators, spacer columns and jottings beside the table
        if (reason := why_not_a_rating(reader, column, ids.labels)) is not None:
            left_out[name] = reason
        if reason is None or not (ratings_only or numbers.is_text):
            taken.append(column)
    if not taken:
        found = quoted([f"{name} ({reason})" for name, reason in left_out.items()] or grid.names)
        raise ValueError(f"{grid.source} has no column of ratings, only {found}. Name the ratings with `columns`.")
    return taken, left_out


def _average_raters(table: pd.DataFrame, raters: list[tuple[str, ...]], source: str) -> pd.DataFrame:
    """Average over raters, each of whom counts once for an item."""
    positions: dict[tuple[str, ...], int] = {}
    who = np.array([positions.setdefault(rater, len(positions)) for rater in raters])
    pairs = table.groupby([table.index, who], sort=False)
    if pairs.ngroups < len(table):
        warn(
            f"{source}: {len(table) - pairs.ngroups} rows repeat a rater and an item, such as "
            f"{pairs.size().idxmax()[0]!r}, and were averaged first. If the items differ, add a column to `id`.",
            LeftOutWarning,
        )
    return pairs.mean().groupby(level=0, sort=False).mean()
