"""What every topic model promises."""

import copy
from dataclasses import replace

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

import percepfuse as pf

MODELS = {
    "plsa": pf.PLSA(max_iter=10),
    "wide plsa": pf.PLSA(20, max_iter=10),
    "abs": pf.AbsPLSA(grid=(3, 5), max_iter=10),
    "tsi": pf.TsiPLSA(3, max_iter=3),
    "tsi, gaussians": pf.TsiPLSA(3, max_iter=2, proposals="gaussians"),
}


def random_regions(lengths, n_words=1000):
    """The last word is never used."""
    rng = np.random.default_rng(0)
    sizes = rng.uniform(50, 400, (len(lengths), 2))
    return pf.Regions.from_images(
        [rng.integers(n_words - 1, size=m) for m in lengths],
        [rng.random((m, 2)) * size for m, size in zip(lengths, sizes, strict=True)],
        sizes,
        scales=[rng.uniform(5, 40, m) for m in lengths],
        n_words=n_words,
    )


REGIONS = random_regions([0, 1, *range(700, 800)])  # enough for two threads


@pytest.fixture(scope="module", params=MODELS)
def model(request):
    return clone(MODELS[request.param]).set_params(random_state=0, n_threads=1).fit(REGIONS)


def answers(model, regions):
    boxes = [model.locate(regions, 1)] if hasattr(model, "locate") else []
    return np.column_stack([model.transform(regions), model.score_samples(regions), *boxes])


def assert_distributions(rows):
    assert rows.dtype == np.float32
    assert (rows >= 0).all()
    np.testing.assert_allclose(rows.sum(axis=1), 1, rtol=1e-4)


def test_empty_images_and_unused_words_get_probabilities(model):
    weights = model.transform(REGIONS[:5])
    assert_distributions(weights)
    assert_distributions(model.components_)
    np.testing.assert_allclose(weights[0], 1 / model.n_topics, rtol=1e-5)
    assert np.isfinite(answers(model, REGIONS[:1])).all()
    assert np.isfinite(answers(model, pf.Regions.from_images([[999]], [[(9, 0)]], (9, 1e-3)))).all()
    assert 1 < model.perplexity(REGIONS[:5]) < np.inf


@pytest.mark.parametrize("lengths", [[30], [1, 0], [20, 20, 20]])
def test_more_topics_than_images(model, lengths):
    regions = random_regions(lengths, n_words=5)
    fitted = clone(model).set_params(n_topics=9, smoothing=0).fit(regions)
    assert_distributions(fitted.transform(regions))
    assert_distributions(fitted.components_)


def test_threads_change_no_bit(model):
    threaded = clone(model).set_params(n_threads=3).fit(REGIONS)
    np.testing.assert_array_equal(threaded.components_, model.components_)
    np.testing.assert_array_equal(threaded.history_, model.history_)
    np.testing.assert_array_equal(answers(threaded, REGIONS), answers(model, REGIONS))


def test_the_batch_changes_no_bit(model):
    together = answers(model, REGIONS[:30])
    for some in ([7], [29, 1, 0, 12]):
        np.testing.assert_array_equal(answers(model, REGIONS[some]), together[some])


def test_image_size_is_no_cue(model):
    small = REGIONS[:10]
    factors = 2.0 ** np.arange(-4, 6)
    each = np.repeat(factors, np.diff(small.indptr))
    sizes = small.sizes * factors[:, None]
    large = replace(small, positions=small.positions * each[:, None], scales=small.scales * each, sizes=sizes)
    np.testing.assert_array_equal(model.transform(large), model.transform(small))


def test_saving_changes_no_bit(model, tmp_path):
    pf.save(model, tmp_path / "model")
    loaded = pf.load(tmp_path / "model")
    np.testing.assert_array_equal(answers(loaded, REGIONS[:5]), answers(model, REGIONS[:5]))
    np.testing.assert_array_equal(loaded.components_, model.components_)
    assert loaded.n_iter_ == model.n_iter_


