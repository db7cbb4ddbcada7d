"""The look that all plots share. It is set on each figure, never on matplotlib's global settings."""

from collections.abc import Iterable
from functools import cache
from typing import TYPE_CHECKING, Any

from .._optional import require

if TYPE_CHECKING:
    from matplotlib.figure import Figure
else:
    Figure = require("matplotlib.figure").Figure

# Okabe and Ito's colours, which people with any common colour blindness can tell apart.
BLUE, SKY, ORANGE, VERMILION = "#0072b2", "#56b4e9", "#e69f00", "#d55e00"
INK, MUTED, GREY, FAINT = "#1f2933", "#5f6b76", "#b4bcc4", "#e8ebee"
WIDTH = 8.0  # inches
ROW = 0.21  # inches for each line of a list
FONT_SIZE = 9.0
TEXT: dict[str, Any] = {"fontsize": FONT_SIZE, "color": INK}

_FALLBACK_FONTS = (
    "Noto Sans CJK JP",
    "Noto Sans Devanagari",
    "Noto Sans Thai",
    "Arial Unicode MS",
    "Microsoft YaHei",
    "Malgun Gothic",
    "Nirmala UI",
    "WenQuanYi Zen Hei",
)


def new_figure(height: float, width: float = WIDTH) -> Figure:
    """Return a figure that pyplot does not know of; sizes are in inches."""
    return Figure(figsize=(width, height), facecolor="white", layout="constrained")


def panels(figure: Figure, count: int, n_columns: int, **options: Any) -> list[Any]:
    """Add `count` axes in rows of `n_columns`. `options` are for the grid."""
    grid = figure.add_gridspec(-(-count // n_columns), n_columns, **options)
    return [figure.add_subplot(grid[k]) for k in range(count)]


def name_rows(axes: Any, names: Iterable[str], n_rows: int = 0) -> None:
    """Label the heights 0, 1, 2 and so on from the top down, leaving room for at least `n_rows`."""
    names = list(names)
    axes.set_yticks(range(len(names)), names)
    axes.set_ylim(max(len(names), n_rows) - 0.4, -0.6)


def calm(axes: Any, *, spines: tuple[str, ...] = ("bottom",), grid: str | None = None) -> None:
    """Keep only the given spines, with faint grid lines along the axis `grid`."""
    axes.set_facecolor("none")
    for side, spine in axes.spines.items():
        spine.set(visible=side in spines, color=GREY)
    axes.tick_params(labelsize=FONT_SIZE, labelcolor=INK, color=GREY, bottom="bottom" in spines, left="left" in spines)
    axes.grid(False)
    if grid:
        axes.grid(True, axis=grid, color=FAINT)
        axes.set_axisbelow(True)


def swatch(colour: str, text: str, **options: Any) -> Any:
    """An entry of a key, for an area."""
    return require("matplotlib.patches").Patch(facecolor=colour, label=text, **options)


def stroke(colour: str, text: str, **options: Any) -> Any:
    """An entry of a key, for a line or marker."""
    return require("matplotlib.lines").Line2D([], [], color=colour, label=text, **options)


def legend(figure: Figure, handles: list[Any]) -> None:
    """Put a key in one line above the plot."""
    options = {"frameon": False, "fontsize": FONT_SIZE, "labelcolor": INK, "handletextpad": 0.5, "columnspacing": 1.5}
    figure.legend(handles=handles, loc="outside upper center", ncols=len(handles), **options)


def label(name: object, limit: int = 28, among: Iterable[object] = ()) -> str:
    """A name on one line, cut to `limit` letters so that it still differs from the others that it is `among`."""
    text = _one_line(name)
    if len(text) <= limit:
        return text
    head, tail = text[: limit - 1 - limit // 3], text[-(limit // 3) :]
    alike = {other for other in map(_one_line, among) if other.startswith(head) and other.endswith(tail)}
    if not alike - {text}:
        return f"{head}…{tail}"
    shared = next((k for k, letters in enumerate(zip(text, *alike, strict=False)) if len(set(letters)) > 1), len(head))
    start = max(text.rfind(" ", 0, shared) + 1, shared - limit // 2)
    return "…" * (start > 0) + text[start : start + limit - 2] + "…" * (start + limit - 2 < len(text))


def _one_line(name: object) -> str:
    return " ".join("".join(letter if letter.isprintable() else " " for letter in str(name)).split())


def literal(figure: Figure) -> Figure:
    """Make all the text of a finished figure show as typed, so that a name with ``$`` is not read as a formula."""
    for text in figure.findobj(require("matplotlib.text").Text):
        text.set(parse_math=False, usetex=False)
        if not text.get_text().isascii():
            text.set_fontfamily([*text.get_fontfamily(), *_installed_fallbacks()])
    return figure


@cache
def _installed_fallbacks() -> tuple[str, ...]:
    installed = set(require("matplotlib.font_manager").get_font_names())
    return tuple(name for name in _FALLBACK_FONTS if name in installed)
