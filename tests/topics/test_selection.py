import copy

import numpy as np
import pytest
from pictures import pictures
from sklearn.exceptions import NotFittedError
from sklearn.metrics import precision_recall_curve, roc_auc_score, roc_curve

import percepfuse as pf


@pytest.mark.parametrize("decimals", [0, 6])
def test_measures_match_scikit_learns_curves(decimals):
    rng = np.random.default_rng(0)
    labels = rng.random(300) < 0.3
    scores = (labels + rng.normal(size=300)).round(decimals)
    false_alarms, hits, _ = roc_curve(labels, scores)
    assert pf.equal_error_rate(labels, scores) == pytest.approx(np.interp(0, false_alarms + hits - 1, false_alarms))
    precisions, recalls, _ = precision_recall_curve(labels, scores)
    for recall in (0.01, 0.15, 0.5, 1):
        assert pf.precision_at_recall(labels, scores, recall) == pytest.approx(precisions[recalls >= recall][-1])
    share = 1 / (1 + np.exp(-scores))
    assert pf.pick_topics(np.c_[1 - share, share], labels).area == pytest.approx(roc_auc_score(labels, scores))


def test_perfect_reversed_and_constant_scores():
    labels = [1, 1, 0, 0, 0]
    assert [pf.equal_error_rate(labels, s) for s in ([5, 4, 3, 2, 1], [1, 2, 3, 4, 5], [1] * 5)] == [0, 1, 0.5]
    assert pf.precision_at_recall(labels, [1] * 5) == 0.4


