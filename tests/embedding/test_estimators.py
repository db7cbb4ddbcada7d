"""What a host may do with any estimator."""

import copy
import pickle
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import sklearn
from embedding.subjects import NAMES, SCANT_DATA, TRANSFORMERS, WITH_CALLBACK, answers, data, fit, fitted, new
from fixtures.cases import CASES, PRETRAINED, numbers
from numpy.testing import assert_array_equal
from sklearn.base import BaseEstimator, clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils import get_tags
from sklearn.utils.estimator_checks import parametrize_with_checks
from sklearn.utils.validation import check_is_fitted

import percepfuse as pf

every = pytest.mark.parametrize("name", NAMES)
pytestmark = SCANT_DATA


def assert_as_usual(name, model):
    assert_array_equal(answers(model, data(name)), answers(fitted(name), data(name)))


def test_no_estimator_is_left_out():
    public = {name: getattr(pf, name) for name in pf.__all__}
    assert {name for name, each in public.items() if isinstance(each, type) and issubclass(each, BaseEstimator)} == {
        *NAMES,
        *PRETRAINED,
    }
    assert {*NAMES} - {*WITH_CALLBACK} <= {"HOG", "LinearImputer"}


@parametrize_with_checks(
    [
        pf.RBM(4, n_epochs=2),
        pf.DBM((3, 2), n_epochs=2),
        pf.LinearImputer(random_state=0),
        pf.FusionImputer(n_members=2, random_state=0),
        pf.PLSA(3, max_iter=20),
    ]
)
@pytest.mark.filterwarnings("ignore")
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@every
def test_a_clone_is_unfitted_and_silently_learns_the_same(name, capfd):
    model = clone(fitted(name))
    if get_tags(model).requires_fit:
        with pytest.raises(NotFittedError):
            check_is_fitted(model)
    assert_as_usual(name, fit(model, data(name)))
    assert repr(model) == repr(new(name))
    assert capfd.readouterr() == ("", "")


@every
def test_pickles_and_copies_answer_the_same(name):
    assert_as_usual(name, pickle.loads(pickle.dumps(fitted(name))))
    assert_as_usual(name, copy.deepcopy(fitted(name)))

    # joblib hands large arrays to its workers read-only.
    buffers = []
    stream = pickle.dumps(fitted(name), protocol=5, buffer_callback=buffers.append)
    assert_as_usual(name, pickle.loads(stream, buffers=[bytes(buffer.raw()) for buffer in buffers]))


@every
def test_set_params_changes_no_answer(name):
    model = copy.deepcopy(fitted(name))
    if get_tags(model).requires_fit:
        numeric = {key: value for key, value in model.get_params(deep=False).items() if isinstance(value, int | float)}
        changed = {key: not value if isinstance(value, bool) else 2 * value + 1 for key, value in numeric.items()}
        model.set_params(**{key: changed[key] for key in changed.keys() - {"random_state", "verbose"}})
    assert_as_usual(name, model)


@pytest.mark.parametrize("name", TRANSFORMERS)
def test_a_search_over_a_pipeline(name):
    def size(pipeline, X, y=None):
        return np.abs(numbers(pipeline.transform(X))).mean()

    X, rows = data(name), np.arange(len(data(name)))
    pipeline, split = make_pipeline(FunctionTransformer(), new(name)), [(rows[1:], rows[:2])]
    grid = {f"{name.lower()}__n_threads": [1, 2]}
    search = GridSearchCV(pipeline, grid, scoring=size, cv=split, error_score="raise").fit(X)
    assert len(set(search.cv_results_["mean_test_score"])) == 1
    assert_as_usual(name, search.best_estimator_[-1])


@every
def test_a_host_that_asks_for_frames_gets_the_same_numbers(name):
    pytest.importorskip("pandas")
    with sklearn.config_context(transform_output="pandas"):
        got = answers(fit(new(name), data(name)), data(name))
    assert_array_equal(got, answers(fitted(name), data(name)))


@pytest.mark.parametrize("name", WITH_CALLBACK)
def test_a_callback_sees_progress_in_its_own_thread_and_changes_nothing(name):
    seen = []
    model = fit(new(name, n_threads=2), data(name), callback=lambda step: seen.append((step, threading.get_ident())))
    steps, threads = zip(*seen, strict=True)
    assert set(threads) == {threading.get_ident()}
    assert all(step.stage and step.unit and 0 < step.done <= (step.total or step.done) for step in steps)
    assert_as_usual(name, model)


@pytest.mark.parametrize("name", WITH_CALLBACK)
def test_a_fit_stopped_in_any_stage_can_be_used_and_saved(name, tmp_path):
    seen = []
    fit(new(name), data(name), callback=seen.append)
    for stage in dict.fromkeys(step.stage for step in seen):
        calls = []
        model = fit(new(name), data(name), callback=lambda step: calls.append(step) or step.stage == stage)  # noqa: B023
        assert [step.stage for step in calls].index(stage) == len(calls) - 1
        pf.save(model, tmp_path / "model")
        result = answers(model, data(name))
        assert np.isfinite(result).all()
        assert_array_equal(answers(pf.load(tmp_path / "model"), data(name)), result)


@pytest.mark.parametrize("name", WITH_CALLBACK)
def test_an_exception_in_the_callback_leaves_the_estimator_as_it_was(name):
    def fail(step):
        raise LookupError("the host's own")

    unfitted, old = new(name), copy.deepcopy(fitted(name))
    for model in (unfitted, old):
        with pytest.raises(LookupError, match="the host's own"):
            fit(model, data(name, times=2), callback=fail)
    assert vars(unfitted).keys() == vars(new(name)).keys()
    assert_as_usual(name, old)


@every
def test_python_threads_fit_side_by_side_and_share_a_model(name):
    X, shared = data(name), fit(new(name), data(name))
    jobs = [lambda: answers(fit(new(name), X), X)] * 2 + [lambda: answers(shared, X)] * 6
    with ThreadPoolExecutor(6) as pool:
        results = list(pool.map(lambda job: job(), jobs))
    assert_array_equal(results, [answers(fitted(name), X)] * len(jobs))


@pytest.mark.parametrize("name", [name for name in NAMES if CASES[name].data not in ("regions", "rated")])
def test_a_read_only_memory_map_in_fortran_order(name, tmp_path):
    np.save(tmp_path / "data.npy", np.asfortranarray(data(name)))
    X = np.load(tmp_path / "data.npy", mmap_mode="r")
    np.testing.assert_allclose(answers(new(name).fit(X), X), answers(fitted(name), data(name)), atol=1e-4)
