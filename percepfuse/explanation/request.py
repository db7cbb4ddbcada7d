"""Checking which strips are asked for."""

import difflib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

import numpy as np

from .._messages import warn
from .._validation import check_count, check_number
from ..exceptions import SparseDataWarning
from ..names import name_key

_MOST_STEPS = 1000


@dataclass(frozen=True)
class Request:
    """The arguments of `Explainer.explain`, with attributes as column numbers."""

    columns: list[int]
    units: list[int]
    layer: int
    given: dict[int, float]
    n_steps: int
    exaggerate: float

    @classmethod
    def of(
        cls,
        names: list[str],
        limits: np.ndarray,
        n_units: list[int],
        attributes: Any = None,
        *,
        units: Any = (),
        layer: int = -1,
        given: Mapping[Any, float] | None = None,
        n_steps: int = 7,
        exaggerate: float = 1.0,
    ) -> "Request":
        """`limits` has each attribute's lowest and highest value, and `n_units` the size of each hidden layer."""
        if not isinstance(n_steps, Integral) or not 2 <= int(n_steps) <= _MOST_STEPS:
            raise ValueError(f"n_steps must be a whole number from 2 to {_MOST_STEPS:,}, not {n_steps!r}.")
        check_number(exaggerate, "exaggerate", 0, 100, allow_low=False)
        if not isinstance(layer, Integral) or not -len(n_units) <= int(layer) < len(n_units):
            raise ValueError(f"layer is {layer!r}, but the machine has {len(n_units)} hidden layer(s), counted from 0.")
        units = _as_list(units)
        for unit in units:
            check_count(unit, "Each unit", 0)
            if unit >= n_units[layer]:
                raise ValueError(f"There is no unit {unit}: the layer has {n_units[layer]}, counted from 0.")

        low, high = limits.T

        def column(name: Any) -> int:
            j = _position(name, names)
            if not low[j] < high[j]:
                raise ValueError(f"The attribute {names[j]!r} is empty or constant, so it has no low and high.")
            return j

        if not isinstance(given, Mapping | None):
            raise TypeError(f"given must map attributes to values, such as {{'age': 30}}, not {given!r}.")
        held = {column(name): value for name, value in (given or {}).items()}
        for j, value in held.items():
            reach = high[j] - low[j]
            if not isinstance(value, Real) or not low[j] - reach <= value <= high[j] + reach:
                raise ValueError(f"{names[j]!r} is given as {value!r}, but it runs from {low[j]:.4g} to {high[j]:.4g}.")
        if held and units:
            raise ValueError("Attributes can be held fixed in the strips of other attributes, but not of units.")

        if attributes is not None or units:
            columns = [column(name) for name in _as_list(() if attributes is None else attributes)]
        else:
            columns = [j for j in range(len(names)) if low[j] < high[j] and j not in held]
            if columns and (flat := [repr(name) for j, name in enumerate(names) if not low[j] < high[j]]):
                warn(f"Left out as empty or constant: {', '.join(flat)}.", SparseDataWarning)
        if both := [j for j in columns if j in held]:
            raise ValueError(f"The attribute {names[both[0]]!r} cannot both vary and be held fixed.")
        if not columns and not units:
            raise ValueError("There is nothing to draw: no attribute that varies, and no unit.")
        return cls(columns, list(map(int, units)), int(layer), held, int(n_steps), float(exaggerate))


def _as_list(things: Any) -> list[Any]:
    return list(things) if isinstance(things, Iterable) and not isinstance(things, str) else [things]


def _position(name: Any, names: list[str]) -> int:
    """The column of that name; failing that, of that name in another letter case, or at that position."""
    for key in (str, name_key):
        if found := [j for j, other in enumerate(names) if key(other) == key(name)]:
            return found[0]
    if isinstance(name, Integral) and 0 <= int(name) < len(names):
        return int(name)
    close = difflib.get_close_matches(str(name), names, 1)
    known = ", ".join(names[:30]) + (", …" if len(names) > 30 else "")
    hint = f"Did you mean {close[0]!r}?" if close else f"There are: {known}."
    raise ValueError(f"There is no attribute {name!r}. {hint}")
