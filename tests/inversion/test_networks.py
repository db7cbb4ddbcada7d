"""DeconvInverter and ConvDeconv, beyond what test_contract.py asks of every inverter."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage

import percepfuse as pf
from percepfuse.images.resizing import interpolated
from percepfuse.inversion.networks import layers, training
from percepfuse.inversion.variation import Variation

SMALL = {
    "deconv": lambda **options: pf.DeconvInverter(**{"channels": 16, "n_steps": 200, "random_state": 0} | options),
    "auto": lambda **options: pf.ConvDeconv(**{"channels": (4, 2, 4), "n_steps": 400, "random_state": 0} | options),
}
each_network = pytest.mark.parametrize("name", SMALL)


def blobs(n, side=32, seed=0):
    """Simulated images: smooth noise."""
    noise = np.random.default_rng(seed).standard_normal((n, side, side), np.float32)
    return (0.5 + 1.5 * ndimage.gaussian_filter(noise, (0, 3, 3))).clip(0, 1)


TRAIN, TEST = blobs(100), blobs(20, seed=1)


@each_network
def test_bfloat16_fits_as_well_as_float32(name):
    scores = [SMALL[name](precision=precision).fit(TRAIN).score(TEST) for precision in ("auto", "float32")]
    assert min(scores) > 0.86
    assert abs(scores[0] - scores[1]) < 0.005


@each_network
def test_a_seed_gives_one_model_on_any_number_of_threads(name):
    one, two, other = (
        SMALL[name](n_steps=12, n_threads=n_threads, random_state=seed).fit(TRAIN).parameters_
        for n_threads, seed in [(1, 0), (2, 0), (1, 1)]
    )
    assert_array_equal(one, two)
    assert not np.array_equal(one, other)


@each_network
def test_pictures_have_the_images_brightness_and_contrast(name):
    model = SMALL[name]().fit(0.7 + 0.2 * TRAIN)
    truth = 0.7 + 0.2 * TEST
    rebuilt = model.reconstruct(truth)
    assert model.score(truth) > 0.86
    assert_allclose(rebuilt.mean(), truth.mean(), atol=0.01)
    assert_allclose(rebuilt.std(axis=(1, 2)).mean(), truth.std(axis=(1, 2)).mean(), rtol=0.25)


@each_network
def test_larger_images_are_rebuilt_alike_alone_and_in_a_crowd(name):
    model, images = SMALL[name](n_threads=2).fit(TRAIN), blobs(70, 72, seed=2)
    rebuilt = model.reconstruct(images)
    assert pf.ncc(images, rebuilt).mean() > 0.8
    assert_array_equal(model.reconstruct(images[69:]), rebuilt[69:])


@pytest.mark.parametrize(("cell_size", "least"), [(3, 0.9), (4, 0.9), (12, 0.55)])
def test_cells_may_have_any_size(cell_size, least):
    model = SMALL["deconv"](cell_size=cell_size, n_steps=100).fit(TRAIN[:, :24, :24])
    assert model.score(TEST[:, :24, :24]) > least


def test_mirrored_features_give_the_mirrored_picture():
    model = SMALL["deconv"](n_steps=20).fit(TRAIN)
    assert_allclose(model.reconstruct(TEST[:, :, ::-1]), model.reconstruct(TEST)[:, :, ::-1], atol=1e-4)


@pytest.mark.parametrize("channels", [(8, 4, 8), (4, 4, 4), (4, 2, 4), (8, 2, 8), (1, 1, 1), (3, 5, 11)])
def test_the_code_is_the_pooled_map_and_none_of_it_dies(channels):
    images = (TRAIN + np.random.default_rng(0).random(TRAIN.shape)) / 2  # with detail enough for every channel
    for seed in range(2):
        model = SMALL["auto"](channels=channels, n_steps=300, random_state=seed).fit(images)
        maps = model.feature_maps(images[:20])
        assert maps.shape == (20, 8, 8, channels[1])
        assert maps.min() >= 0
        assert (maps > 0).mean(axis=(0, 1, 2)).min() > 0.1


@each_network
def test_stopping_early_keeps_the_losses_so_far(name):
    model = SMALL[name]().fit(TRAIN, callback=lambda progress: progress.done >= 100)
    assert 100 <= len(model.loss_curve_) < 200
    assert model.loss_curve_[-10:].mean() < model.loss_curve_[:10].mean() / 2


@each_network
@pytest.mark.parametrize(
    "bad", [{"n_steps": 0}, {"n_steps": 2.5}, {"learning_rate": 0.5}, {"precision": "half"}, {"channels": (8, 4)}]
)
def test_bad_parameters_are_named(name, bad):
    with pytest.raises(ValueError, match=next(iter(bad))):
        SMALL[name](**bad).fit(TRAIN)


def test_huge_networks_are_refused_at_once():
    for model in pf.DeconvInverter(10**6), pf.ConvDeconv((10**6, 10**6, 1)):
        with pytest.raises(ValueError, match="weights, and the limit"):
            model.fit(TRAIN)
    with pytest.raises(MemoryError, match="fewer channels or steps"):
        pf.ConvDeconv(n_steps=10**15).fit(TRAIN)


@each_network
def test_divergence_is_an_error(name, monkeypatch):
    monkeypatch.setattr(training, "check_number", lambda *limits, **options: None)
    with pytest.raises(ValueError, match="diverged"):
        SMALL[name](learning_rate=1e6).fit(TRAIN)


@each_network
@pytest.mark.parametrize(
    ("key", "change"),
    [
        ("parameters", lambda array: array[1:]),
        ("parameters", lambda array: array + np.float32(1e9)),
        ("parameters", lambda array: array * np.float32(np.nan)),
        ("channels", lambda channels: (np.array(channels) + 1).tolist()),
        ("levels", np.negative),
    ],
)
def test_an_altered_model_is_refused(name, key, change):
    state = SMALL[name](n_steps=1).fit(TRAIN[:2])._export()
    state["model"][key] = change(state["model"][key])
    with pytest.raises(ValueError, match=r"saved|parameters"):
        SMALL[name]()._restore(state)


def test_unvaried_pictures_are_the_images_or_their_mirrors():
    pictures = Variation(0, 0, 0).pictures(TRAIN, np.arange(40), (32, 32), np.random.default_rng(0), 1)
    same, turned = ((pictures == images[:40]).all(axis=(1, 2)) for images in (TRAIN, TRAIN[:, :, ::-1]))
    assert (same ^ turned).all()
    assert 10 < same.sum() < 30


def test_resizing_keeps_a_ramp_in_place():
    ramp = np.tile((np.arange(8, dtype=np.float32) + 0.5) / 8, (1, 4, 1))
    assert_allclose(interpolated(ramp, (3, 24), 1)[0, 1, 5:-5], ((np.arange(24) + 0.5) / 24)[5:-5], atol=1e-6)


@each_network
@pytest.mark.parametrize("height", [1096, 1203])
def test_a_huge_image_goes_in_bands_that_change_nothing(name, height, monkeypatch):
    model, images = SMALL[name](n_steps=20).fit(TRAIN), np.random.default_rng(0).random((2, height, 43))
    whole, heights, real = model.reconstruct(images), [], layers._run_whole
    monkeypatch.setattr(layers, "_MOST_CELLS_A_BAND", 1)
    monkeypatch.setattr(layers, "_run_whole", lambda *args: heights.append(args[2].shape[1]) or real(*args))
    assert_array_equal(model.reconstruct(images), whole)
    assert len(heights) > 2 and max(heights) < 100