@pytest.mark.parametrize(
    "call, message",
    [
        (lambda: pf.equal_error_rate([1, 1], [1, 2]), "some of each"),
        (lambda: pf.equal_error_rate([1, 2], [1, 2]), "0 and 1"),
        (lambda: pf.equal_error_rate([1, 0], [1, 2, 3]), "one label for each"),
        (lambda: pf.equal_error_rate([1, 0], [1, np.nan]), "Score 1 is NaN"),
        (lambda: pf.precision_at_recall([1, 0], [1, 2], 15), "recall"),
        (lambda: pf.pick_topics([1, 0], [1, 0]), "a column for each topic"),
        (lambda: pf.pick_topics([[1, -1], [0, 1]], [1, 0]), "probabilities"),
        (lambda: pf.validation_set([[]], ["a"]), "at least one hit"),
        (lambda: pf.validation_set([["a"]], []), "background"),
        (lambda: pf.validation_set("folder", ["a"]), "one folder"),
        (lambda: pf.validation_set([np.eye(9)], ["a"]), "is one image"),
        (lambda: pf.validation_set([np.ones((9, 9, 3))], ["a"]), "is one image"),
        (lambda: pf.validation_set([["a"]], np.ones((9, 9, 3))), "is one image"),
        (lambda: pf.validation_set([["a"]], pf.Regions.from_images([[0]], [[(1, 1)]], (2, 2))), "not a Regions"),
        (lambda: pf.Discovery("lda").fit([np.eye(9)]), "model must be"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()


def weights_of(topics, rng):
    return np.array([rng.dirichlet(0.2 + 8 * np.eye(8)[topic]) for topic in topics])


@pytest.mark.parametrize("seed", range(5))
def test_the_right_topic_is_picked_though_two_hits_in_five_are_wrong(seed):
    rng = np.random.default_rng(seed)
    others = rng.choice([0, 1, 2, 4, 5, 6, 7], 114)
    choice = pf.pick_topics(weights_of([3] * 21 + list(others), rng), np.arange(135) < 35, max_topics=1)
    assert choice.topics == (3,)
    assert (weights_of([3] * 100, rng)[:, 3] > choice.threshold).mean() > 0.9
    assert (weights_of(others, rng)[:, 3] > choice.threshold).mean() < 0.25


def test_wrong_hits_do_not_hand_the_choice_to_a_topic_that_responds_faintly():
    """Topic 1 is a little above most of the background in every hit, but is strongest in other things."""
    right, wrong, plain, other = [0.7, 0.15, 0.15], [0.1, 0.12, 0.78], [0.1, 0.1, 0.8], [0.1, 0.5, 0.4]
    weights = np.repeat([right, wrong, plain, other], [25, 10, 45, 5], axis=0)
    choice = pf.pick_topics(weights, np.arange(85) < 35, max_topics=1)
    assert choice.areas.argmax() == 1
    assert choice.topics == (0,)


def test_a_topic_of_the_background_does_not_join_to_lift_the_wrong_hits():
    right, wrong, other = [0.8, 0, 0.2], [0.1, 0.4, 0.5], [0.1, 0.3, 0.6]
    weights = np.repeat([right, wrong, other], [25, 10, 50], axis=0)
    assert pf.pick_topics(weights, np.arange(85) < 35).topics == (0,)


def test_a_category_that_is_split_gets_both_its_topics():
    rng = np.random.default_rng(0)
    weights = weights_of([3] * 20 + [5] * 12 + list(rng.choice([0, 1, 2, 4, 6, 7], 103)), rng)
    choice = pf.pick_topics(weights, np.arange(135) < 35)
    assert choice.topics == (3, 5)
    assert choice.area > choice.areas.max()


@pytest.fixture(scope="module", params=["plsa", "abs", "tsi"])
def found(request):
    """Fitted on a simulated search in which a quarter of the results are targets, and validated on noisy hits."""
    model = pf.Discovery(request.param, n_topics=4, n_words=40, random_state=0)
    model.fit(pictures(0, target=15, board=15, ground=30))
    searches = [pictures(seed, ground=2, target=7, board=9) for seed in (2, 4)]
    return model.validate(searches, pictures(3, board=10, ground=20), n_hits=10)


def test_a_noisy_search_is_ranked_and_new_images_classified(found):
    assert np.mean(np.flatnonzero(found.labels_ == found.topics_[0]) < 15) > 0.8
    assert np.count_nonzero(found.rank(found.regions_)[:15] < 15) >= 13
    new = pictures(5, target=10, board=10, ground=10)
    assert pf.equal_error_rate(np.arange(30) < 10, found.score_samples(new)) <= 0.1
    assert np.mean(found.predict(new) == (np.arange(30) < 10)) >= 0.8


def test_the_classifier_scores_its_own_images_as_it_does_new_ones(found):
    """Neither a wrong hit nor a background image is scored by a fit that was told its label."""
    hits = pictures(2, ground=2, target=7, board=1)
    assert found.predict(hits).tolist() == [False] * 2 + [True] * 7 + [False]
    seen, new = found.score_samples(found.regions_[:15]), found.score_samples(pictures(7, target=15))
    assert abs(np.median(seen) - np.median(new)) < 0.1


def test_hits_like_the_background_are_not_sorted_well():
    found = pf.Discovery("plsa", n_topics=3, n_words=30, random_state=0).fit(pictures(0, ground=40))
    hits = pictures(0, ground=20)
    assert found.validate([hits, hits], pictures(1, ground=20), n_hits=20).classifier_.area < 0.75
    assert found.validate([hits[:2]], pictures(1, ground=5)).classifier_ is None
    assert found.threshold_ == found.validation_.threshold


def test_only_tsi_finds_boxes(found):
    if found.model != "tsi":
        with pytest.raises(ValueError, match="finds no boxes"):
            found.locate(found.regions_)
        return
    regions = found.regions_[:15]
    with pytest.raises(ValueError, match="15 images, but weights for 60"):
        found.locate(regions, weights=found.weights_)
    with pytest.raises(ValueError, match=r"shape \(n, 4\)"):
        found.locate(regions, weights=found.weights_[:15, :3])
    for i, topic in enumerate(found.strongest(found.transform(regions))[:3]):
        assert topic in found.topics_
        np.testing.assert_allclose(found.locate(regions)[i], found.model_.locate(regions[i], topic)[0])


def test_one_file_holds_words_topics_and_choice(found, tmp_path):
    pf.save(copy.copy(found).set_params(model="abs", n_topics=2), tmp_path / "model")  # not in force until a fit
    loaded, new = pf.load(tmp_path / "model"), pictures(6, target=2, ground=2)
    np.testing.assert_array_equal(loaded.score_samples(new), found.score_samples(new))
    np.testing.assert_equal(vars(loaded.validation_), vars(found.validation_))
    assert loaded.choose(found.topics_[0]).predict(new).tolist() == [True, True, False, False]
    assert loaded.choose(2, 0, threshold=0.7).topics_ == (2, 0)
    assert loaded.validation_ is None
    assert loaded.classifier_ is None
    with pytest.raises(ValueError, match="no topic 4"):
        loaded.choose(4)
    with pytest.raises(ValueError, match="No topic is chosen"):
        loaded.choose().predict(new)


def test_an_unfitted_model_says_so():
    for method in ("transform", "predict", "rank", "locate"):
        with pytest.raises(NotFittedError):
            getattr(pf.Discovery(), method)([np.eye(9)])
