"""One contract for RBM and DBM, as users call them, and the paper's recipe. test_coupled.py has the default's own."""

import pickle
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pandas as pd
import pytest
import references
from scipy import stats
from scipy.special import expit
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

import percepfuse as pf
from percepfuse.boltzmann import fitting
from percepfuse.exceptions import SparseDataWarning

RBM, DBM = partial(pf.RBM, literal=True), partial(pf.DBM, literal=True)
MACHINES = {
    "default rbm": pf.RBM(24, n_linear=2),
    "default 6-1": pf.DBM((6, 1)),
    "default wide": pf.DBM((70, 12, 6)),
    "rbm": RBM(24),
    "adam": RBM(24, optimizer="adam"),
    "cd-3": RBM(24, algorithm="cd", k=3),
    "uncentred": RBM(24, centring=False),
    "linear": RBM(12, n_linear=3),
    "6-1": DBM((6, 1)),
    "three layers": DBM((24, 12, 6)),
}
both = pytest.mark.parametrize("literal", [True, False], ids=["literal", "default"])


def ratings(n, p=12, *, missing=0.0, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n, 2)) @ np.random.default_rng(0).standard_normal((2, p))
    X = 50 + 10 * (X + 0.6 * rng.standard_normal((n, p)))
    return X, np.where(rng.random((n, p)) < missing, np.nan, X)


def error(truth, shown, filled):
    return np.sqrt(np.mean(((filled - truth) / truth.std(axis=0))[np.isnan(shown)] ** 2))


def same(a, b):
    for ours, theirs in zip(
        [*a.weights_, *a.biases_, a.variances_], [*b.weights_, *b.biases_, b.variances_], strict=True
    ):
        np.testing.assert_array_equal(ours, theirs)


@pytest.fixture(params=MACHINES, scope="module")
def fitted(request):
    return clone(MACHINES[request.param]).set_params(random_state=0).fit(ratings(1000, missing=0.25)[1])


def test_imputes_in_the_users_units_with_honest_sds(fitted):
    truth, shown = ratings(400, missing=0.25, seed=1)
    means, sds = fitted.impute(shown, return_std=True)
    gaps = np.isnan(shown)
    best = pf.LinearImputer().fit(ratings(5000)[0]).impute(shown)  # the data are normal
    assert error(truth, shown, means) < 1.2 * error(truth, shown, best)
    assert np.array_equal(means[~gaps], truth[~gaps])
    assert not sds[~gaps].any()
    assert 0.85 < np.std((means - truth)[gaps] / sds[gaps]) < 1.15


def test_draws_and_samples_look_like_the_data(fitted):
    truth, shown = ratings(400, missing=0.25, seed=1)
    draws, gaps = fitted.draw(shown, 39), np.isnan(shown)
    assert draws.shape == (39, 400, 12)
    assert (draws[:, ~gaps] == truth[~gaps]).all()
    ranks = (draws[:, gaps] < truth[gaps]).sum(axis=0)
    assert 0.85 < np.mean((ranks >= 2) & (ranks < 38)) < 0.95
    samples = fitted.sample(2000)
    np.testing.assert_allclose(samples.mean(axis=0), 50, atol=3)
    np.testing.assert_allclose(samples.std(axis=0), truth.std(axis=0), rtol=0.2)
    assert np.array_equal(fitted.sample(40), samples[:40])
    assert not np.array_equal(fitted.sample(40, random_state=1), samples[:40])


def test_likelihood_beats_independent_columns(fitted):
    truth, shown = ratings(60, missing=0.25, seed=1)
    independent = np.nansum(stats.norm.logpdf(shown, 50, ratings(1000)[0].std(axis=0)), axis=1).mean()
    assert fitted.score(shown) > independent + 0.5
    assert fitted.score_samples(np.nan * truth[:1]) == 0


def test_a_row_gets_the_same_answer_anywhere(fitted):
    shown = ratings(70, missing=0.25, seed=2)[1]
    for method in (fitted.transform, fitted.impute, lambda X: fitted.impute(X, return_std=True)[1]):
        whole = method(shown)
        np.testing.assert_array_equal(method(shown[::-1])[::-1], whole)
        np.testing.assert_array_equal(method(shown[41:42]), whole[41:42])
    np.testing.assert_allclose(fitted.score_samples(shown[41:43]), fitted.score_samples(shown[39:45])[2:4], rtol=1e-12)


