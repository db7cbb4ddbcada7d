"""The manual's Python examples run, its links lead somewhere, and its reference and limits are the code's."""

import re
import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pictures import pictures
from PIL import Image

from percepfuse import _limits

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(r"^```python\n(.*?)^```$", re.DOTALL | re.MULTILINE)

# The simulated files that stand in for those that the examples read: their columns, and their items.
TABLES = {
    "lab.csv": (["Valence", "Arousal", "Size"], range(100)),
    "online.xlsx": (["pleasantness", "Arousal", "Dominance"], range(50, 150)),
    "glasgow_norms.csv": (["Valence", "Arousal", "Size"], range(100)),
    "Ratings_Warriner_et_al.csv": (["V.Mean.Sum", "A.Mean.Sum"], range(50, 150)),
    "norms.xlsx": (["Valence", "Arousal"], range(20)),
}
FOLDERS = {
    "photos": {"target": 6, "board": 6},
    "results": {"target": 8, "ground": 8},
    "new-photos": {"target": 1, "ground": 1},
    "other": {"ground": 4},
} | {f"hits/{language}": {"target": 2} for language in ("en", "de", "fr")}


def write_files(text):
    """Write those that `text` names."""
    rng = np.random.default_rng(0)
    factor = rng.normal(size=(150, 1))
    for name, (columns, items) in TABLES.items():
        if f'"{name}"' in text:
            ratings = (5 + factor[items] + rng.normal(0, 0.5, (len(items), len(columns)))).round(2)
            table = pd.DataFrame(ratings, pd.Index([f"word{item}" for item in items], name="word"), columns)
            (table.to_excel if name.endswith(".xlsx") else table.to_csv)(name)
    if '"trials.csv"' in text:
        trials = pd.MultiIndex.from_product([["bank", "bat"], ["a", "b"], ["s1", "s2", "s3"]])
        table = pd.DataFrame({"rating": rng.integers(1, 8, 12)}, trials.set_names(["word", "context", "subject"]))
        table.to_csv("trials.csv")
    for seed, (folder, kinds) in enumerate(FOLDERS.items()):
        if f'"{folder}"' in text:
            Path(folder).mkdir(parents=True)
            for number, image in enumerate(pictures(seed, **kinds)):
                Image.fromarray(image).save(f"{folder}/{number}.png")


@pytest.mark.parametrize(
    "page", [page for page in PAGES if BLOCK.search(page.read_text("utf-8"))], ids=lambda p: p.name
)
def test_the_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text, namespace = page.read_text("utf-8"), {"__name__": "example"}
    write_files("".join(BLOCK.findall(text)))
    for block in BLOCK.finditer(text):
        # Padded, so that a traceback shows the page's own line.
        exec(compile("\n" * text.count("\n", 0, block.start(1)) + block[1], page, "exec"), namespace)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`]*`", "", page.read_text("utf-8"), flags=re.DOTALL)
    for path, anchor in re.findall(r"\]\((?!\w+:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists()
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


def test_the_reference_is_current():
    written = runpy.run_path(str(ROOT / "docs/make_api.py"))["page"]()
    assert written == (ROOT / "docs/api.md").read_text("utf-8"), "Run python docs/make_api.py"


def test_every_limit_is_stated():
    stated = re.findall(r"(?:\||;) (\d[\d,]* [^|;]*?)(?= \||;)", (ROOT / "docs/embedding.md").read_text("utf-8"))
    limits = [limit for limit in vars(_limits).values() if isinstance(limit, _limits.Limit)]
    assert sorted(stated) == sorted(f"{limit.most:,} {limit.unit}" for limit in limits)
