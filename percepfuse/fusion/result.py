"""The fused table, with all that was found while making it."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.utils import check_random_state

from .._limits import check_memory
from .._pandas import pd
from .._scaling import row_chunks
from ..imputation._messages import quiet_about_empty_rows
from ..imputation.base import BaseImputer
from .align import NearMatch
from .combine import Link, LinkedCells
from .kinds import Levels
from .scales import Scale
from .suspects import Suspect

ORIGINS = ("observed", "linked", "imputed")
Targets = str | Sequence[str] | Mapping[str, float | None]
_BY_ITEM = ("table", "sd", "origin", "members", "homes", "inputs")
_CELLS_DRAWN_AT_ONCE = 1 << 24


@dataclass(frozen=True, eq=False, repr=False)
class Fusion:
    """The result of `fuse`.

    Attributes
    ----------
    table : DataFrame, items by attributes
        The best estimate of each cell, on the scale of the first study that rated the attribute.
    sd : DataFrame like `table`
        0 for a value observed once on that scale; otherwise the error of the mean of two ratings, of the link or of
        the imputer.
    origin : DataFrame like `table`
        The categories "observed", "linked" and "imputed". A blank cell is missing in all three tables.
    members : DataFrame of bool, items by studies
        Which studies list each item.
    homes : Series
        The study that gave each item the most ratings. An item counts under it in `held_out`.
    counts : DataFrame of int, attributes by studies
        How many items each study rated on each attribute.
    together : DataFrame of int, attributes by attributes
        How many items have ratings of both, in any studies.
    scales : dict of str to Scale
        The ends within which each attribute's linked and imputed values are kept.
    kinds : dict of str to str
        Each attribute's kind, as recognised or declared. Draws of a "likert" or "binary" one are on its levels.
    levels : dict of str to Levels
        The rising `values` that each such attribute can take.
    links : tuple of Link
        One for each column that was put on another study's scale.
    shared_ratings : dict of (study, attribute) to ndarray of shape (n, 2)
        That study's and the reference's ratings of up to 500 items that both rated.
    held_out : DataFrame indexed by study and attribute
        How well the gaps can be filled: `n_gaps`, `n_scored`, `design` ("real gaps", "nearest gaps" or "not scored"),
        `rmse` and `r2`, `linear_rmse` and `linear_r2` of the baseline, `mean_rmse` of the column mean, and whether
        `min_r2` left the cells `blank`.
    excess_se : float
        The standard error of the mean of `rmse` / `linear_rmse`, over the scores from 30 items or more.
    shifts : DataFrame
        For each `study`, earlier study (`against`) and `attribute`: the `difference` between their items' means,
        the `shift` in standard deviations, and its `se`.
    near_matches : tuple of NearMatch
        Ids that look alike and were kept apart.
    suspects : tuple of Suspect
        Values that look like codes, and were kept or dropped as asked.
    left_out : dict of str to tuple of str
        Each study's columns of text.
    unrated : Index
        Items without any rating, whose rows are wholly imputed.
    imputer : estimator
        Fitted to `inputs`.
    inputs : DataFrame
        The ratings on the reference scales, not shrunk and with their gaps, followed by the features.
    seed : int
        Passed to `fuse` as `random_state`, it repeats this result.

    Examples
    --------
    >>> import percepfuse as pf
    >>> from percepfuse.datasets import simulate_studies
    >>> studies = simulate_studies(200, n_shared=50, n_features=0, random_state=0).studies
    >>> fusion = pf.fuse(studies, imputer=pf.LinearImputer(), random_state=0)
    >>> fusion
    <Fusion of 2 studies: 350 items × 26 attributes>
    >>> [draw.shape for draw in fusion.draws(2)]
    [(350, 26), (350, 26)]
    """

    table: pd.DataFrame
    sd: pd.DataFrame
    origin: pd.DataFrame
    members: pd.DataFrame
    homes: pd.Series
    counts: pd.DataFrame
    together: pd.DataFrame
    scales: dict[str, Scale]
    kinds: dict[str, str]
    levels: dict[str, Levels]
    links: tuple[Link, ...]
    shared_ratings: dict[tuple[str, str], np.ndarray]
    held_out: pd.DataFrame
    excess_se: float
    shifts: pd.DataFrame
    near_matches: tuple[NearMatch, ...]
    suspects: tuple[Suspect, ...]
    left_out: dict[str, tuple[str, ...]]
    unrated: pd.Index
    imputer: Any
    inputs: pd.DataFrame
    seed: int
    _linked: list[list[LinkedCells]]

    def __repr__(self) -> str:
        n_items, n_attributes = self.table.shape
        return f"<Fusion of {self.members.shape[1]} studies: {n_items:,} items × {n_attributes} attributes>"

    def count_cells(self) -> dict[str, int]:
        """Count the cells that are "observed", "linked", "imputed" and "blank", leaving out any kind that has none."""
        counts = {origin: int((self.origin == origin).to_numpy().sum()) for origin in ORIGINS}
        counts["blank"] = self.table.size - sum(counts.values())
        return {origin: count for origin, count in counts.items() if count}

    def draws(self, n: int, *, random_state: Any = None) -> list[pd.DataFrame]:
        """Draw plausible complete tables, for multiple imputation.

        Every cell whose `sd` is above 0 varies between draws. Compute variances and correlations on these,
        since `table` holds means, which vary too little.

        Parameters
        ----------
        n : int
        random_state : int, numpy.random.Generator or None
            By default the fusion's `seed`, so that the same call gives the same draws.

        Returns
        -------
        list of DataFrame like `table`
        """
        if not isinstance(n, Integral) or n < 1:
            raise ValueError(f"The number of draws must be a positive integer, not {n!r}.")
        if not isinstance(rng := self.seed if random_state is None else random_state, np.random.Generator):
            rng = np.random.default_rng(check_random_state(rng).randint(2**31))  # not the stream that the fit used
        (n_items, p), tables = self.table.shape, []
        check_memory(8 * int(n) * n_items * p, f"Drawing {n:,} tables of {n_items:,} items", "Draw fewer at a time.")
        brief = isinstance(self.imputer, BaseImputer) and self.inputs.shape[1] > p
        draw = partial(self.imputer.draw, ratings_only=True) if brief else self.imputer.draw
        for batch in row_chunks(n, self.table.size if brief else self.inputs.size, _CELLS_DRAWN_AT_ONCE):
            with quiet_about_empty_rows():
                filled = draw(self.inputs, batch.stop - batch.start, random_state=int(rng.integers(2**31)))
            tables += self._completed(filled[:, :, :p], rng)
        return tables

    def report(self, path: str | os.PathLike[str], *, target: Targets = (), title: str = "Fusion report") -> None:
        """Write one self-contained HTML page: a verdict, the evidence in pictures, and a methods paragraph.

        Parameters
        ----------
        path : str or path-like
            The file to write or replace. It appears whole or not at all.
        target : str, list of str, or mapping of str to float or None
            Attributes to predict from the others, as `classify` does, each with its threshold if not the median.
        title : str

        Examples
        --------
        >>> import percepfuse as pf, tempfile
        >>> from percepfuse.datasets import simulate_studies
        >>> fusion = pf.fuse(simulate_studies(100, n_shared=50, n_features=0, random_state=0).studies, random_state=0)
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     fusion.report(f"{folder}/report.html", target="memorable")
        """
        from ..plot.pages.report import write_report

        write_report(self, path, target=target, title=title)

    def take(self, rows: np.ndarray) -> "Fusion":
        """Return the fusion of only some items, whose draws cost less. The model and the findings stay the whole's.

        Parameters
        ----------
        rows : ndarray of int
            Positions in `table`, each at most once.

        Examples
        --------
        >>> import percepfuse as pf
        >>> from percepfuse.datasets import simulate_studies
        >>> fusion = pf.fuse(simulate_studies(100, n_shared=50, n_features=0, random_state=0).studies, random_state=0)
        >>> fusion.take(np.arange(0, 150, 2)).draws(1)[0].shape
        (75, 26)
        """
        tables = {name: getattr(self, name).iloc[rows] for name in _BY_ITEM}
        if tables["table"].index.has_duplicates:
            raise ValueError("Each row can be taken only once.")
        place = np.full(len(self.table), -1)
        place[rows] = np.arange(len(tables["table"]))

        def taken(cells: LinkedCells) -> LinkedCells:
            kept = place[cells.rows] >= 0
            error_var = np.broadcast_to(cells.error_var, kept.shape)[kept]
            return replace(cells, rows=place[cells.rows[kept]], error_var=error_var)

        return replace(self, **tables, _linked=[[taken(cells) for cells in column] for column in self._linked])

    def _completed(self, draws: np.ndarray, rng: np.random.Generator) -> list[pd.DataFrame]:
        """Add the errors of links and of combined ratings to the imputer's draws."""
        tables = [np.array(draw.T, dtype=np.float64, order="C") for draw in draws]
        has_values = ~np.isnan(tables[0]).any(axis=1)
        for j, (name, scale) in enumerate(self.scales.items()):
            best, sd, origin = self.table[name].to_numpy(), self.sd[name].to_numpy(), self.origin[name]
            rows = np.flatnonzero(sd > 0)
            twice = np.flatnonzero((origin == "observed").to_numpy() & (sd > 0))
            others, levels = has_values & (np.arange(len(self.scales)) != j), self.levels.get(name)
            for draw, table in zip(draws, tables, strict=True):
                values = table[j]
                values[twice] = best[twice] + sd[twice] * rng.standard_normal(len(twice))
                for cells in self._linked[j]:
                    linked = draw[cells.rows].astype(np.float64, copy=False)
                    values[cells.rows] = cells.draw(linked[:, j], linked.compress(others, axis=1), rng)
                drawn, values[:] = values[rows], best
                values[rows] = levels.snap(drawn, best[rows], sd[rows]) if levels else drawn.clip(scale.low, scale.high)
        return [pd.DataFrame(table.T, self.table.index, self.table.columns, copy=False) for table in tables]