def test_saved_or_pickled_it_goes_on_as_if_it_never_was(fitted, tmp_path):
    shown = ratings(300, missing=0.25, seed=3)[1]
    original = clone(fitted).set_params(n_epochs=3).fit(shown).partial_fit(shown[:77])
    pf.save(original, tmp_path / "model")
    copies = [pf.load(tmp_path / "model"), pickle.loads(pickle.dumps(original))]
    for machine in [original, *copies]:
        for _ in range(4):
            machine.partial_fit(shown)
    for copy in copies:
        same(copy, original)
        np.testing.assert_array_equal(copy.impute(shown), original.impute(shown))


@pytest.mark.parametrize("machine", [RBM(150, n_linear=2), DBM((150, 130))], ids=["rbm", "dbm"])
def test_one_seed_gives_the_same_bits_at_any_thread_count(precision, machine):
    shown, results = ratings(700, 170, missing=0.02)[1], []
    for n_threads in (1, 2, 5):
        model = (
            clone(machine).set_params(n_epochs=4, precision=precision, random_state=0, n_threads=n_threads).fit(shown)
        )
        outputs = [model.transform(shown), *model.impute(shown, True), model.draw(shown, 1, 5), model.sample(300, 5)]
        results.append([*model.weights_, *outputs])
    for other in results[1:]:
        for ours, theirs in zip(results[0], other, strict=True):
            np.testing.assert_array_equal(ours, theirs)


def test_low_precision_learns_as_well_as_float32(instruction_set):
    train, test = ratings(1000, 40)[0], ratings(500, 40, seed=1)[0]
    machines = [[RBM(12, precision=p, n_epochs=100, random_state=s) for p in ("float32", "low")] for s in range(8)]
    differences = np.diff([[machine.fit(train).score(test) for machine in pair] for pair in machines])
    references.assert_means(differences, 0)
    assert abs(differences.mean()) < 0.005 * 40


def test_a_fitted_machine_samples_in_its_current_precision(precision):
    X = ratings(200)[0]
    machine = RBM(16, n_epochs=2, precision="float32", random_state=0).fit(X)
    means, samples = machine.transform(X), machine.sample(500, 50)
    machine.set_params(precision=precision)
    assert np.array_equal(machine.transform(X), means)
    assert np.array_equal(machine.sample(500, 50), samples) == (precision == "float32")


def test_linear_units_alone_are_factor_analysis():
    X = ratings(3000)[0]
    best = stats.multivariate_normal(X.mean(axis=0), np.cov(X.T)).logpdf(X).mean()
    assert best - 0.15 < RBM(0, n_linear=2, random_state=0).fit(X).score(X) < best


@pytest.mark.parametrize("machine", [RBM(8), DBM((8, 4))], ids=["rbm", "dbm"])
def test_bernoulli_units(machine):
    rng = np.random.default_rng(0)
    X = (rng.random((3, 20)) < 0.5)[rng.integers(3, size=600)] ^ (rng.random((600, 20)) < 0.05)
    shown = np.where(rng.random(X.shape) < 0.3, np.nan, X)
    machine = clone(machine).set_params(visible="bernoulli", random_state=0).fit(shown)
    assert np.mean((machine.impute(shown).round() == X)[np.isnan(shown)]) > 0.92
    assert set(np.unique(machine.draw(shown, 2))) == set(np.unique(machine.sample(50))) == {0, 1}
    assert machine.score(X) > -7  # the truth is -5.1, and independent columns get about -11
    with pytest.raises(ValueError, match="column 3 has 2"):
        machine.transform(np.eye(20)[3:4] * 2)


@both
def test_public_parameters_give_the_activations(literal):
    X = ratings(300)[0]
    machine = pf.RBM(5, literal=literal, n_epochs=50, random_state=0).fit(X)
    inputs = (X - machine.mean_) / machine.scale_ / machine.variances_ @ machine.weights_[0] + machine.biases_[1]
    np.testing.assert_allclose(machine.transform(X), expit(inputs), atol=1e-5)


@both
def test_units_do_not_matter(literal):
    shown = ratings(300, missing=0.2)[1].round(1)
    plain, moved = (
        pf.DBM((6, 1), literal=literal, n_epochs=20, random_state=0).fit(X) for X in (shown, shown * 1e12 + 1e15)
    )
    np.testing.assert_allclose((moved.impute(shown * 1e12 + 1e15) - 1e15) / 1e12, plain.impute(shown), atol=0.05)


