"""What holds for every inverter."""

import copy
import pickle
from functools import cache

import numpy as np
import pytest
from discs import rated_discs
from inverters import TINY
from pictures import pictures
from PIL import Image
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

import percepfuse as pf
from percepfuse.images.grey import grey_stack

OF_HOG = [name for name in TINY if name != "ConvDeconv"]
OF_ANY_SIZE = [name for name in TINY if name != "SVMInverter"]
TRAIN, TEST = (grey_stack(pictures(seed, target=n, ground=3 * n), (40, 48)) for seed, n in ((0, 12), (1, 3)))
every = pytest.mark.parametrize("name", TINY)


def new(name, **settings):
    return getattr(pf, name)(**TINY[name] | {"random_state": 0} | settings)


@cache
def fitted(name):
    return new(name).fit(TRAIN)


@every
def test_features_are_flat_and_images_are_in_range(name):
    features = fitted(name).transform(TEST)
    images = fitted(name).inverse_transform(features)
    assert features.shape == (len(TEST), len(fitted(name).get_feature_names_out()))
    assert features.dtype == images.dtype == np.float32
    assert images.shape == TEST.shape and images.min() >= 0 and images.max() <= 1
    np.testing.assert_array_equal(fitted(name).reconstruct(TEST), images)
    np.testing.assert_array_equal(fitted(name).inverse_transform(fitted(name).feature_maps(TEST)), images)
    assert fitted(name).score(TEST) == pytest.approx(pf.ncc(TEST, images).mean())


@every
def test_new_images_are_rebuilt_better_than_from_anothers_features(name):
    train, test = np.split(rated_discs(80)[1], [60])
    rebuilt = new(name).fit(train).reconstruct(test)
    assert pf.ncc(test, rebuilt).mean() > pf.ncc(test, np.roll(rebuilt, 1, axis=0)).mean() + 0.1


@pytest.mark.parametrize("name", OF_HOG)
def test_the_features_are_hogs(name):
    expected = [pf.hog(image, variant="felzenszwalb").ravel() for image in TEST]
    np.testing.assert_array_equal(fitted(name).transform(TEST), expected)


@pytest.mark.parametrize("name", OF_HOG)
def test_scikit_images_features_can_be_inverted(name):
    inverter = new(name, variant="dalal", cell_size=6).fit(TRAIN)
    features = np.stack([pf.hog(image, pixels_per_cell=(6, 6)) for image in TEST])
    np.testing.assert_allclose(inverter.transform(TEST), features, atol=1e-6)
    assert inverter.inverse_transform(features).shape == TEST.shape


@every
def test_a_rows_answer_depends_on_no_other_row_nor_on_threads(name):
    features = fitted(name).transform(TEST)
    images = fitted(name).inverse_transform(features)
    np.testing.assert_array_equal(fitted(name).transform(TEST[5:6]), features[5:6])
    np.testing.assert_array_equal(fitted(name).inverse_transform(features[5:6]), images[5:6])
    awkward = np.asfortranarray(features[::-1], np.float64)
    np.testing.assert_array_equal(fitted(name).inverse_transform(awkward), images[::-1])
    np.testing.assert_array_equal(new(name, n_threads=3).fit(TRAIN).reconstruct(TEST), images)


@every
def test_images_may_be_files_colour_bytes_and_of_mixed_sizes(name, tmp_path):
    images = pictures(0, target=3, ground=3)
    Image.fromarray(images[0]).save(tmp_path / "a.png")
    mixed = [tmp_path / "a.png", np.dstack([images[1]] * 3), images[2][:50, :45] / 255, *images[3:]]
    inverter = new(name)
    features = inverter.fit_transform(iter(mixed))
    assert inverter.image_shape_ == (64, 64)
    np.testing.assert_allclose(features[:2], inverter.transform(images[:2]), atol=1e-3)
    with pytest.raises(ValueError, match="differ in size"):
        inverter.feature_maps(mixed)


@every
def test_a_size_need_not_be_whole_cells(name):
    inverter = new(name, image_shape=(43, 49)).fit(TRAIN[:8])
    assert inverter.inverse_transform(inverter.transform(TEST)).shape == (len(TEST), 43, 49)


