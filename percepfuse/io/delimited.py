"""Splitting CSV, TSV and other delimited text into cells."""

from __future__ import annotations

import csv
import re
from collections.abc import Iterable
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from .._optional import require
from .cells import Missing, is_number
from .grid import Grid, make_grid, text_columns
from .header import HEAD_COLUMNS, HEAD_ROWS, Header, find_header


def read_delimited(path: Path, missing: Missing) -> tuple[Grid, Header]:
    """Read a text file, working out its separator and where its header is."""
    try:
        with path.open(encoding="utf-8-sig") as file:
            lines = list(islice(file, HEAD_ROWS))
            n_lines = len(lines) + sum(1 for _ in file)
    except UnicodeDecodeError:
        raise ValueError(f'{path.name} is not UTF-8 text. Save it as "CSV UTF-8" or as an .xlsx workbook.') from None

    separator = _find_separator(path, lines, missing)
    head, ends = _split(path, lines, separator, strict=False)
    header = find_header(head, missing)
    skip = ends[header.start - 1] if header.start else 0
    below = [row for row in head[header.start :] if any(row)]
    names = header.names
    if names and below and all(len(row) == len(names) + 1 and row[-1].strip() for row in below[:-1] or below):
        # R's write.table gives its row names no header cell. Between commas, a decimal comma looks the same.
        names = ["", *names] if separator != "," or lines[skip].startswith('"') else names
    width = len(names) or max(map(len, below), default=0)

    regular = separator != " " and not any(f'{separator} "' in separator + line for line in lines)
    columns = _split_regular(path, separator, skip, width) if regular and below else None
    if columns is not None and len(columns[0]) == n_lines - skip:
        rows = np.arange(skip + 1, n_lines + 1)
    else:
        columns, rows = _split_ragged(path, separator, skip, width)
    return make_grid(path.name, names, columns, rows, separator=separator), header


def _find_separator(path: Path, lines: list[str], missing: Missing) -> str:
    """Choose the separator that sets the most numbers apart."""
    if lines and (declared := re.fullmatch(r'"?sep=(.)"?\n?', lines[0])):
        return declared[1]
    starts = [line[: 20 * HEAD_COLUMNS] for line in lines if line.strip()]
    starts = starts[len(starts) // 2 :]  # below any titles

    def cells(separator: str) -> list[str]:
        rows = (
            _split(path, [line], separator, strict=False)[0][0]
            for line in starts
            if separator == "\t" or "\t" not in line
        )
        return [cell for row in rows if len(row) > 1 for cell in row]

    # A tie goes to the earlier one, because in "pear;4,5" the comma is a decimal mark.
    scores = {separator: sum(not missing.is_text(cell) for cell in cells(separator)) for separator in "\t;|,"}
    if any(scores.values()):
        return max(scores, key=scores.__getitem__)
    return " " if sum(map(is_number, cells(" "))) >= len(starts) / 2 else ","


def _split(
    path: Path, lines: Iterable[str], separator: str, *, strict: bool, skip: int = 0
) -> tuple[list[list[str]], list[int]]:
    """Return the rows, and the line on which each ends."""
    if separator == " ":
        lines = (line.strip(" \n") for line in lines)
    elif strict:
        lines = (
            re.sub(rf'(?<!")" +(?={re.escape(separator)}|$)', '"', line) if '" ' in line else line for line in lines
        )
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)
    rows: list[list[str]] = []
    ends = [skip]
    try:
        for row in reader:
            rows.append(row)
            ends.append(skip + reader.line_num)
    except csv.Error as error:
        raise ValueError(
            f"{path.name}: row {ends[-1] + 1} cannot be split into cells ({error}). Check its quotation marks."
        ) from None
    return rows, ends[1:]


def _split_regular(path: Path, separator: str, skip: int, width: int) -> list[Any] | None:
    """Split at Arrow's speed, or return None if the rows differ in length."""
    pa, arrow_csv = require("pyarrow"), require("pyarrow.csv")
    names = [str(j) for j in range(width)]
    try:
        with pa.OSFile(str(path)) as file:
            table = arrow_csv.read_csv(
                file,
                arrow_csv.ReadOptions(skip_rows=skip, column_names=names, block_size=1 << 25, use_threads=False),
                arrow_csv.ParseOptions(delimiter=separator, ignore_empty_lines=False),
                arrow_csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
            )
    except pa.ArrowInvalid:
        return None
    return table.columns


def _split_ragged(path: Path, separator: str, skip: int, width: int) -> tuple[list[Any], np.ndarray]:
    with path.open(encoding="utf-8-sig") as file:
        rows, ends = _split(path, islice(file, skip, None), separator, strict=True, skip=skip)
    starts = np.array([skip, *ends])[:-1] + 1
    for row, start in zip(rows, starts, strict=True):
        if len(row) > width and any(cell.strip() for cell in row[width:]):
            raise ValueError(
                f"{path.name}: row {start} has {len(row)} cells, but the header has {width}. "
                f"Put quotation marks around any cell that holds {separator!r}, or name every column."
            )
    return text_columns(rows, width), starts