def test_a_state_of_the_wrong_shape_is_refused(model):
    state = model._export()
    for key in state.keys() - {"history"}:
        if isinstance(state[key], np.ndarray):
            with pytest.raises(ValueError, match="saved"):
                clone(model)._restore(state | {key: state[key][..., 1:]})


def test_a_state_with_wrong_names_or_values_is_refused(model):
    state = model._export()
    wrong = [{"more": 1}, {"history": np.zeros(0)}, {"settings": {}}, {"settings": state["settings"] | {"damping": 2}}]
    floats = [key for key, value in state.items() if getattr(value, "dtype", None) == np.float32]
    wrong += [{key: np.full_like(state[key], value)} for key in floats for value in (np.nan, -1e3, 1e30)]
    for change in wrong:
        with pytest.raises(ValueError, match=r"saved|damping"):
            clone(model)._restore(state | change)


def test_set_params_changes_no_answer(model, tmp_path):
    changed, expected = copy.deepcopy(model), answers(model, REGIONS[:5])
    other = "search" if getattr(model, "proposals", "") == "gaussians" else "gaussians"
    for new in (
        {"damping": 0.1, "tempering": 0.3, "mixture_smoothing": 9, "proposals": other},
        {"n_topics": 2, "grid": 2},
        {"max_iter": -1, "damping": "none"},
    ):
        changed.set_params(**{name: new[name] for name in new.keys() & model.get_params().keys()})
        np.testing.assert_array_equal(answers(changed, REGIONS[:5]), expected)
        assert changed.perplexity(REGIONS[:5]) == model.perplexity(REGIONS[:5])
        if "max_iter" not in new:
            pf.save(changed, tmp_path / "model")
            np.testing.assert_array_equal(answers(pf.load(tmp_path / "model"), REGIONS[:5]), expected)


def test_a_stopped_fit_is_a_shorter_one(model):
    stopped = clone(model).set_params(n_init=3).fit(REGIONS[:9], callback=lambda progress: progress.done == 2)
    shorter = clone(model).set_params(n_init=1, max_iter=2).fit(REGIONS[:9])
    np.testing.assert_array_equal(stopped.components_, shorter.components_)
    assert stopped.n_iter_ == 2


def test_a_model_too_large_is_refused_at_once(model, monkeypatch):
    with pytest.raises(ValueError, match="5,000 topics, and the limit is 4,096"):
        clone(model).set_params(n_topics=5000).fit(REGIONS)
    monkeypatch.setattr("percepfuse._limits.available_memory", lambda: 1e8)
    with pytest.raises(MemoryError, match=r"2,000 topics.* 100 MB is free"):
        clone(model).set_params(n_topics=2000).fit(
            random_regions([9], n_words=10_000 if isinstance(model, pf.PLSA) else 1000)
        )


def test_it_is_silent_unless_verbose(model, capsys):
    regions = random_regions([20] * 4, n_words=5)
    clone(model).fit(regions)
    assert capsys.readouterr() == ("", "")
    clone(model).set_params(verbose=True).fit(regions)
    assert "100%" in capsys.readouterr().err


def test_bad_input_names_its_cause(model):
    with pytest.raises(NotFittedError):
        clone(model).transform(REGIONS)
    with pytest.raises(ValueError, match="vocabulary of 5 words"):
        model.transform(random_regions([3], n_words=5))
    with pytest.raises(ValueError, match="no images"):
        model.transform(REGIONS[:0])
    with pytest.raises(ValueError, match="no regions"):
        clone(model).fit(REGIONS[:1])
    if not isinstance(model, pf.PLSA):
        with pytest.raises(TypeError, match="pass Regions"):
            clone(model).fit(np.ones((3, 3)))


def test_bad_settings_are_named(model):
    wrong = {"n_topics": 0, "max_iter": 1.5, "tol": -1, "n_init": 0, "smoothing": -1, "tempering": 0, "n_threads": 0}
    wrong |= {"grid": 0, "damping": 2, "proposals": "all", "mixture_smoothing": np.nan}
    for name in wrong.keys() & model.get_params().keys():
        with pytest.raises(ValueError, match=name):
            clone(model).set_params(**{name: wrong[name]}).fit(REGIONS[:3])
