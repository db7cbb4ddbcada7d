import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pictures import picture
from PIL import Image

import percepfuse as pf

KINDS = np.array(["target", "board"])


@pytest.fixture
def truth(tmp_path, monkeypatch):
    """Two simulated studies of 80 pictures. Only the pictures show how ``round`` the second study's own items are."""
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    kinds = rng.integers(2, size=80)
    table = pd.DataFrame(rng.normal(size=(80, 3)), [f"p{i}" for i in range(80)], ["liked", "odd", "round"])
    table["round"] = 0.2 * table["round"] - 3 * kinds
    table.index.name = "id"
    table[:60][["liked", "round"]].to_csv("a.csv")
    table[30:][["liked", "odd"]].to_csv("b.csv")
    Path("pictures").mkdir()
    for i, kind in enumerate(KINDS[kinds]):
        Image.fromarray(picture(kind, rng)).save(f"pictures/p{i:03}.png")
    return table


@pytest.fixture
def run(run):
    return lambda options: run(f"fuse a.csv b.csv --model linear --no-report {options}")


def test_images_fill_gaps_and_the_saved_files_rate_new_ones(truth, run):
    Path("pictures/p001.png").write_bytes(b"\x89PNG")
    Path("pictures/p002.png").rename("pictures/spare.png")
    status, out, err = run("--images pictures")
    assert status == 0
    skipped, lacking, spare = err.splitlines()[:3]
    assert "p001.png" in skipped
    assert lacking.endswith("2 items: 'p1', 'p2'.")
    assert spare.endswith("'spare.png'.")
    assert "no features" not in err
    assert "78 of 80 items have one" in out
    fused = pd.read_csv("fused/fused.csv", index_col="id")
    assert fused.shape == (80, 3)
    assert fused.notna().all(axis=None)
    assert np.corrcoef(fused["round"][60:], truth["round"][60:])[0, 1] > 0.9

    bank, model = pf.load("fused/bank.percepfuse"), pf.load("fused/model.percepfuse")
    new = bank.set_output(transform="pandas").transform([picture(kind, np.random.default_rng(1)) for kind in KINDS])
    rated = model.set_output(transform="pandas").transform(new.reindex(columns=model.feature_names_in_))
    assert rated["round"].tolist() == pytest.approx([0, -3], abs=1)


def test_each_study_may_have_a_folder_and_a_saved_bank_is_used(truth, run):
    pf.save(pf.ObjectBank(2, scales=(0.5,), random_state=0).fit(pf.list_images("pictures")), "mine")
    shutil.copytree("pictures", "others")
    status, out, _ = run("--images a=pictures --images b=others --bank mine")
    assert status == 0
    for text in ("pictures: 60 of 60", "others: 50 of 50", "82 object-bank features for each of 80 items"):
        assert text in out
    assert np.array_equal(pf.load("fused/bank.percepfuse").detectors_, pf.load("mine").detectors_)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--images nowhere", "There is no folder nowhere"),
        ("--images pictures --features f.csv", "not both"),
        ("--images pictures --images a=pictures", "STUDY=DIR"),
        ("--images c=pictures", "names the study 'c'"),
        ("--bank linear", "--bank needs --images"),
        ("--images pictures --bank linear", "holds a LinearImputer"),
        ("--images pictures", "Several images in pictures could be item 'p3'"),
    ],
)
def test_mistakes_are_named_and_nothing_is_written(truth, run, options, message):
    pf.save(pf.LinearImputer().fit(truth), "linear")
    shutil.copy("pictures/p003.png", "pictures/p03.png")
    status, _, err = run(options)
    assert status == 1
    assert message in err
    assert not Path("fused").exists()


def test_row_numbers_are_not_taken_for_ids(truth, run):
    truth.to_csv("a.csv", index=False)
    assert "a has no ids to match the images to" in run("--images pictures")[2]


@pytest.mark.parametrize("joint", "/_-")
def test_ids_of_several_columns_find_their_images(truth, run, joint):
    for name in ("a.csv", "b.csv"):
        table = pd.read_csv(name)
        numbers = table["id"].str[1:].astype(int)
        table.assign(id=numbers // 2, set=KINDS[numbers % 2]).to_csv(name, index=False)
    for i in range(28, 36):
        path = Path("sets", f"{KINDS[i % 2]}{joint}{i // 2}.png")
        path.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(f"pictures/p{i:03}.png", path)
    pf.save(pf.ObjectBank(2, scales=(0.5,), random_state=0).fit(pf.list_images("sets")), "mine")
    code, out, _ = run("--id set,id --images sets --bank mine")
    assert code == 0
    assert "8 of 80 items have one" in out