@both
def test_constant_and_empty_columns_are_left_out(literal):
    shown = ratings(300, missing=0.2)[1]
    shown[:, 0], shown[::2, 1], shown[1::2, 1] = np.nan, 7, np.nan
    with pytest.warns(SparseDataWarning, match="column 0"):
        machine = pf.RBM(12, literal=literal, n_epochs=30, random_state=0).fit(shown)
    for filled in (machine.impute(shown), machine.draw(shown, 1)[0], machine.sample(3)):
        assert np.isnan(filled[:, 0]).all()
        assert (filled[:, 1] == 7).all()
        assert np.isfinite(filled[:, 2:]).all()
    assert np.isfinite(machine.score_samples(shown)).all()
    assert not machine.weights_[0][:2].any()


@pytest.mark.parametrize(("n", "batch_size"), [(13, 10), (5, 128), (40, 1)])
@both
def test_few_rows_are_not_much_worse_than_the_mean(literal, n, batch_size):
    truth, shown = ratings(300, missing=0.2, seed=1)
    train = ratings(n)[0]
    filled = pf.RBM(8, literal=literal, batch_size=batch_size, random_state=0).fit(train).impute(shown)
    assert error(truth, shown, filled) < 1.1 * error(truth, shown, np.where(np.isnan(shown), train.mean(axis=0), shown))


@both
def test_frames_and_precision_come_back(literal):
    frame = pd.DataFrame(ratings(50, 3, missing=0.2)[1], columns=list("abc"), index=[f"i{i}" for i in range(50)])
    machine = pf.RBM(2, literal=literal, n_epochs=2, random_state=0).set_output(transform="pandas").fit(frame)
    assert machine.impute(frame).index.equals(frame.index)
    assert list(machine.transform(frame).columns) == ["rbm0", "rbm1"]
    assert machine.draw(frame.astype("f"), 1).dtype == machine.impute(frame.astype("f"))["a"].dtype == np.float32


@pytest.mark.parametrize("dtype", ["float32", "float16", "uint8"])
def test_a_memory_map_is_streamed(tmp_path, monkeypatch, dtype):
    monkeypatch.setattr(fitting, "_CACHED_CELLS", 0)
    monkeypatch.setattr("percepfuse.boltzmann.training._CELLS_PER_CALL", 1 << 16)
    X = np.tile(ratings(500, 200)[0].clip(0, 255).round(), (100, 1))
    np.save(tmp_path / "X.npy", X.astype(dtype))
    machine = DBM((40, 4), n_epochs=1, random_state=0)
    tracemalloc.start()
    streamed = clone(machine).fit(np.load(tmp_path / "X.npy", mmap_mode="r"))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < X.size  # a quarter of a float32 copy
    same(streamed, machine.fit(X))


@pytest.mark.parametrize(
    "machine", [RBM(64), RBM(8, n_linear=4), DBM((64, 8)), pf.RBM()], ids=["rbm", "linear", "dbm", "default"]
)
def test_divergence_is_an_error_and_leaves_no_model(machine):
    machine = clone(machine).set_params(learning_rate=50, n_epochs=20, random_state=0)
    with pytest.raises(FloatingPointError, match=r"diverged.*learning_rate"):
        machine.fit(ratings(500)[0])
    with pytest.raises(NotFittedError):
        machine.sample(1)


def test_the_automatic_rate_backs_off(monkeypatch):
    monkeypatch.setattr(fitting, "_momentum_rate", lambda *arguments: 1.0)
    truth, shown = ratings(500, missing=0.2)
    machine = RBM(64, n_epochs=100, random_state=0).fit(shown)
    assert machine.learning_rate_ < 1
    assert error(truth, shown, machine.impute(shown)) < 0.9


def test_linear_units_survive_one_strong_factor():
    rng = np.random.default_rng(0)
    truth = rng.standard_normal((1000, 1)) + 0.4 * rng.standard_normal((1000, 150))
    shown = np.where(rng.random(truth.shape) < 0.2, np.nan, truth)
    assert error(truth, shown, RBM(n_linear=4, random_state=0).fit(shown).impute(shown)) < 0.45


