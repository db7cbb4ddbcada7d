"""The imputers' warnings about columns and rows that hold next to nothing."""

import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np

from .._frames import column_label
from .._messages import listing, warn
from ..exceptions import EmptyRowWarning, SparseDataWarning

_NAMED_IN_A_WARNING = 10


def warn_of_sparse_columns(estimator: Any, counts: np.ndarray) -> None:
    """Name an imputer's columns that hold next to nothing, given how many values each has."""
    for chosen, message in (
        (counts == 0, "There is no value in {}: left empty."),
        (
            (counts > 0) & (counts <= 2),
            "There are at most two values in {}: filled, but with little more than a guess.",
        ),
    ):
        if len(columns := np.flatnonzero(chosen)):
            labels = (column_label(estimator, j) for j in columns.tolist())
            warn(message.format(listing(labels, len(columns), _NAMED_IN_A_WARNING)), SparseDataWarning)


def warn_of_new_categories(estimator: Any, table: np.ndarray, levels: Mapping[int, np.ndarray]) -> None:
    """Name an imputer's nominal columns in which `table` holds other `levels` than the fit saw."""
    if new := [j for j in levels if not (np.isin(table[:, j], levels[j]) | np.isnan(table[:, j])).all()]:
        where = listing((column_label(estimator, j) for j in new), len(new), _NAMED_IN_A_WARNING)
        warn(f"The fit never saw some categories in {where}: they are kept, but inform nothing.", SparseDataWarning)


def warn_of_empty_rows(empty: np.ndarray) -> None:
    """Number the rows in a mask."""
    if len(rows := np.flatnonzero(empty)):
        where = f"{'row' if len(rows) == 1 else 'rows'} {listing(rows, len(rows), _NAMED_IN_A_WARNING)}"
        message = "with no value to go on, filled from the columns' distributions alone."
        warn(f"Empty {where} (counting from 0): {message}", EmptyRowWarning)


@contextmanager
def quiet_about_empty_rows() -> Iterator[None]:
    """Silence the imputer's warning that numbers empty rows, since `fuse` has named their items."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", EmptyRowWarning)
        yield
