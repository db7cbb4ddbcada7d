"""One study's table, together with the roles of its columns that are not ratings."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import pandas as pd

_ROLES_KEY = "not_ratings"


@dataclass(frozen=True)
class Study:
    """A table of ratings, with an account of what was read. `fuse` takes one in place of a DataFrame.

    Attributes
    ----------
    table : DataFrame of shape (n_items, n_columns)
        The columns that were taken, indexed by item id.
    id_columns : tuple of str
        The columns that gave the ids; empty if the rows are merely numbered.
    left_out : dict of str to str
        The role of each column that is not a rating, such as "rater count". `fuse` leaves out any that `table` has.
        Empty if the caller named the columns.
    n_rows : int
        The rows of data in the file: more than the items if each rater has a row.
    """

    table: pd.DataFrame
    id_columns: tuple[str, ...]
    left_out: dict[str, str]
    n_rows: int

    def to_frame(self) -> pd.DataFrame:
        """Return the table with the roles noted in its ``attrs``, which some pandas operations drop."""
        frame = self.table.copy(deep=False)
        if roles := {name: self.left_out[name] for name in frame if name in self.left_out}:
            frame.attrs[_ROLES_KEY] = roles
        return frame


def table_and_roles(source: Any) -> tuple[Any, dict[str, str]]:
    """Return the table of a `Study` or a frame, and the role of each column that is known not to be a rating."""
    if isinstance(source, Study):
        return source.table, source.left_out
    return source, getattr(source, "attrs", {}).get(_ROLES_KEY, {})
