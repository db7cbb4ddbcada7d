"""The HOG transformer, and pictures of its features."""

import pickle

import numpy as np
import pytest
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

import percepfuse as pf
from percepfuse._kernels import _features
from percepfuse.features.glyphs import glyph_picture
from percepfuse.images.pixels import unit_of

IMAGES = np.random.default_rng(0).integers(0, 256, (21, 32, 40, 3), np.uint8)


def one_by_one(images, **settings):
    return np.stack([pf.hog(image, **settings) for image in images])


def stripes(degrees, height=48, width=48, period=0.25):
    y, x = np.mgrid[:height, :width] / height
    return np.sin(2 * np.pi / period * (x * np.cos(np.radians(degrees)) + y * np.sin(np.radians(degrees))))


@pytest.mark.parametrize("settings", [{}, {"variant": "felzenszwalb"}, {"transform_sqrt": True, "orientations": 6}])
@pytest.mark.parametrize("n_threads", [1, 3])
def test_any_collection_gives_hogs_rows(settings, n_threads):
    for images in (IMAGES, IMAGES[..., 0].copy(), IMAGES[..., 1] / 255, IMAGES.astype(np.int16)):
        expected = one_by_one(images, **settings)
        for given in (images, list(images), iter(images)):
            np.testing.assert_array_equal(pf.HOG(**settings, n_threads=n_threads).fit_transform(given), expected)
    mixed = [IMAGES[0], IMAGES[1, ..., 0] / 255, np.pad(IMAGES[2, ..., 0], 3), IMAGES[3].tolist()] * 4
    np.testing.assert_array_equal(pf.HOG(**settings).transform(iter(mixed)), one_by_one(mixed, **settings))


@pytest.mark.parametrize("variant", ["dalal", "felzenszwalb"])
def test_a_list_is_read_in_place_only_if_its_arrays_are_alike(variant):
    grey = list(IMAGES[..., 0].astype(np.float32))
    first = grey[0]
    others = [first.astype(np.int32), first.astype(">f4"), np.asfortranarray(first), first[::-1], first.tolist()]
    for other in [first, *others, np.pad(first, (0, 3)), first[..., None], IMAGES[0].astype(np.float32), first * 1e30]:
        for images in ([*grey, other], (other, *grey)):
            np.testing.assert_array_equal(
                pf.HOG(variant=variant).fit(grey).transform(images), one_by_one(images, variant=variant)
            )
    with pytest.raises(ValueError, match="Image 21 has pixels that are NaN"):
        pf.HOG(variant=variant).transform([*grey, first * np.nan])


def test_channels_may_come_first():
    np.testing.assert_array_equal(pf.HOG(channel_axis=0).transform(IMAGES.transpose(0, 3, 1, 2)), one_by_one(IMAGES))


def test_files_give_the_features_of_read_image(tmp_path):
    pillow = pytest.importorskip("PIL.Image")
    paths = [tmp_path / "0.png", str(tmp_path / "1.jpg")]
    for path, image in zip(paths, IMAGES, strict=False):
        pillow.fromarray(image).save(path)
    np.testing.assert_array_equal(pf.HOG().fit_transform(paths), one_by_one(map(pf.read_image, paths)))


def test_a_common_size_makes_sizes_alike():
    images = [stripes(30, 96, 96), np.dstack([127 + 127 * stripes(30, 200, 200)] * 3).astype(np.uint8), stripes(30)]
    model = pf.HOG(variant="felzenszwalb", size=48).fit([])
    rows = model.transform([*images, stripes(120, 96, 96)])
    assert model.feature_shape_ == (6, 6, 31)
    assert model.transform([]).shape == (0, 6 * 6 * 31)
    np.testing.assert_array_equal(rows[2], pf.hog(images[2], variant="felzenszwalb"))
    assert np.corrcoef(rows)[0, :3].min() > 0.99
    assert np.corrcoef(rows)[0, 3] < 0.3


def test_any_type_layout_and_batch_is_resized_alike(instruction_set):
    rng, images = np.random.default_rng(0), []
    for dtype in ["u1", "f4", "f8", "u2", "i8", ">f4"] * 6:
        height, width = rng.choice([1, 5, 24, 33, 70], 2)
        image = (rng.random((height, 2 * width, rng.choice([1, 3, 3, 4]))) * 255).astype(dtype)
        images.append([image, image[:, ::2], image[::-1, ::-1], np.asfortranarray(image)][rng.integers(4)])
    images.sort(key=lambda image: image.dtype.char not in "Bfd" or not image.dtype.isnative)

    def reference(image):
        planes = image.transpose(2, 0, 1)[:3].astype(np.float32) * np.float32(unit_of(image))
        return pf.hog([_features.resize(instruction_set, plane.copy(), 24, 32) for plane in planes], channel_axis=0)

    expected = np.stack([reference(image) for image in images])
    for given, n_threads in [(images, 1), (images, 3), (iter(images), 2)]:
        np.testing.assert_array_equal(pf.HOG(size=(24, 32), n_threads=n_threads).transform(given), expected)


