"""From rating studies to one complete table."""

from collections.abc import Mapping
from numbers import Integral, Real
from typing import Any, Literal

import numpy as np
from sklearn.base import clone
from sklearn.utils import check_random_state

from .._validation import row_chunks
from ._messages import listing, quiet_about_empty_rows, warn
from ._pandas import pd
from .align import Alignment, Synonyms, align
from .checks import held_out_errors, population_shifts, warn_about_shifts, warn_if_beaten
from .combine import Combined, combine, warn_about_links
from .item_features import with_features
from .linear import LinearImputer
from .result import ORIGINS, Fusion
from .sources import IdColumns, read_sources
from .suspects import SuspectValuesError, find_suspects, without_suspects

_OBSERVED, _LINKED, _IMPUTED, _BLANK = 0, 1, 2, -1  # codes of ORIGINS
_CELLS_IMPUTED_AT_ONCE = 1 << 22


def fuse(
    sources: Mapping[str, Any],
    *,
    same: Synonyms | None = None,
    features: Any = None,
    imputer: Any = None,
    id: IdColumns | Mapping[str, IdColumns] | None = None,
    suspects: Literal["stop", "missing", "keep"] = "stop",
    assume: Literal["auto", "same-scale", "same-population"] = "auto",
    min_r2: float | None = None,
    random_state: int | np.random.RandomState | None = None,
    verbose: bool = False,
) -> Fusion:
    """Join rating studies, put them on common scales and fill in what each never asked.

    Parameters
    ----------
    sources : mapping of str to pandas or Polars DataFrame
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
    min_r2 : float, optional
        Leave a study's gaps in an attribute blank if their R² on held-out cells is below this.
    random_state : int, RandomState or None
        Seeds the held-out rows, the draws, and an imputer that has no seed of its own.
    verbose : bool
        Print each stage, and show the default imputer's progress.

    Returns
    -------
    Fusion

    Raises
    ------
    ValueError
        If a study shares no item or attribute with the rest, or has suspect values.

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
    generator = check_random_state(np.random.RandomState() if random_state is None else random_state)
    seed = int(random_state) if isinstance(random_state, Integral) else int(generator.randint(2**31))

    studies = read_sources(sources, id)
    found = tuple(suspect for study in studies for suspect in find_suspects(study))
    if found and suspects == "stop":
        raise SuspectValuesError(found)
    if suspects == "missing":
        studies = [without_suspects(study, found) for study in studies]
    left_out = {study.name: study.left_out for study in studies}
    for name, columns in left_out.items():
        if columns:
            warn(f"Columns of text in {name} are left out: {listing(map(repr, columns), len(columns))}.")

    alignment = align(studies, same)
    combined = {attribute: combine(alignment, attribute, assume) for attribute in alignment.attributes}
    scales = {name: column.scale for name, column in combined.items()}
    measures = pd.DataFrame(
        {name: np.clip(column.measure, column.scale.low, column.scale.high) for name, column in combined.items()},
        index=alignment.items,
    )
    inputs = with_features(measures, features, alignment)
    model, baseline = _models(imputer, inputs, len(combined), seed, verbose)

    links = tuple(link for column in combined.values() for link in column.links)
    warn_about_links(links)
    shifts = population_shifts(measures, alignment.members)
    warn_about_shifts(shifts)
    unrated = measures.index[measures.isna().all(axis="columns")]
    if len(unrated):
        warn(
            f"There is no rating at all for {listing(map(repr, unrated), len(unrated))}; such rows are wholly imputed."
        )

    if verbose:
        print("Checking the imputer on held-out rows", flush=True)
    homes = _homes(alignment)
    held_out = held_out_errors(model, baseline, inputs, list(scales.values()), homes, np.random.default_rng(seed))
    held_out["blank"] = held_out["r2"] < (-np.inf if min_r2 is None else min_r2)
    warn_if_beaten(held_out)

    if verbose:
        print(f"Fitting the imputer to all {len(inputs):,} items", flush=True)
    with quiet_about_empty_rows():
        model.fit(inputs)
        table, sd, origin = _tables(model, inputs, combined, homes, held_out)
    return Fusion(
        table=table,
        sd=sd,
        origin=origin,
        members=alignment.members,
        homes=pd.Series(homes, index=alignment.items, name="study"),
        scales=scales,
        links=links,
        held_out=held_out,
        shifts=shifts,
        near_matches=alignment.near_matches,
        suspects=found,
        left_out=left_out,
        unrated=unrated,
        imputer=model,
        inputs=inputs,
        seed=seed,
        _linked=[column.linked for column in combined.values()],
    )


def _models(imputer: Any, inputs: pd.DataFrame, n_ratings: int, seed: int, verbose: bool) -> tuple[Any, Any]:
    """The imputer and the linear baseline, seeded, told which columns are features, and not yet fitted."""
    if imputer is None:
        from .imputer import FusionImputer

        imputer = FusionImputer(verbose=verbose)
    if isinstance(imputer, type) or not all(hasattr(imputer, name) for name in ("get_params", "fit", "impute", "draw")):
        raise TypeError(f"imputer must be an estimator with fit, impute and draw, such as DBM(), not {imputer!r}.")
    model = clone(imputer)
    parameters = model.get_params(deep=False)
    feature_columns = parameters.get("feature_columns")
    if inputs.shape[1] > n_ratings:
        if feature_columns is not None:
            raise ValueError("Give features either to fuse or as the imputer's feature_columns, not both.")
        feature_columns = slice(n_ratings, None)
    if "feature_columns" in parameters:
        model.set_params(feature_columns=feature_columns)
    if parameters.get("random_state", seed) is None:
        model.set_params(random_state=seed)
    return model, LinearImputer(feature_columns=feature_columns, random_state=seed)


def _homes(alignment: Alignment) -> pd.Categorical:
    """For each item, the first of the studies that gave it the most ratings."""
    studies = alignment.members.columns
    counts = alignment.members.to_numpy().T.astype(np.int32, order="C")
    for columns in alignment.attributes.values():
        for column in columns:
            counts[studies.get_loc(column.study)][column.rows] += 1
    return pd.Categorical.from_codes(counts.argmax(axis=0), categories=studies)


def _tables(
    model: Any, inputs: pd.DataFrame, combined: Mapping[str, Combined], homes: pd.Categorical, held_out: pd.DataFrame
) -> tuple[pd.DataFrame, pd.DataFrame, pd.DataFrame]:
    """The value, standard deviation and origin of every cell."""
    n, p = len(inputs), len(combined)
    table, sd = np.empty((p, n)), np.empty((p, n))
    for rows in row_chunks(n, inputs.shape[1], _CELLS_IMPUTED_AT_ONCE):
        means, sds = model.impute(inputs.iloc[rows], return_std=True)
        table[:, rows], sd[:, rows] = np.asarray(means)[:, :p].T, np.asarray(sds)[:, :p].T

    hopeless = held_out.index[held_out["blank"]]
    origin = {}
    for j, (name, column) in enumerate(combined.items()):
        rated = ~np.isnan(column.measure)
        np.copyto(table[j], column.measure, where=rated)
        np.copyto(sd[j], column.sd, where=rated)
        codes = np.where(rated, _OBSERVED, _IMPUTED).astype(np.int8)
        for cells in column.linked:
            table[j, cells.rows], sd[j, cells.rows] = cells.estimate(column.measure[cells.rows])
            codes[cells.rows] = _LINKED
        np.clip(table[j], column.scale.low, column.scale.high, out=table[j])
        blank = np.isnan(table[j]) | (~rated & homes.isin([study for study, other in hopeless if other == name]))
        table[j, blank], sd[j, blank], codes[blank] = np.nan, np.nan, _BLANK
        origin[name] = pd.Categorical.from_codes(codes, categories=ORIGINS)
    labels = {"index": inputs.index, "columns": list(combined), "copy": False}
    return pd.DataFrame(table.T, **labels), pd.DataFrame(sd.T, **labels), pd.DataFrame(origin, index=inputs.index)
