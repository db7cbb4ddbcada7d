"""Saving and loading fitted estimators, as a zip of JSON and NumPy arrays."""

from __future__ import annotations

import io
import json
import os
import tokenize
import zipfile
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator

import percepfuse

from ..features.regions import Regions
from .encoding import decode, encode
from .output import replacing

FORMAT_VERSION = 1
_FORMAT = "percepfuse model"
_MANIFEST = "model.json"
_DAMAGE = (zipfile.BadZipFile, tokenize.TokenError, EOFError, OSError, RuntimeError, ArithmeticError)
_MISFIT = (ValueError, LookupError, TypeError, AttributeError)


def save(model: BaseEstimator | Regions, path: str | os.PathLike[str]) -> None:
    """Save a fitted estimator of this library, or `Regions`, in one file, without pickle.

    The file appears whole or not at all, and the same model always gives the same bytes.

    Parameters
    ----------
    model : estimator or Regions
        A fitted estimator, such as an `RBM` or a `FusionImputer`.
    path : str or path-like
        The file to write or replace.

    Raises
    ------
    NotFittedError
        If the estimator has not been fitted.
    TypeError
        If it is not one of this library's, or holds a value that the format cannot store.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> import percepfuse as pf
    >>> model = pf.LinearImputer().fit(np.random.default_rng(0).normal(size=(50, 3)))
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     pf.save(model, pathlib.Path(folder, "model.zip"))
    ...     pf.load(pathlib.Path(folder, "model.zip")).n_features_in_
    3
    """
    if not isinstance(model, BaseEstimator | Regions):
        raise TypeError(f"save takes an estimator and then a path, but was given a {type(model).__name__} first.")
    arrays: list[np.ndarray] = []
    manifest = {
        "format": _FORMAT,
        "version": FORMAT_VERSION,
        "written_by": percepfuse.__version__,
        "model": encode(model, arrays),
    }
    try:
        decode(manifest["model"], arrays)
    except ValueError as error:
        raise ValueError(f"This model would not load again; were its parameters changed after fit? {error}") from None
    with replacing(path) as file, zipfile.ZipFile(file, "w") as archive:
        archive.writestr(zipfile.ZipInfo(_MANIFEST), json.dumps(manifest, allow_nan=False))
        for number, array in enumerate(arrays):
            with archive.open(zipfile.ZipInfo(f"{number}.npy"), "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, allow_pickle=False)


def load(path: str | os.PathLike[str]) -> Any:
    """Load an estimator that `save` wrote. Nothing in the file is run as code.

    Parameters
    ----------
    path : str or path-like

    Returns
    -------
    estimator or Regions

    Raises
    ------
    ValueError
        If the file is truncated, altered, not a model, or in a newer format.

    Examples
    --------
    See `save`.
    """
    path = Path(path)
    with path.open("rb") as file:
        try:
            with zipfile.ZipFile(file) as archive:
                if any(member.compress_type != zipfile.ZIP_STORED for member in archive.infolist()):
                    raise ValueError("it has been repacked")
                manifest = json.loads(archive.read(_MANIFEST))
                if manifest["format"] != _FORMAT or manifest["version"] < 1:
                    raise ValueError("unknown format")
                if manifest["version"] <= FORMAT_VERSION:
                    return _read_model(archive, manifest["model"])
        except _DAMAGE + _MISFIT as error:
            cause = f"{error} is missing" if type(error) is KeyError and " " not in str(error) else error
            raise ValueError(f"{path.name} is damaged, or is not a percepfuse model ({cause}).") from error
    raise ValueError(
        f"{path.name} is in model format {manifest['version']}, but percepfuse {percepfuse.__version__} reads "
        f"up to format {FORMAT_VERSION}. Upgrade percepfuse."
    )


def _read_model(archive: zipfile.ZipFile, tree: Any) -> BaseEstimator | Regions:
    # Reading a member to its end checks its CRC, so every byte is vouched for before an estimator sees any.
    arrays = [
        np.lib.format.read_array(io.BytesIO(archive.read(f"{number}.npy")), allow_pickle=False)
        for number in range(len(archive.namelist()) - 1)
    ]
    model = decode(tree, arrays)
    if not isinstance(model, BaseEstimator | Regions):
        raise ValueError("it holds no estimator")
    return model
