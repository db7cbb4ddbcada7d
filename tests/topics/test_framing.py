"""Looks within windows, and what an image's own words do to its box. All the images are simulated."""

import numpy as np
import pytest

import percepfuse as pf
from percepfuse.topics.looks import cropped
from percepfuse.topics.tsi.ground import CENTRAL_BOX, figure_odds, fitted_to_figure, varied_boxes
from percepfuse.topics.tsi.template import Images

PLACES = np.mgrid[2.5:100:5, 2.5:100:5].reshape(2, -1).T


def as_regions(words, n_words):
    return pf.Regions.from_images(words, [PLACES] * len(words), (100, 100), n_words=n_words)


def scenes(n, seed, reach):
    """Two kinds of object by turns, 50 pixels wide and up to `reach` off centre, on grounds of two unrelated kinds."""
    rng, kinds = np.random.default_rng(seed), np.arange(n) % 2
    cells = (PLACES - 25 - rng.uniform(-reach, reach, (n, 1, 2))) // 12.5
    inside = ((cells >= 0) & (cells < 4)).all(axis=2)
    grounds = 32 + 10 * rng.integers(2, size=(n, 1)) + rng.integers(10, size=inside.shape)
    return as_regions(np.where(inside, cells @ [1, 4] + 16 * kinds[:, None], grounds), 52), kinds


def test_objects_that_move_are_grouped_by_what_they_are_and_not_by_their_grounds(tmp_path):
    (regions, kinds), (new, new_kinds) = scenes(60, 0, reach=25), scenes(20, 1, reach=25)
    model = pf.TsiPLSA(2, grid=4, max_iter=4, n_init=1, random_state=0).fit(regions)
    labels, weights = model.transform(regions).argmax(axis=1), model.transform(new)
    assert model._assignment.in_windows
    np.testing.assert_array_equal(labels, kinds ^ labels[0])
    np.testing.assert_array_equal(weights.argmax(axis=1), new_kinds ^ labels[0])
    np.testing.assert_array_equal(model.transform(new[3:5]), weights[3:5])
    pf.save(model, tmp_path / "model")
    np.testing.assert_array_equal(pf.load(tmp_path / "model").transform(new), weights)


def test_centred_objects_keep_their_whole_looks():
    model = pf.TsiPLSA(2, grid=4, max_iter=1, n_init=1, random_state=0).fit(scenes(40, 0, reach=0)[0])
    assert not model._assignment.in_windows


def test_cropping_by_hand():
    regions = pf.Regions.from_images([[0, 1, 2], [], [3]], [[(5, 5), (30, 15), (38, 2)], [], [(1, 1)]], (40, 20))
    parts = cropped(regions, np.float32([[0.5, 0.25, 1, 0.75]] * 3))
    assert (parts.indptr.tolist(), parts.words.tolist()) == ([0, 1, 1, 1], [1])
    assert (parts.positions.tolist(), parts.sizes.tolist()) == ([[10, 5]], [[20, 20]] * 3)


def test_the_central_box_leans_away_from_repeated_words():
    varied = np.arange(1, 401)
    regions = as_regions([varied, 0 * varied, np.where(PLACES[:, 1] > 50, varied, 0)], 401)
    boxes = varied_boxes(Images(regions, 1, 1))
    np.testing.assert_allclose(boxes, [CENTRAL_BOX, CENTRAL_BOX, (0.15, 0.575, 0.85, 0.925)], atol=0.01)


def test_edges_move_to_the_words_that_usually_lie_in_boxes():
    true = np.float32([[0.2, 0.3, 0.7, 0.9], [0.4, 0.1, 0.9, 0.6]])
    inside = ((100 * true[:, None, :2] < PLACES) & (100 * true[:, None, 2:] > PLACES)).all(axis=2)
    images = Images(as_regions(inside.astype(int), 3), 1, 1)
    odds = figure_odds(images, true)
    assert odds[0] < 0 < odds[1]
    assert odds[2] == pytest.approx(0, abs=1e-6)
    rough = true + np.float32([0.1, -0.1, 0.1, -0.1])
    np.testing.assert_allclose(fitted_to_figure(images, rough, odds), true, atol=0.035)
    np.testing.assert_allclose(fitted_to_figure(images, true, 0 * odds), true, atol=1e-6)
