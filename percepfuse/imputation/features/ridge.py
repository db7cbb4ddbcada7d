"""Kernel ridge regression, fitted once for each fold of the rows that it leaves out."""

from dataclasses import dataclass
from functools import cache

import numpy as np

from ..._blas import map_tiles
from ..._linalg import ridge_solver
from ..._scaling import row_chunks
from ..patterns import Patterns

N_FOLDS = 10
_KERNEL_RANK = 512
_LINEAR_WEIGHT = 0.02
_RIDGES = (0.01, 0.03, 0.1, 0.3, 1.0, 3.0, 10.0, 50.0)


def kernel(points: np.ndarray, landmarks: np.ndarray, sharpness: float) -> np.ndarray:
    """A Gaussian kernel plus a linear one, between points as `Projection.embed` gives them.

    Distances use each row's squared length before the projection, which is in the last column. After it, the rows
    that the subspace was fitted to are longer than new rows, and would be treated differently.
    """
    products = points[:, :-1] @ landmarks[:, :-1].T
    result = 2 * sharpness * products
    result -= sharpness * points[:, -1:]
    result -= sharpness * landmarks[:, -1]
    np.exp(np.minimum(result, 1, out=result), out=result)  # above 0 only by rounding
    products *= _LINEAR_WEIGHT
    result += products
    return result


@dataclass(frozen=True)
class Split:
    """Each training row's fold, and whether that fold's regression leaves the row out."""

    folds: np.ndarray
    held_out: np.ndarray

    def equations(self, inputs: np.ndarray, targets: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Both sides of each fold's normal equations, from the rows in a mask."""
        parts = [rows & self.held_out & (self.folds == fold) for fold in range(N_FOLDS)] + [rows & ~self.held_out]
        grams = np.empty((len(parts), inputs.shape[1], inputs.shape[1]))
        for gram, part in zip(grams, parts, strict=True):
            block = inputs[part]
            np.matmul(block.T, block, out=gram)
        moments = np.stack([inputs[part].T @ targets[part] for part in parts])
        return grams.sum(axis=0) - grams[:-1], moments.sum(axis=0) - moments[:-1]

    def predict(self, inputs: np.ndarray, weights: np.ndarray) -> np.ndarray:
        predictions = np.empty((len(inputs), weights.shape[2]))
        for fold in range(N_FOLDS):
            predictions[self.folds == fold] = inputs[self.folds == fold] @ weights[fold]
        return predictions


def _solve(grams: np.ndarray, moments: np.ndarray, ridge: float) -> np.ndarray:
    """Each fold's weights, from its normal equations."""
    return np.array([ridge_solver(gram.copy(), ridge, lower=True)(b) for gram, b in zip(grams, moments, strict=True)])


@dataclass(frozen=True)
class Regression:
    """Kernel ridge regression in its primal (Nyström) form, whose cost is linear in the rows."""

    sharpness: float
    whitening: np.ndarray  # (m, rank)
    inputs: np.ndarray  # (n, rank)
    ridge: float
    error: float

    @classmethod
    def tuned(
        cls, points: np.ndarray, landmarks: np.ndarray, sharpness: float, Z: np.ndarray, split: Split
    ) -> "Regression":
        """Choose the ridge by cross-validation, with zeros in the gaps so that all ratings share one system."""
        values, vectors = np.linalg.eigh(kernel(landmarks, landmarks, sharpness))
        kept = np.flatnonzero(values > 1e-7 * values[-1])[-_KERNEL_RANK:]
        whitening = vectors[:, kept] / np.sqrt(values[kept])
        parts = row_chunks(len(points), 1, len(landmarks))
        inputs = np.concatenate([kernel(points[part], landmarks, sharpness) @ whitening for part in parts])
        targets = np.nan_to_num(Z)
        equations = split.equations(inputs, targets, np.ones(len(Z), dtype=bool))

        @cache
        def error(k: int) -> float:
            return float(np.mean((split.predict(inputs, _solve(*equations, _RIDGES[k])) - targets) ** 2))

        best = len(_RIDGES) // 2
        for step in (-1, 1):  # the error falls and then rises
            while 0 <= best + step < len(_RIDGES) and error(best + step) < error(best):
                best += step
        # The zeros weakened the signal, so the best ridge for the observed cells alone is smaller, by their share.
        return cls(sharpness, whitening, inputs, float(_RIDGES[best] * np.mean(~np.isnan(Z))), error(best))

    def weights(self, Z: np.ndarray, split: Split, n_threads: int | None) -> np.ndarray:
        """(folds, rank, r) weights, each rating's from the rows that have it."""
        weights, gaps = np.empty((N_FOLDS, self.inputs.shape[1], Z.shape[1])), np.isnan(Z)

        def solve(columns: np.ndarray) -> None:
            equations = split.equations(self.inputs, Z[:, columns], ~gaps[:, columns[0]])
            weights[:, :, columns] = _solve(*equations, self.ridge)

        map_tiles(solve, Patterns.of(gaps.T).groups(), n_threads)
        return weights
