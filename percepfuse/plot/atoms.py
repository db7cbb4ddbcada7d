"""The pairs of atoms that a paired dictionary has learnt."""

from typing import TYPE_CHECKING

import numpy as np
from sklearn.utils.validation import check_is_fitted

from .._validation import check_count
from ..features.glyphs import glyph_picture
from .style import TEXT, WIDTH, Figure, literal, new_figure

if TYPE_CHECKING:
    from ..inversion.paired import PairedDictionary

_TILE = 72  # pixels a side for each half of a pair, about


def plot_atoms(paired: "PairedDictionary", n_pairs: int = 48, *, n_columns: int = 6) -> Figure:
    """Draw the most used pairs of atoms, each as its HOG glyphs beside its pixels.

    Glyphs show the edges that are stronger than in the mean cell. Each half is drawn at full contrast.

    Parameters
    ----------
    paired : PairedDictionary
        Fitted.
    n_pairs : int, default=48
        The most to draw.
    n_columns : int, default=6
        Pairs in a row.

    Returns
    -------
    matplotlib.figure.Figure

    Examples
    --------
    >>> import percepfuse as pf
    >>> images = np.random.default_rng(0).random((4, 32, 32))
    >>> figure = plot_atoms(pf.PairedDictionary(12, n_iter=3, random_state=0).fit(images))
    """
    check_is_fitted(paired)
    if not hasattr(paired, "hog_atoms_"):
        raise TypeError(f"Only a PairedDictionary has atoms, not a {type(paired).__name__}.")
    check_count(n_pairs, "n_pairs")
    check_count(n_columns, "n_columns")
    shown = np.argsort(-paired.usage_, kind="stable")[:n_pairs]
    glyphs = _glyphs(paired.hog_atoms_[shown], paired.variant_)
    tile, pixels = glyphs.shape[1], paired.image_atoms_[shown]
    nearest = (2 * np.arange(tile) + 1) * pixels.shape[1] // (2 * tile)
    pixels = 0.5 + 0.5 * pixels / abs(pixels).max(axis=(1, 2), keepdims=True, initial=1e-30)
    pairs = np.concatenate([glyphs, pixels[:, nearest][:, :, nearest]], axis=2)

    n_columns, gap = min(n_columns, len(shown)), tile // 6
    n_rows = -(-len(shown) // n_columns)
    sheet = np.ones((n_rows * n_columns, tile + gap, 2 * tile + gap), np.float32)
    sheet[: len(shown), :tile, : 2 * tile] = pairs
    sheet = (
        sheet.reshape(n_rows, n_columns, tile + gap, -1).swapaxes(1, 2).reshape(n_rows * (tile + gap), -1)[:-gap, :-gap]
    )

    figure = new_figure(min(WIDTH * sheet.shape[0] / sheet.shape[1], 5 * WIDTH) + 0.3)
    axes = figure.add_subplot()
    axes.imshow(sheet, cmap="gray", vmin=0, vmax=1)
    axes.set_axis_off()
    axes.set_title(f"The most used {len(shown):,} of {len(paired.usage_):,} atoms: HOG beside pixels", **TEXT)
    return literal(figure)


def _glyphs(atoms: np.ndarray, variant: str) -> np.ndarray:
    size = max(_TILE // atoms.shape[1], 8)
    if variant == "felzenszwalb":
        return glyph_picture(atoms, size)
    blocks = atoms.reshape(*atoms.shape[:3], 3, 3, -1)  # A block reaches a cell past the patch on each side.
    return glyph_picture(blocks, size, variant=variant)[:, size:-size, size:-size]
