"""Nominal columns and ordered labels in the imputers. All the data are simulated."""

import copy

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax

import percepfuse as pf
from percepfuse.imputation.categories.contrasts import Nominal

pytestmark = pytest.mark.filterwarnings("ignore::percepfuse.BaselineWarning")
STATUSES = ["at home", "retired", "studying", "working"]
USES = ["never", "rarely", "often", "always"]


@pytest.fixture(params=[pf.LinearImputer, pf.FusionImputer], scope="module")
def make(request):
    few = {"n_members": 6} if request.param is pf.FusionImputer else {}
    return lambda **options: request.param(**{"random_state": 0} | few | options)


def people(n=1600, seed=0):
    """A survey, and each person's true chance of each status given age and sex."""
    rng = np.random.default_rng(seed)
    age, woman = rng.uniform(18, 85, n), rng.random(n) < 0.5
    odds = [2 * woman - 1 - ((age - 40) / 15) ** 2, 0.4 * (age - 62), 0.5 * (24 - age), np.zeros(n)]
    status = (np.transpose(odds) + rng.gumbel(size=(n, 4))).argmax(axis=1)
    use = pd.Categorical.from_codes(np.digitize(rng.normal(-age / 20, 0.6), [-3.5, -2.5, -1.5]), USES, ordered=True)
    frame = pd.DataFrame({"age": age, "sex": np.where(woman, "f", "m"), "status": np.take(STATUSES, status)})
    return frame.assign(use=use), softmax(odds, axis=0).T


def hidden(frame, **rows):
    return frame.assign(
        **{name: frame[name].mask(np.isin(frame.index, frame.index[own])) for name, own in rows.items()}
    )


@pytest.fixture(scope="module")
def fitted(make):
    X = hidden(people()[0], status=slice(1, None, 2), use=slice(None, None, 3), age=slice(None, None, 5))
    return make().fit(X), X


def test_contrasts_are_standard_and_uncorrelated():
    values = np.repeat([5.0, 2, 9, 7], [3, 10, 1, 6])
    column = Nominal.of(values)
    contrasts = column.contrasts(values)
    assert_allclose(contrasts.mean(axis=0), 0, atol=1e-12)
    assert_allclose(contrasts.T @ contrasts / 20, np.eye(3), atol=1e-12)
    assert_array_equal(column.hits(contrasts) @ column.levels, values)
    assert np.isnan(column.contrasts(np.array([np.nan, 3, 11]))).all()


def test_probabilities_are_near_the_true_ones_and_choose_the_fill(fitted):
    (imputer, X), truth = fitted, people()[1]
    assert imputer.column_types_ | {"age": ""} == {"age": "", "sex": "nominal", "status": "nominal", "use": "likert"}
    assert imputer.categories_ == {"sex": ["f", "m"], "status": STATUSES, "use": USES}
    chances, (filled, sds) = imputer.probabilities(X, "status"), imputer.impute(X, return_std=True)
    assert ((chances - truth)[X.status.isna() & X.age.notna()] ** 2).sum(axis=1).mean() < 0.012
    assert_allclose(chances.sum(axis=1), 1, atol=1e-6)
    assert filled.status.tolist() == np.take(STATUSES, chances.argmax(axis=1)).tolist()
    assert_allclose(sds.status**2, 1 - chances.max(axis=1), atol=1e-6)
    assert filled.dtypes.equals(X.dtypes) and filled.notna().all(axis=None) and filled.where(X.notna()).equals(X)


@pytest.mark.parametrize("name", ["status", "use"])
def test_draws_follow_the_probabilities(fitted, name):
    imputer, X = fitted
    shares = (imputer.draw(X, 30)[..., list(X).index(name), None] == np.arange(4)).mean(axis=0)
    chances, gaps = imputer.probabilities(X, name), X[name].isna()
    assert_array_equal(shares[~gaps], chances[~gaps])
    assert_allclose(shares[gaps].mean(axis=0), chances[gaps].mean(axis=0), atol=0.025)
    assert np.abs(shares - chances)[gaps].mean() < 0.06


def test_the_young_are_not_drawn_as_retired_when_status_is_a_code(make):
    frame = people()[0]
    frame["status"] = frame.status.map(dict(zip(STATUSES, [1, 2, 3, 9], strict=True)))
    X = hidden(frame, status=slice(1, None, 2), age=slice(None, None, 5))[["age", "status"]]
    X = np.column_stack([X, frame.sex == "f"])
    age, status = make(column_types={1: "nominal"}).fit(X).draw(X, 10)[:, 1::2, :2].T
    assert set(status.flat) == {1, 2, 3, 9} and (status[age < 40] == 2).mean() < 0.005


def test_categories_inform_numbers_and_each_other(make):
    rng = np.random.default_rng(0)
    group = rng.integers(5, size=600)
    labels = np.array(list("abcde"))
    truth = pd.DataFrame({"x": np.take([0, 4, -3, 4, 1], group) + rng.normal(size=600), "first": labels[group]})
    truth["second"] = labels[np.where(rng.random(600) < 0.85, group, rng.integers(5, size=600))]
    X = hidden(truth, x=slice(1, None, 2), second=slice(1, None, 2))
    imputer = make().fit(X)
    assert (imputer.transform(X).x - truth.x)[1::2].std() < 1.1
    agreeing = imputer.probabilities(X, "second")[np.arange(600), group][1::2]
    assert agreeing.mean() == pytest.approx(0.88, abs=0.05)


