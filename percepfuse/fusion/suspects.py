"""Finding values that are codes for "missing", or typing slips, rather than ratings."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._messages import listing
from .scales import Scale
from .sources import Source

_POSITIVE_CODES = (77, 88, 97, 98, 99, 777, 888, 997, 998, 999, 7777, 8888, 9998, 9999, 99999, 999999)
_CODES = np.array([*_POSITIVE_CODES, -1, -7, -8, -9, *(-code for code in _POSITIVE_CODES)], dtype=float)
_MOST_SLIPS = 5  # distinct values at one end of a column
_FEWEST_TO_JUDGE_A_TAIL = 50


@dataclass(frozen=True)
class Suspect:
    """A value that lies far off its column's scale.

    Attributes
    ----------
    study, column : str
    value : float
    items : tuple
        The ids of the items that have it.
    low, high : float
        The range of the column's other values.
    """

    study: str
    column: str
    value: float
    items: tuple[Any, ...]
    low: float
    high: float

    def __str__(self) -> str:
        return (
            f"{self.value:g} in column {self.column!r} of {self.study} "
            f"(item {listing(map(repr, self.items), len(self.items), 3)}; "
            f"other values {self.low:.3g} to {self.high:.3g})"
        )


def find_suspects(source: Source) -> list[Suspect]:
    """Return the suspect values of each column of a study."""
    found = []
    for column, series in source.table.items():
        cells = series.to_numpy()
        values = np.sort(cells)
        values = values[: np.searchsorted(values, np.nan)]
        codes = _codes(values)
        values = _without(values, codes)
        slips = [*_slips(values), *(-value for value in _slips(-values[::-1]))]
        values = _without(values, slips)
        for value in sorted([*codes, *slips]):
            items = tuple(series.index[cells == value].tolist())
            found.append(Suspect(source.name, str(column), value, items, float(values.min()), float(values.max())))
    return found


def without_suspects(source: Source, suspects: tuple[Suspect, ...]) -> Source:
    """Return the study with gaps in place of its suspect values."""
    table = source.table.copy(deep=False)
    for suspect in suspects:
        if suspect.study == source.name:
            table[suspect.column] = table[suspect.column].mask(table[suspect.column] == suspect.value)
    return replace(source, table=table)


def _without(values: np.ndarray, others: list[float]) -> np.ndarray:
    return values[~np.isin(values, others)] if others else values


def _codes(values: np.ndarray) -> list[float]:
    """The usual codes that stand apart from the other values, which rise, and outside their scale."""
    present = sorted(_CODES[values.searchsorted(_CODES) < values.searchsorted(_CODES, "right")].tolist())
    rest = _without(values, present)
    if not present or len(rest) < 2:
        return []
    least, most, scale = rest[0], rest[-1], Scale.of(rest)

    def stands_apart(code: float) -> bool:
        if code == -1:  # also a level of bipolar scales, but those use 0 or have two levels
            return least >= 1 and most > 1 and len(rest) >= 10
        if code < 0 <= least:
            return True
        return max(code - most, least - code) > most - least and (code < 0 or code > scale.high or scale.high > 100)

    return [code for code in present if stands_apart(code)]


def _slips(values: np.ndarray) -> list[float]:
    """The last few of rising values, if they lie three ranges above the rest and the rest have no long tail."""
    rest = values
    highest: list[float] = []
    while len(highest) < _MOST_SLIPS and len(rest) > _FEWEST_TO_JUDGE_A_TAIL:
        highest.append(float(rest[-1]))
        rest = rest[: rest.searchsorted(highest[-1])]
        if len(rest) < max(_FEWEST_TO_JUDGE_A_TAIL, 0.9 * len(values)):
            break
        least, most = rest[0], rest[-1]
        if highest[-1] - most > 3 * (most - least) > 0:
            skewness = np.mean(((rest - rest.mean()) / rest.std()) ** 3)
            scale = Scale.of(np.abs(rest))
            return highest if skewness < 1.5 and abs(highest[-1]) > scale.high else []
    return []
