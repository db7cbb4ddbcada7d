"""The table handling that every imputer shares, around a small core that each one supplies."""

import warnings
from abc import ABCMeta, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from numbers import Integral
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.exceptions import NotFittedError

from .._kernels import thread_count
from .._validation import (
    Scaling,
    SparseDataWarning,
    check_count,
    check_table,
    checked_array,
    column_label,
    export_columns,
    generator,
    like_input,
    restore_columns,
    row_chunks,
    text_columns,
)
from .._kernels.blas import serial_blas
from .features import FeatureMap, fit_features
from .ratings import Ratings

_MAX_RATINGS = 1000
_CHUNK_CELLS = 1 << 19
_BALANCING_ROWS = 4096
_FEW_VALUES = 2
_NAMED_IN_A_WARNING = 10


class BaseImputer(OneToOneFeatureMixin, TransformerMixin, BaseEstimator, metaclass=ABCMeta):
    """An imputer of rating tables, less its model.

    A subclass has at least the parameters below, and writes the five methods that end in ``_core``. They run with
    BLAS on one thread, and see only a float64 matrix Z with NaN for gaps, which they must not change. Its columns
    have zero mean and unit variance: first the ratings in `modelled_columns_`, then `n_summaries_` summaries of
    the features. The summaries have no gaps, except in an item with no feature at all.
    """

    feature_columns: Any
    column_types: Mapping[str | int, str] | None
    random_state: Any
    n_threads: int | None
    _feature_map: FeatureMap | None
    _ratings: Ratings

    @abstractmethod
    def _fit_core(self, Z: np.ndarray, rng: np.random.Generator) -> None:
        """Fit the model. Every column varies, but a row may be empty."""

    @abstractmethod
    def _conditional_core(self, Z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return means and standard deviations shaped like `Z`, each row's a function of that row alone.

        Only their values in the gaps are used, and those must be finite.
        """

    @abstractmethod
    def _draw_core(self, Z: np.ndarray, n_draws: int, rng: np.random.Generator) -> Iterator[np.ndarray]:
        """Yield `n_draws` completions of `Z`, with about the means and spread of `_conditional_core`.

        `Z` holds all the incomplete rows at once, so that one draw can use one set of parameters throughout.
        """

    @abstractmethod
    def _export_core(self) -> dict[str, Any]:
        """Return the fitted model as arrays, JSON scalars, and dicts and lists of these."""

    @abstractmethod
    def _restore_core(self, state: Mapping[str, Any], q: int) -> None:
        """Take back what `_export_core` gave, for a Z of `q` columns; raise ValueError if it does not fit."""

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn from the observed cells of a table.

        Parameters
        ----------
        X : array-like, pandas or Polars frame of shape (n, p)
            NaN marks a gap. A frame's columns of text are left out of the model.
        y : ignored

        Returns
        -------
        self
        """
        self.__dict__.pop("column_types_", None)  # a failed fit must not leave parts of two models
        thread_count(self.n_threads, useful=1)  # refuses a bad value before the work starts
        rng = generator(self.random_state)
        self._text = np.array(text_columns(X), dtype=np.int64)
        table = check_table(self, X, reset=True, skip=self._text.tolist())
        self._assign_roles(np.setdiff1d(self._positions(self.feature_columns, "feature_columns"), self._text))
        with serial_blas():
            Z = self._fit_ratings(table)
            self._feature_map = None
            self._feature_means, self._feature_sds = np.empty((2, 0))
            if len(self._features):
                self._fit_features(table, Z, rng)
                Z = self._with_summaries(Z, table)
            self._warn_of_columns()
            self.empty_rows_ = np.flatnonzero(np.isnan(Z).all(axis=1) & (Z.shape[1] > 0))
            if Z.shape[1]:
                self._fit_core(Z, rng)
            if self._ratings.shapes:
                sample = np.linspace(0, len(Z) - 1, min(len(Z), _BALANCING_ROWS)).round().astype(np.intp)
                self._ratings = self._ratings.balanced(*self._conditional(Z[sample]))
        self._describe()
        return self

    def transform(self, X: Any) -> Any:
        """Return `X` with each gap filled by its expected value; the same as `impute`."""
        return self.impute(X)

    def impute(self, X: Any, return_std: bool = False) -> Any:
        """Fill each gap with its expected value, given the rest of its row.

        Statistics of a table filled with means are biased (correlations are inflated): use `draw` for those.

        Parameters
        ----------
        X : array-like, pandas or Polars frame of shape (n, p)
        return_std : bool
            Also return each cell's standard deviation, which is 0 where it was observed.

        Returns
        -------
        means or (means, sds)
            Of the shape, type and precision of `X`. A gap in a feature gets that feature's mean.
        """
        table = self._checked(X)
        filled = self._with_feature_means(table)
        spread = np.zeros_like(filled) if return_std else None
        empty = []
        with serial_blas():
            for rows in row_chunks(len(table), len(self._rated), _CHUNK_CELLS):
                ratings, Z = self._inputs(table[rows])
                means, sds = self._conditional(Z)
                empty.append(np.isnan(Z).all(axis=1) & (Z.shape[1] > 0))
                filled[rows, self._rated] = self._ratings.means(ratings, means, sds)
                if spread is not None:
                    spread[rows, self._rated] = np.where(np.isnan(ratings), self._ratings.sds(ratings, means, sds), 0)
        _warn_of_rows(np.flatnonzero(np.concatenate(empty)))
        if spread is None:
            return like_input(X, filled, self._text.tolist())
        for rows in row_chunks(len(table), len(self._features)):
            spread[rows, self._features] = np.where(np.isnan(table[rows, self._features]), self._feature_sds, 0)
        return like_input(X, filled, self._text.tolist()), like_input(X, spread, self._text.tolist())

    def draw(self, X: Any, n_draws: int, *, random_state: Any = None) -> np.ndarray:
        """Draw completed tables, for multiple imputation.

        Parameters
        ----------
        X : array-like, pandas or Polars frame of shape (n, p)
        n_draws : int
        random_state : int, numpy.random.Generator or None
            By default the imputer's own.

        Returns
        -------
        ndarray of shape (n_draws, n, p)
            Ratings stay on their scales, and Likert and binary ones on their levels. Columns of text are NaN, and a
            gap in a feature gets that feature's mean.
        """
        table = self._checked(X)
        check_count(n_draws, "n_draws")
        rng = generator(self.random_state if random_state is None else random_state)
        result = np.repeat(self._with_feature_means(table)[None], n_draws, axis=0)
        with serial_blas():
            ratings, Z = self._inputs(table)
            rows = np.flatnonzero(np.isnan(ratings).any(axis=1))
            ratings, Z, r = ratings[rows], Z[rows], len(self.modelled_columns_)
            _warn_of_rows(rows[np.isnan(Z).all(axis=1) & (r > 0)])
            cores = self._draw_core(Z, n_draws, rng) if Z.size else iter([Z] * n_draws)
            draws = self._ratings.draws(ratings, *self._conditional(Z), (core[:, :r] for core in cores))
            for completed, drawn in zip(result, draws, strict=True):
                completed[np.ix_(rows, self._rated)] = drawn
        return result

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "column_types_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def _export(self) -> dict[str, Any]:
        self._require_fit()
        return export_columns(self) | {
            "text": self._text,
            "features": self._features,
            "feature_means": self._feature_means,
            "feature_sds": self._feature_sds,
            "feature_map": None if self._feature_map is None else self._feature_map.export(),
            "ratings": self._ratings.export(),
            "empty_rows": self.empty_rows_.astype(np.int64),
            "core": self._export_core() if len(self.modelled_columns_) else None,
        }

    def _restore(self, state: Mapping[str, Any]) -> None:
        restore_columns(self, state)
        self._text, features = (checked_array(state, key, (None,), np.int64) for key in ("text", "features"))
        others = np.concatenate([self._text, features])
        in_range = ((others >= 0) & (others < self.n_features_in_)).all()
        if not in_range or len(np.unique(others)) < len(others) or (np.diff(features) < 0).any():
            raise ValueError("The saved roles of the columns are not valid.")
        self._ratings = Ratings.restore(state.get("ratings", {}), self.n_features_in_ - len(others))
        self._assign_roles(features)
        self._feature_means = checked_array(state, "feature_means", features.shape, np.float64, allow_nan=True)
        self._feature_sds = checked_array(state, "feature_sds", features.shape, np.float64, allow_nan=True)
        saved_map = state.get("feature_map")
        self._feature_map = None if saved_map is None else FeatureMap.restore(saved_map, len(features))
        self.empty_rows_ = checked_array(state, "empty_rows", (None,), np.int64)
        if r := len(self._ratings.modelled):
            self._restore_core(state.get("core", {}), r + self.n_summaries_)
        self._describe()

    @property
    def n_summaries_(self) -> int:
        """How many columns the features were condensed into; 0 if they did not help."""
        return 0 if self._feature_map is None else self._feature_map.n_summaries

    @property
    def modelled_columns_(self) -> np.ndarray:
        """The positions of the ratings that the model sees: all but the constant, the empty and the copies."""
        return self._rated[self._ratings.modelled]

    def _require_fit(self) -> None:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet: call fit first.")

    def _checked(self, X: Any) -> np.ndarray:
        self._require_fit()
        return check_table(self, X, reset=False, skip=self._text.tolist())

    def _positions(self, selection: Any, parameter: str) -> np.ndarray:
        """The positions of columns given as a slice, indices, a mask or names."""
        positions = np.arange(self.n_features_in_)
        if selection is None:
            return positions[:0]
        names = {name: j for j, name in enumerate(getattr(self, "feature_names_in_", ()))}
        try:
            if isinstance(selection, slice):
                start = names[selection.start] if isinstance(selection.start, str) else selection.start
                stop = names[selection.stop] + 1 if isinstance(selection.stop, str) else selection.stop
                return positions[start : stop : selection.step]
            items: Any = [selection] if isinstance(selection, str | Integral) else selection
            return positions[[names[item] if isinstance(item, str) else item for item in items]]
        except KeyError as error:
            raise ValueError(f"{parameter} names {error}, which is not a column of the table.") from None
        except (IndexError, TypeError) as error:
            raise ValueError(f"{parameter} does not fit a table of {len(positions)} columns: {error}") from None

    def _assign_roles(self, features: np.ndarray) -> None:
        self._features = features.astype(np.int64)
        self._rated = np.setdiff1d(np.arange(self.n_features_in_), np.concatenate([features, self._text]))
        if not len(self._rated):
            raise ValueError("The table has no column of ratings: every column is text or a feature.")
        if len(self._rated) > _MAX_RATINGS:
            raise ValueError(
                f"The table has {len(self._rated):,} columns of ratings, and the limit is {_MAX_RATINGS:,}. "
                "If most describe the items, name those as feature_columns (or pass them to fuse as features)."
            )

    def _fit_ratings(self, table: np.ndarray) -> np.ndarray:
        if not isinstance(self.column_types, Mapping | None):
            raise ValueError("column_types must map column names or positions to kinds.")
        types, declared = self.column_types or {}, {}
        for j, kind in zip(self._positions(list(types), "column_types"), types.values(), strict=True):
            if j not in self._rated:
                raise ValueError(f"column_types names {column_label(self, j)}, which is not a rating.")
            declared[int(np.searchsorted(self._rated, j))] = kind
        ratings = table[:, self._rated].astype(np.float64, copy=False)
        self._ratings = Ratings.of(ratings, declared, [column_label(self, j) for j in self._rated])
        return self._ratings.standardise(ratings)

    def _fit_features(self, table: np.ndarray, Z: np.ndarray, rng: np.random.Generator) -> None:
        scaling = Scaling.of(table)
        self._feature_means = scaling.mean[self._features]
        self._feature_sds = np.where(scaling.count > 0, scaling.scale, np.nan)[self._features]
        self._feature_map = fit_features(table, self._features, scaling, Z, rng, self.n_threads)

    def _describe(self) -> None:
        keys = list(getattr(self, "feature_names_in_", range(self.n_features_in_)))
        self.text_columns_ = [keys[j] for j in self._text]
        self.twin_columns_ = {keys[self._rated[t.copy]]: keys[self._rated[t.source]] for t in self._ratings.twins}
        self.column_types_ = {keys[j]: kind for j, kind in zip(self._rated, self._ratings.kinds, strict=True)}

    def _inputs(self, table: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The rating columns in the user's units, and Z."""
        ratings = table[:, self._rated].astype(np.float64, copy=False)
        return ratings, self._with_summaries(self._ratings.standardise(ratings), table)

    def _with_summaries(self, Z: np.ndarray, table: np.ndarray) -> np.ndarray:
        if self._feature_map is None:
            return Z
        return np.hstack([Z, self._feature_map.summarise(table, self._features, self.n_threads)])

    def _with_feature_means(self, table: np.ndarray) -> np.ndarray:
        filled = np.array(table, order="C")
        if len(self._features):
            means = np.full(filled.shape[1], np.nan, dtype=filled.dtype)
            means[self._features] = self._feature_means
            for rows in row_chunks(*filled.shape):
                np.copyto(filled[rows], means, where=np.isnan(filled[rows]))
        return filled

    def _conditional(self, Z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The modelled ratings' means and sds; the core is asked only about rows that lack one."""
        r = len(self._ratings.modelled)
        means, sds, gaps = Z[:, :r].copy(), np.zeros((len(Z), r)), np.isnan(Z[:, :r])
        incomplete = np.flatnonzero(gaps.any(axis=1))
        for part in row_chunks(len(incomplete), Z.shape[1], _CHUNK_CELLS):
            rows = incomplete[part]
            core_means, core_sds = self._conditional_core(Z[rows])
            means[rows] = np.where(gaps[rows], core_means[:, :r], means[rows])
            sds[rows] = np.where(gaps[rows], core_sds[:, :r], 0)
        return means, sds

    def _warn_of_columns(self) -> None:
        counts = self._ratings.scaling.count
        empty = np.union1d(self._rated[counts == 0], self._features[np.isnan(self._feature_means)])
        scarce = self._rated[(counts > 0) & (counts <= _FEW_VALUES)]
        for columns, message in (
            (empty, "There is no value in {}: left empty."),
            (scarce, "There are at most two values in {}: filled, but with little more than a guess."),
        ):
            if len(columns):
                labels = [column_label(self, j) for j in columns]
                warnings.warn(message.format(_listing(labels)), SparseDataWarning, stacklevel=3)


def _warn_of_rows(rows: np.ndarray) -> None:
    if len(rows):
        where = f"{'row' if len(rows) == 1 else 'rows'} {_listing(rows.tolist())} (counting from 0)"
        message = f"Empty {where}: with no value to go on, filled from the columns' distributions alone."
        warnings.warn(message, SparseDataWarning, stacklevel=3)


def _listing(items: Sequence[Any]) -> str:
    shown = ", ".join(map(str, items[:_NAMED_IN_A_WARNING]))
    return shown if len(items) <= _NAMED_IN_A_WARNING else f"{shown} and {len(items) - _NAMED_IN_A_WARNING} more"
