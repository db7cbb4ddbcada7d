"""Merging all studies' ratings of each attribute into one column on the reference scale."""

from dataclasses import dataclass, replace

import numpy as np

from .._messages import listing, warn
from ..exceptions import AssumedLinkWarning, LinkWarning
from .align import Alignment, Column
from .link import FITTED, IDENTICAL, SAME_POPULATION, SAME_SCALE, SCALE_ENDS, Line, Ratings, find_line
from .scales import Scale

_MOST_WITNESS_ROWS = 3000
_PRIOR_ITEMS = 30  # a small group of linked items borrows this much from the rest of its study
WEAK_R = 0.5
ASSUMPTIONS = {
    SAME_SCALE: "it uses the same scale",
    SCALE_ENDS: "the ends of its scale mean the same as the reference's",
    SAME_POPULATION: "its items have the same mean and SD as the reference's",
}


@dataclass(frozen=True)
class Link:
    """How one study's column was put on the reference scale.

    Attributes
    ----------
    attribute, study, column : str
        The fused name, and the study and name of the column that was linked.
    reference : str
        The study whose scale the attribute has.
    via : tuple of str
        The studies that had rated the shared items. Without `reference` among them, the link is a chain.
    method : str
        "shared items" if the line was fitted, "identical" if the shared ratings are equal, and otherwise what was
        assumed: "same scale", "scale ends" or "same mean and SD".
    n_shared : int
    r : float
        The correlation on the shared items.
    slope, intercept : float
        An item that only this study rated has the value ``intercept + slope * rating``, clipped to the scale.
    reliability : float
        The share of the ratings' variance that is not noise. It is part of `slope`: the scales' units differ by
        ``slope / reliability``. NaN unless the line was fitted.
    residual_sd : float
        How far the reference study's rating would lie from that value. NaN if the line was assumed.
    weight : float
        What this study's rating of an item counts for, beside 1 for the reference's.
    n_linked, n_clipped : int
        The items that this column added, and those of them that the line took beyond the scale.
    """

    attribute: str
    study: str
    column: str
    reference: str
    via: tuple[str, ...]
    method: str
    n_shared: int
    r: float
    slope: float
    intercept: float
    reliability: float
    residual_sd: float
    weight: float
    n_linked: int
    n_clipped: int

    @property
    def assumed(self) -> bool:
        """Whether the line rests on an assumption rather than on shared items."""
        return self.method in ASSUMPTIONS


