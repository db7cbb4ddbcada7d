import pickle

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_allclose, assert_array_equal
from pictures import pictures
from PIL import Image
from scipy import ndimage
from sklearn.linear_model import RidgeClassifier
from sklearn.pipeline import make_pipeline

import percepfuse as pf
from percepfuse import _kernels
from percepfuse.features.bank import pyramid as bank_pyramid
from percepfuse.features.bank.detectors import Background, Learner
from percepfuse.features.bank.pyramid import pack, pool, respond

SMALL = {"window": 3, "scales": (0.3, 0.5), "random_state": 0}
CROPS = {"learn_from": "crops"}


@pytest.fixture(scope="module")
def images():
    return pictures(0, target=8, board=8, ground=4)


@pytest.fixture(scope="module")
def bank(images):
    return pf.ObjectBank(7, **SMALL).fit(images)


def shape_on_ground(kind, height, width, rng):
    y, x = np.ogrid[-1 : 1 : height * 1j, -1 : 1 : width * 1j]
    inside = abs(np.hypot(x, y) - 0.7) < 0.15 if kind == "ring" else abs(np.maximum(abs(x), abs(y)) - 0.7) < 0.15
    return (0.25 + 0.5 * inside + rng.normal(0, 0.02, inside.shape)).clip(0, 1)


@pytest.fixture(scope="module")
def labelled():
    rng = np.random.default_rng(0)
    crops = [shape_on_ground("ring", s, s, rng) for s in range(40, 70, 4)]
    crops += [shape_on_ground("frame", s, 2 * s, rng) for s in range(30, 60, 4)]
    return pf.ObjectBank(window=6, random_state=0, **CROPS).fit(crops, ["ring"] * 8 + ["frame"] * 8)


