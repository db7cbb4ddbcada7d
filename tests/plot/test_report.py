import subprocess
import sys
from dataclasses import replace
from html.parser import HTMLParser
from io import BytesIO

import matplotlib
import numpy as np
import pandas as pd
import pytest

import percepfuse as pf
from percepfuse import plot
from percepfuse.datasets import simulate_studies
from percepfuse.fusion.findings import headline
from percepfuse.imputation.holdout import SelfCheck
from percepfuse.plot import style
from percepfuse.plot.pages import methods, report, verdict

HOSTILE = {
    "sharp": "<script>alert(1)</script>",
    "realistic": r"$\frac{$",
    "happy": "=美しさ&amp;",
    "pleasant": "{{ 7 }}",
}
STUDY = '"><img src=x> $_$'


class Page(HTMLParser):
    """A page's tags, attributes and text, the text of each picture, and the reasons given for missing parts."""

    def __init__(self, path):
        super().__init__()
        self.tags, self.attributes, self.text, self.pictures, self.missing, self._last = set(), [], "", [], [], None
        self.feed(path.read_text("utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes += attributes
        self._last = "missing" if ("class", "note missing") in attributes else tag
        self.pictures += [""] * (tag == "svg")

    def handle_endtag(self, tag):
        self._last = None

    def handle_data(self, data):
        self.text += data
        if self._last == "text":
            self.pictures[-1] += f"{data}\n"
        elif self._last == "missing":
            self.missing.append(data)


def fuse(sources, **options):
    return pf.fuse(sources, **{"imputer": pf.LinearImputer(), "random_state": 0} | options)


@pytest.fixture(scope="module")
def studies():
    """Linked on `sharp` and `pleasant`, with `realistic` and `happy` never rated together."""
    a, b = simulate_studies(300, n_shared=100, n_features=0, random_state=0).studies.values()
    b = b[["sharp", "pleasant", "happy"]].assign(noise=np.random.default_rng(0).uniform(1, 7, 300))
    b.iloc[:100, 2:] = np.nan
    return {"a": a[["sharp", "pleasant", "realistic"]], "b": b}


@pytest.fixture(scope="module")
def fusion(studies):
    return fuse(studies)


@pytest.fixture(scope="module")
def hostile(studies):
    a, b = (study.rename(columns=HOSTILE) for study in studies.values())
    return fuse({STUDY: a, "b": b}, imputer=None)


@pytest.fixture(scope="module")
def page(hostile, tmp_path_factory):
    path = tmp_path_factory.mktemp("page") / "report.html"
    with matplotlib.rc_context({"text.usetex": True, "svg.fonttype": "path"}):
        before = dict(matplotlib.rcParams.copy())
        hostile.report(path, target=HOSTILE["realistic"], title="<b>Mine</b>")
        assert dict(matplotlib.rcParams.copy()) == before
    return Page(path)


def test_the_page_is_complete_and_self_contained(page):
    assert (len(page.pictures), page.missing) == (9, [])
    assert not page.tags & {"script", "link", "img", "iframe", "b"}
    assert all(value.startswith(("#", "data:")) for name, value in page.attributes if name.endswith(("href", "src")))
    ids = [value for name, value in page.attributes if name == "id"]
    assert len(ids) == len(set(ids))
    assert page.text.index("Verdict") < page.text.index("Who rated what") < page.text.rindex("Methods")
    for text in (
        "bagged ensemble of Gaussian mixtures",
        f"percepfuse {pf.__version__}",
        np.__version__,
        "random seed 0",
    ):
        assert text in page.text.rpartition("Methods")[2]


def test_names_stay_text(page):
    assert all(name in page.text for name in (*HOSTILE.values(), STUDY, "<b>Mine</b>"))
    assert all(name in page.pictures[0] for name in (*HOSTILE.values(), STUDY))


@pytest.mark.filterwarnings("ignore:Glyph")
def test_plots_draw_such_names_outside_a_page_too(hostile):
    figures = [
        plot.plot_coverage(hostile),
        plot.plot_correlations(hostile, 2),
        plot.plot_bounds(pf.correlation_bounds(hostile, 2)),
    ]
    for figure in figures:
        figure.savefig(BytesIO(), format="png", dpi=30)
        assert any(HOSTILE["realistic"] in text.get_text() for text in figure.axes[0].get_yticklabels())


def test_shortened_names_stay_apart():
    names = [f"How natural does the {word} in this photograph look?" for word in ("colour", "lighting", "light")]
    labels = {style.label(name, 20, names) for name in names}
    assert (len(labels), max(map(len, labels))) == (3, 20)


def test_plots_do_not_import_pyplot():
    code = "import sys, percepfuse.plot.pages.report; sys.exit('matplotlib.pyplot' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_plots_show_the_fusions_numbers(fusion):
    bars = plot.plot_coverage(fusion).axes[0].patches
    assert sum(bar.get_width() for bar in bars) == pytest.approx(5)
    axes = plot.plot_imputability(fusion).axes[0]
    assert axes.get_yticklabels()[0].get_text() == "happy"
    assert axes.patches[0].get_width() == pytest.approx(fusion.held_out.loc[("a", "happy"), "r2"])

    draws = [draw.mask(np.random.default_rng(0).random(draw.shape) < 0.1) for draw in fusion.draws(2)]
    axes = plot.plot_correlations(fusion, draws).axes[0]
    names = [text.get_text() for text in axes.get_yticklabels()]
    expected = (sum(draw.corr() for draw in draws) / 2).loc[names, names]
    np.testing.assert_allclose(axes.images[0].get_array().filled(1), expected)
    assert sum(text.get_text().endswith("?") for text in axes.texts) == 2 * len(pf.correlation_bounds(fusion, 2))


def said(fusion):
    return {finding.topic: finding for finding in verdict.findings(fusion, None, [])}


def test_the_verdict_names_what_is_hopeless_and_a_loss_to_the_baseline(fusion):
    assert "noise" in said(fusion)["Hopeless"].text
    assert "happy" not in said(fusion)["Hopeless"].text
    assert headline(fusion)[0].startswith("Use only some")
    assert headline(replace(fusion, held_out=fusion.held_out.assign(grade="hopeless")))[0].startswith("Do not use")
    beaten = replace(fusion, imputer=pf.DBM(), held_out=fusion.held_out.assign(rmse=lambda t: 1.2 * t["linear_rmse"]))
    assert "lost to a linear model: its error on held-out cells is 20.0% higher" in said(beaten)["Baseline"].text
    assert "collect ratings" in said(fusion)["Hopeless"].text
    assert (
        "collect ratings"
        not in said(replace(fusion, held_out=fusion.held_out.assign(grade="hopeless")))["Hopeless"].text
    )


@pytest.mark.parametrize(("lost", "text"), [(False, "too few"), (True, "lost to a linear model")])
def test_the_verdict_speaks_of_the_baseline_when_few_cells_were_scored(hostile, monkeypatch, lost, text):
    monkeypatch.setattr(hostile.imputer, "check_", replace(hostile.imputer.check_, lost=lost))
    assert text in said(replace(hostile, held_out=hostile.held_out.assign(n_scored=6)))["Baseline"].text


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("literal", [False, True])
def test_the_methods_count_the_units_that_a_machine_has(literal):
    data = simulate_studies(200, n_features=40, random_state=0)
    machine = pf.RBM(4, literal=literal, n_epochs=2)
    fusion = pf.fuse(data.studies, features=data.features, imputer=machine, random_state=0)
    n_visible = fusion.inputs.shape[1] if literal else len(fusion.imputer._coupled.coupling.basis)
    assert f"machine of {n_visible}–4 units" in methods.methods(fusion, 10, 200, None, [])


@pytest.mark.parametrize(("share", "text"), [(0.0, "stopped before the mixtures"), (0.25, "weight, 0.25, was fixed")])
def test_an_imputer_without_a_check_is_described_as_it_is(hostile, monkeypatch, share, text):
    monkeypatch.setattr(hostile.imputer, "check_", SelfCheck(share))
    paragraph = methods.methods(hostile, 10, 500, None, [])
    assert text in paragraph
    assert ("bagged ensemble" in paragraph) == bool(share)
    assert "nan" not in paragraph + said(hostile)["Baseline"].text


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_the_verdict_names_shifts_assumed_links_and_blanks(studies, fusion):
    assert said(fusion)["Populations"].level == "good"
    b = studies["b"][100:].query("pleasant > 4.5")
    found = said(fuse({"a": studies["a"], "b": b}, assume="same-scale", min_r2=0.1))
    assert "pleasant +" in found["Populations"].text
    assert "same scale" in found["Assumed links"].text
    assert "noise" in found["Left blank"].text


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    ("choose", "reason"),
    [
        (lambda a, b: (a[-3:], b[98:102]), "Too few items"),
        (lambda a, b: (a[["sharp"]], b[["sharp"]]), "at least two attributes"),
        (lambda a, b: (a[-100:], b[:100][["sharp"]]), "no gaps"),
        (lambda a, b: (a[["sharp"]] * 0, b[["sharp"]].assign(sharp=0, empty=np.nan)), "could not be classified"),
    ],
    ids=["tiny", "one attribute", "no gaps", "constant"],
)
def test_a_part_that_cannot_be_computed_says_why(studies, tmp_path, choose, reason):
    fusion = fuse(dict(zip("ab", choose(*studies.values()), strict=True)), imputer=None)
    fusion.report(tmp_path / "report.html", target="sharp")
    assert reason in " ".join(Page(tmp_path / "report.html").missing)


def test_a_failed_report_leaves_the_old_file(fusion, tmp_path):
    path = tmp_path / "report.html"
    path.write_text("old")
    with pytest.raises(ValueError, match="'shrap' is not an attribute"):
        fusion.report(path, target="shrap")
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


def test_a_large_fusion_is_sampled_without_losing_a_small_study(monkeypatch):
    a, b = simulate_studies(3000, n_shared=10, n_features=0, random_state=0).studies.values()
    fusion = fuse({"a": a[["sharp", "realistic"]], "b": b[["sharp", "happy"]][:40]})
    monkeypatch.setattr(report, "_MOST_ROWS", 300)
    sample = report._sample(fusion)
    assert len(sample.table) <= 340
    assert sample.inputs["happy"].count() == 40
    pd.testing.assert_frame_equal(sample.table, fusion.table.loc[sample.table.index])
    draws = np.array(sample.draws(30))
    linked = (sample.origin == "linked").to_numpy()
    assert draws.std(axis=0)[linked].mean() == pytest.approx(sample.sd.to_numpy()[linked].mean(), rel=0.25)
    assert np.corrcoef(draws.mean(axis=0)[linked], sample.table.to_numpy()[linked])[0, 1] > 0.95


ODD = [
    "a\u202eb\u200d\U0001f469\u200d\U0001f52c",
    "line\nbreak\x00\x1b[31m",
    "e" + 300 * "\u0301",
    "very long " * 2000,
    "</text></svg><style>*{}</style>]]><!--",
    r"\$x^{\$ $\alpha$ _hidden 100% {0}",
    "@SUM(A1) שלום",
]


@pytest.mark.filterwarnings("ignore:(?s).*(nearly match|no rating at all|look like|Glyph)")
def test_odd_and_very_long_names_and_ids_stay_text_in_every_plot(studies, tmp_path):
    names = dict(zip(["sharp", "pleasant", "realistic", "happy", "noise"], ODD, strict=False))
    a, b = (study.rename(columns=names) for study in studies.values())
    a = a.rename(index=dict(zip(a.index, [f"<u>{name}" for name in ODD], strict=False)))
    b = b.rename(index=dict(zip(b.index[::-1], [f"<U>{name}" for name in ODD], strict=False)))
    a.iloc[0], a.iloc[3, 0] = np.nan, 999
    fusion = fuse({ODD[5]: a, ODD[6] + ODD[3]: b}, suspects="missing")
    fusion.report(tmp_path / "report.html", target=ODD[3].strip(), title=ODD[4])
    page = Page(tmp_path / "report.html")
    assert (len(page.pictures), page.missing) == (9, [])
    assert not page.tags & {"u", "script", "img"}
    assert all(text in page.text for text in (ODD[2], ODD[4], ODD[5], "<u>", ODD[3].strip()))
    assert max(len(line) for text in page.pictures for line in text.splitlines()) < 80
    assert not {"\x00", "\x1b", "\u202e"} & set(page.text)
