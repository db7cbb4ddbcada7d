import contextlib
import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from commands import listing, run, write
from inverters import TINY
from pictures import pictures
from PIL import Image

import percepfuse as pf
from percepfuse.cli import invert
from percepfuse.cli.inverters import picture_names
from percepfuse.cli.options.invert import METHODS

NAMES = ["=$x^$.png", "a.png", "a.bmp", os.fsdecode(b"caf\xe9.png")]
TRAIN = "--train train --method svm --size 40x32"


@pytest.fixture(scope="module")
def first_run(tmp_path_factory):
    root = tmp_path_factory.mktemp("invert")
    with contextlib.chdir(root):
        write("train", pictures(0, target=6, ground=6))
        write("new", pictures(1, target=2, ground=2), NAMES)
        Path("train/Thumbs.db").write_bytes(b"\xd0\xcf\x11\xe0")
        Path("cut.png").write_bytes(Path("new/a.png").read_bytes()[:500])
        return root, run(f"invert new cut.png {TRAIN} train/3.png -o out")


def test_each_image_gets_a_picture_and_a_score_and_skipped_files_are_named(first_run):
    root, (status, out, err) = first_run
    assert status == 0 and "Thumbs.db" in err and "cut.png" in err and "is among them" in out
    assert "only 12 images to learn from" in err
    table = pd.read_csv(root / "out/ncc.csv", index_col="image")
    assert len(table) == 5 and table.loc["train/3.png", "ncc"] == 1 and f"{table['ncc'].mean():.3f}" in out
    others = {"inversions.png", "ncc.csv", "model.percepfuse"}
    assert {path.name for path in (root / "out").glob("[!.]*")} == {*table["picture"], *others}
    picture = np.asarray(Image.open(root / "out/3.inverted.png"))
    width = 40 * len(picture) // 32
    np.testing.assert_array_equal(picture[:, :width], picture[:, -width:])
    assert picture[:, width + 10 : -width - 10].mean() < 0.7 * picture[:, :width].mean()  # strokes on black


def test_the_saved_model_gives_the_same_and_is_left_alone(folder):
    before = listing()
    assert run("invert new train/3.png --model out/model.percepfuse -o out")[0] == 0
    assert listing() == before


@pytest.mark.parametrize(
    ("method", "options", "plot"),
    [("deconv", "--cell 4", "maps.png"), ("paired", "", "atoms.png"), ("conv", "--channels 4-2-4", "maps.png")],
)
def test_each_method_has_its_plot_and_inverts_whole_images(folder, monkeypatch, method, options, plot):
    real = invert.new_inverter
    monkeypatch.setattr(invert, "new_inverter", lambda *args: real(*args).set_params(**TINY[METHODS[method]]))
    Image.new("L", (3, 3)).save("tiny.png")
    status, _, err = run(f"invert new/a.png tiny.png --train train --method {method} {options} --size 40 --full-size")
    assert status == 0 and "tiny.png: Images of 3 × 3 pixels are too small" in err
    assert pf.read_image(Path("inverted", plot)).std() > 0.05
    assert type(pf.load("inverted/model.percepfuse")).__name__ == METHODS[method]
    assert len(pf.read_image("inverted/a.inverted.png")) == 4 * 64


def test_a_thin_image_is_not_enlarged_without_bound(folder):
    pf.save(pf.DeconvInverter(**TINY["DeconvInverter"], image_shape=(32, 32)).fit(pictures(0, target=4)), "model")
    Image.fromarray(np.arange(30_000, dtype=np.uint8)[None]).save("rule.png")
    assert run("invert rule.png --model model")[0] == 0
    height, width = pf.read_image("inverted/rule.inverted.png").shape
    assert width // height == 3 * 16


def test_an_interruption_leaves_the_output_as_it_was(folder, monkeypatch):
    def interrupt(*args):
        raise KeyboardInterrupt

    monkeypatch.setattr(invert, "write_figure", interrupt)
    before = listing()
    assert run("invert new --train train --method svm -o out")[0] == 130
    assert listing() == before


@pytest.mark.parametrize(
    ("command", "status", "message"),
    [
        ("invert new", 2, "--train --model is required"),
        (f"invert new {TRAIN} -o a.png", 2, "expected a folder"),
        (f"invert new {TRAIN} --channels 4,2,4", 2, "needs --method conv"),
        ("invert new --model out/model.percepfuse --method svm", 2, "--method cannot change"),
        (f"invert nothing.png {TRAIN}", 1, "no image file or folder nothing.png"),
        (f"invert cut.png {TRAIN}", 1, "cut.png cannot be read"),
        (f"invert new {TRAIN} --full-size", 1, "does not apply"),
        (f"invert new {TRAIN} --size 4", 1, "the least is 8 × 8"),
        ("invert new --model cut.png", 1, "not a percepfuse model"),
        (f"invert out/inversions.png {TRAIN} -o out", 1, "would overwrite the input"),
    ],
)
def test_a_mistake_is_named_and_changes_nothing(folder, command, status, message):
    before = listing()
    found, _, err = run(command)
    assert found == status and message in err.splitlines()[-1]
    assert listing() == before


@pytest.mark.parametrize(
    ("size", "count", "method", "side"),
    [(9, 2, None, 32), (100, 2, None, 96), (600, 2, None, 256), (600, 2, "svm", 128), (600, 20_000, None, 112)],
)
def test_the_default_size_follows_the_images_and_their_number(tmp_path, size, count, method, side):
    Image.new("L", (2 * size, size)).save(tmp_path / "a.png")
    assert invert._default_shape([tmp_path / "a.png"] * count, method) == (side, side)


def test_picture_names_are_safe_and_distinct():
    names = picture_names(["a", "A", "a-2", "../b", "NUL", "", "é" * 300], ".png")
    assert names == ["a.png", "A-2.png", "a-2-2.png", "_b.png", "_NUL.png", "_.png", "é" * 50 + ".png"]


def test_a_rerun_neither_learns_from_nor_inverts_earlier_results(tmp_path, monkeypatch):
    write(tmp_path / "photos", pictures(0, target=3))
    monkeypatch.chdir(tmp_path / "photos")
    for output in ("inverted", ".", "."):
        status, out, err = run(f"invert . --train . --method svm --size 32 -o {output}")
        assert status == 0 and "on the 3 images" in out and "mean of all 3" in out and "Skipped" not in err