@pytest.mark.parametrize("machine", [RBM(12), DBM((12, 4)), pf.RBM(12)], ids=["rbm", "dbm", "default"])
def test_a_column_of_two_values_is_drawn_at_its_rate(machine):
    truth = ratings(600, 5)[0]
    truth[:, 0] = truth[:, 1] + 10 * np.random.default_rng(5).standard_normal(600) > 57
    shown = truth.copy()
    shown[::2, 0] = np.nan
    drawn = clone(machine).set_params(random_state=0).fit(shown).draw(shown, 5)[:, ::2, 0]
    assert drawn.mean() == pytest.approx(truth[:, 0].mean(), abs=0.08)


def test_a_stream_of_small_chunks_is_learnt():
    truth, shown = ratings(3000, missing=0.2)
    first = truth[:32].copy()
    first[:, 0] = 50  # constant so far, but not for good
    machine = RBM(16, random_state=0).partial_fit(truth[:32])
    for chunk in np.split(np.tile(truth, (8, 1)), 750):
        machine.partial_fit(chunk)
    assert error(truth, shown, machine.impute(shown)) < 0.8
    assert RBM(4).partial_fit(first).scale_[0] == 1


@pytest.mark.parametrize("machine", [RBM(8), DBM((8, 4))], ids=["rbm", "dbm"])
def test_a_callback_stops_the_training(machine):
    X, seen = ratings(500)[0], []
    machine = clone(machine).fit(X, callback=lambda progress: seen.append(progress) or len(seen) == 2)
    assert [progress.done for progress in seen] == [16, 32]
    assert machine.n_updates_ == (32 if isinstance(machine, pf.RBM) else 1)
    assert np.isfinite(machine.sample(3, 5)).all()


def test_a_refused_call_leaves_the_machine_fitted():
    X = ratings(50)[0]
    machine = RBM(4, n_epochs=1).fit(X)
    with pytest.raises(ValueError, match="n_threads"):
        machine.set_params(n_threads=0).partial_fit(X)
    with pytest.raises(ValueError, match="1 hidden layer"):
        machine.set_params(n_threads=1).activations(X, 3)
    assert machine.transform(X).shape == (50, 4)


def test_the_papers_large_network_trains():
    truth = ratings(384, 5602)[0].astype(np.float32)
    shown = truth.copy()
    shown[::2, :9] = np.nan
    machine = DBM(n_epochs=10, random_state=0).fit(shown)
    assert [weights.shape for weights in machine.weights_] == [(5602, 1024), (1024, 1024)]
    assert error(truth, shown, machine.impute(shown)) < 0.9


@pytest.mark.parametrize(
    "parameters",
    [
        {"n_hidden": 0},
        {"n_hidden": 2**30},
        {"n_linear": -1},
        {"visible": "poisson"},
        {"literal": "yes"},
        {"feature_columns": [7]},
        {"feature_columns": slice(None)},
        {"batch_size": 0},
        {"n_epochs": 1.5},
        {"learning_rate": 0},
        {"momentum": 1},
        {"weight_decay": np.nan},
        {"precision": "half"},
        {"n_threads": 0},
    ],
    ids=str,
)
def test_bad_parameters_are_named(parameters):
    with pytest.raises(ValueError, match=f"{next(iter(parameters))}|limit"):
        pf.RBM(**parameters).fit(np.eye(3))


@both
def test_a_network_past_the_limit_or_memory_is_refused_before_any_training(literal, monkeypatch):
    X, seen = ratings(50)[0], []
    with pytest.raises(ValueError, match="weights, and the limit"):
        pf.DBM((23171, 23171), literal=literal).fit(X, callback=seen.append)
    monkeypatch.setattr("percepfuse._limits.available_memory", lambda: 100_000_000)
    with pytest.raises(MemoryError, match="Training"):
        pf.DBM((8, 3000, 3000), literal=literal).fit(X, callback=seen.append)
    assert not seen


def test_silent_unless_verbose(capsys):
    DBM((3, 2), n_epochs=2).fit(np.eye(5))
    assert capsys.readouterr() == ("", "")
    DBM((3, 2), n_epochs=2, verbose=True).fit(np.eye(5))
    assert "All layers: 100%" in capsys.readouterr().err


def test_python_threads_share_a_machine(fitted):
    shown = ratings(300, missing=0.2)[1]
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda _: fitted.draw(shown, 2, 10), range(8)))
    assert all(np.array_equal(result, results[0]) for result in results)
