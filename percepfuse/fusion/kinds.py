"""The kind of each fused attribute, and the levels that its draws must land on whatever the imputer."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import ndtr

from ..imputation.columns.kinds import check_kind, recognise
from ..names import DISCRETE_KINDS, name_key
from .align import Alignment, Column
from .combine import Combined
from .link import IDENTICAL, SAME_SCALE


@dataclass(frozen=True, eq=False)
class Levels:
    """The rising values that a Likert or binary attribute can take."""

    values: np.ndarray

    def snap(self, draws: np.ndarray, means: np.ndarray, sds: np.ndarray) -> np.ndarray:
        """Move draws, which have these means and sds, onto the levels."""
        nearest = self.values[np.searchsorted((self.values[1:] + self.values[:-1]) / 2, draws)]
        if len(self.values) != 2:
            return nearest
        # Rounding would make a rare level rarer still. Cutting each cell's own distribution keeps its mean.
        low, high = self.values
        rank = ndtr((draws - means) / np.where(sds > 0, sds, 1))
        return np.where(draws == nearest, draws, np.where(rank > (high - means) / (high - low), high, low))


def declared_kinds(column_types: Any, alignment: Alignment) -> dict[str, str]:
    """The user's kinds under the attributes' fused names. A key is a position, or a name in any of the studies."""
    if not isinstance(column_types, Mapping | None):
        raise ValueError("column_types must map attribute names to kinds.")
    names: dict[Any, str] = {name_key(c.name): name for name, columns in alignment.attributes.items() for c in columns}
    names |= {name_key(name): name for name in alignment.attributes} | dict(enumerate(alignment.attributes))
    declared = {}
    for key, kind in (column_types or {}).items():
        if (name := names.get(name_key(key) if isinstance(key, str) else key)) is None:
            raise ValueError(f"A column type is given for {key!r}, but no study has such an attribute.")
        declared[name] = kind
    return declared


def kind_and_levels(
    name: str, columns: Sequence[Column], combined: Combined, declared: str | None
) -> tuple[str, Levels | None]:
    """Judge an attribute by the ratings given on its reference scale, since linking blurs the levels of the rest."""
    linked = {link.study for link in combined.links if link.method not in (SAME_SCALE, IDENTICAL)}
    ratings = np.concatenate([np.empty(0), *(column.values for column in columns if column.study not in linked)])
    if declared is not None:
        check_kind(declared, ratings, repr(name))
    kind = declared or recognise(ratings)
    if kind not in DISCRETE_KINDS or not len(ratings):
        return kind, None
    values, scale = np.unique(ratings), combined.scale
    if kind == "likert" and scale.discrete and 1 in np.diff(values):  # linked ratings may reach unused levels
        reach = np.clip(np.rint([np.nanmin(combined.measure), np.nanmax(combined.measure)]), scale.low, scale.high)
        values = np.union1d(values, np.arange(reach[0], reach[1] + 1))
    return kind, Levels(values)