def test_resizing_puts_no_noise_in_flat_regions(instruction_set):
    images = [np.full((100, 77), 201, np.uint8), np.full((20, 21, 3), 0.3)]
    assert not pf.HOG(size=32).fit_transform(images).any()


def test_a_fitted_model_keeps_its_answers(tmp_path):
    model = pf.HOG(6, [4, 5], 2, size=(20, 30)).fit(IMAGES)
    expected = model.transform(IMAGES)
    pf.save(model.set_params(orientations=3, size=None), tmp_path / "hog")
    for same in (model, pf.load(tmp_path / "hog"), pickle.loads(pickle.dumps(model))):
        np.testing.assert_array_equal(same.transform(IMAGES), expected)
    with pytest.raises(NotFittedError):
        pf.save(pf.HOG(), tmp_path / "hog")


@pytest.mark.parametrize(
    "change",
    [{"size": (9, 99)}, {"image_shape": None}, {"image_shape": (2, 2)}, {"image_shape": (10**6, 10**6)}, {"other": 1}]
    + [{name: "x"} for name in ("orientations", "cells_per_block", "block_norm", "transform_sqrt", "channel_axis")],
)
def test_an_altered_state_is_refused(change):
    with pytest.raises(ValueError, match=r"saved|size|must be"):
        pf.HOG()._restore(pf.HOG().fit(IMAGES)._export() | change)


def test_it_is_a_step_of_a_pipeline():
    images, labels = [stripes(angle) for angle in (*range(0, 30, 5), *range(80, 110, 5))], np.arange(12) // 6
    search = GridSearchCV(make_pipeline(pf.HOG(), LogisticRegression()), {"hog__orientations": [1, 6]}, cv=2)
    assert search.fit(images, labels).best_score_ == 1
    pytest.importorskip("pandas")
    frame = pf.HOG(variant="felzenszwalb").set_output(transform="pandas").fit_transform(images)
    assert frame["hog_2_3_18"][0] == pf.hog(images[0], variant="felzenszwalb", feature_vector=False)[2, 3, 18]


@pytest.mark.parametrize(
    ("images", "message"),
    [
        ([], "no images"),
        (IMAGES[0], "one image"),
        ([np.eye(5)], "Image 0 is too small"),
        ([np.eye(32), np.eye(32), np.eye(40)], "Image 2 is 40 pixels high.*Give HOG a size"),
        ([np.eye(32)] * 29 + [np.eye(32) * np.nan], "Image 29 has pixels that are NaN"),
        (np.array([np.eye(32), np.eye(32) * np.nan]), "Image 1 has pixels that are NaN"),
        ([np.eye(32), None], "Image 1 must be an array"),
    ],
)
def test_bad_images_are_named(images, message):
    with pytest.raises((TypeError, ValueError), match=message):
        pf.HOG().fit_transform(images)


@pytest.mark.parametrize("variant", ["dalal", "felzenszwalb"])
@pytest.mark.parametrize("degrees", [20, 70, 135])
def test_strokes_run_along_the_edges(variant, degrees):
    cells = pf.hog(stripes(degrees), feature_vector=False, variant=variant)
    picture = glyph_picture(cells, 21, variant=variant)
    assert picture.shape == (126, 126)
    assert picture.min() == 0
    assert picture.max() == 1
    y, x = np.mgrid[-10:11, -10:11]
    along = np.degrees(np.angle((picture[42:63, 42:63] * (x + 1j * y) ** 2).sum())) / 2
    assert abs((along - degrees) % 180 - 90) < 11


def test_each_picture_of_a_stack_is_drawn_as_if_alone():
    cells = np.random.default_rng(0).standard_normal((3, 2, 4, 31)) * np.array([1, 9, 0]).reshape(3, 1, 1, 1)
    np.testing.assert_array_equal(glyph_picture(cells, (5, 6)), [glyph_picture(each, (5, 6)) for each in cells])
    assert pf.hog(IMAGES[0, :29], visualize=True, variant="felzenszwalb")[1].shape == (29, 40)
    with pytest.raises(ValueError, match="rows, columns, 31"):
        glyph_picture(np.zeros(1984))


@pytest.mark.parametrize("variant", ["dalal", "felzenszwalb"])
def test_the_plot_shows_the_image_beside_its_glyphs(variant):
    pytest.importorskip("matplotlib")
    from percepfuse.plot import plot_glyphs

    figure = plot_glyphs(pf.hog(IMAGES[0], feature_vector=False, variant=variant), IMAGES[0])
    assert [axes.images[0].get_array().shape for axes in figure.axes] == [(32, 40), (4 * 32, 5 * 32)]
    with pytest.raises(ValueError, match="feature_vector=False"):
        plot_glyphs(pf.hog(IMAGES[0], variant=variant))


def test_a_table_is_not_taken_for_the_paths_that_its_keys_spell():
    pandas = pytest.importorskip("pandas")
    for table in ({"path": ["a.png"]}, pandas.DataFrame({"path": ["a.png"]})):
        with pytest.raises(TypeError, match="Pass its column"):
            pf.HOG().fit(table)
