"""From rating studies to one complete table."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from numbers import Integral, Real
from types import SimpleNamespace
from typing import Any, Literal

import numpy as np
from sklearn.base import clone

from .. import _limits
from .._messages import listing, warn
from .._pandas import pd
from .._progress import Callback
from .._validation import check_choice, generator
from ..boltzmann.base import BoltzmannMachine
from ..exceptions import EmptyRowWarning
from ..imputation._messages import quiet_about_empty_rows
from ..imputation.base import BaseImputer
from ..imputation.columns.roles import positions_of
from ..imputation.columns.scales import Scale
from ..imputation.masks import masks_like
from . import checks, overlap
from .align import Synonyms, align, attribute_names, by_attribute, check_connected
from .categories import attributes as categories
from .categories.coding import code_labels
from .chance import kept_apart, refuse_chance_matches, studies_apart
from .ends import Ends, checked_ends, reference_scale, widened
from .filling import fill, labelled, limits_of
from .item_features import with_features
from .kinds import Levels, kind_and_levels, kinds_to_tell
from .layout import IMPUTED, Layout, column_names, lay_out
from .linking.assumed import reversed_columns
from .linking.line import FEWEST_SHARED
from .linking.links import describe_links, warn_about_links
from .linking.versions import Version, link_all
from .noise.columns import ceilings, measure_noise, reliabilities, with_ceilings
from .noise.denoising import denoise
from .result import Fusion
from .shifts import population_shifts, warn_about_shifts
from .sources import IdColumns, Source, item_ids, read_sources
from .stimuli import encode_items, encoder_in
from .suspects import screened
from .training import Trainer, takes_categories

_BYTES_PER_CELL = 60  # the table, the denoised one and their sds; the inputs and their standardised copy; masks
_MOST_DONORS = 2000  # for each kind of gap
_NEW_ITEM_SHARE = 0.1  # what items that show only their features count for in the fit's choices, beside the real gaps


def fuse(
    sources: Mapping[str, Any],
    *,
    same: Synonyms | None = None,
    items: Iterable[Any] | None = None,
    scales: Mapping[str, Ends] | None = None,
    features: Any = None,
    stimuli: Any = None,
    imputer: Any = None,
    id: IdColumns | Mapping[str, IdColumns] | None = None,
    apart: bool | Iterable[str] = False,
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
    sources : mapping of str to pandas or Polars DataFrame, or to `Study`
        One study or more, with items in rows and attributes in columns. Ids must match exactly; attribute names
        match whatever their letter case and outer spaces. The first study to rate an attribute is its reference: its
        ratings come back as they are, and the other items get an estimate of what it would have said.
    same : mapping of str to list of str, optional
        An attribute's other names, such as ``{"Valence": ["V.Mean.Sum"]}``.
    items : list of ids, optional
        More items to rate, from their features.
    scales : mapping of str to (low, high), optional
        The ends of an attribute's scale in its reference study. By default they are guessed.
    features : DataFrame, array, mapping of study to either, or encoder, optional
        Numbers that describe the items and help to impute. A frame is matched by id. An array has a row for each
        fused item, in order of first appearance, or, under a study's name, for each row of that study. A `TextEncoder`
        or an `ImageEncoder` computes them from the `stimuli`.
    stimuli : mapping or Series of id to text or image, or a folder of images named after the ids, optional
        What an encoder reads. By default the ids: as words, or for an `ImageEncoder` as the paths of files.
    imputer : estimator, optional
        `FusionImputer` by default; also `DBM`, `RBM` or `LinearImputer`. A clone is fitted.
    id : str, list of str or mapping of study to either, optional
        The columns that hold the item ids. By default the index does, or, in a frame that has none, a column called
        "id" or a first column of text.
    apart : bool or list of str
        The studies, or all of them, whose items are in no other study, whatever their ids. Their ids become such as
        "second: 17".
    suspects : {"stop", "missing", "keep"}
        What to do with values far off their column's scale, such as -99, or 77 among ratings from 1 to 7.
    assume : {"auto", "same-scale", "same-population"}
        How to link an attribute that has too few shared items: judge by the look of the ratings, and doubt that;
        take them as they are, for certain; or match their means and standard deviations.
    column_types : mapping of str to str, optional
        An attribute's kind, in place of the one recognised: "continuous", "bounded", "skewed", "likert", "binary",
        "unbounded", "nominal" for categories without an order, or "text" to leave it out. By default,
        the imputer's own `column_types`.
    min_r2 : float, optional
        Leave a study's gaps in an attribute blank if the interval of their held-out R² reaches below this.
    random_state : int, numpy.random.Generator or None
        Seeds the held-out rows, the draws, and an imputer that has no seed of its own.
    verbose : bool
        Print each stage, and show the default imputer's progress.
    callback : callable, optional
        Is passed to the imputer's fit. An `RBM` or `DBM` is first fitted for the held-out check, in stages that
        start with "Check: ". It takes a `Progress`, and returns True to cut short all the training that is left.

    Returns
    -------
    Fusion

    Raises
    ------
    ValueError
        If a study shares no item or attribute with the rest, has suspect values, or has ids that match only by
        chance.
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
    check_choice(suspects, "suspects", "stop", "missing", "keep")
    check_choice(assume, "assume", "auto", "same-scale", "same-population")
    if min_r2 is not None and not (isinstance(min_r2, Real) and float(min_r2) <= 1):
        raise ValueError(f"The least R² must be a number no greater than 1, not {min_r2!r}.")
    column_types = getattr(imputer, "column_types", None) if column_types is None else column_types
    for name, setting in (("column_types", column_types), ("scales", scales)):
        if not isinstance(setting, Mapping | None):
            raise ValueError(f"{name} must map attribute names to their settings, not be a {type(setting).__name__}.")
    seeds = generator(random_state)
    seed = int(random_state if isinstance(random_state, Integral) else seeds.integers(2**31))

    # Join the studies.
    encoder, encoded = encoder_in(features, stimuli)
    refusal = "" if takes_categories(imputer) else f"{type(imputer).__name__} takes none. Use the default imputer."
    code = partial(code_labels, same=same, column_types=column_types, refusal=refusal)
    studies = read_sources(sources, id, code)
    apart = studies_apart(apart, [study.name for study in studies])
    studies, features = kept_apart(studies, features, apart)
    if getattr(imputer, "feature_columns", None) is not None:
        studies, features, imputer = _features_taken_out(studies, same, features, imputer)
    studies, more = item_ids(items, studies)
    names = attribute_names(studies, same or {})
    declared = {key: kind for key, kind in (column_types or {}).items() if kind != "text"}
    declared = by_attribute(declared, studies, names, "A column type")
    codings = categories.codings_of(studies, names, declared)
    if (nominal := categories.nominal_names(codings)) and refusal:
        raise ValueError(f"{nominal[0]!r} is nominal, but {refusal}")
    implied_kinds, ends = categories.kinds_and_ends(studies, names, codings)
    declared = implied_kinds | declared
    ends = checked_ends(by_attribute(scales or {}, studies, names, "A scale")) | ends
    studies, found = screened(studies, names, ends, suspects)
    left_out = {study.name: study.left_out for study in studies}
    alignment = align(studies, names, more)
    noises = measure_noise(studies, alignment)
    del studies
    check_connected(alignment)
    n, attributes = len(alignment.items), alignment.attributes
    is_ours = imputer is None or isinstance(imputer, BaseImputer)
    if is_ours:
        _limits.RATINGS.check(len(attributes), "The fused table", "If most describe the items, pass those as features.")
    _limits.check_memory(
        _BYTES_PER_CELL * n * len(attributes), f"Fusing {n:,} items and {len(attributes):,} attributes"
    )
    refuse_chance_matches(alignment)

    # Link them, and lay them out for the imputer.
    scaled = categories.without_nominal(alignment, codings)
    correlations = overlap.own_correlations(scaled)
    turned = set() if assume == "same-scale" else reversed_columns(scaled, correlations)
    own_scales = {name: reference_scale(columns, ends.get(name)) for name, columns in attributes.items()}
    # Only our own imputers know which columns are versions of one attribute. Others must learn that from the items.
    knows_versions = is_ours or (isinstance(imputer, BoltzmannMachine) and not imputer.literal)
    fewest = FEWEST_SHARED if knows_versions else 20 * (len(attributes) + 1)
    versions = categories.with_categories(link_all(scaled, own_scales, assume, turned, fewest), alignment, codings)
    by_name: dict[str, list[Version]] = {name: [] for name in attributes}
    for version in versions:
        by_name[version.attribute].append(version)
    kinds: dict[str, str] = {}
    levels: dict[str, Levels] = {}
    for name, columns in attributes.items():
        if name not in ends and declared.get(name) == "unbounded":
            own_scales[name] = Scale(-np.inf, np.inf)
        elif name not in ends and columns:
            own_scales[name] = widened(own_scales[name], columns, by_name[name])
        kinds[name], steps = kind_and_levels(name, columns, by_name[name], own_scales[name], declared.get(name))
        levels |= {name: steps} if steps else {}
    layout = lay_out(alignment, versions, own_scales)
    levels = categories.levels_of(levels, layout, versions, nominal)
    ratings = pd.DataFrame(layout.ratings.T, alignment.items, column_names(list(attributes), versions), copy=False)
    if encoder is not None:
        if verbose:
            print(f"Encoding the {encoded} with {encoder.model}", flush=True)
        features = encode_items(encoder, stimuli, alignment, apart)
    inputs = with_features(ratings, features, alignment)
    del features
    told = kinds_to_tell(layout, attributes, by_name, declared, levels)
    told |= {ratings.columns[version.place]: "nominal" for name in nominal for version in by_name[name]}
    trainer = Trainer(imputer, inputs.shape[1], ratings.shape[1], told, seed, verbose, callback)

    links, homes = with_ceilings(describe_links(scaled, versions), scaled, noises), overlap.homes_of(alignment)
    warn_about_links(links, declared=assume != "auto")
    links += tuple(categories.nominal_links(alignment, versions, nominal))
    shifts = population_shifts(layout, versions, homes, levels)
    warn_about_shifts(shifts)
    is_unrated = (layout.origins == IMPUTED).all(axis=0)
    if inputs is ratings and len(bare := alignment.items[is_unrated]):
        message = f"There is no rating at all for {listing(map(repr, bare), len(bare))}; such rows are wholly imputed."
        warn(message, EmptyRowWarning)

    # Fit, check and fill.
    if verbose:
        print(f"Fitting the imputer to {n:,} items, and checking it on held-out cells", flush=True)
    tied = [sorted({version.place for version in group}) for name, group in by_name.items() if scaled.attributes[name]]
    model, scored, plain, counts = _fit(trainer, inputs, layout, tied, homes, limits_of(own_scales, levels), seed)
    lines = checks.scored_lines(alignment, layout, homes.codes)
    scored = checks.Scored.joined([scored, *lines])
    means = ratings.iloc[:, : len(attributes)].mean().where(~np.isin(list(attributes), nominal), 0).to_numpy()
    held_out, new_item_scores, excess_se = checks.held_out_errors(
        scored, counts, homes.categories, list(attributes), means
    )
    if plain is not None:
        plain = checks.Scored.joined([plain, *lines])
        held_out["ratings_r2"] = checks.held_out_errors(plain, counts, homes.categories, list(attributes), means)[0].r2
    best = ceilings(scored, scaled, noises, homes.categories)
    for scores, ceiling in ((held_out, best), (new_item_scores, best[""])):
        scores["ceiling"] = ceiling.reindex(scores.index).where(scores["r2"].notna())
        scores["blank"] = scores["r2_low"] < (-np.inf if min_r2 is None else min_r2)
    checks.warn_if_beaten(held_out, excess_se)
    filled = fill(
        model, inputs, layout, own_scales, levels, seed, checks.blank_cells(held_out, layout, homes, list(attributes))
    )
    denoised, denoised_sd = denoise(
        replace(filled, table=filled._numbers(filled.table)), scaled, versions, links, noises, homes.codes
    )
    return Fusion(
        **vars(filled),
        denoised=labelled(denoised, levels),
        denoised_sd=denoised_sd,
        reliability=reliabilities(scaled, noises, denoised_sd),
        members=alignment.members,
        homes=pd.Series(homes, index=inputs.index, name="study"),
        counts=overlap.rating_counts(alignment),
        together=overlap.rated_together(layout.origins != IMPUTED, list(attributes)),
        correlations=correlations,
        kinds=kinds,
        links=links,
        shared_ratings=overlap.shared_ratings_of(scaled, seed),
        held_out=held_out,
        new_item_scores=new_item_scores,
        excess_se=excess_se,
        shifts=shifts,
        near_matches=alignment.near_matches,
        suspects=found,
        left_out=left_out,
        unrated=alignment.items[is_unrated],
        encoder=encoder,
        encoded=encoded,
        _versions=versions,
        _apart=apart,
    )


def _features_taken_out(
    studies: Sequence[Source], same: Synonyms | None, features: Any, imputer: Any
) -> tuple[list[Source], Any, Any]:
    """Turn the columns that an imputer's `feature_columns` pick among the attributes into the studies' features."""
    if features is not None:
        raise ValueError("Give features either to fuse or as the imputer's feature_columns, not both.")
    names = attribute_names(studies, same or {})
    fused = np.array(list(dict.fromkeys(name for own in names for name in own)), dtype=object)
    columns = SimpleNamespace(n_features_in_=len(fused), feature_names_in_=fused)
    picked = fused[positions_of(columns, imputer.feature_columns, "feature_columns")]
    coded = [own[j] for s, own in zip(studies, names, strict=True) for j, c in enumerate(s.table) if c in s.codings]
    picked = picked[~np.isin(picked, coded)]  # categories inform the rest as attributes, since their codes mean nothing
    tables = [study.table.set_axis(own, axis="columns") for study, own in zip(studies, names, strict=True)]
    parts = pd.concat([table.loc[:, table.columns.isin(picked)] for table in tables])
    features = parts.groupby(level=list(range(parts.index.nlevels)), sort=False).first()
    kept = [replace(s, table=s.table.loc[:, ~np.isin(own, picked)]) for s, own in zip(studies, names, strict=True)]
    return kept, features if len(picked) else None, clone(imputer).set_params(feature_columns=None)


def _fit(
    trainer: Trainer,
    inputs: pd.DataFrame,
    layout: Layout,
    tied: list[list[int]],
    homes: pd.Categorical,
    limits: np.ndarray,
    seed: int,
) -> tuple[Any, checks.Scored, checks.Scored | None, np.ndarray]:
    """Fit and check the imputer.

    Returns it; its held-out cells; those as the baseline fills them without the features, if there are any; and the
    counts of the gaps that they stand for.

    The last group of gaps is of items yet to come, which show only their features. Without features it is empty.
    """
    known, p, n_groups = ~np.isnan(layout.ratings.T), len(layout.origins), len(homes.categories)
    real = [known[homes.codes == group] for group in range(n_groups)]
    counts = checks.count_gaps(layout, homes.codes, n_groups + 1)
    if has_features := inputs.shape[1] > known.shape[1]:
        real.append(np.zeros((max(int(_NEW_ITEM_SHARE * counts[0].sum() / p), 1), known.shape[1]), dtype=bool))
        counts[0, -1] = len(known) * known[:, :p].any(axis=0)
    sizes = known[:, :p].sum(axis=0)
    n_folds = trainer.n_folds(sizes[counts[0].any(axis=0)].min(initial=len(known)))
    masks = masks_like(known, real, np.random.default_rng(seed), most=_MOST_DONORS, n_folds=n_folds, n_scored=p)

    def scored(guesses: list[np.ndarray]) -> checks.Scored:
        cells = checks.Scored.of(masks, layout.ratings, guesses, limits)
        return categories.scored_categories(cells, masks, guesses, model, inputs.columns[: known.shape[1]])

    with quiet_about_empty_rows():
        model, guesses = trainer.fit(inputs, masks, tied)
        plain = scored(2 * [trainer.without_features(inputs, masks, tied)]) if has_features else None
    return model, scored(guesses), plain, counts
