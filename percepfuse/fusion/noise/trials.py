"""Single ratings, each by one rater of one item on one attribute."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator

from ..._frames import check_table, text_columns
from ..._messages import listing, warn
from ..._pandas import pd
from ...exceptions import LeftOutWarning
from ...names import name_key

Columns = str | Sequence[str]


@dataclass(frozen=True, eq=False)
class Trials:
    """Arrays with one entry for each rating. Those of a study have been `tidied`.

    Attributes
    ----------
    item, attribute : ndarray of int
        The row and the column of the study's table.
    rater : ndarray of int
    value : ndarray of float
    """

    item: np.ndarray
    attribute: np.ndarray
    rater: np.ndarray
    value: np.ndarray

    def take(self, which: np.ndarray | slice) -> "Trials":
        """Return some of the trials."""
        return Trials(self.item[which], self.attribute[which], self.rater[which], self.value[which])

    def tidied(self) -> "Trials":
        """Sort the trials, and average those of one rater and cell, so that each rater counts once."""
        n_items, n_raters = (int(own.max(initial=0)) + 1 for own in (self.item, self.rater))
        places = (self.attribute.astype(np.int64) * n_items + self.item) * n_raters + self.rater
        trials = self.take(order := np.argsort(places, kind="stable"))
        starts = np.flatnonzero(np.diff(places[order], prepend=-1))
        means = np.add.reduceat(trials.value, starts) / np.diff(starts, append=len(trials.value))
        return replace(trials.take(starts), value=means)

    def of_attribute(self, column: int) -> "Trials":
        """Return the trials behind one column of the table."""
        return self.take(slice(*np.searchsorted(self.attribute, [column, column + 1])))

    def summarise(self, shape: tuple[int, int]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return each cell's mean, sample standard deviation and count."""
        cell, size = self.item * shape[1] + self.attribute, shape[0] * shape[1]
        n = np.bincount(cell, minlength=size).astype(np.float64)
        mean = np.bincount(cell, self.value, size) / np.where(n > 0, n, np.nan)
        variance = np.bincount(cell, (self.value - mean[cell]) ** 2, size) / np.where(n > 1, n - 1, np.nan)
        return mean.reshape(shape), np.sqrt(variance).reshape(shape), n.reshape(shape)


def collect_trials(
    frame: pd.DataFrame, item: Columns, rater: Columns, attribute: str | None, value: Columns | None
) -> tuple[Trials, pd.Index, pd.Index]:
    """Return the trials in a frame, with the items and the attributes in order of first appearance."""
    frame = frame.reset_index([name for name in frame.index.names if name is not None and name not in frame] or [])
    keys = {"item": _find(frame, item, "item"), "rater": _find(frame, rater, "rater")}
    if attribute is not None:
        keys["attribute"] = _find(frame, attribute, "attribute")
    named = [name for names in keys.values() for name in names]
    ratings = _rating_columns(frame, named) if value is None else _find(frame, value, "value")
    if len({*named, *ratings}) < len(named) + len(ratings):
        raise ValueError("One column cannot serve as two of item, rater, attribute and value.")
    if attribute is not None and len(ratings) > 1:
        raise ValueError(
            f"Name the column of ratings with value=: it could be {listing(map(repr, ratings), len(ratings))}."
        )
    for role, names in keys.items():
        if unnamed := int(frame[names].isna().any(axis="columns").sum()):
            raise ValueError(f"{unnamed:,} of the rows have no {role}.")

    values = check_table(BaseEstimator(), frame[ratings].rename(columns=str), reset=True)
    rows, columns = np.nonzero(~np.isnan(values))
    if not len(rows):
        raise ValueError("There is no rating at all.")
    items, item_names = _codes(frame, keys["item"])
    raters = frame.groupby(keys["rater"], observed=True).ngroup().to_numpy()  # sorted, so row order does not matter
    trials = Trials(items[rows], columns, raters[rows], values[rows, columns].astype(np.float64))
    attribute_names = pd.Index(ratings)
    if attribute is not None:
        attributes, attribute_names = _codes(frame, keys["attribute"])
        trials = Trials(trials.item, attributes[rows], trials.rater, trials.value)
    tidy = trials.tidied()
    if n_repeats := len(trials.item) - len(tidy.item):
        example = item_names[np.argmax(np.bincount(trials.item) > np.bincount(tidy.item))]
        warn(
            f"{n_repeats:,} ratings repeat a rater and an item, such as {example!r}, and were averaged first. "
            "If the items differ, add a column to those that identify an item.",
            LeftOutWarning,
        )
    return tidy, item_names, attribute_names.rename(None)


def _find(frame: pd.DataFrame, wanted: Any, role: str) -> list[Any]:
    labels = {name_key(label): label for label in frame.columns}
    names = list(wanted) if pd.api.types.is_list_like(wanted) else [wanted]
    if not names:
        raise ValueError(f"{role}= must name at least one column.")
    for name in names:
        if name_key(name) not in labels:
            found = listing(map(repr, frame.columns), frame.shape[1], 10)
            raise ValueError(f"There is no {role} column {name!r}, only {found}.")
    return [name if name in frame else labels[name_key(name)] for name in names]


def _rating_columns(frame: pd.DataFrame, named: list[Any]) -> list[Any]:
    others = frame.drop(columns=named)
    text = others.columns[text_columns(others)]
    if len(text) == others.shape[1]:
        raise ValueError("There is no column of numbers to take as ratings.")
    if len(text):
        warn(f"Columns of text in the trials are left out: {listing(map(repr, text), len(text))}.", LeftOutWarning)
    return list(others.columns.drop(text))


def _codes(frame: pd.DataFrame, names: list[Any]) -> tuple[np.ndarray, pd.Index]:
    """Number the distinct values of some columns, and return each row's number and the values."""
    plain = frame[names].astype({name: object for name in names if frame[name].dtype == "category"}).infer_objects()
    codes, values = plain.set_index(names).index.factorize()
    return codes, values.set_names(names)
