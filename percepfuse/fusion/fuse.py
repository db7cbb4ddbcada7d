"""From rating studies to one complete table."""

from collections.abc import Mapping
from dataclasses import replace
from numbers import Integral, Real
from typing import Any, Literal

import numpy as np

from .. import _limits
from .._messages import listing, warn
from .._pandas import pd
from .._progress import Callback
from .._scaling import row_chunks
from .._validation import generator
from ..exceptions import EmptyRowWarning, LeftOutWarning, SuspectValuesError
from ..imputation._messages import quiet_about_empty_rows
from ..imputation.base import BaseImputer
from ._models import Trainer
from .align import Alignment, Synonyms, align
from .checks import held_out_errors, warn_if_beaten
from .combine import Combined, combine, warn_about_links
from .item_features import with_features
from .kinds import Levels, declared_kinds, kind_and_levels
from .link import IDENTICAL
from .overlap import homes_of, rated_together, rating_counts, shared_ratings_of
from .result import ORIGINS, Fusion
from .scales import Scale
from .shifts import population_shifts, warn_about_shifts
from .sources import IdColumns, read_sources
from .suspects import find_suspects, without_suspects

_OBSERVED, _LINKED, _IMPUTED, _BLANK = 0, 1, 2, -1  # codes of ORIGINS
_CELLS_IMPUTED_AT_ONCE = 1 << 22
_BYTES_PER_CELL = 34  # the table, its sds and the inputs; the fit's standardised copy; origins and masks


