import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.ndimage import gaussian_filter
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

import percepfuse as pf
from percepfuse.inversion import patches

SMALL = {"n_atoms": 64, "n_iter": 10, "batch_size": 256, "random_state": 0}


def clouds(n, height=48, width=48, seed=0):
    """Simulated images of smooth noise."""
    images = gaussian_filter(np.random.default_rng(seed).normal(size=(n, height, width)), (0, 6, 6))
    return (0.5 + 0.12 * images / images.std()).clip(0, 1).astype(np.float32)


@pytest.fixture(scope="module")
def model():
    return pf.PairedDictionary(**SMALL).fit(clouds(60))


@pytest.mark.parametrize("side", [2, 3, 4, 5])
@pytest.mark.parametrize(("rows", "columns", "cell"), [(1, 1, 4), (2, 7, 3), (6, 5, 1), (9, 3, 8)])
def test_true_patches_blend_into_the_image_whatever_their_brightness(monkeypatch, side, rows, columns, cell):
    monkeypatch.setattr(patches, "_PIXELS_AT_ONCE", 3000)
    rng = np.random.default_rng(0)
    images = rng.random((3, rows * cell, columns * cell), np.float32)
    pixels = patches.pixel_patches(images, side, cell)
    assert pixels.shape[:3] == patches.feature_patches(np.ones((3, rows, columns, 2)), side).shape[:3]
    windows = pixels.reshape(*pixels.shape[:3], side, side, -1)
    slopes = patches.blend(windows, cell, lambda flat: flat + rng.random((len(flat), 1), np.float32))
    assert_allclose(patches.integrate(slopes, 1e6), images - images.mean(axis=(1, 2), keepdims=True), atol=1e-4)


def test_patches_of_features_and_of_pixels_line_up():
    images = np.random.default_rng(0).random((2, 12, 20))
    features = patches.feature_patches(images[:, ::4, ::4, None], 3)
    assert_array_equal(features[:, 1:-1, 1:-1, :, :, 0], patches.pixel_patches(images, 3, 4)[:, 1:-1, 1:-1, ::4, ::4])


@pytest.mark.parametrize("settings", [{}, {"coding": "omp", "n_nonzero": 8}, {"patch_size": 2}, {"cell_size": 5}])
def test_unseen_images_are_rebuilt(settings):
    assert pf.PairedDictionary(**SMALL | settings).fit(clouds(60)).score(clouds(20, seed=1)) > 0.85


@pytest.mark.parametrize("shape", [(8, 8), (9, 200), (131, 77)])
def test_any_size_is_inverted(model, shape):
    images = clouds(6, *shape, seed=1)
    rebuilt = model.reconstruct(images)
    assert rebuilt.shape == images.shape
    assert pf.ncc(images, rebuilt).mean() > 0.5


@pytest.mark.parametrize("variant", ["felzenszwalb", "dalal"])
@pytest.mark.parametrize("training", [clouds(1, 24, 24), np.zeros((3, 24, 300))])
def test_poor_training_images_give_a_model_and_flat_images_stay_flat(tmp_path, variant, training):
    model = pf.PairedDictionary(20, n_iter=2, batch_size=16, variant=variant, random_state=0).fit(training)
    pf.save(model, tmp_path / "model.zip")
    assert np.isfinite(model.reconstruct(clouds(2))).all()
    assert np.ptp(model.reconstruct(np.ones((1, 40, 40)))) == 0


def test_neither_threads_nor_batch_change_the_answer(model):
    images = clouds(9, seed=1)
    rebuilt = model.reconstruct(images)
    for n_threads in (1, 3):
        other = clone(model).set_params(n_threads=n_threads).fit(clouds(60))
        assert_array_equal(other.image_atoms_, model.image_atoms_)
        assert_array_equal(other.reconstruct(images[4:5]), rebuilt[4:5])


def test_a_saved_model_ignores_later_parameters(tmp_path, model):
    pf.save(model, tmp_path / "model.zip")
    loaded = pf.load(tmp_path / "model.zip").set_params(coding="omp", penalty=9, patch_size=5, n_atoms=2)
    assert_array_equal(loaded.reconstruct(clouds(2)), model.reconstruct(clouds(2)))


@pytest.mark.parametrize(
    ("key", "change"),
    [
        ("hog_atoms", lambda atoms: atoms[:, :2]),
        ("hog_atoms", lambda atoms: 100 * atoms),
        ("image_atoms", lambda atoms: atoms[1:]),
        ("usage", lambda usage: usage * np.nan),
        ("feature_scale", lambda scale: np.inf),
        ("coding", lambda coding: "other"),
        ("penalty", lambda penalty: -1.0),
    ],
)
def test_an_altered_state_is_refused(model, key, change):
    state = model._export()
    state["model"][key] = change(state["model"][key])
    with pytest.raises(ValueError, match=key):
        pf.PairedDictionary()._restore(state)


def test_a_fit_stopped_at_once_is_usable():
    model = pf.PairedDictionary(**SMALL).fit(clouds(60), callback=lambda progress: True)
    assert model.score(clouds(20, seed=1)) > 0.5


@pytest.mark.parametrize("settings", [{"patch_size": 1}, {"coding": "lars"}, {"penalty": -1}, {"n_nonzero": 0}])
def test_bad_settings_are_named(settings):
    with pytest.raises(ValueError, match=next(iter(settings))):
        pf.PairedDictionary(**settings).fit(clouds(2))


def test_a_penalty_that_leaves_no_code_is_reported():
    images = np.random.default_rng(0).random((4, 32, 32))
    with pytest.warns(ConvergenceWarning, match="lower the penalty"):
        pf.PairedDictionary(8, penalty=100, n_iter=2, batch_size=32).fit(images)
