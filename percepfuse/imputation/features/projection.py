"""The principal subspace of item features, and a hash of them that deals rows into folds."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from ... import _kernels
from ..._blas import map_tiles
from ..._kernels import _projection
from ..._linalg import principal_subspace
from ..._scaling import row_chunks
from ..._state import checked_array
from .ridge import N_FOLDS

_N_COMPONENTS = 256
# A row's hash is its product with a random direction, and its fold is the rounded hash modulo N_FOLDS. With this
# standard deviation, hashes spread over all folds, and yet an error in the last digits seldom changes a row's fold.
_HASH_SD = 50


@dataclass(frozen=True)
class Projection:
    """A map from f features to points of d coordinates."""

    mean: np.ndarray  # (f,)
    gain: np.ndarray  # (f,) scales the centred features to a mean squared length of 1
    basis: np.ndarray  # (f, d) float32, padded with zeros to a multiple of the kernel's panel
    direction: np.ndarray  # (f,) float32; a row's product with it is the row's hash

    @classmethod
    def of(
        cls, sample: np.ndarray, mean: np.ndarray, scale: np.ndarray, rng: np.random.Generator, n_threads: int | None
    ) -> "Projection":
        """Fit to a sample of features with these means and standard deviations. A float32 sample is overwritten."""
        gain = np.divide(1 / np.sqrt(np.count_nonzero(scale)), scale, out=np.zeros(len(scale)), where=scale > 0)
        scores = sample if sample.dtype == np.float32 else np.empty(sample.shape, np.float32)

        def standardise(rows: slice) -> None:
            np.multiply(sample[rows] - mean, gain, out=scores[rows])
            np.putmask(scores[rows], np.isnan(scores[rows]), 0)

        map_tiles(standardise, row_chunks(len(sample), len(mean), 1 << 17), n_threads)
        axes = principal_subspace(scores, _N_COMPONENTS, rng, n_threads)
        basis = np.ascontiguousarray(np.pad(axes, ((0, 0), (0, -axes.shape[1] % _projection.PANEL))))
        direction = rng.standard_normal(len(mean), dtype=np.float32)
        direction *= _HASH_SD / max(float(np.std(scores @ direction)), 1e-6)
        return cls(mean, gain, basis, direction)

    def embed(self, features: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return each row's coordinates followed by the squared length of its whole vector, and its fold."""
        arrays = np.ascontiguousarray(features), self.mean, self.gain, self.basis, self.direction
        points, lengths, hashes = _projection.project(_kernels.instruction_set, *arrays)
        return np.column_stack([points, lengths]), (np.round(hashes) % N_FOLDS).astype(np.intp)

    def export(self) -> dict[str, Any]:
        """Return the arrays that `restore` reads."""
        return dict(vars(self))

    @classmethod
    def restore(cls, state: Mapping[str, Any], f: int) -> "Projection":
        """Rebuild a map from `f` features, or raise ValueError."""
        mean, gain = (checked_array(state, key, (f,), np.float64) for key in ("mean", "gain"))
        basis = checked_array(state, "basis", (f, None), np.float32)
        direction = checked_array(state, "direction", (f,), np.float32)
        shaped = basis.size and basis.shape[1] % _projection.PANEL == 0
        if not shaped or np.abs(basis).max() > 1.01 or np.abs(direction).max() > 1e12 or (gain < 0).any():
            raise ValueError("The saved subspace of the features is not valid.")
        return cls(mean, gain, basis, direction)
