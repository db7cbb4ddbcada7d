"""Wording shared by the errors and warnings of `fuse`."""

import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from sys import _getframe

_PACKAGE = str(Path(__file__).parents[1])


def listing(things: Iterable[object], total: int, limit: int = 5) -> str:
    """Join the first few of `total` things with commas, and count the rest."""
    shown = ", ".join(map(str, islice(things, limit)))
    return shown if total <= limit else f"{shown} and {total - limit:,} more"


def warn(message: str) -> None:
    """Warn, pointing at the line that called the library."""
    frame, level = _getframe(), 1
    while frame.f_back and frame.f_code.co_filename.startswith(_PACKAGE):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, UserWarning, stacklevel=level)


@contextmanager
def quiet_about_empty_rows() -> Iterator[None]:
    """Silence the imputer's warning that numbers empty rows, since `fuse` has named their items."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Empty row", UserWarning)
        yield
