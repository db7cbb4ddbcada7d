"""Strips of pictures that show what attributes and hidden units look like."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np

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
        Those features inverted, from 0 for black to 1 for white.
    reliability : ndarray of shape (s,)
        The share of the features' trend with the attribute that is not sampling noise, from 0 to 1. Under
        0.5, other items would give another strip. It is 0 if chance could well give the trend, and NaN for a unit,
        which is itself made from the features.
    explainer : Explainer
        The fitted model, which draws more strips at once, and which `save` can store.
    """

    names: tuple[str, ...]
    notes: tuple[str, ...]
    values: np.ndarray = field(repr=False)
    features: np.ndarray = field(repr=False)
    pictures: np.ndarray = field(repr=False)
    reliability: np.ndarray = field(repr=False)
    explainer: "Explainer" = field(repr=False)

    @property
    def unreliable(self) -> np.ndarray:
        """Whether each strip is mostly noise."""
        return self.reliability < 0.5

    def plot(self) -> "Figure":
        """Draw the strips, one under another."""
        from ..plot.strips import plot_strips

        return plot_strips(self)
