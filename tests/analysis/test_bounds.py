import numpy as np
import pandas as pd
import pytest

import percepfuse as pf

pytestmark = pytest.mark.filterwarnings("ignore:second shares too few items", "ignore:On held-out cells")


def ratings(n=4000):
    """`a` and `b` each correlate at 0.7 with `shared`, which allows them 0.49 ± 0.51."""
    shared, a, b = np.random.default_rng(0).standard_normal((3, n))
    return pd.DataFrame({"shared": shared, "a": 0.7 * shared + 0.714 * a, "b": 0.7 * shared + 0.714 * b})


def fused(table, overlap=0, imputer=None, **options):
    half = len(table) // 2
    studies = {"first": table[: half + overlap].drop(columns="b"), "second": table[half:].drop(columns="a")}
    return pf.fuse(studies, imputer=imputer or pf.LinearImputer(), assume="same-scale", random_state=0, **options)


@pytest.mark.parametrize("imputer", [pf.LinearImputer(), pf.FusionImputer(), pf.DBM((6, 1), n_epochs=30)])
def test_bounds_match_the_formula_whatever_the_imputer(imputer):
    bounds = pf.correlation_bounds(fused(ratings(), imputer=imputer))
    assert bounds.index.tolist() == [("a", "b")]
    pair = bounds.iloc[0]
    assert (pair["low"], pair["high"]) == pytest.approx((-0.02, 1), abs=0.04)
    assert pair["low"] < pair["model"] < pair["high"]


def test_the_models_value_comes_from_draws():
    fusion = fused(ratings())
    draws = fusion.draws(40)
    values = [draw["a"].corr(draw["b"]) for draw in draws]
    pair = pf.correlation_bounds(fusion, draws).iloc[0]
    assert (pair["model"], pair["model_sd"]) == pytest.approx((np.mean(values), np.std(values, ddof=1)))
    assert pair["model"] < fusion.table["a"].corr(fusion.table["b"]) - 0.05


def test_strong_links_fix_the_sign():
    table = ratings()
    table["a"], table["b"] = table["a"] + 2 * table["shared"], -table["b"] - 2 * table["shared"]
    pair = pf.correlation_bounds(fused(table)).iloc[0]
    assert pair["sign_known"]
    assert pair["high"] < -0.8


def test_pairs_rated_together_are_not_listed():
    bounds = pf.correlation_bounds(fused(ratings(400), overlap=40))
    assert bounds.empty
    assert list(bounds) == ["low", "high", "model", "model_sd", "sign_known"]


def test_blank_constant_and_copied_attributes():
    table = ratings(1000).assign(constant=3.0, copy=lambda t: 2 * t["shared"])
    pair = pf.correlation_bounds(fused(table, min_r2=0.9)).loc["a", "b"]
    assert (pair["low"], pair["high"]) == pytest.approx((-0.02, 1), abs=0.1)
    assert np.isnan(pair["model"])


def test_wrong_arguments():
    fusion = fused(ratings(200))
    with pytest.raises(TypeError, match="result of fuse"):
        pf.correlation_bounds(fusion.table)
    with pytest.raises(ValueError, match="this fusion's draws"):
        pf.correlation_bounds(fusion, [fusion.table[:10]])
