import numpy as np
import pandas as pd
import pytest

import percepfuse as pf
from percepfuse.fusion.align import align
from percepfuse.fusion.combine import combine
from percepfuse.fusion.scales import Scale
from percepfuse.fusion.sources import read_sources

pytestmark = pytest.mark.filterwarnings("ignore:The items of .* another population")


def study(**columns):
    return pd.DataFrame(columns).rename_axis("item")


def fuse(**sources):
    return pf.fuse(sources, imputer=pf.LinearImputer(), random_state=0)


def combined(**sources):
    return combine(align(read_sources(sources, None), None), "x")


def two_ratings(n=6000, noise=(0.5, 0.5), seed=0):
    """True values, and two studies' ratings of them on unbounded scales."""
    rng = np.random.default_rng(seed)
    true = rng.standard_normal(n)
    first, second = (true + sd * rng.standard_normal(n) for sd in noise)
    return 500 + 10 * true, 500 + 10 * first, 3000 + 40 * second


def test_an_exact_change_of_scale_is_recovered():
    y = np.linspace(1, 5, 41)
    x = 1.5 * y - 0.5
    fusion = fuse(a=study(x=x).iloc[::2], b=study(x=y))
    (link,) = fusion.links
    assert (link.method, link.n_shared, link.n_linked, link.via) == ("shared items", 21, 20, ("a",))
    assert (link.slope, link.intercept, link.r, link.residual_sd) == pytest.approx((1.5, -0.5, 1, 0), abs=1e-5)
    np.testing.assert_allclose(fusion.table["x"].sort_index(), x, atol=1e-6)
    assert fusion.origin["x"].sort_index().tolist() == ["observed", "linked"] * 20 + ["observed"]


def test_on_a_random_overlap_the_link_is_the_regression():
    _, x, y = two_ratings()
    (link,) = combined(a=study(x=x[:3000]), b=study(x=y)).links
    slope, intercept = np.polyfit(y[:3000], x[:3000], 1)
    assert link.slope == pytest.approx(slope, rel=0.03)
    assert link.residual_sd == pytest.approx(np.std(x - intercept - slope * y), rel=0.03)


@pytest.mark.parametrize("selected_on", ["truth", "reference", "study"])
def test_a_selected_overlap_does_not_bias_linked_values(selected_on):
    true, x, y = two_ratings()
    key = {"truth": true, "reference": x, "study": y}[selected_on]
    shared = key > np.median(key)
    # Items picked by the reference's ratings show as such only if it lists the others too.
    a = study(x=x) if selected_on == "reference" else study(x=x)[shared]
    _, new_x, new_y = two_ratings(seed=1)
    b = study(x=np.r_[y[shared], new_y]).set_axis([*np.flatnonzero(shared), *range(6000, 12000)])
    if selected_on != "reference":
        b, new_x = study(x=y), x[~shared]
    column = combined(a=a, b=b)
    (cells,) = column.linked
    values, sd = cells.estimate(column.measure[cells.rows])
    assert abs(np.mean(values - new_x)) < 0.06 * x.std()
    assert 0.87 < np.mean(np.abs(values - new_x) < 1.645 * sd) < 0.97


def test_reported_line_gives_the_linked_values():
    _, x, y = two_ratings(600)
    fusion = fuse(a=study(x=x[:300]), b=study(x=y))
    (link,) = fusion.links
    np.testing.assert_allclose(fusion.table["x"][300:], link.intercept + link.slope * y[300:])
    np.testing.assert_allclose(fusion.sd["x"][300:], link.residual_sd, rtol=0.06)


def test_a_chain_is_not_attenuated_twice():
    true, x, y = two_ratings(9000)
    z = 200 + 0.1 * (true + 5 * np.random.default_rng(5).standard_normal(9000))
    column = combined(a=study(x=x)[:3000], c=study(x=z)[4000:], b=study(x=y)[1000:6000])
    assert [(link.study, link.via) for link in column.links] == [("b", ("a",)), ("c", ("b",))]
    assert column.links[1].slope == pytest.approx(np.polyfit(z, x, 1)[0], rel=0.06)
    assert column.linked[1].level_var > column.linked[0].level_var


