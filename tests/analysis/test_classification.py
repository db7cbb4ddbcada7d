from typing import ClassVar

import numpy as np
import pandas as pd
import pytest

import percepfuse as pf
from percepfuse.analysis import classification

pytestmark = pytest.mark.filterwarnings("ignore:second shares too few items", "ignore:On held-out cells")


def ratings(n=400):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((n, 1)) + 0.7 * rng.standard_normal((n, 7))
    return pd.DataFrame(X, columns=["s0", "s1", "a0", "target", "b0", "b1", "b2"], index=[f"i{i}" for i in range(n)])


def fused(table, imputer=None, **options):
    """The first study's items have the target and lack b0 to b2, but for a bridge of 40."""
    half = len(table) // 2
    studies = {
        "first": table[:half].drop(columns=["b0", "b1", "b2"]),
        "second": table[half - 40 :].filter(regex="^[sb]"),
    }
    return pf.fuse(studies, imputer=imputer or pf.LinearImputer(), assume="same-scale", random_state=0, **options)


class Spy(pf.LinearImputer):
    seen: ClassVar[list] = []

    def fit(self, X, y=None):
        self.seen.append(X)
        return super().fit(X)


@pytest.fixture(scope="module")
def fusion():
    return fused(ratings())


def test_a_real_target_is_predicted_from_observed_values_only(fusion):
    found = pf.classify(fusion, "target")
    median = ratings()["target"][:200].median()
    assert (found.n_items, found.n_positive, found.majority, found.threshold) == (200, 100, 0.5, median)
    assert found.rule == f"target > {median:.4g} (the median)"
    assert found.scores.index.tolist() == ["observed ratings", "all ratings"]
    assert (found.scores["auc_low"] > 0.7).all()
    assert found.scores["accuracy"].between(found.scores["accuracy_low"], found.scores["accuracy_high"]).all()
    pd.testing.assert_frame_equal(found.scores, pf.classify(fusion, "target").scores)


@pytest.mark.parametrize("imputer", [pf.FusionImputer(), pf.DBM((16, 4), n_epochs=200)])
def test_a_shuffled_target_is_at_chance(imputer):
    rng, table = np.random.default_rng(1), ratings()
    table["target"] = rng.permutation(table["target"])
    fusion = fused(table, imputer, features=rng.standard_normal((400, 30)))
    scores = pf.classify(fusion, "target").scores
    assert len(scores) == 3
    assert (scores["auc_low"] < 0.5).all()
    assert (scores["auc_high"] > 0.5).all()


def test_the_imputer_never_sees_the_target_or_its_leaks():
    rng, table = np.random.default_rng(1), ratings()
    table["target"] = rng.permutation(table["target"])
    table["reversed"], table["rounded"] = 3 - 2 * table["target"], table["target"].round(1)
    features = pd.DataFrame({"noise": rng.standard_normal(400), "curved": np.exp(table["target"])})
    fusion = fused(table, features=features)
    with pytest.warns(UserWarning, match="repeating the target 'target': 'reversed', 'rounded', 'curved'"):
        found = pf.classify(fusion, "target", imputer=Spy(), exclude=["a0"])
    assert found.left_out == ("target", "a0", "reversed", "rounded", "curved")
    assert Spy.seen[-1].dropna(axis=1, how="all").columns.tolist() == ["s0", "s1", "b0", "b1", "b2", "noise"]
    assert (found.scores["auc_low"] < 0.5).all()


def test_labels_made_from_an_attribute_do_not_see_it(fusion):
    labels = (fusion.inputs["target"].dropna() > 0).map({True: "yes", False: "no"}).rename("liked")
    with pytest.warns(UserWarning, match="repeating the target 'liked': 'target'"):
        found = pf.classify(fusion, labels[::-1])
    assert (found.rule, found.threshold) == ("liked = yes", None)
    pd.testing.assert_frame_equal(found.scores, pf.classify(fusion, "target", threshold=0).scores)


def test_features_help_if_they_know_more_and_do_little_harm_if_not():
    rng, table = np.random.default_rng(1), ratings()
    noise, cause = rng.standard_normal((400, 300)), rng.standard_normal(400)
    gains = pf.classify(fused(table, features=noise), "target").scores["auc_gain"]
    assert gains.iloc[2] > -0.03
    table["target"] += 2 * cause
    scores = pf.classify(fused(table, features=noise + 0.5 * cause[:, None]), "target").scores
    assert scores.loc["all ratings and features", "auc_gain_low"] > 0.05


def test_intervals_cover_chance_for_random_labels():
    rng = np.random.default_rng(0)
    held = []
    for seed in range(25):
        table = pd.DataFrame(rng.standard_normal((80, 4)))
        scores = pf.classify(table, 0, imputer=pf.LinearImputer(), random_state=seed).scores
        held.append(scores["auc_low"].iloc[0] < 0.5 < scores["auc_high"].iloc[0])
    assert sum(held) >= 21


def test_a_declared_binary_target_and_a_tied_median():
    table = ratings().assign(target=lambda t: 1.0 * (t["target"] > 0))
    imputer = pf.LinearImputer(column_types={"target": "binary"})
    assert pf.classify(table, "target", imputer=imputer, random_state=0).rule == "target = 1"
    table["target"] = np.clip(np.rint(5.3 + ratings()["target"]), 1, 5)
    assert pf.classify(table, "target", imputer=pf.LinearImputer(), random_state=0).threshold == 4


def test_rows_are_capped_and_a_rare_class_survives(monkeypatch):
    monkeypatch.setattr(classification, "_MOST_SCORED", 200)
    monkeypatch.setattr(classification, "_MOST_OTHERS", 300)
    table = ratings(5000)
    found = pf.classify(table, "target", threshold=table["target"].nlargest(21).min(), imputer=Spy(), random_state=0)
    assert (found.n_items, found.n_positive, len(Spy.seen[-1])) == (209, 10, 509)


@pytest.mark.parametrize(
    ("target", "options", "error", "message"),
    [
        ("tagret", {}, ValueError, "no attribute 'tagret'. The attributes are 's0'"),
        ("target", {"exclude": ["x"]}, ValueError, "no attribute 'x'"),
        ("target", {"threshold": 99}, ValueError, "holds for 0 of 200"),
        ("target", {"imputer": pf.DBM}, TypeError, "estimator"),
        ("target", {"exclude": ["s0", "s1", "a0", "b0", "b1", "b2"]}, ValueError, "nothing else"),
        (np.ones(400), {}, TypeError, "Series"),
        (pd.Series([0, 1]), {}, ValueError, "none of the items"),
        (pd.Series([0, 1], ["i0", "i0"]), {}, ValueError, "more than once"),
        (pd.Series(1, ["i0", "i1"]), {}, ValueError, "fewer than two"),
        (pd.Series(list("xyz"), ["i0", "i1", "i2"]), {}, ValueError, "numbers, or two labels"),
    ],
)
def test_bad_input_is_named(fusion, target, options, error, message):
    with pytest.raises(error, match=message):
        pf.classify(fusion, target, **options)
