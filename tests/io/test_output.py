import csv
import json
import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from percepfuse.io.output import RECORD, staged_folder, write_table
from percepfuse.io.tables import read_table


def cells(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.reader(file))


def contents(folder):
    paths = (path for path in folder.rglob("*") if path.name != RECORD)
    return {path.relative_to(folder).as_posix(): path.is_file() and path.read_text() for path in paths}


def write(folder, names, text, inputs=(), command="fuse"):
    with staged_folder(folder, inputs=inputs, names=names, command=command) as stage:
        for name in names:
            (stage / name).parent.mkdir(exist_ok=True)
            (stage / name).write_text(text)


def test_numbers_are_written_as_typed(tmp_path):
    columns = {"a": [4.2, 3.0, np.nan], "b": np.float32([0.1, -2.125, 1]), "c": pd.array([1, None, 3], "Int64")}
    write_table(pd.DataFrame(columns, list("xyz")), tmp_path / "t.csv")
    assert (tmp_path / "t.csv").read_text("utf-8-sig") == '"id","a","b","c"\n"x",4.2,0.1,1\n"y",3,-2.125,\n"z",,1,3\n'


def test_formulas_stay_text(tmp_path):
    columns = {"=a": ["+1", None], "b": pd.Categorical(["@x", "y"]), "c": ["\t=1", 2]}
    write_table(pd.DataFrame(columns, pd.Index(["-ish", "=1,2"], name="@id")), tmp_path / "t.csv")
    assert cells(tmp_path / "t.csv") == [
        ["'@id", "'=a", "b", "c"],
        ["'-ish", "'+1", "'@x", "'\t=1"],
        ["'=1,2", "", "y", "2"],
    ]


@pytest.mark.parametrize("seed", range(30))
def test_random_tables_read_back_exactly(tmp_path, seed):
    rng = np.random.default_rng(seed)
    pieces = [*"=+-@'\",;|\t\n 07.aé", "NA", "null", "TRUE"]
    ids = sorted({"".join(rng.choice(pieces, rng.integers(1, 5))).strip() for _ in range(60)} - {""})
    values = rng.normal(size=(len(ids), 3)) * 10.0 ** rng.integers(-20, 20, 3)
    values[rng.random(values.shape) < 0.2] = np.nan
    frame = pd.DataFrame(values, pd.Index(rng.permutation(ids).tolist(), name="id"), ["=a", "b, c", "-d"])
    write_table(frame, tmp_path / "t.csv")
    pd.testing.assert_frame_equal(read_table(tmp_path / "t.csv"), frame, check_exact=True)


def test_long_tables_are_written_whole(tmp_path):
    frame = pd.DataFrame(np.random.default_rng(0).random((60_000, 9)).round(2)).add_prefix("q")
    write_table(frame, tmp_path / "t.csv")
    np.testing.assert_array_equal(read_table(tmp_path / "t.csv"), frame)


def test_a_rerun_removes_its_own_stale_results_and_nothing_else(tmp_path):
    write(tmp_path, ["table", "report", "model", "edited", "draws/1", "groups/1"], "first")
    write(tmp_path, ["strips"], "other", command="explain")
    for name in ("edited", "notes", "groups/mine"):
        (tmp_path / name).write_text("mine")
    write(tmp_path, ["table"], "second", inputs=[tmp_path / "model"])
    mine = {"edited": "mine", "notes": "mine", "groups": False, "groups/mine": "mine", "strips": "other"}
    assert contents(tmp_path) == mine | {"table": "second", "model": "first"}
    write(tmp_path, ["table"], "third")
    assert contents(tmp_path) == mine | {"table": "third"}


def test_a_record_never_reaches_outside_its_folder(tmp_path):
    write(out := tmp_path / "out", ["a"], "same")
    (tmp_path / "mine").write_text("same")
    checksum = json.loads((out / RECORD).read_text())["fuse"]["a"]
    for record in (json.dumps({"fuse": {"../mine": checksum, str(tmp_path / "mine"): checksum}}), "[1", "[]"):
        (out / RECORD).write_text(record)
        write(out, ["a"], "new")
        assert contents(tmp_path) == {"mine": "same", "out": False, "out/a": "new"}


def test_a_file_system_that_numbers_every_file_zero(tmp_path, monkeypatch):
    write(tmp_path, ["a", "b"], "old")
    (tmp_path / "input").write_text("mine")
    monkeypatch.setattr(Path, "lstat", lambda path: os.stat_result((os.lstat(path).st_mode, *[0] * 9)))
    write(tmp_path, ["a"], "new", inputs=[tmp_path / "input"])
    assert contents(tmp_path) == {"a": "new", "input": "mine"}
    with pytest.raises(ValueError, match="overwrite the input"):
        write(tmp_path, ["a"], "newer", inputs=[tmp_path / "a"])


@pytest.mark.parametrize("folder", [".", "new/deep"])
@pytest.mark.parametrize("failing_move", range(4))
def test_an_interruption_changes_nothing(tmp_path, monkeypatch, folder, failing_move):
    write(tmp_path, ["a", "sub/stale"], "old", command="")
    moves, replace = [], Path.replace

    def interrupted(source, target):
        moves.append(replace(source, target))
        if len(moves) == failing_move:
            raise KeyboardInterrupt

    monkeypatch.setattr(Path, "replace", interrupted)
    with pytest.raises(KeyboardInterrupt), staged_folder(tmp_path / folder, inputs=[]) as stage:
        for name in "abc":
            (stage / name).write_text("new")
        if failing_move == 0:
            raise KeyboardInterrupt
    assert contents(tmp_path) == {"a": "old", "sub": False, "sub/stale": "old"}


@pytest.mark.parametrize("link", [None, Path.symlink_to, Path.hardlink_to])
@pytest.mark.parametrize("names", [["fused.csv"], []])
def test_inputs_are_never_replaced(tmp_path, link, names):
    source = tmp_path / "fused.csv"
    source.write_text("input")
    if link:
        link(source := tmp_path / "other.csv", tmp_path / "fused.csv")
    before, started = contents(tmp_path), False
    with (
        pytest.raises(ValueError, match="overwrite the input"),
        staged_folder(tmp_path, inputs=[source], names=names) as stage,
    ):
        started = True
        (stage / "fused.csv").write_text("output")
    assert started == (not names)
    assert contents(tmp_path) == before


@pytest.mark.parametrize(("folder", "message"), [("file", "is a file"), ("file/sub", "is a file"), (".", "a folder")])
def test_destinations_that_cannot_work_are_refused_at_once(tmp_path, folder, message):
    (tmp_path / "file").touch()
    (tmp_path / "fused.csv").mkdir()
    with pytest.raises(ValueError, match=message):
        staged_folder(tmp_path / folder, inputs=[], names=["fused.csv"]).__enter__()


@pytest.mark.parametrize("n_rows", [4, 4000])
def test_formulas_stay_text_in_any_width_and_however_often_they_repeat(tmp_path, n_rows):
    texts = ["＝1+1", "\xa0=A1", "\r@x", None] * (n_rows // 4)
    write_table(pd.DataFrame({"a": texts, "b": pd.Categorical(texts), "c": -1.5}), tmp_path / "t.csv")
    assert [row[1:] for row in cells(tmp_path / "t.csv")[1:]] == [[f"'{t}" if t else ""] * 2 + ["-1.5"] for t in texts]
