"""Joining studies on item ids and attribute names."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.sparse import coo_matrix
from scipy.sparse.csgraph import connected_components

from ..._messages import listing, warn
from ..._pandas import pd
from ...exceptions import IdWarning
from ...names import name_key
from .sources import Source, ids_as_text

Synonyms = Mapping[str, str | Iterable[str]]


@dataclass(frozen=True)
class NearMatch:
    """Ids that differ only in letter case, outer spaces or leading zeros, and were kept apart.

    Attributes
    ----------
    ids : tuple
        Each spelling.
    studies : tuple of tuple of str
        The studies that use each spelling.
    """

    ids: tuple[Any, ...]
    studies: tuple[tuple[str, ...], ...]

    def __str__(self) -> str:
        return " / ".join(map(repr, self.ids))


@dataclass(frozen=True, eq=False)
class Column:
    """The ratings that one study gives for one attribute, without gaps; `rows` index the fused items, in order."""

    study: str
    name: str
    rows: np.ndarray
    values: np.ndarray

    def at(self, rows: np.ndarray) -> np.ndarray:
        """Return the ratings of the items at `rows`, with NaN for those that have none."""
        place = np.minimum(np.searchsorted(self.rows, rows), len(self.rows) - 1)
        return np.where(self.rows[place] == rows, self.values[place], np.nan)

    def paired_with(self, other: "Column") -> tuple[np.ndarray, np.ndarray]:
        """Return this column's and the other's ratings of the items that both have."""
        own = self.at(other.rows)
        return own[~np.isnan(own)], other.values[~np.isnan(own)]


@dataclass(frozen=True, eq=False)
class Alignment:
    """Studies laid over one list of items.

    Attributes
    ----------
    items : Index
        Every id once, in order of first appearance.
    rows : dict of str to ndarray
        For each study, the position in `items` of each of its rows.
    members : DataFrame of bool, items by studies
    attributes : dict of str to list of Column
        The columns that rate each attribute, in the order of the studies. Empty columns are not listed.
    near_matches : tuple of NearMatch
    """

    items: pd.Index
    rows: dict[str, np.ndarray]
    members: pd.DataFrame
    attributes: dict[str, list[Column]]
    near_matches: tuple[NearMatch, ...]


def align(sources: Sequence[Source], names: Sequence[Sequence[str]], more: pd.Index | None = None) -> Alignment:
    """Join the studies, whose columns rate the attributes in `names`. `more` are ids that no study need list."""
    first, *others = [source.table.index for source in sources] + ([] if more is None else [more])
    codes, items = first.append(others).factorize()
    items = items.set_names(first.names)
    ends = np.cumsum([len(source.table) for source in sources], dtype=int)
    rows = dict(zip((source.name for source in sources), np.split(codes, ends)[:-1], strict=True))
    members = pd.DataFrame({name: np.bincount(at, minlength=len(items)) > 0 for name, at in rows.items()}, index=items)

    attributes: dict[str, list[Column]] = {}
    for source, own_names in zip(sources, names, strict=True):
        table, at = source.table, rows[source.name]
        if members[source.name].sum() < len(at):
            repeated = table.index[table.index.duplicated()].unique().tolist()
            warn(
                f"{source.name} has several rows for {listing(map(repr, repeated), len(repeated))}; they are averaged.",
                IdWarning,
            )
            table = table.groupby(at).mean()
            at = table.index.to_numpy()
        for attribute, column in zip(own_names, _columns(source.name, table, at), strict=True):
            attributes.setdefault(attribute, []).extend([column] if len(column.rows) else [])

    return Alignment(
        items, rows, members, attributes, _near_matches(members) if len(sources) + (more is not None) > 1 else ()
    )


def _columns(study: str, table: pd.DataFrame, at: np.ndarray) -> Iterator[Column]:
    """A study's columns, whose rows are the fused items `at`. One that is complete and in order is not copied."""
    order = slice(None) if (at[1:] > at[:-1]).all() else np.argsort(at)
    at = at[order]
    # The system takes back one large block when it is freed, but not many small ones. Unused parts cost nothing.
    all_rows, all_values = np.empty(table.shape[::-1], at.dtype), np.empty(table.shape[::-1])
    for (label, series), own_rows, own_values in zip(table.items(), all_rows, all_values, strict=True):
        rows, values = at, series.to_numpy()[order]
        count = np.count_nonzero(rated := ~np.isnan(values))
        if count < len(at):
            rows = at.compress(rated, out=own_rows[:count])
        if count < len(at) or not isinstance(order, slice):
            values = values.compress(rated, out=own_values[:count])
        yield Column(study, str(label), rows, values)


