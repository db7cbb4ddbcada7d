"""The first step of a fusion: from what the user passes to checked studies over one list of items."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from types import SimpleNamespace
from typing import Any

import numpy as np
from sklearn.base import clone

from ... import _limits
from ..._pandas import pd
from ...imputation.base import BaseImputer
from ...imputation.columns.roles import positions_of
from ..categories import attributes as categories
from ..categories.coding import code_labels
from ..ends import Ends, checked_ends
from ..noise.columns import Noises, measure_noise
from ..training import takes_categories
from .align import Alignment, Synonyms, align, attribute_names, by_attribute, check_connected
from .chance import kept_apart, refuse_chance_matches, studies_apart
from .sources import IdColumns, Source, item_ids, read_sources
from .suspects import Suspect, screened

_BYTES_PER_CELL = 60  # the table, the denoised one and their sds; the inputs and their standardised copy; masks


@dataclass(frozen=True, eq=False)
class Joined:
    """The aligned studies, with what the user declared and what was found, under the attributes' fused names."""

    alignment: Alignment
    codings: categories.Codings
    nominal: list[str]
    kinds: dict[str, str]
    ends: dict[str, Ends]
    noises: Noises
    suspects: tuple[Suspect, ...]
    left_out: dict[str, tuple[str, ...]]
    apart: list[str]


def join(
    sources: Mapping[str, Any],
    features: Any,
    imputer: Any,
    *,
    same: Synonyms | None,
    items: Iterable[Any] | None,
    scales: Mapping[str, Ends] | None,
    id: IdColumns | Mapping[str, IdColumns] | None,
    apart: bool | Iterable[str],
    suspects: str,
    column_types: Mapping[str, str] | None,
) -> tuple[Joined, Any, Any]:
    """Take the arguments of `fuse`. Returns the studies, and the features and the imputer as they are to be used."""
    column_types = getattr(imputer, "column_types", None) if column_types is None else column_types
    for name, setting in (("column_types", column_types), ("scales", scales)):
        if not isinstance(setting, Mapping | None):
            raise ValueError(f"{name} must map attribute names to their settings, not be a {type(setting).__name__}.")
    refusal = "" if takes_categories(imputer) else f"{type(imputer).__name__} takes none. Use the default imputer."
    code = partial(code_labels, same=same, column_types=column_types, refusal=refusal)
    studies = read_sources(sources, id, code)
    if lone := [study.name for study in studies if len(study.table) == 1]:
        raise ValueError(f"Study {lone[0]}: The table has one row, and fusing needs at least two.")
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
    if imputer is None or isinstance(imputer, BaseImputer):
        _limits.RATINGS.check(len(attributes), "The fused table", "If most describe the items, pass those as features.")
    _limits.check_memory(
        _BYTES_PER_CELL * n * len(attributes), f"Fusing {n:,} items and {len(attributes):,} attributes"
    )
    refuse_chance_matches(alignment)
    return Joined(alignment, codings, nominal, declared, ends, noises, found, left_out, apart), features, imputer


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