def test_mixtures_follow_an_interaction():
    x = np.random.default_rng(0).normal(size=(1200, 2))
    truth = pd.DataFrame(x, columns=["a", "b"]).assign(side=np.where(x.prod(axis=1) > 0, "same", "other"))
    filled = pf.FusionImputer(n_members=6, random_state=0).fit_transform(hidden(truth, side=slice(600)))
    assert (filled.side == truth.side)[:600].mean() > 0.85


def test_a_row_gets_one_answer_in_any_batch_and_after_loading(fitted, tmp_path):
    imputer, X = fitted
    chances = imputer.probabilities(X, "status")
    assert_array_equal(np.vstack([imputer.probabilities(X[i : i + 1], 2) for i in range(12)]), chances[:12])
    pf.save(imputer, tmp_path / "model")
    loaded = pf.load(tmp_path / "model")
    assert loaded.transform(X).equals(imputer.transform(X)) and loaded.categories_ == imputer.categories_
    assert_array_equal(loaded.set_params(n_threads=2).draw(X, 2), imputer.draw(X, 2))


def test_a_saved_state_that_does_not_fit_is_refused(make, fitted):
    for alter in (
        lambda state: state["labels"][2].update(names=("one",)),
        lambda state: state["ratings"]["categories"].pop(),
        lambda state: state["ratings"]["categories"][0]["counts"].fill(0),
        lambda state: state["core"].get("normal", state["core"])["classifier"]["regressions"].reverse(),
    ):
        alter(state := copy.deepcopy(fitted[0]._export()))
        with pytest.raises(ValueError, match="saved"):
            make()._restore(state)


def test_polars_frames_give_what_pandas_frames_give(make, fitted):
    X = fitted[1][:200]
    cells = {name: [None if pd.isna(cell) else cell for cell in X[name]] for name in X}
    frame = pl.DataFrame(cells, schema_overrides={"sex": pl.Categorical, "use": pl.Enum(USES)})
    filled = make().fit_transform(frame)
    assert filled.schema == frame.schema
    assert filled.to_dict(as_series=False) == make().fit_transform(X).to_dict("list")


def test_new_rows_may_lack_a_column_or_bring_a_new_label(fitted):
    imputer, X = fitted
    new = X[:4].assign(status=np.nan, sex=pd.Categorical(["x", None, "x", None]), use=["never", None, "NA", "often"])
    with pytest.warns(pf.SparseDataWarning, match="never saw some categories in column 'sex'"):
        filled = imputer.transform(new)
    assert filled.status.isin(STATUSES).all() and filled.use.isin(USES).all()
    assert (filled.sex[::2] == "x").all() and filled.sex[1::2].isin(["f", "m"]).all()
    with pytest.raises(ValueError, match="column 'use', row 0"):
        imputer.transform(X[:1].assign(use="daily"))
    with pytest.raises(ValueError, match="no categories in column 'age'"):
        imputer.probabilities(X, "age")
    with pytest.raises(ValueError, match="no order"):
        imputer.correlation_bounds("age", "status")


def test_which_columns_are_categories():
    x = np.random.default_rng(0).normal(size=60)
    frame = pd.DataFrame({"x": x, "name": pd.Categorical(map("w{}".format, range(60))), "note": 20 * list("abc")})
    frame["day"] = pd.to_datetime(30 * ["2020-01-01", "2020-01-02"])
    frame["band"], frame["wave"] = pd.cut(x, 4), pd.Categorical(20 * [1, 5, 2])
    frame["children"], frame["answer"] = 15 * ["0", "1", "2", "3+"], pd.Categorical(60 * ["no"], ["no", "yes"])
    X = hidden(frame, band=slice(5), children=slice(5), answer=slice(50))
    imputer = pf.LinearImputer(column_types={"note": "text", "children": "nominal"}, random_state=0).fit(X)
    assert imputer.text_columns_ == ["name", "note", "day"]
    assert list(imputer.column_types_.values())[1:] == ["likert", "nominal", "nominal", "constant"]
    filled = imputer.transform(X)
    assert filled.band.dtype == frame.band.dtype and filled.notna().all(axis=None)
    with pytest.raises(ValueError, match="no order"):
        pf.LinearImputer(column_types={"note": "likert"}).fit(frame[["x", "note"]])


@pytest.mark.parametrize("n", [9, 30])
def test_a_tiny_table_of_categories_alone_is_filled(make, n):
    X = hidden(pd.DataFrame({"a": n // 3 * list("xxy"), "b": ["rare", *(n - 1) * ["usual"]]}), a=[4], b=[5])
    imputer = make().fit(X)
    assert imputer.transform(X).b[5] == "usual" and np.isin(imputer.draw(X, 3), [0, 1]).all()


def test_features_inform_categories(make):
    rng = np.random.default_rng(0)
    group = rng.integers(3, size=300)
    frame = pd.DataFrame(rng.normal(size=(3, 12))[group] + rng.normal(size=(300, 12))).rename(columns=str)
    frame["group"] = np.take(list("abc"), group)
    filled = make(feature_columns=slice(12)).fit_transform(hidden(frame, group=slice(100)))
    assert (filled.group == frame.group)[:100].mean() > 0.85
