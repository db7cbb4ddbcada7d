"""Templates: how likely each word is in each bin of a box, beside how likely it is outside."""

from dataclasses import dataclass

import numpy as np

from .. import _kernels
from .._kernels import core
from ..features.regions import Regions

_OWN_SHARE = 0.5


@dataclass(frozen=True)
class Layout:
    """How a box is cut up: into grid × grid bins, and into levels by the size of a region relative to the box's.

    Level ``l`` starts at ``first_level + l * level_step`` octaves. The first and last take all that lies beyond them.
    """

    n_topics: int
    n_words: int
    grid: int
    n_levels: int = 3
    first_level: float = -3.5
    level_step: float = 0.75

    @property
    def shape(self) -> tuple[int, ...]:
        return self.n_topics, self.n_levels, self.n_words, self.grid, self.grid


@dataclass(frozen=True)
class Images:
    """Regions in units of each image's longer side, so that its size in pixels is no cue."""

    scenes: core.Scenes
    indptr: np.ndarray
    words: np.ndarray
    points: np.ndarray  # rows x, y and log2 of the diameter
    sizes: np.ndarray
    n_threads: int

    @classmethod
    def of(cls, regions: Regions, n_threads: int | None) -> "Images":
        longer = regions.sizes.max(axis=1)
        points = np.vstack([regions.positions.T, regions.scales]) / np.repeat(longer, np.diff(regions.indptr))
        points[2] = np.log2(np.clip(points[2], 1e-6, 1e6))
        sizes = regions.sizes / longer[:, None]
        scenes = core.Scenes(_kernels.instruction_set, regions.indptr, regions.words, points, sizes)
        return cls(scenes, regions.indptr, regions.words, points, sizes, _kernels.thread_count(n_threads))

    def __len__(self) -> int:
        return len(self.sizes)


def log_ratios(counts: np.ndarray, background: np.ndarray, smoothing: float) -> np.ndarray:
    """Return log P(word | bin, level, topic) / P(word) from counts of the shape `Layout.shape`."""
    expected = background[:, None, None]
    pooled = counts.sum(axis=(1, 3, 4), keepdims=True) + 350 * expected
    prior = _OWN_SHARE * pooled / pooled.sum(axis=2, keepdims=True) + (1 - _OWN_SHARE) * expected
    ratios = counts + smoothing * len(background) * prior
    ratios /= ratios.sum(axis=2, keepdims=True)
    ratios /= expected
    return np.log(ratios, out=ratios)
