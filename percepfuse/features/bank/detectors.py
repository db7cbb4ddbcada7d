"""Learning linear detectors by clustering windows of cells, with linear discriminant analysis for each cluster.

All detectors share one normal model of the background, with covariance S. A cluster whose mean lies m from the
background's gets the detector S⁻¹ m, scaled to a standard deviation of 1 on the background. Giving each window to the
detector that responds most, and starting over, is then spherical k-means on whitened windows.
"""

from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ..._blas import map_tiles, serial_blas
from ..._linalg import move_to_means, ridge_solver
from ..._progress import Advance
from ..._scaling import row_chunks
from ...images.pixels import Shape
from .pyramid import CHANNELS, HOG_CHANNELS

ROUNDS = 4
_COLOUR_GAINS = (2.0, 8.0, 8.0)  # bring brightness, blueness and redness to the weight of a few HOG channels
_RIDGE = 1.0  # times the mean variance
_LEAST_VARIANCE = 1e-6  # a floor, since flat images have no variance
_TILE = 2048  # windows


def sample_windows(levels: list[np.ndarray], side: int, n: int, rng: np.random.Generator) -> np.ndarray:
    """Return up to about `n` flat windows from random places, as many from each level that is large enough.

    If none is, the first level's edges are repeated until it is.
    """
    if min(levels[0].shape[:2]) < side:
        lacking = [max(0, side - length) for length in levels[0].shape[:2]]
        levels = [np.pad(levels[0], [*((gap // 2, gap - gap // 2) for gap in lacking), (0, 0)], "edge")]
    levels = [cells for cells in levels if min(cells.shape[:2]) >= side]
    windows = []
    for cells in levels:
        view = sliding_window_view(cells, (side, side, CHANNELS))[:, :, 0]
        places = rng.permutation(view.shape[0] * view.shape[1])[: -(-n // len(levels))]
        windows.append(view[np.divmod(places, view.shape[1])].reshape(len(places), -1))
    return np.concatenate(windows)


def window_shape(aspect: float, side: int) -> Shape:
    """The rows and columns of cells that best fit, in a square window, an object of this width over height."""
    shorter = max(round(side * min(aspect, 1 / aspect)), min(side, 2))
    return (shorter, side) if aspect >= 1 else (side, shorter)


def centred(shape: Shape, side: int) -> tuple[slice, slice]:
    """Where a detector of this shape lies in the square window."""
    top, left = (side - shape[0]) // 2, (side - shape[1]) // 2
    return slice(top, top + shape[0]), slice(left, left + shape[1])


@dataclass(frozen=True)
class Background:
    """The mean cell, and the covariance of whole windows once each channel is multiplied by its gain."""

    side: int
    mean: np.ndarray  # (CHANNELS,)
    gains: np.ndarray  # (CHANNELS,)
    covariance: np.ndarray  # (side² CHANNELS, side² CHANNELS)

    @classmethod
    def of(cls, windows: np.ndarray, side: int, colour: bool, n_threads: int) -> "Background":
        """Summarise flat windows."""
        mean = windows.mean(axis=0, dtype=np.float64).reshape(-1, CHANNELS).mean(axis=0).astype(np.float32)
        gains = np.array([1.0] * HOG_CHANNELS + [colour * gain for gain in _COLOUR_GAINS], np.float32)
        covariance = np.zeros((windows.shape[1], windows.shape[1]), np.float32)
        background = cls(side, mean, gains, covariance)

        def gram(rows: slice) -> np.ndarray:
            tile = background.standardise(windows[rows])
            return tile.T @ tile

        tiles = list(row_chunks(len(windows), 1, _TILE))
        for first in range(0, len(tiles), n_threads):
            for part in map_tiles(gram, tiles[first : first + n_threads], n_threads):
                covariance += part
        covariance /= len(windows)
        return background

    def standardise(self, windows: np.ndarray) -> np.ndarray:
        """Return flat windows of any shape, centred and multiplied by the gains."""
        n_cells = windows.shape[1] // CHANNELS
        result = windows - np.tile(self.mean, n_cells)
        result *= np.tile(self.gains, n_cells)
        return result


class Learner:
    """Learns detectors of one shape against a background."""

    def __init__(self, background: Background, shape: Shape) -> None:
        self.background, self.shape = background, shape
        side = background.side
        used = np.arange(side * side * CHANNELS).reshape(side, side, -1)[centred(shape, side)].ravel()
        self.covariance = background.covariance[np.ix_(used, used)]
        penalty = max(_RIDGE * float(np.trace(self.covariance)) / len(used), _LEAST_VARIANCE)
        self.solve = ridge_solver(self.covariance.copy(), penalty)

    def learn(
        self, windows: np.ndarray, n: int, rng: np.random.Generator, advance: Advance, n_threads: int
    ) -> np.ndarray:
        """Return `n` float32 detectors of shape (side, side, CHANNELS), for clusters of these flat windows."""
        X = self.background.standardise(windows)
        centres = X[np.resize(rng.permutation(len(X)), n)]
        for _ in range(ROUNDS):
            move_to_means(centres, X, _strongest(X, self._discriminants(centres), n_threads))
            if advance(1):
                break
        weights = self._discriminants(centres)
        with serial_blas():
            variances = np.einsum("kn,kn->n", weights, self.covariance @ weights)
        # Without a floor, a detector that barely responds to the sampled background would get huge weights.
        weights /= np.sqrt(np.maximum(variances, 0.01))
        side = self.background.side
        detectors = np.zeros((n, side, side, CHANNELS), np.float32)
        detectors[(slice(None), *centred(self.shape, side))] = weights.T.reshape(n, *self.shape, CHANNELS)
        return detectors * self.background.gains

    def _discriminants(self, centres: np.ndarray) -> np.ndarray:
        """A column for each centre, of unit variance under the ridged covariance."""
        weights = self.solve(centres.T)
        return weights / np.sqrt(np.maximum(np.einsum("kn,nk->n", weights, centres), _LEAST_VARIANCE))


def _strongest(X: np.ndarray, weights: np.ndarray, n_threads: int) -> np.ndarray:
    """For each window, the column of `weights` that responds most."""
    tiles = row_chunks(len(X), 1, _TILE)
    return np.concatenate(map_tiles(lambda rows: (X[rows] @ weights).argmax(axis=1), tiles, n_threads))
