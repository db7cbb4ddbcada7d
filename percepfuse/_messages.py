"""Wording that errors and warnings share."""

import math
import warnings
from collections.abc import Iterable
from itertools import islice
from sys import _getframe

_PACKAGES = "percepfuse", "sklearn"  # scikit-learn wraps `transform`


def counted(n: int, noun: str) -> str:
    """Such as "1 item" or "2,000 items"."""
    return f"{n:,} {noun}{'' if n == 1 else 's'}"


def listing(things: Iterable[object], total: int, limit: int = 5, joint: str = ", ") -> str:
    """Join the first few of `total` things, and count the rest."""
    shown = joint.join(map(str, islice(things, limit)))
    return shown if total <= limit else f"{shown} and {total - limit:,} more"


def number(value: float, form: str = "#.3g") -> str:
    """Format a number for reading: with a true minus sign, none before zero, and a dash for NaN."""
    if math.isnan(value):
        return "–"
    text = format(value, form).rstrip(".")
    return text.lstrip("+-") if float(text.replace(",", "").rstrip("%")) == 0 else text.replace("-", "−")


def warn(message: str, category: type[Warning]) -> None:
    """Warn, pointing at the line that called the library."""
    frame, level = _getframe(), 1
    while frame.f_back and frame.f_globals.get("__name__", "").partition(".")[0] in _PACKAGES:
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)