@pytest.mark.parametrize("seed", range(12))
def test_responses_and_pools_match_numpy(instruction_set, seed, monkeypatch):
    rng = np.random.default_rng(seed)
    (rows, columns, channels), side, n = rng.integers(1, 14, 3), rng.integers(1, 6), rng.integers(1, 110)
    monkeypatch.setattr(bank_pyramid, "_PRODUCTS_A_CALL", 10 ** rng.integers(3, 9))
    cells = rng.standard_normal((columns, rows, channels), np.float32).transpose(1, 0, 2)
    mean = rng.standard_normal(channels, np.float32)
    detectors = rng.standard_normal((n, side, side, channels), np.float32)
    overhang = rng.integers(3)
    edges = [(max(overhang, int(np.ceil((side - length) / 2))),) * 2 for length in (rows, columns)]
    padded = np.pad(cells - mean, [*edges, (0, 0)]).astype(float)
    expected = np.einsum("yxcij,nijc->yxn", sliding_window_view(padded, (side, side), (0, 1)), detectors)
    responses = respond(cells, mean, pack(detectors), n, overhang)
    assert_allclose(responses[..., :n], expected, atol=2e-4)

    def parts(length, grid):
        return [slice(i * length // grid, -(-(i + 1) * length // grid)) for i in range(grid)]

    grids, (down, across) = rng.integers(1, 8, 3), responses.shape[:2]
    bins = [responses[y, x].max(axis=(0, 1)) for grid in grids for y in parts(down, grid) for x in parts(across, grid)]
    assert_array_equal(pool(responses, grids), bins)


@pytest.mark.parametrize("seed", range(10))
def test_the_pyramid_is_the_hog_and_colour_of_resized_planes(instruction_set, seed):
    rng = np.random.default_rng(seed)
    planes = rng.random((1 + 2 * (seed % 2), *rng.integers(1, 10 if seed < 4 else 300, 2)), np.float32)
    shapes = [tuple(shape) for shape in np.sort(rng.integers(1, (45, 12), (3, 2)), axis=0)[::-1].tolist()]

    def resized(plane, shape):
        return _kernels._features.resize(instruction_set, plane, *shape)

    mixes = (
        np.einsum("dc,cij->dij", bank_pyramid._YCBCR, planes) if len(planes) == 3 else planes * [[[1]], [[0]], [[0]]]
    )
    mixes = mixes.astype(np.float32)
    grey, colours = mixes[0], [resized(plane, shapes[0]) for plane in mixes]
    for i, cells in enumerate(bank_pyramid.cell_pyramid(planes, shapes)):
        image = resized(grey, np.multiply(shapes[i], 8))
        grey = image if not i and 2 * image.size < grey.size else grey
        assert_allclose(cells[..., :31], pf.hog(image, variant="felzenszwalb", feature_vector=False), atol=2e-3)
        means = [resized(plane, shapes[i]) if i else plane for plane in colours]
        assert_allclose(cells[..., 31:], np.dstack(means), atol=1e-5)


def test_the_kernels_check_sizes():
    name, kernels = _kernels.instruction_set, _kernels._bank
    cells, packed = np.zeros((5, 5, 3), np.float32), pack(np.zeros((2, 2, 2, 3), np.float32))
    for source, shape in ((cells, (5, 4, 48)), (cells, (4, 4, 96)), (cells[..., :2].copy(), (4, 4, 48))):
        with pytest.raises(ValueError, match="not fit"):
            kernels.respond(name, source, packed, np.zeros(shape, np.float32))
    for channels, grids in ((47, [1]), (48, [0]), (48, [])):
        with pytest.raises(ValueError, match="whole vectors"):
            pool(np.zeros((2, 2, channels), np.float32), grids)
    for n_planes, shapes in ((2, [(2, 2)]), (1, []), (1, [(0, 2)]), (3, [(2, 2), (2, 3)])):
        with pytest.raises(ValueError, match=r"planes|level"):
            bank_pyramid.cell_pyramid(np.zeros((n_planes, 9, 9), np.float32), shapes)


def test_one_cluster_gives_the_linear_discriminant():
    rng = np.random.default_rng(0)
    windows = rng.random((500, 4 * 34), np.float32) @ rng.random((4 * 34, 4 * 34), np.float32) / 50
    background = Background.of(windows, 2, True, 1)
    (detector,) = Learner(background, (2, 2)).learn(windows[:9], 1, rng, lambda _: False, 1)
    gains = np.tile(background.gains, 4)
    X = (windows - np.tile(windows.reshape(-1, 34).mean(axis=0), 4)).astype(float) * gains
    covariance = X.T @ X / len(X)
    expected = np.linalg.solve(covariance + np.eye(136) * np.trace(covariance) / 136, X[:9].mean(axis=0))
    assert_allclose(detector.ravel(), gains * expected / np.sqrt(np.mean((X @ expected) ** 2)), atol=2e-3)


def test_the_defaults_give_the_papers_count_and_tell_kinds_apart(images):
    bank = pf.ObjectBank(random_state=0).fit(images)
    features = bank.transform(images)
    assert (features.shape, features.dtype) == ((20, 5576), np.float32)
    assert len(set(bank.get_feature_names_out())) == 5576
    model = RidgeClassifier().fit(features, [0] * 8 + [1] * 8 + [2] * 4)
    assert model.score(bank.transform(pictures(1, target=5, board=5, ground=5)), np.repeat([0, 1, 2], 5)) > 0.9


@pytest.mark.parametrize(("kind", "height", "width"), [("ring", 50, 50), ("ring", 90, 90), ("frame", 45, 90)])
def test_labelled_detectors_fire_on_their_class_at_any_place_and_size(labelled, kind, height, width):
    rng = np.random.default_rng(1)
    scene = 0.3 + 0.3 * ndimage.gaussian_filter(rng.normal(size=(120, 200)), 3)
    scene[20 : 20 + height, 100 : 100 + width] = shape_on_ground(kind, height, width, rng)
    (scores,), (boxes,) = labelled.detect([scene])
    assert labelled.labels_[scores.argmax()] == kind
    assert_allclose(boxes[scores.argmax()], [100, 20, 100 + width, 20 + height], atol=0.2 * width)
    features = dict(zip(labelled.get_feature_names_out(), labelled.transform([scene])[0], strict=True))
    name = f"detector{scores.argmax()}_{kind}"
    assert features[f"{name}_1x1_0_0"] == features[f"{name}_2x2_{int(height > 80)}_1"] == scores.max()
    assert features[f"{name}_2x2_1_0"] < 0.7 * scores.max()


def test_each_class_has_its_own_shape(labelled):
    assert labelled.labels_.tolist() == ["frame"] * 4 + ["ring"] * 4
    assert labelled.shapes_.tolist() == [[3, 6]] * 4 + [[6, 6]] * 4
    assert labelled.detectors_[0].any(axis=(1, 2)).tolist() == [False, True, True, True, False, False]


def test_labels_can_give_the_papers_count_too(images):
    bank = pf.ObjectBank(136, **SMALL, **CROPS).fit(iter(images), np.arange(20) % 3, background=images[-4:])
    assert bank.transform(images[:1]).shape == (1, 5576)
    assert np.bincount(bank.labels_).tolist() == [46, 45, 45]


@pytest.mark.parametrize("y", [np.linspace(0, 1, 20), np.arange(20), ["cat", "dog"] * 10])
def test_a_pipelines_targets_do_not_turn_images_into_crops(images, bank, y):
    assert_array_equal(pf.ObjectBank(7, **SMALL).fit(images, y).detectors_, bank.detectors_)


def test_scales_can_be_kept_apart(images, bank):
    apart = pf.ObjectBank(7, pool_scales=False, **SMALL).fit(images)
    assert apart.get_feature_names_out()[41 + 2] == "detector0_scale1_2x2_0_1"
    assert_array_equal(
        apart.transform(images).reshape(20, 7, 2, 41).max(axis=2).reshape(20, -1), bank.transform(images)
    )


def test_colour_is_seen_unless_turned_off():
    grey = 0.3 + 0.4 * np.random.default_rng(0).random((40, 40, 1))
    tinted = [grey + 0.2 * sign * np.array([0.587, -0.299, 0]) for sign in (1, -1)]  # equally bright
    seeing, blind = (pf.ObjectBank(4, colour=colour, **SMALL).fit_transform(tinted) for colour in (True, False))
    assert np.abs(seeing[0] - seeing[1]).max() > 1
    assert_allclose(blind[0], blind[1], atol=1e-2)


def test_the_form_of_an_image_does_not_matter(images, bank, tmp_path):
    image = images[0]
    Image.fromarray(image).save(tmp_path / "a.png")
    frozen = image / 255
    frozen.flags.writeable = False
    forms = [frozen, image * np.uint16(257), image.astype(int), np.asfortranarray(image), image.tolist()]
    forms += [(image * np.uint16(257)).astype(">u2")]
    forms += [np.dstack([image] * 3), np.dstack([image] * 3 + [image[::-1]]), image[..., None], tmp_path / "a.png"]
    assert_allclose(bank.transform(forms), bank.transform([image] * len(forms)), atol=5e-3)


def test_odd_images_give_finite_features(bank):
    rng = np.random.default_rng(0)
    odd = [np.zeros((1, 1)), np.full((9, 9, 3), 7.0), rng.random((2, 3000)), rng.random((700, 3, 2)) > 0.5]
    odd += [1e200 * rng.normal(size=(20, 20)), rng.random((20, 20)).astype(np.float16)]
    assert np.isfinite(bank.transform(odd)).all()
    assert bank.transform([]).shape == (0, 7 * 41)
    for image in odd:
        for settings in ({}, CROPS):
            assert np.abs(pf.ObjectBank(3, **SMALL, **settings).fit([image], [1]).transform(odd)).max() < 1e5


def test_threads_batches_and_iterators_change_nothing(images, bank):
    expected = bank.transform(images)
    for n_threads in (1, 3):
        assert_array_equal(pf.ObjectBank(7, n_threads=n_threads, **SMALL).fit_transform(iter(images)), expected)
    assert_array_equal(bank.transform(image for image in images[::-3]), expected[::-3])
    assert pf.ObjectBank(7, **SMALL).fit(iter(images)).detectors_.shape == (7, 3, 3, 34)


def test_it_works_in_a_pipeline(images):
    model = make_pipeline(pf.ObjectBank(12, random_state=0), RidgeClassifier()).set_output(transform="pandas")
    assert model.fit(images[:16], ["target"] * 8 + ["board"] * 8).predict(pictures(1, board=1)).tolist() == ["board"]
    assert model[1].feature_names_in_[0] == "detector0_1x1_0_0"


@pytest.mark.parametrize("name", ["bank", "labelled"])
def test_saving_and_new_settings_leave_the_answers(request, name, images, tmp_path):
    bank = request.getfixturevalue(name)
    changed = pickle.loads(pickle.dumps(bank)).set_params(window=5, scales=(1,), grids=(3,), pool_scales=False)
    pf.save(changed, tmp_path / "bank")
    for other in (changed, pf.load(tmp_path / "bank")):
        assert_array_equal(other.transform(images[:2]), bank.transform(images[:2]))
        assert_array_equal(other.get_feature_names_out(), bank.get_feature_names_out())


@pytest.mark.parametrize(
    "damage",
    [
        {"detectors": np.zeros((7, 3, 2, 34), np.float32)},
        {"detectors": np.zeros((0, 3, 3, 34), np.float32)},
        {"mean": np.full(34, 1e30, np.float32)},
        {"shapes": np.full((7, 2), 4)},
        {"labels": np.arange(3)},
        {"scales": (1e-9,)},
        {"grids": (10**9,)},
    ],
)
def test_a_damaged_state_is_refused(bank, damage):
    with pytest.raises(ValueError, match=r"saved|must be"):
        pf.ObjectBank()._restore(bank._export() | damage)


@pytest.mark.parametrize("settings", [{}, CROPS])
def test_a_callback_can_stop_the_fit(images, settings):
    seen, y = [], np.arange(20) % 2
    bank = pf.ObjectBank(4, **SMALL, **settings).fit(images, y, callback=lambda progress: seen.append(progress) or True)
    assert len(seen) == 1
    assert np.isfinite(bank.transform(images[:1])).all()


@pytest.mark.parametrize(
    ("settings", "arguments", "message"),
    [
        ({"n_detectors": 0}, {}, "n_detectors must"),
        ({"n_detectors": 5000}, {}, "limit is 4,096"),
        ({"window": 13}, {}, "window must"),
        ({"scales": 0.5}, {}, "scales must"),
        ({"scales": [0.001]}, {}, "Each scale"),
        ({"grids": (2, 2)}, {}, "grids must"),
        ({"grids": (1.5,)}, {}, "Each grid"),
        ({"colour": "yes"}, {}, "colour must"),
        ({"learn_from": "labels"}, {}, "learn_from must"),
        (CROPS, {}, "needs their classes"),
        (CROPS, {"y": [1, 2]}, "20 images, but the labels"),
        (CROPS, {"y": ["a", None] * 10}, "none missing"),
        (CROPS, {"y": [1, np.nan] * 10}, "some are missing"),
        (CROPS, {"y": np.array([1, np.nan] * 10, object)}, "some are missing"),
        (CROPS, {"images": [], "y": []}, "no images"),
        ({"n_detectors": 3, **CROPS}, {"y": range(20)}, "each of the 20 classes"),
        ({}, {"background": []}, "only for"),
        ({}, {"images": []}, "no images"),
        ({}, {"images": np.zeros((9, 9))}, "is one image"),
        ({}, {"images": [np.zeros((9, 9)), np.full((9, 9), np.nan)]}, "Image 1 has pixels that are NaN"),
    ],
)
def test_bad_input_is_named(images, settings, arguments, message):
    with pytest.raises(ValueError, match=message):
        pf.ObjectBank(**settings).fit(**{"images": images, **arguments})