def test_an_item_rated_twice_is_better_known_than_from_either_study():
    true, x, y = two_ratings(2000)
    fusion = fuse(a=study(x=x), b=study(x=y)[:1500])
    error = (fusion.table["x"] - true)[:1500].std()
    assert error == pytest.approx(5 / np.sqrt(2), rel=0.06)
    assert fusion.sd["x"][:1500].to_numpy() == pytest.approx(error, rel=0.08)
    assert (fusion.origin["x"] == "observed").all()
    assert (fusion.sd["x"][1500:] == 0).all()
    np.testing.assert_array_equal(fusion.table["x"][1500:], x[1500:])


@pytest.mark.parametrize("noise", [(0.2, 1.0), (1.0, 0.2)])
def test_other_attributes_show_which_study_is_the_more_precise(noise):
    true, x, y = two_ratings(noise=noise)
    other = true + 10 * np.random.default_rng(1).standard_normal(len(true))
    column = combined(a=study(x=x, other=other), b=study(x=y))
    assert abs(np.log(column.links[0].weight)) > np.log(8)
    assert 1 - np.corrcoef(column.measure, true)[0, 1] ** 2 < 0.05  # an even mean leaves 0.15


def test_draws_of_linked_cells_keep_spread_and_correlations():
    true, x, y = two_ratings(4000, noise=(0.8, 0.8))
    other = true + 5 * np.random.default_rng(1).standard_normal(len(true))
    fusion = fuse(a=study(x=x[:1500]), b=study(x=y, other=other))
    draws = fusion.draws(5)
    assert np.mean([draw["x"][1500:].std() for draw in draws]) == pytest.approx(x.std(), rel=0.05)
    assert np.mean([draw[1500:].corr().iloc[0, 1] for draw in draws]) == pytest.approx(
        np.corrcoef(x, other)[0, 1], abs=0.04
    )


def test_linked_values_and_their_draws_stay_inside_the_reference_scale():
    y = np.linspace(0, 100, 200)
    x = np.clip(0.065 * y + 1 + 0.2 * np.random.default_rng(0).standard_normal(200), 1, 7)
    fusion = fuse(a=study(x=x)[:180], b=study(x=y).iloc[[*range(180), 197, 198, 199]])
    assert fusion.links[0].n_clipped == 3
    assert fusion.table["x"].max() == 7
    assert all(draw["x"].between(1, 7).all() for draw in fusion.draws(3))


def test_reversed_and_unrelated_columns_are_reported():
    _, x, y = two_ratings(500, noise=(0.2, 0.2))
    with pytest.warns(UserWarning, match="runs opposite"):
        assert fuse(a=study(x=x[:300]), b=study(x=-y)).table["x"].corr(pd.Series(x)) > 0.95
    with pytest.warns(UserWarning, match="agrees poorly"):
        fusion = fuse(a=study(x=x[:300]), b=study(x=y[::-1]))
    assert fusion.sd["x"][300:].min() > 0.9 * x.std()


def test_equal_ratings_need_no_link():
    x = np.random.default_rng(0).uniform(1, 7, 60)
    fusion = fuse(a=study(x=x)[:40], b=study(x=x)[20:])
    np.testing.assert_array_equal(fusion.table["x"], x)
    assert fusion.links[0].method == "identical"
    assert (fusion.sd["x"] == 0).all()


@pytest.mark.parametrize("n_shared", [0, 3])
@pytest.mark.parametrize(
    ("low", "high", "method", "slope"),
    [
        (1, 7, "same scale", 1),
        (1, 5, "scale ends", 1.5),
        (-3, 3, "scale ends", 1),
        (400, 1000, "same mean and SD", 0.01),
    ],
)
def test_without_enough_shared_items_the_assumption_is_stated(n_shared, low, high, method, slope):
    rng = np.random.default_rng(0)
    b = study(x=rng.uniform(low, high, 1000)).set_axis(range(1000 - n_shared, 2000 - n_shared))
    with pytest.warns(UserWarning, match="b shares too few items to link 'x', so it was assumed"):
        fusion = fuse(a=study(x=rng.uniform(1, 7, 1000)), b=b)
    (link,) = fusion.links
    assert (link.method, link.assumed, link.n_shared) == (method, True, n_shared)
    assert link.slope == pytest.approx(slope, rel=0.05)
    assert set(fusion.origin["x"][1000:]) == {"observed" if method == "same scale" else "linked"}
    assert (fusion.sd["x"][1000:] > 0).all() == (method != "same scale")