def fuse(
    sources: Mapping[str, Any],
    *,
    same: Synonyms | None = None,
    features: Any = None,
    imputer: Any = None,
    id: IdColumns | Mapping[str, IdColumns] | None = None,
    suspects: Literal["stop", "missing", "keep"] = "stop",
    assume: Literal["auto", "same-scale", "same-population"] = "auto",
    column_types: Mapping[str, str] | None = None,
    min_r2: float | None = None,
    random_state: Any = None,
    verbose: bool = False,
    callback: Callback | None = None,
) -> Fusion:
    """Join rating studies, put them on common scales and fill in what each never asked.

    Parameters
    ----------
    sources : mapping of str to pandas or Polars DataFrame, or to the result of `read_study`
        Two or more studies, with items in rows and attributes in columns. Ids must match exactly; attribute names
        match whatever their letter case and outer spaces. The first study to rate an attribute sets its scale.
    same : mapping of str to list of str, optional
        An attribute's other names, such as ``{"Valence": ["V.Mean.Sum"]}``.
    features : DataFrame, array or mapping of study to either, optional
        Numbers that describe the items and help to impute. A frame is matched by id. An array has a row for each
        fused item, in order of first appearance, or, under a study's name, for each row of that study.
    imputer : estimator, optional
        `FusionImputer` by default; also `DBM`, `RBM` or `LinearImputer`. A clone is fitted.
    id : str, list of str or mapping of study to either, optional
        The columns that hold the item ids. By default the index does, or, in a frame that has none, a column called
        "id" or a first column of text.
    suspects : {"stop", "missing", "keep"}
        What to do with values far off their column's scale, such as -99, or 77 among ratings from 1 to 7.
    assume : {"auto", "same-scale", "same-population"}
        How to link an attribute that has too few shared items: judge by the look of the ratings, leave them as they
        are, or match their means and standard deviations.
    column_types : mapping of str to str, optional
        An attribute's kind, in place of the one recognised: "continuous", "bounded", "skewed", "likert", "binary" or
        "unbounded". By default, the imputer's own `column_types`.
    min_r2 : float, optional
        Leave a study's gaps in an attribute blank if their R² on held-out cells is below this.
    random_state : int, numpy.random.Generator or None
        Seeds the held-out rows, the draws, and an imputer that has no seed of its own.
    verbose : bool
        Print each stage, and show the default imputer's progress.
    callback : callable, optional
        Is passed to the imputer's two fits: the held-out check's, whose stages start with "Check: ", and the final
        one. It takes a `Progress`, and returns True to cut short all the training that is left.

    Returns
    -------
    Fusion

    Raises
    ------
    ValueError
        If a study shares no item or attribute with the rest, or has suspect values.
    MemoryError
        If the fused table would not fit.

    Examples
    --------
    >>> import percepfuse as pf
    >>> from percepfuse.datasets import simulate_studies
    >>> studies = simulate_studies(200, n_shared=50, n_features=0, random_state=0).studies
    >>> fusion = pf.fuse(studies, imputer=pf.LinearImputer(), random_state=0)
    >>> fusion.origin["memorable"].value_counts().to_dict()
    {'observed': 200, 'imputed': 150, 'linked': 0}
    """
    if suspects not in ("stop", "missing", "keep"):
        raise ValueError(f"suspects must be 'stop', 'missing' or 'keep', not {suspects!r}.")
    if assume not in ("auto", "same-scale", "same-population"):
        raise ValueError(f"assume must be 'auto', 'same-scale' or 'same-population', not {assume!r}.")
    if min_r2 is not None and not (isinstance(min_r2, Real) and float(min_r2) <= 1):
        raise ValueError(f"The least R² must be a number no greater than 1, not {min_r2!r}.")
    seeds = generator(random_state)
    seed = int(random_state if isinstance(random_state, Integral) else seeds.integers(2**31))

    studies = read_sources(sources, id)
    found = tuple(suspect for study in studies for suspect in find_suspects(study))
    if found and suspects == "stop":
        raise SuspectValuesError(found)
    if suspects == "missing":
        studies = [without_suspects(study, found) for study in studies]
    left_out = {study.name: study.left_out for study in studies}
    for name, columns in left_out.items():
        if columns:
            warn(
                f"Columns of text in {name} are left out: {listing(map(repr, columns), len(columns))}.", LeftOutWarning
            )

    alignment = align(studies, same)
    del studies
    n, p = len(alignment.items), len(alignment.attributes)
    if getattr(imputer, "feature_columns", None) is None and (imputer is None or isinstance(imputer, BaseImputer)):
        _limits.RATINGS.check(p, "The fused table", "If most describe the items, pass those as features.")
    _limits.check_memory(_BYTES_PER_CELL * n * p, f"Fusing {n:,} items and {p:,} attributes")
    if column_types is None:
        column_types = getattr(imputer, "column_types", None)
    declared = declared_kinds(column_types, alignment)
    table, sd, combined = _combine_all(alignment, assume, declared)
    scales = {name: column.scale for name, column in combined.items()}
    kinds, levels = {}, {}
    for name, column in combined.items():
        kinds[name], levels[name] = kind_and_levels(name, alignment.attributes[name], column, declared.get(name))
    members, near_matches, homes = alignment.members, alignment.near_matches, homes_of(alignment)
    links = tuple(link for column in combined.values() for link in column.links)
    counts, shared_ratings = rating_counts(alignment), shared_ratings_of(alignment, seed)
    alignment = replace(alignment, attributes={})  # they hold a copy of every rating, and the room is needed
    low, high = np.transpose([(scale.low, scale.high) for scale in scales.values()])
    measures = pd.DataFrame(np.clip(table.T, low, high), index=alignment.items, columns=list(combined), copy=False)
    inputs = with_features(measures, features, alignment)
    # Linked and twice-rated cells lie between the levels, so the imputer cannot be told that such a column has levels.
    told = {name: kind for name, kind in declared.items() if not (levels[name] and _is_blurred(combined[name]))}
    trainer = Trainer(imputer, inputs.shape[1], p, told, seed, verbose, callback)

    warn_about_links(links)
    shifts = population_shifts(measures, members)
    warn_about_shifts(shifts)
    unrated = measures.index[measures.isna().all(axis="columns")]
    if len(unrated):
        warn(
            f"There is no rating at all for {listing(map(repr, unrated), len(unrated))}; such rows are wholly imputed.",
            EmptyRowWarning,
        )

    if verbose:
        print("Checking the imputer on held-out rows", flush=True)
    rng = np.random.default_rng(seed)
    held_out, excess_se = held_out_errors(trainer.for_check, inputs, list(scales.values()), homes, rng)
    held_out["blank"] = held_out["r2"] < (-np.inf if min_r2 is None else min_r2)
    warn_if_beaten(held_out, excess_se)

    if verbose:
        print(f"Fitting the imputer to all {len(inputs):,} items", flush=True)
    with quiet_about_empty_rows():
        model = trainer.final(inputs)
        origin = _complete(table, sd, model, inputs, combined, levels, homes, held_out)
    kinds |= {name: kind for name, kind in getattr(model, "column_types_", {}).items() if not levels[name]}
    labels = {"index": inputs.index, "columns": list(combined), "copy": False}
    return Fusion(
        table=pd.DataFrame(table.T, **labels),
        sd=pd.DataFrame(sd.T, **labels),
        origin=origin,
        members=members,
        homes=pd.Series(homes, index=inputs.index, name="study"),
        counts=counts,
        together=rated_together(measures),
        scales=scales,
        kinds=kinds,
        levels={name: steps for name, steps in levels.items() if steps},
        links=links,
        shared_ratings=shared_ratings,
        held_out=held_out,
        excess_se=excess_se,
        shifts=shifts,
        near_matches=near_matches,
        suspects=found,
        left_out=left_out,
        unrated=unrated,
        imputer=model,
        inputs=inputs,
        seed=seed,
        _linked=[column.linked for column in combined.values()],
    )


