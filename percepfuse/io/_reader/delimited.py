"""Splitting CSV, TSV and other delimited text into cells."""

from __future__ import annotations

import csv
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from ..._limits import check_memory
from ..._optional import require
from .cells import Missing, is_number, is_plain
from .grid import Grid, arrow_may_use_threads, check_size, make_grid, rows_to_columns
from .header import HEAD_COLUMNS, HEAD_ROWS, Header, find_header

_COMMA_IN_NUMBER = r"\d,|,\d"


def read_delimited(path: Path, missing: Missing) -> tuple[Grid, Header]:
    """Read a text file, working out its separator and where its header is."""
    try:
        lines, n_lines = _head_and_line_count(path)
    except UnicodeDecodeError:
        raise ValueError(f'{path.name} is not UTF-8 text. Save it as "CSV UTF-8" or as an .xlsx workbook.') from None

    separator = _find_separator(path, lines, missing)
    head, ends = _split(path, lines, separator, strict=False)
    header = find_header(head, missing)
    skip = ends[header.start - 1] if header.start else 0
    below = [row for row in head[header.start :] if any(row)]
    names = header.names
    if names and below and all(len(row) == len(names) + 1 and row[-1].strip() for row in below[:-1] or below):
        # R's write.table gives its row names no header cell, so each row has one cell too many. A decimal comma in a
        # comma-separated file has the same effect, so there the rows must also start with R's quotation mark.
        names = ["", *names] if separator != "," or lines[skip].startswith('"') else names
    width = len(names) or max(map(len, below), default=0)
    check_size(path.name, n_lines - skip, width)

    if below and separator != " " and separator.isascii() and not any(f'{separator} "' in separator + x for x in lines):
        body = _EvenRows(path, separator, skip, (n_lines - skip, width))
        samples = enumerate(zip(*below[: max(2, 4096 // width)], strict=False))
        numeric = [j for j, cells in samples if 0 < j < width and is_plain(cells, missing)]
        if columns := body.with_numbers(numeric, missing) or body.split():
            rows = np.arange(skip + 1, n_lines + 1)
            return make_grid(path.name, names, columns, rows, separator=separator, as_typed=body.text), header
    return make_grid(path.name, names, *_split_ragged(path, separator, skip, width), separator=separator), header


def _head_and_line_count(path: Path) -> tuple[list[str], int]:
    """Return the first lines, and how many there are in all."""
    check_memory(path.stat().st_size, f"Reading {path.name}")
    with path.open(encoding="utf-8-sig") as file:
        lines = list(islice(file, HEAD_ROWS))
        n_lines, last = len(lines), "\n"
        while piece := file.read(1 << 16):
            n_lines, last = n_lines + int(np.count_nonzero(np.frombuffer(piece.encode(), np.uint8) == 10)), piece[-1]
    return lines, n_lines + (last != "\n")


def _find_separator(path: Path, lines: list[str], missing: Missing) -> str:
    """Choose the separator that yields the most cells of numbers."""
    if lines and (declared := re.fullmatch(r'"?sep=([^"\0\n])"?\n?', lines[0])):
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


@dataclass(frozen=True)
class _EvenRows:
    """The lines below the header, for Arrow to split. It can if each line is one row with the same number of cells."""

    path: Path
    separator: str
    skip: int
    shape: tuple[int, int]

    def split(self, numeric: Sequence[int] = (), gaps: Sequence[str] = (), only: Sequence[int] = ()) -> list[Any]:
        """Return columns of text, or of floats where `numeric` says; or none, if the lines do not fit."""
        pa, arrow_csv = require("pyarrow"), require("pyarrow.csv")
        names = [str(j) for j in range(self.shape[1])]
        types = dict.fromkeys(names, pa.string()) | {names[j]: pa.float64() for j in numeric}
        # Small blocks of bytes stay in the cache, but each has a cost for every column, so wide files get larger ones.
        block = min(max(1 << 20, len(names) << 13), 1 << 25)
        threaded = arrow_may_use_threads(self.shape[0] * self.shape[1])
        try:
            with pa.OSFile(str(self.path)) as file:
                table = arrow_csv.read_csv(
                    file,
                    arrow_csv.ReadOptions(
                        use_threads=threaded, block_size=block, skip_rows=self.skip, column_names=names
                    ),
                    arrow_csv.ParseOptions(delimiter=self.separator, ignore_empty_lines=False),
                    arrow_csv.ConvertOptions(
                        column_types=types, null_values=gaps, include_columns=[names[j] for j in only]
                    ),
                )
        except pa.ArrowInvalid:
            return []
        return table.columns if len(table) == self.shape[0] else []

    def with_numbers(self, numeric: list[int], missing: Missing) -> list[Any]:
        """Like `split`, but return no columns where the way in which the numbers were typed could matter."""
        pc = require("pyarrow.compute")
        columns = self.split(numeric, missing.spellings) if numeric else []
        texts = [cells for cells in columns if cells.type == "string"]
        if not texts or any(pc.any(pc.match_substring_regex(cells, _COMMA_IN_NUMBER)).as_py() for cells in texts):
            return []  # whether 1,234 is a fraction depends on the marks in the other columns
        # A row with no id counts as an item if it says "NA", but not if it is empty. As floats, the two look alike.
        doubtful = pc.equal(pc.utf8_trim_whitespace(columns[0]), "")
        for j in numeric:
            if not pc.any(doubtful).as_py():
                break
            doubtful = pc.and_(doubtful, columns[j].is_null())
        return [] if pc.any(doubtful).as_py() else columns

    def text(self, column: int, rows: np.ndarray) -> Any:
        """Read one column again, as text."""
        return self.split(only=[column])[0].take(rows - self.skip - 1)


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
    return rows_to_columns(rows, width), starts
