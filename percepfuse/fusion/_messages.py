"""Wording shared by the errors and warnings of `fuse` and the imputers."""

import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from sys import _getframe
from typing import Any

import numpy as np
import sklearn

from .._validation import SparseDataWarning, column_label

_PACKAGES = str(Path(__file__).parents[1]), str(Path(sklearn.__file__).parent)  # scikit-learn wraps `transform`
_NAMED_IN_A_WARNING = 10


def listing(things: Iterable[object], total: int, limit: int = 5) -> str:
    """Join the first few of `total` things with commas, and count the rest."""
    shown = ", ".join(map(str, islice(things, limit)))
    return shown if total <= limit else f"{shown} and {total - limit:,} more"


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """Warn, pointing at the line that called the library."""
    frame, level = _getframe(), 1
    while frame.f_back and frame.f_code.co_filename.startswith(_PACKAGES):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)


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


def warn_of_empty_rows(empty: np.ndarray) -> None:
    """Number the rows in a mask."""
    if len(rows := np.flatnonzero(empty)):
        where = f"{'row' if len(rows) == 1 else 'rows'} {listing(rows, len(rows), _NAMED_IN_A_WARNING)}"
        message = "with no value to go on, filled from the columns' distributions alone."
        warn(f"Empty {where} (counting from 0): {message}", SparseDataWarning)


@contextmanager
def quiet_about_empty_rows() -> Iterator[None]:
    """Silence the imputer's warning that numbers empty rows, since `fuse` has named their items."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Empty row", UserWarning)
        yield
