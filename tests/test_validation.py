import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import BaseEstimator

from percepfuse._frames import check_table, like_input, text_columns
from percepfuse._scaling import Scaling
from percepfuse._state import checked_array, export_columns, restore_columns

NAN = np.nan


def read(X, **options):
    return check_table(BaseEstimator(), X, reset=True, **options)


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_memory_map_is_neither_copied_nor_mirrored(tmp_path, dtype, order):
    np.save(tmp_path / "x.npy", np.ones((4000, 1000), dtype, order=order))
    X = np.load(tmp_path / "x.npy", mmap_mode="r")
    tracemalloc.start()
    table = read(X)
    Scaling.of(table)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert table.dtype == dtype and np.shares_memory(table, X)
    assert peak < X.size / 2


@pytest.mark.parametrize(
    "X",
    [
        [[1, None], [3, 4]],
        np.array([[1, NAN], [3, 4]], np.float16),
        np.ma.masked_equal([[1, 9], [3, 4]], 9),
        np.array([["1", " n/a"], ["3", "4"]]),
        pd.DataFrame({"a": [1, 3], "b": pd.array([pd.NA, 4], dtype="Int64")}),
        pd.DataFrame({"a": pd.Categorical([1, 3]), "b": pd.Categorical([None, 4])}),
        pd.DataFrame({"a": [1.0, 3.0], "b": pd.Series([pd.NA, 4], dtype=object)}),
        pd.DataFrame({"a": [1, 3], "b": ["#N/A", "4"]}),
        pl.DataFrame({"a": [1, 3], "b": [None, 4]}),
        pl.DataFrame({"a": [1, 3], "b": [".", "4"]}),
    ],
)
def test_every_spelling_of_a_gap_becomes_nan(X):
    assert_array_equal(read(X), np.array([[1, NAN], [3, 4]]), strict=True)


@pytest.mark.parametrize(
    ("X", "message"),
    [
        (pd.DataFrame({"a": [1, 2], "b": [1, -np.inf]}), "infinity in column 'b', row 1"),
        (pl.DataFrame({"a": ["1", "two"]}), "text in column 'a', row 1: 'two'"),
        (np.array([[1, "x"], [2, 3]], dtype=object), "text in column 1, row 0"),
        (np.empty((0, 3)), "no rows"),
        (pd.DataFrame({"a": []}), "no rows"),
        (np.ones((1, 3)), "one row"),
        (np.ones(3), "2D array"),
    ],
)
def test_errors_name_the_cause(X, message):
    with pytest.raises(ValueError, match=message):
        read(X)


@pytest.mark.parametrize("library", [pd, pl])
def test_frames_keep_their_text_and_precision(library):
    X = library.DataFrame({"word": ["cat", "007", "dog"], "a": np.array([1, NAN, 3], np.float32)})
    assert text_columns(X) == [0]
    table = read(X, skip=[0])
    assert_array_equal(table, np.array([[NAN, 1], [NAN, NAN], [NAN, 3]], np.float32), strict=True)
    back = like_input(X, table, keep=[0])
    assert type(back) is type(X) and list(back["word"]) == ["cat", "007", "dog"]


def test_columns_survive_export_and_are_checked():
    fitted, restored = BaseEstimator(), BaseEstimator()
    X = pd.DataFrame({"a": [1, 2], "b": [3, 4]})
    check_table(fitted, X, reset=True)
    restore_columns(restored, export_columns(fitted))
    assert_array_equal(check_table(restored, X[:1], reset=False), [[1, 3]])
    with pytest.raises(ValueError, match="same order"):
        check_table(restored, X[["b", "a"]], reset=False)
    with pytest.raises(ValueError, match="list of 2 strings"):
        restore_columns(restored, {"n_features_in": 2, "feature_names_in": ["a"]})


@pytest.mark.parametrize(("factor", "offset"), [(1, 0), (1e12, 0), (1, 1e9)])
def test_scaling_matches_numpy_in_any_units(factor, offset):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(50_000, 3))
    X[rng.random(X.shape) < 0.3] = X[:40_000, 0] = NAN
    scaling = Scaling.of(X * factor + offset)
    assert_allclose((scaling.mean - offset) / factor, np.nanmean(X, axis=0), atol=1e-6)
    assert_allclose(scaling.scale / factor, np.nanstd(X, axis=0), rtol=1e-6)
    assert_array_equal(scaling.low, np.nanmin(X * factor + offset, axis=0))
    assert_array_equal(scaling.high, np.nanmax(X * factor + offset, axis=0))
    assert_array_equal(scaling.count, (~np.isnan(X)).sum(axis=0))


def test_scaling_of_constant_and_empty_columns():
    scaling = Scaling.of(np.array([[0.1, NAN]] * 7))
    assert_array_equal(scaling.mean, [0.1, NAN])
    assert_array_equal(scaling.scale, [0, 0])


@pytest.mark.parametrize(
    ("value", "message"),
    [(None, "no array"), (np.ones((3, 3)), "shape"), (np.ones((3, 2), int), "type"), (np.full((3, 2), NAN), "finite")],
)
def test_checked_array_refuses_altered_state(value, message):
    assert checked_array({"w": np.ones((3, 2))}, "w", (None, 2), np.float64).shape == (3, 2)
    with pytest.raises(ValueError, match=message):
        checked_array({"w": value}, "w", (None, 2), np.float64)