def attribute_names(sources: Sequence[Source], same: Synonyms) -> list[list[str]]:
    """The fused name of each column of each study: its name in `same`, or else its first spelling."""
    present = {name_key(label) for source in sources for label in source.table.columns}
    names: dict[str, str] = {}
    for attribute, others in same.items():
        aliases = [others] if isinstance(others, str) else list(others)
        if absent := [alias for alias in aliases if name_key(alias) not in present]:
            raise ValueError(f"No study has a column {absent[0]!r} to be the same as {attribute!r}.")
        if name_key(attribute) not in present and len(aliases) < 2:
            raise ValueError(f"No study has a column {attribute!r} for {listing(aliases, 1)} to be the same as.")
        for alias in (attribute, *aliases):
            if name_key(earlier := names.setdefault(name_key(alias), attribute)) != name_key(attribute):
                raise ValueError(f"{alias!r} is given as a name of both {earlier!r} and {attribute!r}.")
        names.update({name_key(alias): names[name_key(attribute)] for alias in aliases})

    fused = []
    for source in sources:
        labels: dict[str, str] = {}
        for label in source.table.columns:
            attribute = names.setdefault(name_key(label), label)
            if labels.setdefault(attribute, label) != label:
                raise ValueError(f"Columns {labels[attribute]!r} and {label!r} of {source.name} name one attribute.")
        fused.append(list(labels))
    return fused


def by_attribute(
    given: Mapping[Any, Any], sources: Sequence[Source], names: Sequence[Sequence[str]], what: str
) -> dict[str, Any]:
    """Return a user's settings under the attributes' fused names. A key is a position, or a name in any study."""
    fused = list(dict.fromkeys(name for own in names for name in own))
    known: dict[Any, str] = {
        name_key(label): name
        for source, own in zip(sources, names, strict=True)
        for label, name in zip(source.table.columns, own, strict=True)
    }
    known |= {name_key(name): name for name in fused} | dict(enumerate(fused))
    settings = {}
    for key, value in given.items():
        if (name := known.get(name_key(key) if isinstance(key, str) else key)) is None:
            raise ValueError(f"{what} is given for {key!r}, but no study has such an attribute.")
        settings[name] = value
    return settings


def _near_matches(members: pd.DataFrame) -> tuple[NearMatch, ...]:
    if pd.api.types.is_numeric_dtype(members.index):
        return ()
    ids = ids_as_text(members.index).to_frame(index=False)
    keys = ids.apply(lambda level: level.str.strip().str.lower().str.lstrip("0"))
    alike = keys[keys.duplicated(keep=False)]
    groups: dict[tuple[str, ...], list[tuple[Any, tuple[str, ...]]]] = {}
    names = members.columns.to_numpy()
    spellings = members.iloc[alike.index]
    for key, item, used in zip(alike.to_numpy(), spellings.index, spellings.to_numpy(), strict=True):
        groups.setdefault(tuple(key), []).append((item, tuple(names[used])))
    matches = (NearMatch(*zip(*group, strict=True)) for group in groups.values())
    return tuple(match for match in matches if len(set(match.studies)) > 1)


def check_connected(alignment: Alignment) -> None:
    """Raise ValueError unless shared items or attributes connect all the studies, and warn of near matches."""
    studies = alignment.members.columns
    # A graph of studies, attributes and items, in which each study is joined to what it rated.
    n_studies, n_attributes = len(studies), len(alignment.attributes)
    asked: dict[str, list[int]] = {study: [] for study in studies}
    rated = {study: np.zeros(len(alignment.items), bool) for study in studies}
    for j, columns in enumerate(alignment.attributes.values()):
        for column in columns:
            asked[column.study].append(j)
            rated[column.study][column.rows] = True
    if empty := [study for study in studies if not asked[study]]:
        raise ValueError(f"Study {empty[0]} has no ratings.")
    ends = [n_studies + np.append(asked[study], n_attributes + np.flatnonzero(rated[study])) for study in studies]
    starts, size = (
        np.repeat(np.arange(n_studies), list(map(len, ends))),
        n_studies + n_attributes + len(alignment.items),
    )
    graph = coo_matrix((np.ones(len(starts), bool), (starts, np.concatenate(ends))), (size, size))
    group = connected_components(graph, directed=False)[1][:n_studies]
    if np.ptp(group):
        apart = group != np.bincount(group).argmax()
        hint = f" Some ids nearly match, such as {alignment.near_matches[0]}." if alignment.near_matches else ""
        raise ValueError(
            f"The studies have nothing in common: no rated item or attribute connects {', '.join(studies[apart])} to "
            f"{', '.join(studies[~apart])}. If an attribute goes by two names, say that they are the same.{hint}"
        )
    if near := alignment.near_matches:
        warn(
            f"Some ids nearly match across studies, and were kept as separate items: {listing(near, len(near))}.",
            IdWarning,
        )
