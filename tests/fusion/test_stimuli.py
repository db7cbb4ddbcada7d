"""Fusing with an encoder, in Python and from the command line. The ratings are simulated."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from commands import run, write
from fixtures.cases import SMALL_TEXT_MODEL
from pandas.testing import assert_frame_equal
from pictures import pictures
from pretrained import needs_the_extra, word_ratings

import percepfuse as pf
from percepfuse.fusion.findings import findings
from percepfuse.plot.pages.methods import methods

pytestmark = pytest.mark.filterwarnings("ignore::percepfuse.exceptions.PopulationShiftWarning")
TRUTH = word_ratings()
STUDIES = {"a": TRUTH[:55][["alive", "liked"]], "b": TRUTH[20:][["odd"]]}
COMMAND = "fuse a.csv b.csv --model linear --no-report --seed 0"


def fuse(studies=STUDIES, **options):
    return pf.fuse(studies, imputer=pf.LinearImputer(), random_state=0, **options)


def verdict(fusion):
    return {finding.topic: finding.text for finding in findings(fusion)}


def error(alive):
    """Of the values filled in for the last items. The mean of the column scores 2."""
    return np.sqrt(np.mean((np.asarray(alive)[-17:] - TRUTH["alive"][-17:]) ** 2))


@pytest.fixture
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, study in STUDIES.items():
        study.to_csv(f"{name}.csv")


def test_the_verdict_suggests_encoding_ids_that_look_like_words():
    assert "--words" in verdict(fuse())["Words"]
    codes = {word: f"w{number}" for number, word in enumerate(TRUTH.index)}
    assert "Words" not in verdict(fuse({name: study.rename(codes) for name, study in STUDIES.items()}))


@needs_the_extra
def test_words_fill_gaps_and_a_saved_fusion_rates_new_ones(tmp_path):
    fusion = fuse(features=(given := pf.TextEncoder(SMALL_TEXT_MODEL)))
    assert not hasattr(given, "revision_")
    assert error(fusion.table["alive"]) < 0.9
    assert fusion.held_out.at[("b", "alive"), "ratings_r2"] < 0.1
    said = verdict(fusion)
    assert "Words" not in said
    assert all(part in said["Features"] for part in (SMALL_TEXT_MODEL, "alive, filled in for the items of b", "biases"))
    assert f"{SMALL_TEXT_MODEL} (revision {fusion.encoder.revision_})" in methods(fusion, 1, 72, None, ())

    pf.save(fusion, tmp_path / "fusion")
    alive = pf.load(tmp_path / "fusion").predict(items=["polar_bear", "toaster"]).table["alive"]
    assert alive["polar_bear"] > 4.5 > 3.5 > alive["toaster"]
    again = fusion.predict({"b": STUDIES["b"][-17:]}).table["alive"]
    assert again.to_numpy() == pytest.approx(fusion.table["alive"][-17:], abs=0.01)


@needs_the_extra
def test_stimuli_stand_in_for_ids_that_are_numbers():
    numbers, encoder = dict(zip(TRUTH.index, range(100, 172), strict=True)), pf.TextEncoder(SMALL_TEXT_MODEL)
    studies = {"a": STUDIES["a"].rename(numbers)}
    with pytest.raises(ValueError, match="which are not words"):
        fuse(studies, features=encoder)
    texts = pd.Series({number: f"I saw a {word}." for word, number in numbers.items()})
    texts[100] = None
    with pytest.warns(pf.MissingFeaturesWarning, match="100"):
        fusion = fuse(studies, items=texts.index[55:], features=encoder, stimuli=texts[::-1])
    assert error(fusion.table["alive"]) < 0.9
    assert fusion.predict(stimuli={"new": "I saw a kitten."}).table.at["new", "alive"] > 4.5
    with pytest.raises(ValueError, match="their texts too"):
        fusion.predict(items=["kitten"])


def test_cells_that_other_ratings_predict_are_not_said_to_rest_on_features():
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(2, 300))
    table = pd.DataFrame({"shared": x, "echo": x, "own": y}) + 0.3 * rng.normal(size=(300, 3))
    table.index = table.index.map("item {}".format)
    fusion = fuse({"a": table[:200], "b": table[100:][["shared"]]}, features=np.column_stack([x, y]))
    assert "50% of the filled cells, owe most of their accuracy to that: own, filled" in verdict(fusion)["Features"]


def test_stimuli_without_an_encoder_and_a_class_in_its_place_are_refused():
    with pytest.raises(ValueError, match="need an encoder"):
        fuse(stimuli={"cat": "a cat"})
    with pytest.raises(TypeError, match=r"such as TextEncoder\(\)"):
        fuse(features=pf.TextEncoder)


@needs_the_extra
def test_the_command_writes_features_that_a_rerun_takes(files):
    assert run(f"{COMMAND} --words --encoder {SMALL_TEXT_MODEL}")[0] == 0
    first = pd.read_csv("fused/fused.csv", index_col="word")
    assert error(first["alive"]) < 0.9
    assert run(f"{COMMAND} --features fused/features.parquet")[0] == 0
    assert_frame_equal(pd.read_csv("fused/fused.csv", index_col="word"), first)


@needs_the_extra
def test_the_command_encodes_a_column_of_text_of_studies_that_are_kept_apart(files):
    for name, study in {"a": TRUTH[:55], "b": TRUTH[55:][["liked"]]}.items():
        study.reset_index().to_csv(f"{name}.csv", index_label="id")
    status, _, err = run(f"{COMMAND} --id id --apart --text Word --encoder {SMALL_TEXT_MODEL}")
    assert status == 0, err
    assert error(pd.read_csv("fused/fused.csv")["alive"]) < 0.9
    assert "no study has such a column" in run(f"{COMMAND} --text sentence")[2]


@needs_the_extra
def test_pictures_are_found_in_a_folder_or_by_their_paths(files):
    images = {kind: iter(pictures(0, **{kind: 36})) for kind in ("target", "board")}
    names = [f"{word}.png" for word in TRUTH.index]
    write("pictures", [next(images["target" if alive > 4 else "board"]) for alive in TRUTH["alive"]], names)
    fusion = fuse(features=pf.ImageEncoder(size=42, grid=1), stimuli="pictures")
    assert error(fusion.table["alive"]) < 0.9
    write("new", pictures(1, target=1, board=1))
    rated = fusion.predict(stimuli="new").table["alive"]
    assert rated["0.png"] > 4.5 > 3.5 > rated["1.png"]
    assert fusion.predict(items=[Path("new/0.png")]).table["alive"].iloc[0] == pytest.approx(rated["0.png"])


@needs_the_extra
def test_the_command_encodes_pictures_with_the_default_model(files):
    write("pictures", pictures(0, target=2), ["cat.png", "dog.png"])
    status, out, err = run(f"{COMMAND} --images pictures --encoder")
    assert status == 0, err
    assert "Encoding the pictures with facebook/dinov2-small" in out
    assert sorted(pd.read_parquet("fused/features.parquet").index) == ["cat", "dog"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--encoder", "--encoder needs --words, --text or --images"),
        ("--words --text word", "either --words or --text"),
        ("--words --features a.csv", "either --words or --features"),
        ("--images . --encoder --bank a.csv", "either --encoder or --bank"),
    ],
)
def test_options_that_clash_are_refused(files, options, message):
    status, _, err = run(f"{COMMAND} {options}")
    assert status == 1
    assert message in err
