"""Preparing the imputer that a user passes."""

from typing import Any

from sklearn.base import clone

from .imputer import FusionImputer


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
