import unicodedata

import pandas as pd
import pytest

from percepfuse.exceptions import SkippedFileWarning, UnmatchedImageWarning
from percepfuse.images.matching import match_images


def matched(folder, files, items):
    for name in files:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text("P2 2 1 255 0 255")
    return {item: path.relative_to(folder).as_posix() for item, path in match_images(folder, items).items()}


@pytest.mark.parametrize(
    "expected",
    [
        {"2": "2.jpg", "10": "10.PNG", "1.jpg": "1.JPG"},
        {1: "1.jpg", 2: "002.jpg"},
        {"1.jpg": "1.jpg", "1.png": "1.png"},
        {"a.jpg": "a.png", "b.JPEG": "b.jpg"},
        {"cat": "animals/cat.jpg", "oak.jpg": "plants/trees/oak.jpg", "trees/elm": "plants/trees/elm.jpg"},
        {"a/1": "a/1.jpg", "b\\1.jpg": "b/1.jpg", "./c/1.jpg": "c/1.jpg"},
        {"C:\\lab\\stimuli\\x.jpg": "x.jpg", "stimuli/a/y.png": "a/y.png"},
        {"7": "7.jpg", "007": "007.jpg", "8": "008.jpg", "009": "9.jpg", "img_1": "IMG_0001.jpg", "0": "000.jpg"},
        {"aids": "a/aids.jpg", "AIDS": "b/AIDS.jpg", "Dog": "dog.jpg"},
        {"1.5": "1.5.jpg", "1.05": "1.05.jpg", "St. Ives": "St. Ives.jpg", "bare": "bare"},
        {"café": unicodedata.normalize("NFD", "café.jpg")},
        {("a", "1"): "a/1.jpg", ("b", "1"): "b_1.jpg", ("c", "2"): "c-02.jpg"},
        {"1": "1.jpg", "1.jpg": "1.jpg"},
    ],
)
def test_ids_find_their_files(tmp_path, expected):
    found = matched(tmp_path, expected.values(), pd.Index(list(expected)))
    assert list(found.items()) == list(expected.items())


def test_only_the_items_files_are_decoded(tmp_path):
    (tmp_path / "2.jpg").write_bytes(b"damaged")
    with pytest.warns(UnmatchedImageWarning, match="no item for 1 image"):
        assert matched(tmp_path, ["1.jpg"], ["1"]) == {"1": "1.jpg"}


def test_what_is_unmatched_or_unreadable_is_named(tmp_path):
    (tmp_path / "3.jpg").write_bytes(b"\xff\xd8\xff")
    (tmp_path / "1.txt").write_text("notes")
    with pytest.warns((UnmatchedImageWarning, SkippedFileWarning)) as caught:
        found = matched(tmp_path, ["1.jpg", "thumbs/1.jpg", "007.jpg", "1.05.jpg"], ["1", "7", "007", "3", "1.5"])
    assert found == {"1": "1.jpg", "007": "007.jpg"}
    skipped, lacking, spare = (str(warning.message) for warning in caught)
    assert "1.txt" in skipped
    assert "3.jpg" in skipped
    assert lacking.endswith("3 items: '7', '3', '1.5'.")
    assert spare.endswith("'1.05.jpg', 'thumbs/1.jpg'.")


@pytest.mark.parametrize(
    ("files", "items", "message"),
    [
        (["1.jpg", "1.png", "2.jpg", "2.png"], ["1", "2"], r"item '1' \('1.jpg', '1.png'\).*1 more item\."),
        (["a/1.jpg", "b/1.jpg"], ["1.jpg"], "Several images"),
        (["07.jpg", "007.jpg"], ["7"], "Several images"),
        (["07.jpg"], ["7", "007"], "could be item '7' or '007'"),
        (["1.jpg"], ["a/1.jpg", "b/1.jpg"], "could be item 'a/1.jpg' or 'b/1.jpg'"),
        (["x.jpg"], ["1", "2"], "named like 'x.jpg', and the items like '1', '2'"),
    ],
)
def test_doubt_is_refused(tmp_path, files, items, message):
    with pytest.raises(ValueError, match=message):
        matched(tmp_path, files, items)
