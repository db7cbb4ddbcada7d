import dataclasses

import numpy as np
import pytest
from sklearn.model_selection import train_test_split

import percepfuse as pf


@pytest.fixture
def regions():
    positions = [[(5, 5), (9, 2), (1, 7)], [], [(30, 3)]]
    return pf.Regions.from_images([[0, 2, 2], [], [1]], positions, [(10, 8), (5, 5), (30, 4)], n_words=4)


def test_counts(regions):
    assert regions.counts().toarray().tolist() == [[1, 0, 2, 0], [0, 0, 0, 0], [0, 1, 0, 0]]
    assert regions.words.tolist() == [0, 2, 2, 1]


@pytest.mark.parametrize("index", [slice(None, None, -1), [2, 0, 0], np.array([True, False, True]), [], -1])
def test_indexing_selects_images(regions, index):
    chosen = regions[index]
    np.testing.assert_array_equal(chosen.counts().toarray(), regions.counts().toarray()[index].reshape(-1, 4))
    np.testing.assert_array_equal(chosen.sizes, regions.sizes[index].reshape(-1, 2))
    assert chosen.positions[chosen.words == 1].tolist() in ([], [[30, 3]])


def test_the_arrays_cannot_change_after_their_check(regions):
    words = regions.words.copy()
    other = dataclasses.replace(regions, words=words)
    words[0] = 99
    assert other.words[0] == 0
    with pytest.raises(ValueError, match="read-only"):
        other.words[0] = 99


def test_save_and_load(regions, tmp_path):
    pf.save(regions, tmp_path / "regions")
    np.testing.assert_equal(vars(pf.load(tmp_path / "regions")), vars(regions))


@pytest.mark.parametrize(
    "change, message",
    [
        ({"indptr": [0, 3, 2, 4]}, "indptr must rise"),
        ({"words": [0, 2, 2, 4]}, "Image 2 has a word outside 0 to 3"),
        ({"words": [0, 2, 2, 2**32]}, "whole numbers"),
        ({"words": [0, 2, 2, 0.5]}, "whole numbers"),
        ({"words": list("abcd")}, "must hold numbers"),
        ({"positions": [(5, 5), (2, 9), (1, 7), (3, 3)]}, "Image 0 has a position"),
        ({"positions": np.full((4, 2), np.nan)}, "finite"),
        ({"scales": [1, 1, 1]}, "scales must have shape"),
        ({"scales": [1, 1, 1, -1]}, "negative scale"),
        ({"sizes": [(10, 8), (0, 5), (30, 4)]}, "Image 1 needs a positive"),
        ({"n_words": 0}, "n_words"),
    ],
)
def test_faults_are_named(regions, change, message):
    with pytest.raises(ValueError, match=message):
        dataclasses.replace(regions, **change)


def test_lists_that_disagree_are_named():
    with pytest.raises(ValueError, match="words for 2 images, but positions for 1"):
        pf.Regions.from_images([[0], [1]], [[(1, 1)]], (5, 5))
    with pytest.raises(ValueError, match="positions of image 1"):
        pf.Regions.from_images([[0], [1, 1]], [[(1, 1)], [(1, 1)]], (5, 5))


@pytest.mark.parametrize("n_words", [5, 5000])
def test_counts_match_numpy_whether_full_or_sparse(n_words):
    rng = np.random.default_rng(0)
    words = [rng.integers(0, n_words, length) for length in (0, 40, 1, 0, 300, 0)]
    places = [np.zeros((len(each), 2)) for each in words]
    counts = pf.Regions.from_images(words, places, (9, 9), n_words=n_words).counts()
    assert counts.has_canonical_format
    assert counts.dtype == np.int32
    np.testing.assert_array_equal(counts.toarray(), [np.bincount(each, minlength=n_words) for each in words])


def test_scikit_learn_splits_regions_by_image():
    regions = pf.Regions.from_images([[0], [1, 1], [2], [3]], [[(0, 0)] * n for n in (1, 2, 1, 1)], (9, 9))
    first, second = train_test_split(regions, test_size=2, shuffle=False)
    assert (first.words.tolist(), second.words.tolist()) == ([0, 1, 1], [2, 3])
