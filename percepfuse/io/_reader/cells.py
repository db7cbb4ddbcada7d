"""Turning cells into numbers: missing values, decimal marks and stray text."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..._messages import warn
from ..._optional import require
from ...exceptions import ReadingWarning
from ...names import MISSING_WORDS
from .grid import Grid

_DECIMAL = r"[+-]?(\d+([.,]\d*)?|[.,]\d+)([eE][+-]?\d+)?"
_PLAIN = re.compile(r"[0-9.eE+-]+")
_FIRST_GROUP = r"[+-]?[1-9]\d{0,2}"
_UNCLEAR = {mark: rf"{_FIRST_GROUP}[{mark}]\d{{3}}" for mark in ".,"}  # 1,234 is 1234 or 1.234
_GROUPED = {mark: rf"{_FIRST_GROUP}([{mark}]\d{{3}})+([{other}]\d*)?" for mark, other in (".,", ",.")}
_SPACE = "[ \xa0\u202f]"
_SPACED = rf"{_FIRST_GROUP}({_SPACE}\d{{3}})+([.,]\d*)?"
_NUMBER = re.compile("|".join([_DECIMAL, *_GROUPED.values(), _SPACED, r"[+-]?(?i:inf|infinity)"]), re.ASCII)


def is_number(text: str) -> bool:
    """Whether a cell is a number under some convention for decimals and thousands."""
    return _NUMBER.fullmatch(text.strip().replace("−", "-")) is not None


def is_plain(cells: Iterable[str], missing: Missing) -> bool:
    """Whether each cell is missing, or is a number with no sign of a comma or a space in it."""
    return all(cell.lower() in missing.words or (_PLAIN.fullmatch(cell) and is_number(cell)) for cell in cells)


@dataclass(frozen=True)
class Missing:
    """The words and the numbers that stand for a missing value."""

    words: frozenset[str] = MISSING_WORDS
    numbers: tuple[float, ...] = ()

    @classmethod
    def adding(cls, codes: str | float | Iterable[str | float] | None) -> Missing:
        """Return the usual words together with a user's codes."""
        if codes is None:
            return cls()
        listed = [codes] if isinstance(codes, str) or not isinstance(codes, Iterable) else codes
        words = [str(code).strip().lower().replace("−", "-") for code in listed]
        numbers = [float(word.replace(",", ".")) for word in words if re.fullmatch(_DECIMAL, word)]
        return cls(MISSING_WORDS.union(words), tuple(numbers))

    @property
    def spellings(self) -> list[str]:
        """The words that are not numbers, in the letter cases that files mostly use."""
        words = [word for word in self.words if not re.fullmatch(_DECIMAL, word)]
        return ["NaN", *words, *map(str.upper, words), *map(str.title, words)]

    def is_text(self, cell: str) -> bool:
        """Whether a cell is neither a number nor missing."""
        return cell.strip().lower() not in self.words and not is_number(cell)


@dataclass(frozen=True)
class Numbers:
    """One column read as numbers, with the rows that are in doubt."""

    values: np.ndarray  # NaN where a cell is missing or text
    is_text: bool = False  # the column as a whole holds words, not numbers
    stray: int | None = None  # the first row that holds text
    unclear: tuple[str, int] | None = None  # a mark that may group thousands, and the first row that has it
    marks: frozenset[str] = frozenset()  # the marks that can only be decimal marks in this column

    @property
    def is_whole(self) -> bool:
        """Whether the column holds whole numbers only, and at least one."""
        if self.is_text or any((values > np.floor(values)).any() for values in (self.values[:64], self.values)):
            return False
        return not np.isnan(self.values).all()


class NumberReader:
    """Reads a grid's columns as numbers, each at most once."""

    def __init__(self, grid: Grid, missing: Missing) -> None:
        self.grid = grid
        self.missing = missing
        self._columns: dict[int, Numbers] = {}
        self._marks: frozenset[str] | None = None

    def __getitem__(self, column: int) -> Numbers:
        if column not in self._columns:
            self._columns[column] = _parse(self.grid.columns[column], self.missing, column in self.grid.typed)
        return self._columns[column]

    def checked(self, column: int) -> np.ndarray:
        """Return a column's values with NaN for missing ones, or raise for the first cell that is in doubt."""
        numbers = self[column]
        if numbers.stray is not None:
            raise ValueError(
                f"{self.grid.cell(column, numbers.stray)}, which is not a number. "
                "Correct it, list it in `missing`, or leave the column out of `columns`."
            )
        if numbers.unclear is not None:
            self._check_decimal_mark(column, *numbers.unclear)
        values = numbers.values
        if self.missing.numbers:
            values = np.where(np.isin(values, self.missing.numbers), np.nan, values)
        if np.isinf(values).any():
            raise ValueError(
                f"{self.grid.cell(column, int(np.isinf(values).argmax()))}, which is infinite. "
                "Correct it, list it in `missing`, or leave the column out of `columns`."
            )
        return values

    def _check_decimal_mark(self, column: int, mark: str, row: int) -> None:
        """Accept 1,234 or 1.234 as a decimal only if the rest of the file bears that out."""
        if self._marks is None:
            columns = map(self.__getitem__, range(len(self.grid.names)))
            self._marks = frozenset().union(*(numbers.marks for numbers in columns if not numbers.is_text))
        proven = self[column].marks or self._marks
        if proven == {mark} or (mark == "." and proven != {","}):
            return
        if not proven and self.grid.separator == ";":
            self._marks = frozenset(",")
            warn(
                f"{self.grid.cell(column, row)}. The comma was read as a decimal mark, as is usual beside semicolons. "
                "If it groups thousands, save the file without thousands separators.",
                ReadingWarning,
            )
            return
        raise ValueError(
            f"{self.grid.cell(column, row)}, where {mark!r} may mark decimals or group thousands. Save the file "
            "with decimal points and no thousands separators, or leave the column out of `columns`."
        )


