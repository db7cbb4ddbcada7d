"""Plots of the correlations between attributes, and of the bounds on those that the data do not fix."""

import numpy as np
from scipy.cluster.hierarchy import leaves_list, linkage
from scipy.spatial.distance import squareform

from .._messages import number
from .._pandas import pd
from .._validation import check_count
from ..analysis._evidence import CountOrTables, check_fusion, draws_of, mean_correlations
from ..fusion.result import Fusion
from . import style
from .style import GREY, INK, MUTED, ROW, SKY, TEXT, Figure, label

_MOST_WITH_VALUES = 13
_MOST_NAMED_TWICE = 32
_MOST_NAMED = 150


def plot_correlations(fusion: Fusion, draws: CountOrTables = 10) -> Figure:
    """Show the correlations of the attributes, averaged over draws, and mark the pairs never rated together.

    Attributes are ordered so that related ones are neighbours. Constant, empty and nominal ones are left out.

    Parameters
    ----------
    fusion : Fusion
    draws : int or list of DataFrame
        How many tables to draw, or the result of ``fusion.draws``.

    Raises
    ------
    ValueError
        If fewer than two attributes vary.

    Examples
    --------
    >>> import percepfuse as pf
    >>> from percepfuse.datasets import simulate_studies
    >>> fusion = pf.fuse(simulate_studies(100, n_shared=50, n_features=0, random_state=0).studies, random_state=0)
    >>> plot_correlations(fusion, 2).axes[0].images[0].get_array().shape
    (26, 26)
    """
    check_fusion(fusion)
    numbers = fusion.on_scales()
    names = numbers.columns[numbers.max() > numbers.min()]
    if (p := len(names)) < 2:
        raise ValueError("Correlations need at least two attributes that vary.")
    values = mean_correlations([table[names] for table in draws_of(fusion, draws)]).to_numpy()
    distances = np.clip(1 - np.abs(np.nan_to_num(values)), 0, 1)
    order = leaves_list(linkage(squareform(distances, checks=False), "average", optimal_ordering=True))
    names, values = names[order], values[np.ix_(order, order)]
    apart = fusion.together.loc[names, names].to_numpy() == 0

    if p <= _MOST_NAMED_TWICE:
        side = min(0.48 * p, 5.8)
        figure = style.new_figure(side + 1.5, max(side + 2.2, 4.5))
    else:
        figure = style.new_figure(1 + 0.135 * p if p <= _MOST_NAMED else style.WIDTH)
    axes = figure.add_subplot()
    shown = np.where(np.eye(p), np.nan, values)
    image = axes.imshow(shown, cmap="RdBu", vmin=-1, vmax=1, aspect="auto", interpolation="none")
    style.calm(axes, spines=())
    if p <= _MOST_NAMED_TWICE:
        style.name_rows(axes, (label(name, 22, names) for name in names))
        axes.set_xticks(
            range(p), [label(name, 22, names) for name in names], rotation=50, ha="right", rotation_mode="anchor"
        )
    elif p <= _MOST_NAMED:
        style.name_rows(axes, (f"{label(name, 24, names)} ({k})" for k, name in enumerate(names, 1)))
        axes.set_xticks(range(9, p, 10), map(str, range(10, p + 1, 10)))
        axes.tick_params(labelsize=7.5, labeltop=True, top=True, bottom=True)
    if p <= _MOST_WITH_VALUES:
        for i, j in np.argwhere(~np.isnan(shown)):
            text = number(values[i, j], ".2f").replace("0.", ".") + "?" * int(apart[i, j])
            axes.text(
                j, i, text, ha="center", va="center", fontsize=8, color="white" if abs(values[i, j]) > 0.6 else INK
            )
    elif apart.any():
        rows, columns = np.nonzero(apart)
        axes.scatter(columns, rows, min(7, 180 / p), INK, linewidths=0, rasterized=p > _MOST_NAMED_TWICE)
    if apart.any():
        marker = "$?$" if p <= _MOST_WITH_VALUES else "."
        style.legend(
            figure, [style.stroke(INK, "never rated together", marker=marker, linestyle="", markeredgewidth=0)]
        )
    bar = figure.colorbar(image, ticks=[-1, 0, 1], shrink=min(1, 2.5 / figure.get_figheight()), aspect=18, pad=0.02)
    bar.outline.set_visible(False)
    style.calm(bar.ax, spines=())
    return style.literal(figure)


def plot_bounds(bounds: pd.DataFrame, *, limit: int = 20) -> Figure:
    """Show the correlations that the data allow for attributes never rated together, beside the model's value.

    Parameters
    ----------
    bounds : DataFrame
        From `correlation_bounds`.
    limit : int
        Of more pairs than this, those with the strongest correlation in the model are shown.

    Raises
    ------
    ValueError
        If there is no such pair.

    Examples
    --------
    >>> index = pd.MultiIndex.from_tuples([("size", "weight")])
    >>> bounds = pd.DataFrame({"low": 0.1, "high": 0.9, "model": 0.5, "sign_known": True}, index)
    >>> plot_bounds(bounds).axes[0].get_yticklabels()[0].get_text()
    'size × weight'
    """
    check_count(limit, "limit")
    if bounds.empty:
        raise ValueError(
            "Every two attributes with a scale were rated together on some item, so no correlation needs bounds."
        )
    shown = bounds.sort_values("model", key=abs, ascending=False).iloc[:limit].sort_values("model", ascending=False)
    figure = style.new_figure(0.95 + ROW * len(shown))
    axes, heights = figure.add_subplot(), np.arange(len(shown))
    axes.barh(heights, shown["high"] - shown["low"], 0.5, shown["low"], color=np.where(shown["sign_known"], SKY, GREY))
    axes.axvline(0, color=MUTED, linewidth=0.8)
    axes.plot(shown["model"], heights, "o", color=INK, markersize=4.5, clip_on=False)
    style.calm(axes, grid="x")
    names = {name for pair in shown.index for name in pair}
    style.name_rows(axes, (" × ".join(label(name, 20, names) for name in pair) for pair in shown.index))
    axes.set_xlim(-1, 1)
    axes.set_xticks([-1, -0.5, 0, 0.5, 1])
    axes.set_xlabel("Correlation", **TEXT)
    model = style.stroke(INK, "the model's value", marker="o", markersize=4.5, linestyle="")
    style.legend(
        figure, [style.swatch(SKY, "bounds that fix the sign"), style.swatch(GREY, "bounds that do not"), model]
    )
    return style.literal(figure)
