"""Checks on parameters."""

from numbers import Integral, Real
from typing import Any

import numpy as np


def check_count(value: Any, name: str, least: int = 1) -> None:
    if not isinstance(value, Integral) or isinstance(value, bool) or int(value) < least:
        raise ValueError(f"{name} must be {'a positive' if least else 'a non-negative'} integer, not {value!r}.")


def check_number(value: Any, name: str, low: float, high: float = np.inf, *, allow_low: bool = True) -> None:
    """Ask for a number from `low` up to, but not including, `high`."""
    if not isinstance(value, Real) or not low <= float(value) < high or (value == low and not allow_low):
        raise ValueError(f"{name} must be a number in {'[' if allow_low else '('}{low:g}, {high:g}), not {value!r}.")


def check_choice(value: Any, name: str, *choices: Any) -> None:
    if not isinstance(value, str | bool | np.bool_) or value not in choices:
        raise ValueError(f"{name} must be {' or '.join(map(repr, choices))}, not {value!r}.")


def generator(random_state: Any) -> np.random.Generator:
    """A generator for any of scikit-learn's kinds of seed; None leaves NumPy's global state alone."""
    if isinstance(random_state, np.random.RandomState):
        random_state = random_state.randint(2**32, size=4, dtype=np.uint32)
    try:
        return np.random.default_rng(random_state)
    except (TypeError, ValueError):
        raise ValueError(
            f"random_state must be None, an integer from 0 or a generator, not {random_state!r}."
        ) from None
