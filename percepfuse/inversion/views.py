"""Three views of one image: itself, a picture of its features, and what is rebuilt from them."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from ..features.glyphs import glyph_picture
from ..images.files import as_bytes
from ..images.grey import common_shape, grey_image
from ..images.pixels import Shape, grey_levels
from .base import Inverter
from .hog_base import HogInverter
from .quality import ncc

_LEAST_SIDE, _LARGEST_SIDE = 256, 2048  # Images are enlarged, up to a point, to leave room for the glyphs.
_LONGEST = 16  # training sizes. A thin image would otherwise be enlarged without bound.
_GLYPH = 16  # pixels a side


@dataclass(frozen=True, eq=False)
class Views:
    """Grey float32 pictures of one size, from 0 to 1, and the NCC before they were enlarged."""

    original: np.ndarray
    features: np.ndarray
    rebuilt: np.ndarray
    ncc: float
    ncc_uncentred: float

    @classmethod
    def of(cls, inverter: Inverter, image: Any, *, full_size: bool = False) -> "Views":
        """Invert an array or a file, scaled as the training images were unless `full_size`."""
        check_is_fitted(inverter)
        original = grey_image(image, working_shape(inverter, image, full_size))
        maps = inverter.feature_maps([original])
        rebuilt = inverter.inverse_transform(maps, original.shape)[0]
        wanted = math.ceil(max(_LEAST_SIDE / max(original.shape), _GLYPH / inverter.cell_size_))
        zoom = max(1, min(wanted, _LARGEST_SIDE // max(original.shape)))
        shape = zoom * original.shape[0], zoom * original.shape[1]
        cell = zoom * inverter.cell_size_
        drawn = _glyphs(inverter, maps[0], cell) if isinstance(inverter, HogInverter) else _mosaic(maps[0], shape)
        features = np.pad(drawn, [(0, want - have) for want, have in zip(shape, drawn.shape, strict=True)])
        scores = ncc(original, rebuilt), ncc(original, rebuilt, centre=False)
        return cls(grey_image(original, shape), features, grey_image(rebuilt, shape), *scores)

    def reduced(self) -> "Views":
        """The same, small enough to keep many of."""
        scale = min(1, 2 * _LEAST_SIDE / max(self.original.shape))
        height, width = (math.ceil(scale * side) for side in self.original.shape)
        original, features, rebuilt = (
            grey_image(x, (height, width)) for x in (self.original, self.features, self.rebuilt)
        )
        return Views(original, features, rebuilt, self.ncc, self.ncc_uncentred)

    def side_by_side(self) -> np.ndarray:
        """The three in one uint8 picture, parted by white."""
        gap = np.ones((len(self.original), 1 + len(self.original) // 64), np.float32)
        return as_bytes(np.hstack([self.original, gap, self.features, gap, self.rebuilt]))


def working_shape(inverter: Inverter, image: Any, full_size: bool = False) -> Shape:
    """The size to invert an image at: the least that covers the training size, so that nearly nothing is cropped."""
    own, trained, cell = common_shape([image]), inverter.image_shape_, inverter.cell_size_
    if own is None or not inverter._any_size:
        return trained
    if full_size:
        return own
    scale = max(want / have for want, have in zip(trained, own, strict=True))
    extras = (min(scale * have, _LONGEST * want) - want for want, have in zip(trained, own, strict=True))
    height, width = (want + round(extra / cell) * cell for want, extra in zip(trained, extras, strict=True))
    return height, width


def _glyphs(inverter: HogInverter, cells: np.ndarray, size: int) -> np.ndarray:
    if inverter.variant_ == "dalal":
        cells = cells.reshape(*cells.shape[:2], 3, 3, -1)
    return glyph_picture(cells, size, variant=inverter.variant_)


def _mosaic(maps: np.ndarray, shape: Shape) -> np.ndarray:
    """Each channel as a tile, stretched from black to white."""
    n_columns = math.ceil(math.sqrt(maps.shape[2]))
    height, width = (side // n_columns for side in shape)
    rows, columns = (np.arange(want) * have // want for want, have in zip((height, width), maps.shape, strict=False))
    picture = np.zeros(shape, np.float32)
    for k in range(maps.shape[2]):
        top, left = k // n_columns * height, k % n_columns * width
        picture[top : top + height, left : left + width] = grey_levels(maps[..., k], "A map")[np.ix_(rows, columns)]
    return picture
