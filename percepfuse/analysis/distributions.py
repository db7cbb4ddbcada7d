"""The distributions of observed and imputed ratings, side by side."""

from dataclasses import dataclass

import numpy as np

from .._pandas import pd
from .._validation import check_count
from ..fusion.kinds import Levels
from ..fusion.layout import IMPUTED, LINKED, OBSERVED
from ..fusion.result import Fusion
from ._evidence import CountOrTables, check_fusion, draws_of

_COLUMNS = ["n_observed", "observed_mean", "observed_sd", "n_imputed", "imputed_mean", "imputed_sd", "distance"]


@dataclass(frozen=True, eq=False)
class Distributions:
    """The result of `compare_distributions`.

    Attributes
    ----------
    summary : DataFrame indexed by study and attribute
        A row for each study's imputed cells in an attribute: `n_imputed`, `imputed_mean` and `imputed_sd`, against
        `n_observed`, `observed_mean` and `observed_sd` of that attribute's ratings in all studies. `distance` is
        Kolmogorov and Smirnov's: the largest gap between the two cumulative distributions, from 0 to 1.
    edges : dict of attribute to ndarray of shape (bins + 1,)
        A Likert or 0/1 attribute has one bin for each level.
    observed : dict of attribute to ndarray of shape (bins,)
        The share of the ratings in each bin.
    imputed : dict of (study, attribute) to ndarray of shape (bins,)
        The share of the draws in each bin.
    """

    summary: pd.DataFrame
    edges: dict[str, np.ndarray]
    observed: dict[str, np.ndarray]
    imputed: dict[tuple[str, str], np.ndarray]


def compare_distributions(fusion: Fusion, draws: CountOrTables = 5, *, bins: int = 20) -> Distributions:
    """Compare each study's imputed values of an attribute with that attribute's observed and linked ratings.

    Values come from draws, since means vary less than ratings do. A large distance means that the study has other
    kinds of item, or that the model is wrong. A small one does not show that each value is right: see
    `Fusion.held_out` for that. Nominal attributes are left out.

    Parameters
    ----------
    fusion : Fusion
        An item counts under its study in `homes`.
    draws : int or list of DataFrame
        How many tables to draw, or the result of ``fusion.draws``.
    bins : int

    Returns
    -------
    Distributions

    Examples
    --------
    >>> import percepfuse as pf
    >>> from percepfuse.datasets import simulate_studies
    >>> studies = simulate_studies(300, n_shared=50, n_features=0, random_state=0).studies
    >>> found = compare_distributions(pf.fuse(studies, random_state=0))
    >>> row = found.summary.loc["realism", "memorable"]
    >>> int(row["n_imputed"]), bool(row["distance"] < 0.15)
    (250, True)
    """
    check_fusion(fusion)
    check_count(bins, "bins")
    tables = draws_of(fusion, draws)
    studies, homes = fusion.homes.cat.categories, fusion.homes.cat.codes.to_numpy()
    rows, edges, observed, imputed = {}, {}, {}, {}
    cells_of = [table.to_numpy().T for table in tables]
    for j, attribute in enumerate(tables[0].columns):
        origins = fusion.origin[attribute].array.codes
        filled, rated = origins == IMPUTED, (origins == OBSERVED) | (origins == LINKED)
        if not filled.any() or not rated.any():
            continue
        values = np.stack([cells[j] for cells in cells_of])
        ratings = np.sort(values.compress(rated, axis=1), axis=None)
        edges[attribute] = _edges(values.compress(rated | filled, axis=1), bins, fusion.levels.get(attribute))
        observed[attribute] = _shares(ratings, edges[attribute])
        for code in np.unique(homes[filled]):
            key, cells = (studies[code], attribute), filled & (homes == code)
            drawn = np.sort(values.compress(cells, axis=1), axis=None)
            imputed[key] = _shares(drawn, edges[attribute])
            rows[key] = (
                *(rated.sum(), ratings.mean(), ratings.std()),
                *(cells.sum(), drawn.mean(), drawn.std()),
                _distance(_thinned(ratings), _thinned(drawn)),
            )
    keys = sorted(rows, key=lambda key: studies.get_loc(key[0]))
    index = pd.MultiIndex.from_tuples(keys, names=["study", "attribute"])
    summary = pd.DataFrame([rows[key] for key in keys], index=index, columns=_COLUMNS)
    return Distributions(summary, edges, observed, imputed)


def _distance(first: np.ndarray, second: np.ndarray) -> float:
    """The largest gap between the cumulative distributions of two rising arrays."""

    def lead(own: np.ndarray, other: np.ndarray) -> float:
        return np.max(np.arange(1, len(own) + 1) / len(own) - np.searchsorted(other, own, "right") / len(other))

    return float(max(lead(first, second), lead(second, first)))


def _thinned(rising: np.ndarray) -> np.ndarray:
    """Evenly spaced values, whose cumulative distribution is within 0.0004 of that of them all."""
    return rising[:: len(rising) // 5000 + 1]


def _edges(values: np.ndarray, bins: int, levels: Levels | None) -> np.ndarray:
    if levels is None or len(levels.values) < 2:
        return np.histogram_bin_edges(values, bins)
    steps = levels.values
    middles = (steps[1:] + steps[:-1]) / 2
    low, high = 2 * steps[0] - middles[0], 2 * steps[-1] - middles[-1]
    return np.concatenate([[min(low, values.min())], middles, [max(high, values.max())]])


def _shares(rising: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """The share of the values in each bin, where the edges enclose them all."""
    return np.diff(np.searchsorted(rising, edges[:-1]), append=len(rising)) / len(rising)
