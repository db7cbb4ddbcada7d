import numpy as np
import pandas as pd
import pytest
from scipy.stats import ks_2samp

import percepfuse as pf

pytestmark = pytest.mark.filterwarnings("ignore:second shares too few items", "ignore:The filled items of")


def fused(shift=0.0, step=1, **options):
    rng = np.random.default_rng(0)
    shared, noise = rng.standard_normal(1200) + np.repeat([0, shift], 600), rng.standard_normal((2, 1200))
    likert = np.clip(np.rint(3 + shared + noise[1]), 1, 5)
    table = pd.DataFrame({"shared": shared, "a": shared + noise[0], "likert": likert * step})
    studies = {"first": table[:600].drop(columns="likert"), "second": table[600:].drop(columns="a")}
    return pf.fuse(studies, imputer=pf.LinearImputer(), assume="same-scale", random_state=0, **options)


def test_figures_match_a_direct_computation():
    fusion = fused()
    draws = fusion.draws(3)
    found = pf.compare_distributions(fusion, draws, bins=12)
    assert found.summary.index.tolist() == [("first", "likert"), ("second", "a")]
    observed, imputed = fusion.table["a"][:600].to_numpy(), np.concatenate([draw["a"][600:] for draw in draws])
    expected = 600, observed.mean(), observed.std(), 600, imputed.mean(), imputed.std()
    assert tuple(found.summary.loc["second", "a"]) == pytest.approx((*expected, ks_2samp(observed, imputed).statistic))
    for shares, values in ((found.observed["a"], observed), (found.imputed["second", "a"], imputed)):
        assert (len(shares), shares.sum()) == pytest.approx((12, 1))
        np.testing.assert_allclose(shares * len(values), np.histogram(values, found.edges["a"])[0])


def test_draws_keep_the_spread_that_means_lose():
    summary = pf.compare_distributions(fused()).summary
    np.testing.assert_allclose(summary["imputed_sd"], summary["observed_sd"], rtol=0.1)
    assert summary["distance"].max() < 0.08


def test_another_population_shows():
    with pytest.warns(pf.PopulationShiftWarning):
        fusion = fused(shift=1.5)
    row = pf.compare_distributions(fusion).summary.loc["second", "a"]
    assert row["distance"] > 0.3
    assert row["imputed_mean"] - row["observed_mean"] == pytest.approx(1.5, abs=0.3)


@pytest.mark.parametrize("step", [1, 1 / 3, 25])
def test_a_likert_attribute_has_a_bin_for_each_level(step):
    found = pf.compare_distributions(fused(step=step))
    np.testing.assert_allclose(found.edges["likert"], step * np.arange(0.5, 6))
    assert found.observed["likert"].all()


def test_cells_left_blank_are_not_compared():
    found = pf.compare_distributions(fused(min_r2=0.99))
    assert found.summary.empty
    assert not found.imputed
