"""Tables of a few related attributes, in which each cell holds the pooled measures of all studies.

Attributes are shrunk together in blocks of limited width, so that the time grows only as their number does.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.cluster.hierarchy import leaves_list, linkage
from scipy.spatial.distance import squareform

from .columns import Noises
from .measures import Measure
from .shrinking import Errors

_WIDEST = 20
_MOST_HELPERS = 8
_ITEMS_PER_ATTRIBUTE = 4  # With fewer, the attributes' covariances are known too poorly to be of use.
_MOST_ROWS_COMPARED = 2000
_FEWEST_ROWS_COMPARED = 30


@dataclass(frozen=True, eq=False)
class Pooled:
    """The precision-weighted mean of one attribute's measures, for the items at `rows`, which have one or more."""

    measures: Sequence[Measure]
    rows: np.ndarray
    values: np.ndarray
    variance: np.ndarray
    count: np.ndarray

    @classmethod
    def of(cls, measures: Sequence[Measure]) -> "Pooled":
        if len(measures) == 1:
            only = measures[0]
            return cls(measures, only.column.rows, only.values, only.variance, np.ones(len(only.values), int))
        rows, place, count = np.unique(
            np.concatenate([measure.column.rows for measure in measures]), return_inverse=True, return_counts=True
        )
        weights = 1 / np.concatenate([measure.variance for measure in measures])
        total = np.bincount(place, weights)
        values = np.bincount(place, weights * np.concatenate([measure.values for measure in measures])) / total
        return cls(measures, rows, values, 1 / total, count)

    def as_imputer_saw(self) -> "Pooled":
        """Return the same from the plain means, each taken to be as precise as the others of its study."""
        plain = []
        for measure in self.measures:
            variance = np.full(len(measure.values), measure.typical)
            scale = np.sqrt(measure.typical / measure.variance.mean()) if measure.variance.any() else 0.0
            sd = None if measure.noise_sd is None else np.full(len(variance), scale * measure.noise_sd.mean())
            plain.append(Measure(measure.column, measure.column.values, variance, measure.typical, sd))
        return Pooled.of([measure for measure in plain if len(measure.values)])


def _at(own_rows: np.ndarray, values: np.ndarray, rows: np.ndarray, gap: float) -> np.ndarray:
    places = np.minimum(np.searchsorted(own_rows, rows), len(own_rows) - 1)
    return np.where(own_rows[places] == rows, values[places], gap)


def table_of(block: Sequence[Pooled], rows: np.ndarray, noises: Noises) -> tuple[np.ndarray, Errors]:
    """Return the block's values for the items at `rows`, with NaN for gaps, and their errors."""
    means = np.column_stack([_at(pooled.rows, pooled.values, rows, np.nan) for pooled in block])
    variance = np.column_stack([_at(pooled.rows, pooled.variance, rows, 0) for pooled in block])
    by_study: dict[str, dict[int, tuple[str, np.ndarray]]] = {}
    for j, pooled in enumerate(block):
        for measure in pooled.measures:
            if measure.noise_sd is not None and len(measure.values):
                # A measure's error enters the pooled one in proportion to its weight.
                sd = variance[:, j] * _at(measure.column.rows, measure.noise_sd / measure.variance, rows, 0)
                by_study.setdefault(measure.column.study, {})[j] = measure.column.name, sd
    parts = []
    for study, own in by_study.items():
        if len(own) > 1:
            places, names = list(own), [name for name, _ in own.values()]
            sds, correlations = np.zeros(means.shape), np.eye(len(block))
            sds[:, places] = np.column_stack([sd for _, sd in own.values()])
            correlations[np.ix_(places, places)] = noises[study].correlations.loc[names, names]
            parts.append((sds, correlations))
    return means, Errors(variance, parts)


def blocks_of(
    targets: Mapping[str, Pooled], helpers: Sequence[Pooled], rows: np.ndarray
) -> Iterator[tuple[list[str], list[Pooled]]]:
    """Split one study's attributes into blocks of related ones, and add the `helpers` that tell most of each.

    Yields the names of a block's targets, and its columns with those first. `rows` are the study's items.
    """
    width = int(np.clip(len(rows) // _ITEMS_PER_ATTRIBUTE, 1, _WIDEST))
    rows, names, columns = rows[:: len(rows) // _MOST_ROWS_COMPARED + 1], list(targets), [*targets.values()]
    scores = np.array([_at(pooled.rows, pooled.values, rows, np.nan) for pooled in (*columns, *helpers)])
    count = np.sum(~np.isnan(scores), axis=1)
    scores = np.nan_to_num(scores - (np.nansum(scores, axis=1) / np.maximum(count, 1))[:, None])
    scores /= np.maximum(np.linalg.norm(scores, axis=1, keepdims=True), np.finfo(float).tiny)
    likeness = np.minimum(np.abs(scores[: len(names)] @ scores.T), 1)
    order = np.arange(len(names))
    if len(names) > width:
        order = leaves_list(linkage(squareform(1 - likeness[:, : len(names)], checks=False), "average"))
    for part in np.array_split(order, -(-len(names) // width)):
        use = np.where(count >= _FEWEST_ROWS_COMPARED, likeness[part].max(axis=0), 0)[len(names) :]
        best = np.argsort(-use, kind="stable")[: min(_MOST_HELPERS, width // 2)]
        chosen = [helpers[k] for k in best if use[k] > 3 / np.sqrt(len(rows))]
        yield [names[j] for j in part], [*(columns[j] for j in part), *chosen]
