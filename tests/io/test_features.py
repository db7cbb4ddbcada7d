import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.io import savemat

from percepfuse.io.features import read_features

X = np.random.default_rng(0).normal(size=(5, 300))
IDS = ["007", "NA", "b.jpg", "c.jpg", "d.jpg"]


@pytest.mark.parametrize("header", [True, False])
def test_table_with_ids(tmp_path, header):
    pd.DataFrame(X, IDS).to_csv(tmp_path / "f.csv", header=header)
    features = read_features(tmp_path / "f.csv")
    assert list(features.index) == IDS
    np.testing.assert_array_equal(features, X)


def test_named_id_column_in_parquet(tmp_path):
    pd.DataFrame(X).add_prefix("f").assign(key=[9, 8, 7, 6, 5]).to_parquet(tmp_path / "f.parquet")
    features = read_features(tmp_path / "f.parquet", id="KEY")
    assert list(features.index) == list("98765")
    np.testing.assert_array_equal(features, X)


@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("f.csv", lambda path: np.savetxt(path, X, delimiter=",")),
        ("f.txt", lambda path: np.savetxt(path, X)),
        ("f.csv", lambda path: pd.DataFrame(X).to_csv(path)),
        ("f.csv", lambda path: pd.DataFrame(X).to_csv(path, index=False)),
        ("f.npy", lambda path: np.save(path, np.asfortranarray(X).astype(">f8"))),
        ("f.mat", lambda path: savemat(path, {"X": X, "n": 5, "y": np.ones(5), "about": "text", "s": {"a": 1}})),
        ("f.mat", lambda path: savemat(path, {"X": sparse.csc_matrix(X)})),
    ],
)
def test_files_without_ids_give_an_array(tmp_path, name, write):
    write(tmp_path / name)
    features = read_features(tmp_path / name)
    assert isinstance(features, np.ndarray)
    np.testing.assert_array_equal(features, X)


def test_small_types_become_float32(tmp_path):
    np.save(tmp_path / "f.npy", X.astype(np.float16))
    assert read_features(tmp_path / "f.npy").dtype == np.float32


@pytest.mark.parametrize(
    ("name", "write", "message"),
    [
        ("f.npy", lambda path: np.save(path, np.array([[{}]])), "not a NumPy array of numbers"),
        ("f.npy", lambda path: np.save(path, np.ones((2, 2, 2))), r"shape \(2, 2, 2\)"),
        ("f.npy", lambda path: np.save(path, [[1, 2], [np.inf, 3]]), "row 2, column 1 is infinite"),
        ("f.npy", lambda path: path.write_bytes(b""), "damaged"),
        ("f.mat", lambda path: savemat(path, {"A": X, "B": X.T}), r"A \(5 x 300\), B \(300 x 5\)"),
        ("f.mat", lambda path: savemat(path, {"A": np.ones((5, 2, 2)), "y": X[0]}), r"shape \(5, 2, 2\)"),
        ("f.mat", lambda path: savemat(path, {"s": {"A": X}, "y": X[0]}), "no matrix"),
        ("f.csv", lambda path: path.write_text("id,a\nx,1\nx,3\n"), "row 3, holds 'x', but each row"),
        ("f.mat", lambda path: savemat(path, {"about": "text"}), "no matrix"),
        ("f.mat", lambda path: path.write_bytes(b"MATLAB 7.3".ljust(124) + b"\0\2IM" + bytes(400)), "version 7.3"),
        ("f.mat", lambda path: path.write_bytes(b"1,2\n"), "damaged"),
        ("f.csv", lambda path: path.write_text("id,a,b\nx,1,2\ny,3,oops\n"), "column 'b', row 3, holds 'oops'"),
    ],
)
def test_bad_files(tmp_path, name, write, message):
    write(tmp_path / name)
    with pytest.raises(ValueError, match=message):
        read_features(tmp_path / name)


def test_an_array_has_no_id_column(tmp_path):
    np.save(tmp_path / "f.npy", X)
    with pytest.raises(ValueError, match="no id column"):
        read_features(tmp_path / "f.npy", id="image")
