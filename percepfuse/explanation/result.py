"""Strips of pictures that show what attributes and hidden units look like."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np

from .colours import tinted

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from .explainer import Explainer


@dataclass(frozen=True, eq=False)
class Explanation:
    """What `explain` returns: s strips, each of a few steps from low to high.

    Attributes
    ----------
    names : tuple of str
        Each strip's attribute, or ``unit 3``.
    notes : tuple of str
        For an attribute, what was held fixed; for a unit, the attributes that go with it most.
    values : ndarray of shape (s, steps)
        The attribute's value, or the unit's: for a binary unit, its chance of being on.
    features : ndarray of shape (s, steps, n_features), float32
        The features that are expected there.
    pictures : ndarray of shape (s, steps, height, width), float32
        Those features inverted, with the tone that is expected there: grey, from 0 for black to 1 for white.
    reliability : ndarray of shape (s,)
        The share of the images' trend with the attribute that is not sampling noise, from 0 to 1. Under
        0.5, other items would give another strip. It is 0 if chance could well give the trend, and NaN for a unit,
        which is itself made from the images. With `given`, it is that of what is left of the attribute.
    explainer : Explainer
        The fitted model, which draws more strips at once, and which `save` can store.
    colours : ndarray of shape (s, steps, rows, columns, 3), float32, or None
        The small RGB pictures that are expected, of up to about 24 × 24 pixels, which give the tone and the colour. A
        model that percepfuse 0.1 saved has none.
    real : ndarray of shape (s, steps, rows, columns, 3), float32, or None
        The mean image of the 4% of the items, and at least 5, whose ratings are nearest each step and the given
        values, at up to about 96 × 96 pixels. It is NaN if fewer have those ratings, and None for a loaded model until
        `Explainer.compare_with`.
    """

    names: tuple[str, ...]
    notes: tuple[str, ...]
    values: np.ndarray = field(repr=False)
    features: np.ndarray = field(repr=False)
    pictures: np.ndarray = field(repr=False)
    reliability: np.ndarray = field(repr=False)
    explainer: "Explainer" = field(repr=False)
    colours: np.ndarray | None = field(default=None, repr=False)
    real: np.ndarray | None = field(default=None, repr=False)

    @property
    def unreliable(self) -> np.ndarray:
        """Whether each strip is mostly noise."""
        return self.reliability < 0.5

    def in_colour(self, strip: int) -> np.ndarray:
        """Return the pictures of the strip at this position in RGB, as float32 of shape (steps, height, width, 3)."""
        pictures = self.pictures[strip]
        return pictures[..., None].repeat(3, axis=-1) if self.colours is None else tinted(pictures, self.colours[strip])

    def plot(self) -> "Figure":
        """Draw the strips in colour, each above the real mean images."""
        from ..plot.strips import plot_strips

        return plot_strips(self)
