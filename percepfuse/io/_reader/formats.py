"""Opening a table in any supported format."""

from __future__ import annotations

import os
import warnings
import zipfile
from contextlib import closing
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from ..._limits import check_memory
from ..._messages import warn
from ..._optional import require
from ...exceptions import LeftOutWarning
from ...names import name_key
from .cells import Missing, is_number
from .delimited import read_delimited
from .grid import (
    Grid,
    arrow_may_use_threads,
    cell_text,
    check_size,
    make_grid,
    plain_cells,
    quoted,
    reading,
    rows_to_columns,
)
from .header import Header, find_header
from .margins import trim_margins
from .spss import read_spss

_SHEET_ROWS = 1 << 20
_UNSUPPORTED = {
    ".xls",
    ".xlsb",
    ".ods",
    ".numbers",
    ".dta",
    ".sas7bdat",
    ".rds",
    ".rda",
    ".rdata",
    ".json",
    ".zip",
    ".gz",
}


def read_grid(path: str | os.PathLike[str], sheet: str | int | None, missing: Missing) -> Grid:
    """Read the cells of a table, without the titles, notes and empty rows around them."""
    path = Path(path)
    path.open("rb").close()  # so that an absent file is reported alike for every format
    suffix = path.suffix.lower()
    if suffix in _UNSUPPORTED:
        raise ValueError(f"{path.name}: {suffix} files cannot be read. Save the table as .csv or .xlsx.")
    header = None
    if suffix in (".xlsx", ".xlsm"):
        grid, header = _read_workbook(path, sheet, missing)
    elif sheet is not None:
        raise ValueError(f"{path.name} is not an Excel workbook, so it has no sheet {sheet!r}.")
    elif suffix in (".sav", ".zsav"):
        grid = read_spss(path)
    elif suffix in (".parquet", ".pq"):
        grid = _read_parquet(path)
    else:
        grid, header = read_delimited(path, missing)
    if header is not None and header.skipped:
        rows = " and ".join(f"row {position + 1}" for position in header.skipped)
        warn(f"{grid.source}: {rows}, below the column names, held no numbers and was skipped.", LeftOutWarning)
    grid = trim_margins(grid, missing)
    if not len(grid.rows):
        raise ValueError(f"{grid.source} has no rows of data.")
    return grid


def _read_workbook(path: Path, sheet: str | int | None, missing: Missing) -> tuple[Grid, Header]:
    openpyxl = require("openpyxl")
    with path.open("rb") as file, warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="openpyxl")  # about styles and extensions, never about values
        with reading(path, "an Excel workbook"):
            with zipfile.ZipFile(file) as archive:
                check_memory(2 * sum(member.file_size for member in archive.infolist()), f"Unpacking {path.name}")
            workbook = openpyxl.load_workbook(file, read_only=True, data_only=True)
        with closing(workbook):
            chosen = _choose_sheets(path, workbook.worksheets, sheet)
            values = {page.title: _sheet_values(path, page) for page in chosen}

    sheets = {title: [list(map(cell_text, row)) for row in rows] for title, rows in values.items()}
    headers = {title: find_header(rows, missing) for title, rows in sheets.items()}
    titles = list(sheets)
    if len(titles) > 1:
        titles = [t for t in titles if sum(any(map(is_number, row)) for row in sheets[t][headers[t].start :]) > 1]
    if len(titles) != 1:
        raise ValueError(
            f"{path.name} has {len(titles) or 'no'} sheets of data{': ' if titles else ' among '}"
            f"{quoted(titles or list(sheets), limit=50)}. Choose one with `sheet`."
        )
    rows, header = sheets[titles[0]], headers[titles[0]]
    columns = rows_to_columns(rows[header.start :], max(map(len, rows), default=0))
    source = path.name if len(workbook.sheetnames) == 1 else f"{path.name} (sheet {titles[0]!r})"
    typed = frozenset(j for row in values[titles[0]] for j, value in enumerate(row) if isinstance(value, float))
    return make_grid(source, header.names, columns, np.arange(header.start, len(rows)) + 1, typed=typed), header


def _choose_sheets(path: Path, pages: list[Any], sheet: str | int | None) -> list[Any]:
    if sheet is None:
        return [page for page in pages if page.sheet_state == "visible"]
    if isinstance(sheet, str):
        chosen = [page for page in pages if name_key(page.title) == name_key(sheet)]
    else:
        chosen = [page for position, page in enumerate(pages) if position == sheet]
    if not chosen:
        titles = quoted([page.title for page in pages], limit=50)
        raise ValueError(f"{path.name} has no sheet {sheet!r}. Its sheets are {titles}.")
    return chosen[:1]


def _sheet_values(path: Path, page: Any) -> list[list[Any]]:
    with reading(path, "an Excel workbook"):
        page.reset_dimensions()  # some programs record a wrong size, which would cut the table short
        unread = page.iter_rows(values_only=True)
    rows: list[list[Any]] = []
    width = 0
    while len(rows) <= _SHEET_ROWS:
        with reading(path, "an Excel workbook"):
            batch = [_without_padding(row) for row in islice(unread, 1024)]
        if not batch:
            return rows
        rows += batch
        width = max(width, *map(len, batch))
        check_size(path.name, len(rows), width)  # one stray cell far away makes a small file a large table
    raise ValueError(f"{path.name} is damaged: a sheet has more than the {_SHEET_ROWS:,} rows that Excel allows.")


def _without_padding(row: tuple[Any, ...]) -> list[Any]:
    end = len(row)
    while end and row[end - 1] is None:
        end -= 1
    return list(row[:end])


def _read_parquet(path: Path) -> Grid:
    parquet = require("pyarrow.parquet")
    with reading(path, "a Parquet file"):
        meta = parquet.read_metadata(path)
        groups = [meta.row_group(number) for number in range(meta.num_row_groups)]
    check_size(path.name, max(meta.num_rows, sum(abs(group.num_rows) for group in groups)), meta.num_columns)
    with reading(path, "a Parquet file"), parquet.ParquetFile(path, metadata=meta) as file:
        table = file.read(use_threads=arrow_may_use_threads(meta.num_rows * meta.num_columns))
        table.validate(full=True)
        index = set(map(str, (table.schema.pandas_metadata or {}).get("index_columns", [])))
        names = table.column_names
        order = sorted(range(len(names)), key=lambda j: names[j] not in index)  # pandas stores its index last
        columns = [plain_cells(table.column(j)) for j in order]
    header = ["" if names[j].startswith("__index_level_") else names[j] for j in order]
    return make_grid(path.name, header, columns, np.arange(len(table)) + 1)
