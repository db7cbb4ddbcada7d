"""What the inverters of HOG share: their features."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from .._validation import check_choice, check_count
from ..features.hog.cells import extractor_for
from .base import Inverter

_HOG_CHANNELS = {"felzenszwalb": 31, "dalal": 81}


class HogInverter(Inverter):
    """An inverter of HOG. Its features are those of `hog`, with other arguments left as they are.

    Parameters
    ----------
    variant : {"felzenszwalb", "dalal"}, default="felzenszwalb"
        Felzenszwalb's 31 values for each cell, or scikit-image's 81 for each block of 3 × 3 cells. Those do not
        tell dark-to-light from light-to-dark, so they invert far worse.
    cell_size : int, default=8
        The side of a cell in pixels.
    """

    variant: str
    cell_size: int

    @property
    def variant_(self) -> str:
        """The variant trained on."""
        return {channels: variant for variant, channels in _HOG_CHANNELS.items()}[self.n_channels_]

    @property
    def _margin(self) -> int:
        return int(self.variant_ == "dalal")  # A block of 3 × 3 cells is placed at its middle cell.

    def _cell_and_channels(self) -> tuple[int, int]:
        check_choice(self.variant, "variant", *_HOG_CHANNELS)
        check_count(self.cell_size, "cell_size")
        return int(self.cell_size), _HOG_CHANNELS[self.variant]

    def _encode(self, images: np.ndarray) -> np.ndarray:
        extractor = extractor_for(self.variant_, 9, self.cell_size_, 3, "L2-Hys")
        cells = extractor.features(images[..., None], False, self.n_threads)
        return self._with_margin(cells.reshape(*cells.shape[:3], self.n_channels_))

    def _restore(self, state: Mapping[str, Any]) -> None:
        if state["n_channels"] not in _HOG_CHANNELS.values():
            raise ValueError(f"The saved number of channels, {state['n_channels']!r}, is that of no HOG variant.")
        super()._restore(state)
