"""The tables of a fusion's report."""

from collections.abc import Sequence
from typing import Any

from ..._messages import number
from ..._pandas import pd
from ...analysis.classification import Classification
from ...analysis.distributions import Distributions
from ...analysis.structure import Structure
from ...fusion.link import FITTED
from ...fusion.result import Fusion
from .page import Table


def attributes(fusion: Fusion) -> Table:
    rows = []
    for name, counts in fusion.counts.iterrows():
        scale = fusion.scales[name]
        ends = f"{number(scale.low, 'g')} to {number(scale.high, 'g')}".replace("inf", "∞")
        rows.append([name, fusion.kinds[name], ends, *(f"{count:,}" if count else "–" for count in counts)])
    return Table(["Attribute", "Kind", "Scale", *(f"Rated in {name}" for name in fusion.counts)], rows, (0, 1))


def links(fusion: Fusion) -> Table:
    rows = []
    for link in fusion.links:
        source = link.study if link.column == link.attribute else f"{link.study}: {link.column}"
        basis = f"assumed: {link.method}" if link.assumed else "fitted" if link.method == FITTED else link.method
        if link.via and link.reference not in link.via:
            basis += f" via {', '.join(link.via)}"
        line = map(number, (link.slope, link.intercept, link.residual_sd))
        rows.append([link.attribute, source, link.reference, basis, f"{link.n_shared:,}", _two(link.r), *line])
    return Table(
        ["Attribute", "From", "To", "Basis", "Shared", "r", "Slope", "Intercept", "Residual SD"], rows, range(4)
    )


def held_out(fusion: Fusion) -> Table:
    rows = [
        [
            *(row.study, row.attribute, row.design + ", left blank" * row.blank),
            *(f"{row.n_gaps:,}", f"{row.n_scored:,}", _two(row.r2), _two(row.linear_r2)),
            *map(number, (row.rmse, row.linear_rmse, row.mean_rmse)),
        ]
        for row in fusion.held_out.reset_index().itertuples()
    ]
    header = ["Study", "Attribute", "Hidden like", "Gaps", "Scored", "R²", "Linear R²", "RMSE", "Linear", "Mean"]
    return Table(header, rows, range(3))


def shifts(fusion: Fusion) -> Table:
    rows = [
        [row.attribute, row.study, row.against, number(row.difference), _two(row.shift), _two(row.se)]
        for row in fusion.shifts.itertuples()
    ]
    return Table(["Attribute", "Study", "Against", "Difference", "In SDs", "SE"], rows, range(3))


def bounds(found: pd.DataFrame) -> Table:
    rows = [[*row.Index, *map(_two, (row.low, row.high, row.model, row.model_sd))] for row in found.itertuples()]
    return Table(["Attribute", "With", "Lowest", "Highest", "Model", "SD over draws"], rows, (0, 1))


def distributions(found: Distributions) -> Table:
    rows = [
        [
            *row.Index,
            *map(number, (row.observed_mean, row.imputed_mean, row.observed_sd, row.imputed_sd)),
            _two(row.distance),
        ]
        for row in found.summary.itertuples()
    ]
    return Table(
        ["Study", "Attribute", "Rated mean", "Imputed mean", "Rated SD", "Imputed SD", "KS distance"], rows, (0, 1)
    )


def units(structure: Structure) -> Table:
    rows = [
        [str(row.Index), *map(_two, (row.similarity, row.stability, row.top_weight, row.top_sd))]
        for row in structure.units.itertuples()
    ]
    return Table(["Unit", "Cosine between runs", "Stability", "Weight to top unit", "Its SD"], rows)


def classification(results: Sequence[Classification]) -> Table:
    rows = [
        [
            "" if k else result.target,
            inputs,
            *(_interval(scores, name) for name in ("auc", "accuracy")),
            _interval(scores, "auc_gain", "+.3f") if k else "",
        ]
        for result in results
        for k, (inputs, scores) in enumerate(result.scores.iterrows())
    ]
    return Table(["Target", "Inputs", "AUC", "Accuracy", "Gain in AUC"], rows, (0, 1))


def _interval(scores: Any, name: str, form: str = ".2f") -> str:
    value, low, high = (number(scores[name + end], form) for end in ("", "_low", "_high"))
    return f"{value} [{low}, {high}]"


def _two(value: float) -> str:
    return number(value, ".2f")
