"""The manual's examples run, its links lead somewhere, and its options, reference and limits are the code's."""

import re
import runpy
import shlex
import shutil
from pathlib import Path

import pytest

import percepfuse as pf
from percepfuse import _limits
from percepfuse.cli.parser import parse_arguments

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(r"^```python\n(.*?)^```$", re.DOTALL | re.MULTILINE)
COMMAND = re.compile(r"(?:^|\| `)percepfuse (\w+ [^`\n]*--[^`\n]*)", re.MULTILINE)  # one with a long option


@pytest.fixture(scope="module")
def example_files(tmp_path_factory):
    """The simulated files that the examples read, with fewer images."""
    folder, script = tmp_path_factory.mktemp("example"), runpy.run_path(str(ROOT / "docs/example_files.py"))
    script["write_tables"](folder)
    script["write_photos"](folder, n_each=5)
    script["write_faces"](folder, n=60)
    return folder


@pytest.mark.parametrize(
    "page", [page for page in PAGES if BLOCK.search(page.read_text("utf-8"))], ids=lambda p: p.name
)
def test_the_examples_run(page, example_files, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(example_files, tmp_path / "example"))
    monkeypatch.setitem(pf.DeconvInverter.__init__.__kwdefaults__, "n_steps", 2)
    # The report has tests of its own, and takes seconds.
    monkeypatch.setattr("percepfuse.plot.pages.report.write_report", lambda *arguments, **options: None)
    text, namespace = page.read_text("utf-8"), {"__name__": "example"}
    for block in BLOCK.finditer(text):
        # Padded, so that a traceback shows the page's own line.
        exec(compile("\n" * text.count("\n", 0, block.start(1)) + block[1], page, "exec"), namespace)


def test_the_commands_are_valid():
    commands = [line for page in PAGES for line in COMMAND.findall(page.read_text("utf-8").replace("\\\n", ""))]
    assert len(commands) > 10
    for command in commands:
        words = shlex.split(command, comments=True)
        assert parse_arguments(words).command == words[0]


@pytest.mark.parametrize("command", ["fuse", "predict", "demo", "discover", "invert", "explain"])
def test_every_option_is_described(command, capsys):
    with pytest.raises(SystemExit):
        parse_arguments([command, "--help"])
    usage = capsys.readouterr().out.partition("\n\n")[0]
    manual = "".join((ROOT / "docs" / name).read_text("utf-8") for name in ("command-line.md", "files.md"))
    assert set(re.findall(r"--[\w-]+", usage)) <= set(re.findall(r"--[\w-]+", manual))


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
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