@dataclass(frozen=True, eq=False)
class LinkedCells:
    """The cells that one link added to a column.

    Their true values have mean `centre` and variance `true_var`, and their measures err with variance `error_var`.
    A value stands for the rating that the reference study would have given, which errs with `reference_var`.
    The line's own error is common to all the cells: `level_var` and, for its logarithmic slope, `slope_var`.
    """

    rows: np.ndarray
    centre: float
    true_var: float
    error_var: np.ndarray
    reference_var: float
    level_var: float
    slope_var: float

    def estimate(self, measure: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return Kelley's estimate of each cell from its measure, and its standard deviation."""
        reliability = self.true_var / (self.true_var + self.error_var)
        line_var = self.level_var + self.slope_var * (measure - self.centre) ** 2
        variance = reliability * self.error_var + self.reference_var + line_var
        return self.centre + reliability * (measure - self.centre), np.sqrt(variance)

    def draw(self, measure: np.ndarray, others: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Draw the cells given the items' `others` attributes too, for independent noise would weaken correlations."""
        lean = np.zeros(len(measure))
        if len(measure) > 20 * others.shape[1] > 0:
            z = others - others.mean(axis=0)
            z /= np.maximum(z.std(axis=0), np.finfo(float).tiny)
            lean = z @ np.linalg.lstsq(z.T @ z, z.T @ (measure - measure.mean()), rcond=1e-10)[0]
        true_var = max(self.true_var - lean.var(), 0.05 * self.true_var)
        reliability = true_var / (true_var + self.error_var)
        expected = self.centre + lean
        noise = np.sqrt(reliability * self.error_var + self.reference_var) * rng.standard_normal(len(measure))
        level, tilt = np.sqrt([self.level_var, self.slope_var]) * rng.standard_normal(2)
        return expected + reliability * (measure - expected) + noise + level + tilt * (measure - self.centre)


@dataclass(frozen=True, eq=False)
class Combined:
    """One attribute over all items.

    Attributes
    ----------
    measure : ndarray of shape (n,)
        The precision-weighted mean of an item's ratings on the reference scale, not shrunk; NaN if it has none.
    sd : ndarray of shape (n,)
        The error of `measure` for an item that was rated twice, otherwise 0.
    linked : list of LinkedCells
    links : list of Link
    scale : Scale
    """

    measure: np.ndarray
    sd: np.ndarray
    linked: list[LinkedCells]
    links: list[Link]
    scale: Scale


def combine(alignment: Alignment, attribute: str, assume: str = "auto") -> Combined:
    """Link the attribute's columns one by one to those before, the one with the most shared items first."""
    n = len(alignment.items)
    columns = alignment.attributes[attribute]
    measure, weight, line_var = np.full(n, np.nan), np.zeros(n), np.zeros(n)
    if not columns:
        return Combined(measure, weight, [], [], Scale.of(np.empty(0)))
    reference, *waiting = columns
    measure[reference.rows], weight[reference.rows] = reference.values, 1.0
    done, on_scale, twice = [reference], [reference.values], np.zeros(n, dtype=bool)
    reference_var, steps = 0.0, []

    while waiting:
        column = max(waiting, key=lambda candidate: np.count_nonzero(weight[candidate.rows]))
        waiting.remove(column)
        is_shared = weight[column.rows] > 0
        shared, new = column.rows[is_shared], column.rows[~is_shared]
        line = _line_to(measure, column, is_shared, alignment, done, assume)
        reference_var = reference_var or line.reference_var
        worth = reference_var / line.study_var if line.method == FITTED else 1.0
        values = line.intercept + line.slope * column.values

        cells = _linked_cells(line, values, is_shared, new, line_var[shared].mean() if len(shared) else 0.0)
        via = tuple(other.study for other in done if np.isin(other.rows, shared, kind="table").any())
        steps.append((column, line, cells, via, worth))
        if line.method in (SAME_SCALE, IDENTICAL) and not cells.level_var:
            on_scale.append(values)

        weight[column.rows] += worth
        measure[shared] += worth / weight[shared] * (values[is_shared] - measure[shared])
        measure[new], line_var[new], twice[shared] = values[~is_shared], cells.level_var, True
        done.append(column)

    scale = Scale.of(np.concatenate(on_scale))
    error_var = reference_var / np.maximum(weight, np.finfo(float).eps)
    linked, links = [], []
    for column, line, cells, via, worth in steps:
        links.append(_describe(attribute, reference.study, column, via, line, cells, worth, reference_var, scale))
        if line.method == FITTED:
            linked.append(replace(cells, error_var=error_var[cells.rows], reference_var=reference_var))
        elif cells.level_var:
            linked.append(cells)
    return Combined(measure, np.sqrt(error_var * twice), [cells for cells in linked if len(cells.rows)], links, scale)


def warn_about_links(links: tuple[Link, ...]) -> None:
    """Warn about assumed, weak and reversed links, and lines that leave the scale."""
    assumed: dict[tuple[str, str], list[str]] = {}
    for link in links:
        subject = f"{link.column!r} of {link.study}"
        if link.assumed:
            assumed.setdefault((link.study, link.method), []).append(repr(link.column))
        elif not abs(link.r) >= WEAK_R:
            warn(
                f"{subject} agrees poorly with {link.attribute!r} of {link.reference} (r = {link.r:.2f} on "
                f"{link.n_shared:,} shared items). If they are different attributes, name them differently.",
                LinkWarning,
            )
        elif link.slope < 0:
            warn(f"{subject} runs opposite to {link.attribute!r} of {link.reference}, and was reversed.", LinkWarning)
        if link.n_clipped > max(5, 0.2 * link.n_linked):
            warn(
                f"{link.n_clipped:,} values linked from {subject} were clipped to the scale of {link.reference}.",
                LinkWarning,
            )
    for (study, method), names in assumed.items():
        warn(
            f"{study} shares too few items to link {listing(names, len(names))}, "
            f"so it was assumed that {ASSUMPTIONS[method]} (the option 'assume' changes this).",
            AssumedLinkWarning,
        )


def _line_to(
    measure: np.ndarray, column: Column, is_shared: np.ndarray, alignment: Alignment, done: list[Column], assume: str
) -> Line:
    """The line from `column` to `measure`, which the columns in `done` made; all other columns are witnesses."""
    shared = column.rows[is_shared]
    is_own = ~np.isnan(measure)
    is_own[shared] = False
    sample = slice(None, None, len(shared) // _MOST_WITNESS_ROWS + 1)
    others = [c for columns in alignment.attributes.values() for c in columns if c is not column and c not in done]
    witnesses = np.reshape([other.at(shared[sample]) for other in others], (len(others), len(shared[sample]))).T
    x = Ratings(measure[shared], measure[is_own])
    return find_line(x, Ratings(column.values[is_shared], column.values[~is_shared]), witnesses, sample, assume)


def _linked_cells(
    line: Line, values: np.ndarray, is_shared: np.ndarray, rows: np.ndarray, inherited_var: float
) -> LinkedCells:
    """The cells that a column adds; `inherited_var` is the error of the lines that led to its shared items."""
    level_var = line.level_var + inherited_var
    if line.method != FITTED:
        return LinkedCells(rows, 0.0, 1.0, np.zeros(1), 0.0, level_var, 0.0)
    # Noise is shrunk towards the mean of the added items, not of the shared ones, which may be of another kind.
    # But items that a cut left over owe their mean partly to noise, so they are shrunk towards the whole study's.
    added = values if line.cut else values[~is_shared]
    count = len(added) + _PRIOR_ITEMS
    centre = float((added.sum() + _PRIOR_ITEMS * values.mean()) / count)
    variance = float((np.sum((added - centre) ** 2) + _PRIOR_ITEMS * values.var()) / count)
    level_var += (centre - line.pivot) ** 2 * (line.slope_var + line.balance_var)
    true_var = max(variance - line.study_var, 0.05 * variance)
    return LinkedCells(rows, centre, true_var, np.full(1, line.study_var), 0.0, level_var, line.slope_var)


def _describe(
    attribute: str,
    reference: str,
    column: Column,
    via: tuple[str, ...],
    line: Line,
    cells: LinkedCells,
    weight: float,
    reference_var: float,
    scale: Scale,
) -> Link:
    fitted = line.method == FITTED
    reliability = cells.true_var / (cells.true_var + line.study_var) if fitted else 1.0
    slope, intercept = reliability * line.slope, cells.centre + reliability * (line.intercept - cells.centre)
    values = intercept + slope * column.at(cells.rows)
    residual_var = reliability * line.study_var + reference_var if fitted else 0.0
    margin = 1e-9 * abs(slope) * np.ptp(column.values)
    return Link(
        attribute=attribute,
        study=column.study,
        column=column.name,
        reference=reference,
        via=via,
        method=line.method,
        n_shared=len(column.rows) - len(cells.rows),
        r=line.r,
        slope=slope,
        intercept=intercept,
        reliability=reliability if fitted else np.nan,
        residual_sd=np.nan if line.method in ASSUMPTIONS else float(np.sqrt(residual_var)),
        weight=weight,
        n_linked=len(values),
        n_clipped=int(np.count_nonzero((values < scale.low - margin) | (values > scale.high + margin))),
    )