@pytest.mark.parametrize("name", OF_ANY_SIZE)
@pytest.mark.parametrize("shape", [(8, 8), (9, 70), (61, 23), (64, 80)])
def test_features_of_any_size_are_inverted(name, shape):
    image = pictures(2, target=1)[0][: shape[0], : shape[1]]
    maps, cell = fitted(name).feature_maps([image]), fitted(name).cell_size_
    whole = fitted(name).inverse_transform(maps.reshape(1, -1), shape)
    assert whole.shape == (1, *shape)
    np.testing.assert_array_equal(fitted(name).reconstruct([image]), whole)
    np.testing.assert_array_equal(
        fitted(name).inverse_transform(maps), whole[:, : shape[0] // cell * cell, : shape[1] // cell * cell]
    )


def test_the_svm_has_one_size():
    assert fitted("SVMInverter").reconstruct(pictures(2, target=1)).shape == (1, 40, 48)
    with pytest.raises(ValueError, match="only images of the size that it was trained at, 40 × 48"):
        fitted("SVMInverter").inverse_transform(np.zeros((1, 8, 8, 31)))


@every
@pytest.mark.parametrize(
    "images", [np.full((3, 40, 48), 0.5), TRAIN[:1], 1e6 * (TRAIN[:3] - 0.5)], ids=str.split("flat one wild")
)
def test_odd_training_images_give_finite_pictures(name, images):
    assert np.isfinite(new(name).fit(images).reconstruct(TEST[:2])).all()


@every
def test_answers_survive_saving_pickling_and_new_parameters(name, tmp_path):
    expected = fitted(name).reconstruct(TEST)
    changed = copy.deepcopy(fitted(name)).set_params(image_shape=(16, 16))
    changed.set_params(**{"channels": (2, 2, 2)} if name == "ConvDeconv" else {"cell_size": 4, "variant": "dalal"})
    pf.save(changed, tmp_path / "model")
    for other in (changed, pf.load(tmp_path / "model"), pickle.loads(pickle.dumps(fitted(name)))):
        np.testing.assert_array_equal(other.reconstruct(TEST), expected)
    with pytest.raises(NotFittedError):
        clone(changed).transform(TEST)


@every
@pytest.mark.parametrize("change", [{"cell_size": 0}, {"n_channels": 7}, {"image_shape": (2, 2)}])
def test_altered_sizes_are_refused(name, change):
    with pytest.raises(ValueError):
        new(name)._restore(fitted(name)._export() | change)


@every
def test_a_callback_stops_the_fit_and_leaves_a_usable_model(name):
    seen = []
    inverter = new(name).fit(TRAIN, callback=lambda progress: seen.append(progress) is None)
    assert len(seen) == 1 and np.isfinite(inverter.reconstruct(TEST)).all()


@every
@pytest.mark.parametrize(
    ("images", "error", "message"),
    [
        ([], ValueError, "no images"),
        (TRAIN[0], ValueError, "one image"),
        ("folder", TypeError, "list_images"),
        (np.zeros((2, 3, 30)), ValueError, "too small: the least is"),
        ([TRAIN[0], np.full((40, 48), np.nan)], ValueError, "Image 1 has pixels that are NaN"),
        ([TRAIN[0], None], TypeError, "Image 1 must be an array"),
    ],
)
def test_bad_images_are_named(name, images, error, message):
    inverter = new(name)
    with pytest.raises(error, match=message):
        inverter.fit(images)
    with pytest.raises(NotFittedError):
        inverter.transform(TEST)


@every
def test_bad_features_are_named(name):
    features = fitted(name).transform(TEST)
    for bad, message in (
        (features[0], r"features\[None\]"),
        (features[:, 1:], f"40 × 48 pixels has {features.shape[1]:,}"),
        (features * np.nan, "NaN"),
        (features + 1e30, "beyond"),
    ):
        with pytest.raises(ValueError, match=message):
            fitted(name).inverse_transform(bad)


def test_a_stack_that_cannot_fit_in_memory_is_refused_at_once():
    with pytest.raises(MemoryError, match="smaller image_shape"):
        pf.SVMInverter(image_shape=(10_000, 10_000)).fit([TRAIN[0]] * 100_000)