def _combine_all(
    alignment: Alignment, assume: str, declared: Mapping[str, str]
) -> tuple[np.ndarray, np.ndarray, dict[str, Combined]]:
    """Each attribute's measures and their sds, as rows of two arrays that `_complete` turns into the fused tables."""
    shape = len(alignment.attributes), len(alignment.items)
    table, sd, combined = np.empty(shape), np.zeros(shape), {}
    for j, name in enumerate(alignment.attributes):
        column = combine(alignment, name, assume)
        table[j] = column.measure
        np.copyto(sd[j], column.sd, where=column.sd > 0)  # zeros that are not written take no memory yet
        scale = Scale(-np.inf, np.inf) if declared.get(name) == "unbounded" else column.scale
        combined[name] = replace(column, measure=table[j], sd=sd[j], scale=scale)
    return table, sd, combined


def _is_blurred(column: Combined) -> bool:
    return bool(column.linked) or any(link.n_shared and link.method != IDENTICAL for link in column.links)


def _complete(
    table: np.ndarray,
    sd: np.ndarray,
    model: Any,
    inputs: pd.DataFrame,
    combined: Mapping[str, Combined],
    levels: Mapping[str, Levels | None],
    homes: pd.Categorical,
    held_out: pd.DataFrame,
) -> pd.DataFrame:
    """Turn the measures in `table` and `sd` into the estimate and sd of every cell, and return the cells' origins."""
    p, n = table.shape
    gaps = np.isnan(table)
    for rows in row_chunks(n, inputs.shape[1], _CELLS_IMPUTED_AT_ONCE):
        for target, values in zip((table, sd), model.impute(inputs.iloc[rows], return_std=True), strict=True):
            np.copyto(target[:, rows], np.asarray(values)[:, :p].T, where=gaps[:, rows])

    hopeless = held_out.index[held_out["blank"]]
    origin = {}
    for j, (name, column) in enumerate(combined.items()):
        codes = np.where(gaps[j], _IMPUTED, _OBSERVED).astype(np.int8)
        for cells in column.linked:
            table[j, cells.rows], sd[j, cells.rows] = cells.estimate(table[j, cells.rows])
            codes[cells.rows] = _LINKED
        steps = levels[name]
        np.clip(table[j], *(steps.values[[0, -1]] if steps else (column.scale.low, column.scale.high)), out=table[j])
        blank = np.isnan(table[j]) | (gaps[j] & homes.isin([study for study, other in hopeless if other == name]))
        table[j, blank], sd[j, blank], codes[blank] = np.nan, np.nan, _BLANK
        origin[name] = pd.Categorical.from_codes(codes, categories=ORIGINS)
    return pd.DataFrame(origin, index=inputs.index)
