"""Inferring strips: the components that a machine expects as an attribute, or a hidden unit, goes from low to high."""

from typing import NamedTuple

import numpy as np

from ..boltzmann.base import BoltzmannMachine
from ..boltzmann.expectations import expected_given_cells, expected_given_unit
from .components import correlations, reliability
from .items import Items
from .request import Request

_RANGE = (0.02, 0.98)  # the quantiles that a strip runs between
_MOST_CORRELATES = 3


class Strip(NamedTuple):
    """One row of an `Explanation`, before it is drawn."""

    name: str
    note: str
    values: np.ndarray  # (steps,)
    scores: np.ndarray  # (steps, components)
    reliability: float


def infer_strips(machine: BoltzmannMachine, items: Items, names: list[str], request: Request) -> list[Strip]:
    """Return the attributes' strips, and then the units'."""
    strips = [_of_attribute(machine, items, names, request, j) for j in request.columns]
    if request.units:
        activations = machine.activations(items.table(), request.layer)
        strips += [_of_unit(machine, items, names, request, k, activations[:, k].astype(float)) for k in request.units]
    return strips


def _of_attribute(machine: BoltzmannMachine, items: Items, names: list[str], request: Request, j: int) -> Strip:
    rated = ~np.isnan(items.ratings[:, j])
    values = _steps(items.ratings[rated, j], request.n_steps)
    rows = np.full((len(values), len(names)), np.nan)
    rows[:, list(request.given)] = list(request.given.values())
    rows[:, j] = values
    scores = items.scores_in(expected_given_cells(machine, items.without_images(rows)))
    held = ", ".join(f"{names[k]} = {value:g}" for k, value in request.given.items())
    share = max(reliability(x, items.scores[rated]) for x in items.bends.forms(j, items.ratings[rated, j]))
    return Strip(names[j], held and f"given {held}", values, scores, share)


def _of_unit(
    machine: BoltzmannMachine, items: Items, names: list[str], request: Request, k: int, activations: np.ndarray
) -> Strip:
    values = _steps(activations, request.n_steps)
    scores = items.scores_in(expected_given_unit(machine, request.layer, k, values))
    r = correlations(activations, items.ratings)
    note = ", ".join(f"{names[j]} {r[j]:+.2f}" for j in np.argsort(-abs(r), kind="stable")[:_MOST_CORRELATES] if r[j])
    return Strip(f"unit {k}", note and f"correlates with {note}", values, scores, np.nan)


def _steps(values: np.ndarray, n_steps: int) -> np.ndarray:
    """Evenly spaced values between the quantiles, or over the whole range if those are equal, as for a rare trait."""
    low, high = np.quantile(values, _RANGE)
    return np.linspace(*((low, high) if low < high else (values.min(), values.max())), n_steps)
