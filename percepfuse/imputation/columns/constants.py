"""The doubt about a column that never varied in the few cells where it was seen.

Ten answers of "no" do not show that nobody says "yes". Such a column is filled with its constant, but a gap may hold
another value, with a chance that has Jeffreys' prior.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..._scaling import Scaling
from ..._state import checked_array

_ENOUGH_CELLS = 100  # to take a constant as certain
_PRIOR_CELLS = 0.5  # of the constant, and as many of the other value


@dataclass(frozen=True)
class Constants:
    """The constant columns that are in doubt."""

    columns: np.ndarray
    steps: np.ndarray  # from each constant to the other value that a gap may hold
    counts: np.ndarray  # of the cells that were seen

    @classmethod
    def of(cls, kinds: Sequence[str], scaling: Scaling, declared: Mapping[int, str]) -> "Constants":
        """Find them among columns of these kinds.

        The data cannot say what the other value is. It is taken to lie one point nearer to 0, or at 0 if that is
        nearer. Beside 0 it is 1, and beside 1 it is 2 where the table's scales start at 1.
        """
        kind = np.array(kinds)
        columns = np.flatnonzero((kind == "constant") & (scaling.count < _ENOUGH_CELLS))
        values = scaling.low[columns]
        from_one = (scaling.low[kind == "likert"] == 1).any() and not (scaling.low[kind == "binary"] == 0).any()
        binary = np.isin(columns, [j for j in declared if declared[j] in ("binary", "nominal")])
        is_lowest = (values == 0) | ((values == 1) & from_one & ~binary)
        return cls(columns, np.where(is_lowest, 1.0, -np.clip(values, -1, 1)), scaling.count[columns])

    @property
    def sds(self) -> np.ndarray:
        """The root-mean-square error of filling a gap in each column with its constant."""
        return np.abs(self.steps) * np.sqrt(_PRIOR_CELLS / (self.counts + 2 * _PRIOR_CELLS))

    def rates(self, rng: np.random.Generator) -> np.ndarray:
        """Draw how common each column's other value is. All the rows of one drawn table share these."""
        return rng.beta(_PRIOR_CELLS, self.counts + _PRIOR_CELLS)

    def vary(self, filled: np.ndarray, table: np.ndarray, rates: np.ndarray, rng: np.random.Generator) -> None:
        """Give the other value to some of the gaps of `table`, which hold the constants in `filled`."""
        gaps = np.isnan(table[:, self.columns])
        filled[:, self.columns] += self.steps * (gaps & (rng.random(gaps.shape) < rates))

    @classmethod
    def restore(cls, state: Mapping[str, Any] | None, kinds: Sequence[str]) -> "Constants":
        """Rebuild them from their fields, or raise ValueError. A model that saved none has no such doubt."""
        if state is None:
            return cls(np.empty(0, np.int64), np.empty(0), np.empty(0))
        columns = checked_array(state, "columns", (None,), np.int64)
        steps, counts = (checked_array(state, key, columns.shape, np.float64) for key in ("steps", "counts"))
        if not np.isin(columns, np.flatnonzero(np.array(kinds) == "constant")).all() or (counts < 1).any():
            raise ValueError("The saved constants do not match the column kinds.")
        return cls(columns, steps, counts)
