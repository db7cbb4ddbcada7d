"""From the arrays and frames that users pass to tables of floats, and back."""

from collections.abc import Collection, Mapping
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from sklearn.utils.validation import check_array, validate_data

from ._scaling import row_chunks
from .names import MISSING_WORDS


def frame_library(X: Any) -> str | None:
    """Return "pandas" or "polars" if `X` is such a frame, importing neither."""
    if isinstance(X, np.ndarray):  # the usual case, which is quicker to recognise
        return None
    if nw.dependencies.is_pandas_dataframe(X):
        return "pandas"
    return "polars" if nw.dependencies.is_polars_dataframe(X) else None


def column_label(estimator: Any, j: int) -> str:
    """Name column `j` for a message: ``column 'Valence'`` if it has a name, otherwise ``column 3``."""
    names = getattr(estimator, "feature_names_in_", None)
    return f"column {j}" if names is None else f"column {str(names[j])!r}"


def check_table(
    estimator: Any, X: Any, *, reset: bool, skip: Collection[int] = (), any_type: bool = False
) -> np.ndarray:
    """Return `X` as a 2-D array of floats, with NaN for its gaps.

    Parameters
    ----------
    estimator : estimator
        Holds `n_features_in_` and `feature_names_in_`.
    X : array-like, pandas or Polars frame of shape (n, p)
        Text that spells a number is read as one, and text such as ``NA`` as a gap.
    reset : bool
        True when fitting: record the columns rather than check them, and ask for two rows.
    skip : collection of int
        Columns of text that are not read, and come back as NaN.
    any_type : bool
        Leave an array of other numbers, such as uint8 or float16, as it is, for a caller that converts it in chunks.

    Returns
    -------
    ndarray of shape (n, p)
        float32 if `X` was, otherwise float64. It may share memory with `X`, so it must not be written to.
    """
    is_frame = frame_library(X) is not None
    if np.ma.isMaskedArray(X):
        X = np.where(np.ma.getmaskarray(X), np.nan, X.data)
    if not is_frame and not (isinstance(X, np.ndarray) and X.ndim == 2 and X.dtype.kind == "f" and X.size):
        X = check_array(X, dtype=None, ensure_all_finite=False, ensure_min_samples=0, estimator=estimator)
    if reset or not _has_fitted_columns(estimator, X):
        validate_data(estimator, X, reset=reset, skip_check_array=True)
    n_rows, n_columns = X.shape
    if n_rows == 0 or n_columns == 0:
        raise ValueError(f"The table has no {'rows' if n_rows == 0 else 'columns'} (shape={X.shape}).")
    if reset and n_rows == 1:
        raise ValueError("The table has one row (1 sample), and fitting needs at least two.")

    if is_frame:
        table = _read_frame(estimator, X, skip)
    elif X.dtype.kind in "OUS":
        table = np.full(X.shape, np.nan)
        for j in sorted(set(range(n_columns)) - set(skip)):
            table[:, j] = _read_cells(estimator, j, X[:, j])
    elif any_type and X.dtype.kind in "biuf":
        table = np.asarray(X)
    else:
        table = np.asarray(X, dtype=np.float32 if X.dtype == np.float32 else np.float64)

    for rows in row_chunks(n_rows, n_columns, 1 << 18):
        if (infinite := np.isinf(table[rows])).any():
            i, j = np.argwhere(infinite)[0]
            raise ValueError(f"There is infinity in {column_label(estimator, j)}, row {rows.start + i}; a gap is NaN.")
    return table


def text_columns(X: Any) -> list[int]:
    """Return the positions of a frame's columns that hold names, dates or other things than numbers.

    A column that is mostly numbers is not among them, so that `check_table` reports its stray text.
    """
    found = []
    for j in other_columns(X):
        numbers, unread = _parse(column_cells(X, j))
        if len(unread) > np.count_nonzero(~np.isnan(numbers)):
            found.append(j)
    return found


def other_columns(X: Any) -> list[int]:
    """Return the positions of a frame's columns whose type is not numeric; none if `X` is no frame."""
    return [j for j, precision in enumerate(_precisions(X) if frame_library(X) else []) if precision is None]


def is_number(cell: Any) -> bool:
    """Whether a cell is a number or spells one."""
    try:
        float(cell)
    except (TypeError, ValueError):
        return False
    return True


