"""Preparing and fitting the imputer that a user passes."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from sklearn.base import clone
from sklearn.utils.validation import has_fit_parameter

from .._messages import warn
from .._progress import Callback, Monitor
from ..exceptions import WeakResultWarning
from ..imputation.ensemble import FusionImputer
from ..imputation.linear import LinearImputer


def unfitted(imputer: Any, seed: int, *, verbose: bool = False, **settings: Any) -> Any:
    """A clone of `imputer`, or the default one, with a seed if it had none and with those `settings` that it takes."""
    if imputer is None:
        imputer = FusionImputer(verbose=verbose)
    if isinstance(imputer, type) or not all(hasattr(imputer, name) for name in ("get_params", "fit", "impute", "draw")):
        raise TypeError(f"imputer must be an estimator with fit, impute and draw, such as DBM(), not {imputer!r}.")
    parameters = imputer.get_params(deep=False)
    if parameters.get("random_state") is None:
        settings["random_state"] = seed
    return clone(imputer).set_params(**{name: value for name, value in settings.items() if name in parameters})


class Trainer:
    """The two fits of a fusion, with the imputer seeded and told the columns' roles and kinds."""

    def __init__(
        self,
        imputer: Any,
        n_columns: int,
        n_ratings: int,
        kinds: Mapping[Any, str],
        seed: int,
        verbose: bool,
        callback: Callback | None,
    ) -> None:
        self._monitor, self._has_callback = Monitor(callback=callback), callback is not None
        features = getattr(imputer, "feature_columns", None)
        if n_columns > n_ratings:
            if features is not None:
                raise ValueError("Give features either to fuse or as the imputer's feature_columns, not both.")
            features = slice(n_ratings, None)
        self._model = unfitted(imputer, seed, verbose=verbose, feature_columns=features, column_types=kinds or None)
        n_threads = getattr(self._model, "n_threads", None)
        self._baseline = LinearImputer(
            feature_columns=features, column_types=kinds, random_state=seed, n_threads=n_threads
        )

    def for_check(self, table: Any) -> tuple[Any, Any]:
        """Return the imputer and the linear baseline, fitted to some of the rows."""
        model = self._fitted(table, "Check: ")
        if type(model) is LinearImputer:
            return model, model
        return model, model.baseline_ if type(model) is FusionImputer else self._baseline.fit(table)

    def final(self, table: Any) -> Any:
        """Return the imputer, fitted to all the rows."""
        model = self._fitted(table, "")
        if self._monitor.stopped:
            warn(
                "The callback cut the training short, so the imputer may err more than its held-out scores say.",
                WeakResultWarning,
            )
        return model

    def _fitted(self, table: Any, prefix: str) -> Any:
        model = clone(self._model)
        if not self._has_callback or not has_fit_parameter(model, "callback"):
            return model.fit(table)
        return model.fit(table, callback=lambda done: self._monitor.report(replace(done, stage=prefix + done.stage)))
