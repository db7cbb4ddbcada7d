"""Shifts between the populations of the studies' items."""

from itertools import combinations

import numpy as np

from .._messages import listing, warn
from .._pandas import pd
from ..exceptions import PopulationShiftWarning

LARGE_SHIFT = 0.25
_FEWEST_FOR_SHIFT = 20


def population_shifts(measures: pd.DataFrame, members: pd.DataFrame) -> pd.DataFrame:
    """Compare each pair of studies' items on every attribute known for both. Returns the table `Fusion.shifts`."""
    studies = members.columns
    belongs = members.to_numpy().T
    found = []
    for attribute, series in measures.items():
        values = series.to_numpy()
        groups = [values[inside] for inside in belongs & ~np.isnan(values)]
        usable = [
            (name, g.mean(), g.var(), len(g))
            for name, g in zip(studies, groups, strict=True)
            if len(g) >= _FEWEST_FOR_SHIFT
        ]
        for (earlier, mean_a, var_a, n_a), (study, mean_b, var_b, n_b) in combinations(usable, 2):
            if var_a + var_b > 0:
                difference = mean_b - mean_a
                shift = difference / np.sqrt((var_a + var_b) / 2)
                found.append((study, earlier, attribute, difference, shift, np.sqrt(1 / n_a + 1 / n_b)))
    return pd.DataFrame(found, columns=["study", "against", "attribute", "difference", "shift", "se"])


def large_shifts(shifts: pd.DataFrame) -> pd.DataFrame:
    """The rows of `shifts` that are both sizeable and beyond chance, the largest first."""
    size = shifts["shift"].abs()
    return shifts[(size >= LARGE_SHIFT) & (size > 3.5 * shifts["se"])].sort_values("shift", key=abs, ascending=False)


def warn_about_shifts(shifts: pd.DataFrame) -> None:
    """Warn once for each study whose items clearly differ from an earlier study's."""
    for study, rows in large_shifts(shifts).groupby("study", sort=False):
        sizes = (f"{row.attribute} {row.shift:+.2f} SD against {row.against}" for row in rows.itertuples())
        warn(
            f"The items of {study} seem to be another population: {listing(sizes, len(rows), 3)}. "
            "Imputed values may err by more than the held-out error and their SDs say.",
            PopulationShiftWarning,
        )