@pytest.mark.parametrize(("assume", "mean"), [("same-scale", 3), ("same-population", 4)])
def test_the_assumption_can_be_chosen(assume, mean):
    sources = {"a": study(x=np.linspace(1, 7, 400))[::2], "b": study(x=np.linspace(1, 5, 400))[1::2]}
    with pytest.warns(UserWarning, match="it was assumed"):
        fusion = pf.fuse(sources, imputer=pf.LinearImputer(), assume=assume, random_state=0)
    assert fusion.table["x"].iloc[200:].mean() == pytest.approx(mean, abs=0.02)


def test_small_studies_on_five_and_seven_points_are_told_apart():
    def same_scale(seed, top):
        x = np.clip(np.random.default_rng(seed).normal(4, 1.2, 120), 1, 7)
        column = combined(a=study(x=x)[::2], b=study(x=1 + (x - 1) * (top - 1) / 6)[1::2])
        return column.links[0].method == "same scale"

    assert sum(same_scale(seed, 5) for seed in range(100)) <= 15
    assert all(same_scale(seed, 7) for seed in range(100))


def test_a_skewed_attribute_that_is_rare_in_one_study_keeps_its_scale():
    rng = np.random.default_rng(0)
    column = combined(a=study(x=rng.beta(1, 1, 400))[::2], b=study(x=rng.beta(1, 30, 400))[1::2])
    assert column.links[0].method == "same scale"


@pytest.mark.parametrize(
    ("values", "ends"),
    [
        ([1.2, 4.9], (1, 5)),
        ([1.2, 5.8], (1, 7)),
        ([1, 2, 6, 6, 6], (1, 6)),
        ([0, 1], (0, 1)),
        ([-2.5, 1], (-3, 3)),
        ([12, 80], (0, 100)),
        ([3, 800], (0, np.inf)),
        ([-300, 2], (-np.inf, np.inf)),
    ],
)
def test_scale_ends(values, ends):
    scale = Scale.of(np.array(values, dtype=float))
    assert (scale.low, scale.high) == ends


def link_errors(reference, other, shared, lists_all):
    """Errors of three ways to link, on the items not `shared`, in SDs of the reference's `x`."""
    x, y = reference["x"], other["x"]
    hidden = other.set_axis(other.index.where(shared, other.index + " (hidden)"))
    column = combined(a=reference if lists_all else reference[shared], b=hidden)
    (cells,) = column.linked
    guesses = {
        "link": np.clip(cells.estimate(column.measure[cells.rows])[0], column.scale.low, column.scale.high),
        "regression": np.polyval(np.polyfit(y[shared], x[shared], 1), y[~shared]),
        "equating": x[shared].mean() + x[shared].std() / y[shared].std() * (y[~shared] - y[shared].mean()),
    }
    return pd.DataFrame(guesses).sub(x[~shared].to_numpy(), axis="index") / x.std()


def test_on_word_norms_the_link_beats_regression_and_equating(data):
    """Half of the words in two studies are shared, picked in six ways. With -s, this prints the table in the docs."""
    glasgow = pf.read_table(data / "ratings/glasgow.csv")
    others = {
        "Ratings_Warriner_et_al.csv": {"V.Mean.Sum": "Valence", "A.Mean.Sum": "Arousal", "D.Mean.Sum": "Dominance"},
        "Concreteness_ratings_Brysbaert_et_al_BRM.txt": {"Conc.M": "Concreteness"},
    }
    related = {"Valence": "Dominance", "Arousal": "Size", "Dominance": "Valence", "Concreteness": "Imageability"}
    scores = []
    for file, names in others.items():
        table = pf.read_table(data / "as-saved" / file, columns=list(names)).rename(columns=names)
        words = glasgow.index.intersection(table.index)
        for attribute in table:
            a, b = (frame.loc[words].rename(columns={attribute: "x"}) for frame in (glasgow, table))
            keys = {
                "chance": np.random.default_rng(0).random(len(words)),
                "familiarity": a["Familiarity"],
                "early acquisition": -a["AOA"],
                "a related attribute": a[related[attribute]],
                "the reference's rating": a["x"],
                "the study's rating": b["x"],
            }
            for way, key in keys.items():
                errors = link_errors(a, b, np.asarray(key > np.median(key)), lists_all=way == "the reference's rating")
                score = pd.concat({"bias": errors.mean().abs(), "rmse": np.sqrt((errors**2).mean())})
                scores.append(score.rename(way))
    means = pd.DataFrame(scores).groupby(level=0, sort=False).mean()
    print(means.round(2).to_string())
    assert means.loc["chance", ("bias", "link")] < 0.03
    assert means["bias"].mean().idxmin() == means["rmse"].mean().idxmin() == "link"
