"""Checks on the state that a model file holds."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import DTypeLike


def export_columns(estimator: Any) -> dict[str, Any]:
    """Return the fitted number of columns and their names, as JSON values."""
    names = getattr(estimator, "feature_names_in_", None)
    return {
        "n_features_in": int(estimator.n_features_in_),
        "feature_names_in": None if names is None else [str(name) for name in names],
    }


def restore_columns(estimator: Any, state: Mapping[str, Any]) -> None:
    """Set `n_features_in_` and `feature_names_in_` from a state that holds the keys of `export_columns`."""
    count, names = state.get("n_features_in"), state.get("feature_names_in")
    if not isinstance(count, int) or isinstance(count, bool) or count < 1:
        raise ValueError(f"The saved number of columns, {count!r}, is not a positive integer.")
    if names is not None:
        if not isinstance(names, list) or len(names) != count or not all(isinstance(name, str) for name in names):
            raise ValueError(f"The saved column names are not a list of {count} strings.")
        estimator.feature_names_in_ = np.array(names, dtype=object)
    estimator.n_features_in_ = count


def checked_array(
    state: Mapping[str, Any], key: str, shape: tuple[int | None, ...], dtype: DTypeLike, *, allow_nan: bool = False
) -> np.ndarray:
    """Return ``state[key]`` in C order, or raise ValueError unless it is a finite array of this shape and type.

    None in `shape` stands for any length.
    """
    array = state.get(key) if isinstance(state, Mapping) else None
    if not isinstance(array, np.ndarray):
        raise ValueError(f"The saved model has no array {key!r}.")
    if array.ndim != len(shape) or any(want not in (None, got) for want, got in zip(shape, array.shape, strict=True)):
        raise ValueError(f"The saved array {key!r} has shape {array.shape}, not {shape}.")
    if array.dtype != dtype:
        raise ValueError(f"The saved array {key!r} has type {array.dtype}, not {np.dtype(dtype)}.")
    if array.dtype.kind == "f" and (np.isinf(array).any() or (not allow_nan and np.isnan(array).any())):
        raise ValueError(f"The saved array {key!r} holds values that are not finite.")
    return np.asarray(array, order="C")
