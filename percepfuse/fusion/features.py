"""Item features, condensed into a few columns that a model of the ratings can use.

Thousands of features beside a few ratings would drown them. So each rating is predicted from the features by kernel
ridge regression, and the leading components of those predictions are the summaries.

A summary must not have seen its own row's ratings, or the model that follows would trust it too much. Rows are
therefore dealt into folds by a hash of their features, and every row, in training or later, is summarised by the
regression that left its fold out. No row has to be remembered, and duplicates share a fold.
"""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any

import numpy as np
from scipy.linalg import cho_factor, cho_solve

from .._kernels.blas import map_tiles
from .._validation import Scaling, checked_array, row_chunks
from .normal import fit_normal
from .patterns import pattern_ids, rows_by_need

_MAX_ROWS = 8192  # that the regressions learn from
_MAX_BASIS_CELLS = 25_000_000  # that the principal subspace is found from
_MIN_ROWS = 20
_N_COMPONENTS = 256
_N_LANDMARKS = 1024
_KERNEL_RANK = 512
_N_FOLDS = 10
_STRIPES = 50  # folds alternate this often per standard deviation of the hash, which rounding then seldom changes
_CATEGORY_SIZE = 20  # rows with the same features are a category from this many, and are not held out
_TILE = 48  # rows; products of one fixed shape round alike in any batch
_LINEAR_WEIGHT = 0.02
_SHARPNESSES = (0.01, 0.3, 1.2)  # the first is nearly linear
_RIDGES = (0.01, 0.03, 0.1, 0.3, 1.0, 3.0, 10.0, 50.0)
_SUMMARY_COUNTS = (1, 2, 3, 4, 6, 8, 12, 16, 24, 32)
_MIN_VARIANCE = 0.005  # of a summary, where a rating has 1
_FEWEST_TRIALS = 1000
_MIN_GAIN = 0.005  # share of the squared error that the summaries must remove


@dataclass(frozen=True)
class FeatureMap:
    """A fitted map from f features to k standardised summaries."""

    mean: np.ndarray  # (f,)
    gain: np.ndarray  # (f,) scales the centred features to a mean squared length of 1
    basis: np.ndarray  # (f, d + 1) the principal subspace, then the direction of the hash
    landmarks: np.ndarray  # (m, d + 1) coordinates in that subspace, then the squared length of the whole vector
    sharpness: np.ndarray  # () of the Gaussian kernel
    weights: np.ndarray  # (folds, m, k)
    offset: np.ndarray  # (k,)

    @property
    def n_summaries(self) -> int:
        """The number of summaries, k."""
        return len(self.offset)

    def summarise(self, table: np.ndarray, columns: np.ndarray, n_threads: int | None = None) -> np.ndarray:
        """Return (n, k) summaries of the features in ``table[:, columns]``; NaN for an item that has none."""

        def of_tile(rows: slice) -> np.ndarray:
            features = _take(table, rows, columns)
            points, folds = _embed(_standardise(features, self.mean, self.gain), self.basis)
            kernel = _kernel(points, self.landmarks, float(self.sharpness))
            summaries = np.stack([kernel[i] @ self.weights[folds[i]] for i in range(len(features))]) - self.offset
            return np.where(np.isnan(features).all(axis=1, keepdims=True), np.nan, summaries)

        return np.concatenate(map_tiles(of_tile, row_chunks(len(table), 1, _TILE), n_threads))

    def export(self) -> dict[str, Any]:
        """Return the arrays that `restore` reads."""
        return {field.name: getattr(self, field.name) for field in fields(self)}

    @classmethod
    def restore(cls, state: Mapping[str, Any], f: int) -> "FeatureMap":
        """Rebuild a map from `f` features, or raise ValueError."""
        basis = checked_array(state, "basis", (f, None), np.float64)
        landmarks = checked_array(state, "landmarks", (None, basis.shape[1]), np.float64)
        weights = checked_array(state, "weights", (_N_FOLDS, len(landmarks), None), np.float64)
        sharpness = checked_array(state, "sharpness", (), np.float64)
        if sharpness <= 0 or not landmarks.size:
            raise ValueError("The saved kernel of the features is not valid.")
        mean, gain = (checked_array(state, key, (f,), np.float64) for key in ("mean", "gain"))
        offset = checked_array(state, "offset", weights.shape[2:], np.float64)
        return cls(mean, gain, basis, landmarks, sharpness, weights, offset)


