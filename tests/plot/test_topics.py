import io

import numpy as np
import pytest
from matplotlib.patches import Circle, Rectangle
from pictures import pictures

import percepfuse as pf
from percepfuse.plot import plot_members, plot_proposed_boxes, plot_top_images, plot_word_places, plot_word_regions

IMAGES = pictures(0, target=6, board=6)


@pytest.fixture(scope="module")
def found():
    return pf.Discovery(n_topics=2, n_words=20, random_state=0).fit(IMAGES)


def drawn(figure, kind):
    figure.savefig(io.BytesIO(), format="png", dpi=30)
    return [patch for patch in figure.axes[0].patches if isinstance(patch, kind)]


def test_top_images_have_a_column_for_each_topic(found):
    axes = plot_top_images(found.model_, IMAGES, found.regions_, chosen=1, n=3).axes[0]
    assert [(text.get_text(), text.get_weight()) for text in axes.texts] == [("Topic 0", "normal"), ("Topic 1", "bold")]
    topics = found.transform(found.regions_).argmax(axis=1)
    assert len(axes.images) == np.minimum(np.bincount(topics), 3).sum()
    for shown in axes.images:
        (i,) = [i for i, image in enumerate(IMAGES) if np.array_equal(image, shown.get_array()[..., 0])]
        assert int(shown.get_extent()[0]) == topics[i]


@pytest.mark.parametrize("order, expected", [(range(11, -1, -1), [11, 10, 9, 8, 5, 3, 2, 1, 0]), ([4, 7], [4, 7])])
def test_members_come_from_the_whole_ranking_with_their_labels(order, expected):
    axes = plot_members(IMAGES, order, labels=[f"image {i}" for i in range(12)]).axes[0]
    for shown, i in zip(axes.images, expected, strict=True):
        np.testing.assert_array_equal(shown.get_array()[..., 0], IMAGES[i])
    assert [text.get_text() for text in axes.texts if " " in text.get_text()] == [f"image {i}" for i in expected]


def test_the_chosen_box_lands_on_its_pixels(found):
    figure = plot_proposed_boxes(found.model_, IMAGES[:1], found.regions_[:1], 0, n=3)
    axes, chosen = figure.axes[0], drawn(figure, Rectangle)[-1]
    left, right, bottom, top = axes.images[0].get_extent()
    corners = (chosen.get_transform() - axes.transData).transform([(0, 0), (1, 1)])
    pixels = (corners - [left, top]) / [right - left, bottom - top] * [80, 64]
    np.testing.assert_allclose(pixels.ravel(), found.model_.locate(found.regions_[:1], 0)[0], atol=1e-3)


def test_regions_and_places_agree_on_words_and_colours(found):
    topic, regions = int(found.transform(found.regions_)[0].argmax()), found.regions_[:1]
    panels = plot_word_places(found.model_, topic).axes
    words = {axes.spines["top"].get_edgecolor(): int(axes.get_title().split()[1]) for axes in panels}
    for axes, word in zip(panels, words.values(), strict=True):
        np.testing.assert_array_equal(axes.collections[0].get_array(), found.model_.word_bins_[topic, word])
        assert axes.yaxis_inverted()
    circles = drawn(plot_word_regions(found.model_, IMAGES[:1], regions, topic), Circle)
    assert circles
    for circle in circles:
        same = (regions.positions == circle.center).all(axis=1) & (regions.scales == 2 * circle.radius)
        assert regions.words[same].tolist() == [words[circle.get_edgecolor()]]


def test_plain_plsa_shows_regions_from_all_over_the_image():
    places = np.mgrid[1:64:4, 1:80:4].reshape(2, -1).T[:, ::-1]
    regions = pf.Regions.from_images([[0] * len(places)] * 4, [places] * 4, sizes=(80, 64))
    circles = drawn(plot_word_regions(pf.PLSA(1).fit(regions), IMAGES[:4], regions, 0), Circle)
    assert 20 < np.mean([circle.center[1] for circle in circles]) < 44


def test_any_kind_of_array_can_be_shown(found):
    images = [IMAGES[0] / 255, IMAGES[0] - 500.0, IMAGES[0].astype(np.uint16) * 257, np.dstack(IMAGES[:4]), np.eye(1)]
    figure = plot_word_regions(found.model_, images, found.words_.transform(images), 0)
    assert len(figure.axes[0].images) == 5
    np.testing.assert_allclose(figure.axes[0].images[0].get_array(), figure.axes[0].images[1].get_array(), atol=0.01)


def test_misuse_is_named(found):
    plain = pf.PLSA(2, random_state=0).fit(found.regions_)
    for call, message in (
        (lambda: plot_word_places(plain, 0), "does not model where"),
        (lambda: plot_proposed_boxes(plain, IMAGES, found.regions_, 0), "finds no boxes"),
        (lambda: plot_word_places(found, 0), "model_"),
        (lambda: plot_word_places(found.model_, 2), "no topic 2"),
        (lambda: plot_word_places(found.model_, 0, n=7), "At most 6"),
        (lambda: plot_top_images(plain, IMAGES[:3], found.regions_), "3 images, but the regions of 12"),
    ):
        with pytest.raises((TypeError, ValueError), match=message):
            call()
