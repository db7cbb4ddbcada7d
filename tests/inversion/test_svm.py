import numpy as np
import pytest
from pictures import pictures
from sklearn.metrics import pairwise_distances_argmin
from sklearn.svm import SVC

import percepfuse as pf
from percepfuse._progress import Monitor
from percepfuse.images.grey import grey_stack
from percepfuse.inversion import voting
from percepfuse.inversion.voting import Machines


def thumbnails(seed, count):
    return grey_stack(pictures(seed, target=count, board=count, ground=count), (32, 32))


@pytest.mark.parametrize("group", [8, 256])
@pytest.mark.parametrize("sizes", [(30, 40), (20, 1), (5, 30, 12, 9, 3, 17), (1, 14, 1, 1, 9, 2, 1, 6), (2,) * 12])
def test_the_vote_is_scikit_learns(sizes, group, monkeypatch):
    monkeypatch.setattr(voting, "_POINTS_A_GROUP", group)
    rng = np.random.default_rng(len(sizes))
    labels = rng.permutation(np.repeat(np.arange(len(sizes)), sizes))
    points = (rng.normal(size=(len(sizes), 4))[labels] + rng.normal(size=(len(labels), 4))).astype(np.float32)
    queries = 1.5 * rng.normal(size=(300, 4)).astype(np.float32)
    machines = Machines.train(points, labels, 3.0, 0.2, Monitor(), None)
    svc = SVC(C=3, gamma=0.2, decision_function_shape="ovo").fit(points, labels)
    clear = abs(svc.decision_function(queries)).reshape(len(queries), -1).min(axis=1) > 2e-3  # the solver's tolerance
    assert clear.mean() > 0.4
    assert [machines.winner(point) for point in queries[clear]] == svc.predict(queries[clear]).tolist()


def test_labelled_images_are_classed_as_by_svc_and_shown_as_their_class_mean():
    train, test = thumbnails(0, 20), thumbnails(1, 20)
    labels = np.repeat(["target", "board", "ground"], 20).astype(object)
    labels[::3] = np.random.default_rng(0).permutation(labels[::3])
    inverter = pf.SVMInverter().fit(train, labels)
    expected = SVC(C=10).fit(inverter.transform(train), labels).predict(inverter.transform(test))
    np.testing.assert_array_equal(inverter.predict(test), expected)
    means = [train[labels == label].mean(axis=0) for label in expected]
    np.testing.assert_allclose(inverter.reconstruct(test), means, atol=1e-6)


def test_one_image_classes_give_the_nearest_image_with_nothing_to_train():
    train, test = thumbnails(0, 20), thumbnails(1, 10)
    inverter = pf.SVMInverter(metric="plain").fit(train)
    nearest = pairwise_distances_argmin(inverter.transform(test), inverter.transform(train))
    np.testing.assert_array_equal(inverter.reconstruct(test), train[nearest])
    assert inverter._machines.weights.size == 0


def test_the_default_finds_a_training_image_again_and_stores_bytes_as_bytes():
    train = np.array(pictures(0, target=10, board=10, ground=10))
    inverter = pf.SVMInverter().fit(train)
    np.testing.assert_array_equal(inverter.reconstruct(train), train / np.float32(255))
    assert inverter._images.nbytes == train.nbytes


@pytest.mark.parametrize("kind", ["house", "face", "car"])
def test_the_default_beats_the_nearest_image(kind, data):
    images = grey_stack(sorted((data / "inversion" / kind).glob("*.jpg"))[:300], (64, 64))
    default, nearest = (pf.SVMInverter(metric=name).fit(images[:200]).score(images[200:]) for name in ("auto", "plain"))
    assert default > nearest + 0.01


def test_clusters_are_classes():
    images = np.repeat(thumbnails(0, 1), 10, axis=0)
    noisy = (images + np.random.default_rng(0).normal(0, 0.005, images.shape)).clip(0, 1)
    inverter = pf.SVMInverter(3, random_state=0).fit(noisy)
    np.testing.assert_allclose(inverter.reconstruct(images), images, atol=0.02)
    assert len(pf.SVMInverter(8, random_state=0).fit(images).classes_) == 3  # no more than there are distinct images


@pytest.mark.parametrize("labels", [[0] * 6, range(6), [0, 0, 1, 2, 2, 3], list("aabbcc"), [True, False] * 3])
def test_any_labels_survive_saving(labels, tmp_path):
    images = thumbnails(0, 2)
    pf.save(pf.SVMInverter().fit(images, labels), tmp_path / "model")
    assert pf.load(tmp_path / "model").predict(images).tolist() == list(labels)


def test_a_stopped_fit_still_votes(monkeypatch):
    monkeypatch.setattr(voting, "_POINTS_A_GROUP", 8)
    images, labels = np.repeat(thumbnails(0, 2), 5, axis=0), np.repeat(np.arange(6), 5)
    np.testing.assert_array_equal(pf.SVMInverter().fit(images, labels, callback=lambda _: True).predict(images), labels)


@pytest.mark.parametrize(
    ("settings", "labels", "message"),
    [
        ({}, [0, 1], "6 images, but"),
        ({}, [0, 1, 2, 0, 1, np.nan], "missing"),
        ({}, ["a", "b", None] * 2, "missing"),
        ({"gamma": "auto"}, None, "gamma"),
        ({"C": 0}, None, "C must"),
        ({"n_classes": 0}, None, "n_classes"),
        ({"metric": "cosine"}, None, "metric"),
    ],
)
def test_bad_input_is_named(settings, labels, message):
    with pytest.raises(ValueError, match=message):
        pf.SVMInverter(**settings).fit(thumbnails(0, 2), labels)


@pytest.mark.parametrize(
    ("key", "change"), [("sizes", lambda x: x + 1), ("labels", lambda x: 0 * x), ("weights", lambda x: x[1:])]
)
def test_altered_machines_are_refused(key, change):
    state = pf.SVMInverter().fit(thumbnails(0, 2), [0, 0, 1, 2, 2, 3])._export()
    state["model"]["machines"][key] = change(state["model"]["machines"][key])
    with pytest.raises(ValueError, match="saved"):
        pf.SVMInverter()._restore(state)