def like_input(X: Any, values: np.ndarray, keep: Collection[int] = (), given: Mapping[int, Any] | None = None) -> Any:
    """Wrap `values`, which has the shape of `X`, in the same type of frame with the same index and names.

    The columns at the positions `keep` are taken from `X` as they are, and `given` maps positions to other
    series. If `X` is no frame, return `values`.
    """
    # narwhals builds frames only with names of text and no index, so each library's own constructor is called.
    library = frame_library(X)
    if library == "pandas":
        frame = nw.dependencies.get_pandas().DataFrame(values, index=X.index, columns=X.columns, copy=False)
        for j in keep:
            frame.isetitem(j, X.iloc[:, j].copy())
        for j, column in (given or {}).items():
            frame.isetitem(j, column)
        return frame
    if library == "polars":
        frame = nw.dependencies.get_polars().DataFrame(values, schema=X.columns, orient="row")
        return frame.with_columns([*(X.to_series(int(j)) for j in keep), *(given or {}).values()])
    return values


def _has_fitted_columns(estimator: Any, X: Any) -> bool:
    """Whether `X` has the columns seen in fitting, so that scikit-learn's slower check of them can be skipped."""
    names = getattr(estimator, "feature_names_in_", None)
    if frame_library(X):
        return names is not None and names.tolist() == np.asarray(X.columns, dtype=object).tolist()
    return names is None and X.shape[1] == getattr(estimator, "n_features_in_", None)


def _precisions(frame: Any) -> list[type | None]:
    """Return the type of float that each column is read as, or None for a column whose type is not numeric."""
    dtypes = list(frame.dtypes)
    by_type = {dtype: _precision(dtype) for dtype in set(dtypes)}  # frames can be wide, but have few types
    return [by_type[dtype] for dtype in dtypes]


def _precision(native_dtype: Any) -> type | None:
    dtype = nw.Schema.from_native({"": native_dtype})[""]
    return np.float32 if dtype == nw.Float32 else np.float64 if dtype.is_numeric() or dtype == nw.Boolean else None


def column_cells(frame: Any, j: int) -> list[Any]:
    """Return one column as Python objects, with None for its gaps."""
    column = nw.from_native(frame)[:, j]
    return [None if is_gap else cell for cell, is_gap in zip(column.to_list(), column.is_null().to_list(), strict=True)]


def _read_frame(estimator: Any, frame: Any, skip: Collection[int]) -> np.ndarray:
    precisions = _precisions(frame)
    distinct = {precision for j, precision in enumerate(precisions) if j not in skip} if len(skip) else set(precisions)
    precision = np.float32 if distinct == {np.float32} else np.float64
    if not len(skip) and None not in distinct:
        return _read_numbers(frame, precision)
    table = np.full(frame.shape, np.nan, dtype=precision)
    wanted = sorted(set(range(len(precisions))) - set(skip))
    if numeric := [j for j in wanted if precisions[j] is not None]:
        table[:, numeric] = _read_numbers(nw.from_native(frame)[:, numeric].to_native(), precision)
    for j in wanted:
        if precisions[j] is None:
            table[:, j] = _read_cells(estimator, j, column_cells(frame, j))
    return table


def _read_numbers(frame: Any, precision: type) -> np.ndarray:
    """Convert all columns in one call. narwhals would visit each in Python, which is slow for a wide frame."""
    if frame_library(frame) == "polars":
        polars = nw.dependencies.get_polars()
        return frame.cast(polars.Float32 if precision is np.float32 else polars.Float64).to_numpy()
    try:
        return frame.to_numpy(dtype=precision)  # a view where it can be; asking for `na_value` would copy
    except (TypeError, ValueError):
        return frame.to_numpy(dtype=precision, na_value=np.nan)


def _read_cells(estimator: Any, j: int, cells: Any) -> np.ndarray:
    numbers, unread = _parse(cells)
    if not unread:
        return numbers
    cell, place = cells[unread[0]], f"{column_label(estimator, j)}, row {unread[0]}"
    if isinstance(cell, str | bytes):
        raise ValueError(f"There is text in {place}: {str(cell)!r} is not a number.")
    raise TypeError(f"There is a {type(cell).__name__} in {place}: each argument must be a string or a real number.")


def _parse(cells: Any) -> tuple[np.ndarray, list[int]]:
    """The numbers in `cells`, and the positions of what is neither a number nor a gap."""
    numbers, unread = np.full(len(cells), np.nan), []
    pandas_gap = getattr(nw.dependencies.get_pandas(), "NA", None)
    for i, cell in enumerate(cells):
        if cell is None or cell is pandas_gap or (isinstance(cell, str) and cell.strip().lower() in MISSING_WORDS):
            continue
        try:
            numbers[i] = float(cell)
        except (TypeError, ValueError):
            unread.append(i)
    return numbers, unread