def fit_features(
    table: np.ndarray,
    columns: np.ndarray,
    scaling: Scaling,
    Z: np.ndarray,
    rng: np.random.Generator,
    n_threads: int | None = None,
) -> FeatureMap | None:
    """Learn summaries of the features that help to impute the ratings.

    Parameters
    ----------
    table : ndarray of shape (n, p)
        Holds the features in `columns`, in any units, with NaN for gaps. It is read in chunks.
    columns : ndarray of shape (f,)
        Rising positions.
    scaling : Scaling
        Of the whole table.
    Z : ndarray of shape (n, r)
        Standardised ratings with NaN for gaps.
    rng : numpy.random.Generator
    n_threads : int, optional

    Returns
    -------
    FeatureMap or None
        None if no summary lowers the error on held-out cells.
    """
    described = np.concatenate(
        [~np.isnan(_take(table, rows, columns)).all(axis=1) for rows in row_chunks(len(table), len(columns))]
    )
    rows = rows_by_need(np.isnan(Z) | ~described[:, None])[:_MAX_ROWS]
    if len(rows) < _MIN_ROWS:
        return None
    mean, scale = np.nan_to_num(scaling.mean[columns]), scaling.scale[columns]
    if not scale.any():
        return None
    gain = np.divide(1 / np.sqrt(np.count_nonzero(scale)), scale, out=np.zeros(len(scale)), where=scale > 0)

    def tile(part: slice) -> np.ndarray:
        return _standardise(_take(table, rows[part], columns), mean, gain)

    parts = list(row_chunks(len(rows), 1, _TILE))
    sampled = parts[: max(1, _MAX_BASIS_CELLS // (_TILE * len(columns)))]
    basis = _basis(np.concatenate([tile(part) for part in sampled]), rng)
    embedded = map_tiles(lambda part: _embed(tile(part), basis), parts, n_threads)
    points, folds = (np.concatenate(arrays)[: len(rows)] for arrays in zip(*embedded, strict=True))
    _, same, sizes = np.unique(points[:, [0, -1]], axis=0, return_inverse=True, return_counts=True)
    split = _Split(folds, held_out=sizes[same.ravel()] < _CATEGORY_SIZE)
    landmarks, Z = points[:_N_LANDMARKS], Z[rows]

    candidates = map_tiles(lambda s: _Regression.tuned(points, landmarks, s, Z, split), _SHARPNESSES, n_threads)
    regression = min(candidates, key=lambda candidate: candidate.error)
    weights = regression.weights(Z, split)
    predictions = split.predict(regression.inputs, weights)
    mixing = _components(predictions, Z)
    offset = predictions.mean(axis=0) @ mixing
    k = _useful_count(Z, predictions @ mixing - offset, rng)
    if k == 0:
        return None
    weights = regression.whitening @ (weights @ mixing[:, :k])
    return FeatureMap(mean, gain, basis, landmarks.copy(), np.array(regression.sharpness), weights, offset[:k])


def _take(table: np.ndarray, rows: slice | np.ndarray, columns: np.ndarray) -> np.ndarray:
    adjacent = columns[-1] - columns[0] + 1 == len(columns)
    return table[rows, columns[0] : columns[-1] + 1] if adjacent else table[rows][:, columns]


def _standardise(features: np.ndarray, mean: np.ndarray, gain: np.ndarray) -> np.ndarray:
    """One float32 tile, with zeros for gaps and for the rows that pad it."""
    tile = np.zeros((_TILE, len(mean)), dtype=np.float32)
    tile[: len(features)] = (features - mean) * gain
    np.putmask(tile, np.isnan(tile), 0)
    return tile


def _basis(sample: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """An orthonormal basis of the leading principal subspace, by subspace iteration; then the hash's direction."""
    f = sample.shape[1]
    if f <= _N_COMPONENTS:
        basis = np.eye(f, dtype=np.float32)
    else:
        basis = rng.standard_normal((f, min(_N_COMPONENTS, len(sample))), dtype=np.float32)
        for _ in range(3):
            basis = np.linalg.qr(sample.T @ (sample @ basis))[0]
    direction = rng.standard_normal(f, dtype=np.float32)
    direction *= _STRIPES / max(float(np.std(sample @ direction)), 1e-6)
    return np.column_stack([basis, direction]).astype(np.float64)


def _embed(tile: np.ndarray, basis: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each row as a point, laid out like a landmark, and its fold."""
    points = tile.astype(np.float64) @ basis
    folds = (np.round(points[:, -1]) % _N_FOLDS).astype(np.intp)
    points[:, -1] = np.square(tile).sum(axis=1)
    return points, folds


def _kernel(points: np.ndarray, landmarks: np.ndarray, sharpness: float) -> np.ndarray:
    """Gaussian plus linear. Whole lengths are used, because rows that shaped the subspace keep more in it."""
    products = points[:, :-1] @ landmarks[:, :-1].T
    return np.exp(sharpness * (2 * products - points[:, -1:] - landmarks[:, -1])) + _LINEAR_WEIGHT * products


@dataclass(frozen=True)
class _Split:
    """Each training row's fold, and whether that fold's regression leaves the row out."""

    folds: np.ndarray
    held_out: np.ndarray

    def equations(self, inputs: np.ndarray, targets: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Both sides of each fold's normal equations, from the rows in a mask."""
        parts = [rows & self.held_out & (self.folds == fold) for fold in range(_N_FOLDS)] + [rows & ~self.held_out]
        grams = np.empty((len(parts), inputs.shape[1], inputs.shape[1]))
        for gram, part in zip(grams, parts, strict=True):
            block = inputs[part]
            np.matmul(block.T, block, out=gram)
        moments = np.stack([inputs[part].T @ targets[part] for part in parts])
        return grams.sum(axis=0) - grams[:-1], moments.sum(axis=0) - moments[:-1]

    def predict(self, inputs: np.ndarray, weights: np.ndarray) -> np.ndarray:
        predictions = np.empty((len(inputs), weights.shape[2]))
        for fold in range(_N_FOLDS):
            predictions[self.folds == fold] = inputs[self.folds == fold] @ weights[fold]
        return predictions


def _solve(grams: np.ndarray, moments: np.ndarray, ridge: float) -> np.ndarray:
    penalty = ridge * np.eye(grams.shape[1])
    factors = (cho_factor((gram + penalty).T, overwrite_a=True, check_finite=False) for gram in grams)
    return np.stack([cho_solve(f, moment, check_finite=False) for f, moment in zip(factors, moments, strict=True)])


@dataclass(frozen=True)
class _Regression:
    """Kernel ridge regression in its primal (Nyström) form, whose cost is linear in the rows."""

    sharpness: float
    whitening: np.ndarray  # (m, rank)
    inputs: np.ndarray  # (n, rank)
    ridge: float
    error: float

    @classmethod
    def tuned(
        cls, points: np.ndarray, landmarks: np.ndarray, sharpness: float, Z: np.ndarray, split: _Split
    ) -> "_Regression":
        """Choose the ridge by cross-validation, with zeros in the gaps so that all ratings share one system."""
        values, vectors = np.linalg.eigh(_kernel(landmarks, landmarks, sharpness))
        kept = np.flatnonzero(values > 1e-7 * values[-1])[-_KERNEL_RANK:]
        whitening = vectors[:, kept] / np.sqrt(values[kept])
        parts = row_chunks(len(points), 1, _N_LANDMARKS)
        inputs = np.concatenate([_kernel(points[part], landmarks, sharpness) @ whitening for part in parts])
        targets = np.nan_to_num(Z)
        equations = split.equations(inputs, targets, np.ones(len(Z), dtype=bool))
        errors = [np.mean((split.predict(inputs, _solve(*equations, ridge)) - targets) ** 2) for ridge in _RIDGES]
        # Zeros lower the ratio of signal to noise by the share that is observed.
        ridge = _RIDGES[np.argmin(errors)] * np.mean(~np.isnan(Z))
        return cls(sharpness, whitening, inputs, float(ridge), float(min(errors)))

    def weights(self, Z: np.ndarray, split: _Split) -> np.ndarray:
        """(folds, rank, r) weights, each rating's from the rows that have it."""
        weights, gaps = np.empty((_N_FOLDS, self.inputs.shape[1], Z.shape[1])), np.isnan(Z)
        first, groups = pattern_ids(gaps.T)
        for group, j in enumerate(first):
            equations = split.equations(self.inputs, Z[:, groups == group], ~gaps[:, j])
            weights[:, :, groups == group] = _solve(*equations, self.ridge)
        return weights


def _components(predictions: np.ndarray, Z: np.ndarray) -> np.ndarray:
    """The (r, k) map from predictions to their whitened leading components, each first scaled by its skill."""
    centred = predictions - predictions.mean(axis=0)
    seen = np.where(np.isnan(Z), 0.0, centred)
    slopes = np.clip((seen * np.nan_to_num(Z)).sum(axis=0) / np.maximum((seen**2).sum(axis=0), 1e-12), 0, 2)
    _, singular, axes = np.linalg.svd(centred * slopes / np.sqrt(len(Z)), full_matrices=False)
    k = min(np.count_nonzero(singular**2 > _MIN_VARIANCE), _SUMMARY_COUNTS[-1])
    return slopes[:, None] * axes[:k].T / singular[:k]


def _useful_count(Z: np.ndarray, summaries: np.ndarray, rng: np.random.Generator) -> int:
    """How many leading summaries best restore hidden ratings, in rows that the model was not fitted to."""
    r, available = Z.shape[1], summaries.shape[1]
    if available == 0:
        return 0
    counts = [0, *(k for k in _SUMMARY_COUNTS if k < available), available]
    joint, fifths = np.hstack([Z, summaries]), np.arange(len(Z)) % 5
    rows = np.tile(np.arange(len(Z)), max(1, _FEWEST_TRIALS // len(Z)))  # a small table's get several masks each
    hidden = (rng.random((len(rows), r)) < 0.4) & ~np.isnan(Z[rows])
    shown = np.hstack([np.where(hidden, np.nan, Z[rows]), summaries[rows]])
    errors = np.zeros((len(counts), len(Z)))
    for fifth in range(5):
        test = fifths[rows] == fifth
        normal = fit_normal(joint[fifths != fifth])
        for i, k in enumerate(counts):
            means = normal.leading(r + k).conditional(shown[test, : r + k])[0][:, :r]
            np.add.at(errors[i], rows[test], np.where(hidden[test], (means - Z[rows[test]]) ** 2, 0).sum(axis=1))
    totals = errors.sum(axis=1)
    best = int(np.argmax(totals <= (1 + _MIN_GAIN) * totals.min()))  # the fewest that are about as good as any
    gains = errors[0] - errors[best]
    clear = gains.mean() > max(_MIN_GAIN * errors[0].mean(), 2 * gains.std() / np.sqrt(len(gains)))
    return counts[best] if clear else 0