def _parse(cells: Any, missing: Missing, typed: bool) -> Numbers:
    pa, pc = require("pyarrow"), require("pyarrow.compute")
    if not pa.types.is_string(cells.type):
        return Numbers(_floats(cells))
    if (plain := _parse_plain(cells)) is not None:
        return plain

    cells = pc.replace_substring(pc.utf8_trim_whitespace(cells), "−", "-")
    lower = pc.utf8_lower(cells)
    absent = pc.is_in(lower, pa.array([*missing.words, None]))
    cells = pc.if_else(absent, pa.scalar(None, pa.string()), cells)
    if (plain := _parse_plain(cells)) is not None:
        return plain
    is_numeric = _matches(cells, _NUMBER.pattern)
    words = cells.filter(pc.invert(is_numeric))
    if not len(words):
        return _parse_marks(cells, typed)
    if pc.all(pc.or_(absent, pc.is_in(lower, pa.array(["true", "false"])))).as_py():
        return Numbers(_floats(pc.equal(pc.utf8_lower(cells), "true")))

    # A column is text if words outnumber its numbers, and its distinct words are at least as many as its distinct
    # numbers. The first few words often settle that, which saves counting them all.
    numbers = cells.filter(is_numeric)
    distinct = len(pc.unique(numbers))
    is_text = len(words) > len(numbers) and any(len(pc.unique(w)) >= distinct for w in (words[: 2 * distinct], words))
    stray = pc.index(is_numeric, False).as_py()
    return Numbers(np.full(len(cells), np.nan), is_text, stray)


def _parse_plain(cells: Any) -> Numbers | None:
    """Read a column in one pass if it holds only finite numbers, with no mark in doubt."""
    pa, pc = require("pyarrow"), require("pyarrow.compute")
    first = [cell for cell in cells[:16].to_pylist() if cell is not None]
    if not all(map(_PLAIN.fullmatch, first)):
        return None  # Arrow is slow to fail a cast, so the first cells are tried beforehand
    try:
        values = _floats(cells)
    except pa.ArrowInvalid:
        return None
    if np.isinf(values).any():
        return None
    if any("." in cell and not re.fullmatch(_UNCLEAR["."], cell) for cell in first):
        return Numbers(values, marks=frozenset("."))
    return None if pc.any(pc.match_substring(cells, ".")).as_py() else Numbers(values)


def _parse_marks(cells: Any, typed: bool) -> Numbers:
    """Read cells that are all numbers or null, working out what their points and commas mean."""
    pc = require("pyarrow.compute")
    if pc.any(pc.match_substring_regex(cells, _SPACE)).as_py():
        cells = pc.replace_substring_regex(cells, _SPACE, "")
    marks, unclear = set(), None
    for mark in ".,":
        marked = pc.match_substring(cells, mark)
        if not pc.any(marked).as_py():
            continue
        doubtful, grouped = _matches(cells, _UNCLEAR[mark]), _matches(cells, _GROUPED[mark])
        if pc.any(pc.and_not(grouped, doubtful)).as_py():  # 1,234.5 or 1,234,567: the mark groups thousands
            odd = pc.index(pc.and_not(marked, grouped), True).as_py()
            if odd >= 0:
                return Numbers(np.full(len(cells), np.nan), stray=odd)
            cells = pc.replace_substring(cells, mark, "")
        elif pc.any(pc.and_not(marked, doubtful)).as_py() or (mark == "." and typed):
            marks.add(mark)
        else:
            unclear = (mark, pc.index(doubtful, True).as_py())
    return Numbers(_floats(pc.replace_substring(cells, ",", ".")), unclear=unclear, marks=frozenset(marks))


def _matches(cells: Any, pattern: str) -> Any:
    return require("pyarrow.compute").match_substring_regex(cells, f"^(?:{pattern})$")


def _floats(cells: Any) -> np.ndarray:
    return (cells if cells.type == "double" else cells.cast("float64", safe=False)).to_numpy(zero_copy_only=False)
