"""Every estimator, small, with simulated data to fit it on and one array for all that it answers."""

import inspect
from functools import cache

import numpy as np
import pytest
from fixtures.cases import CALLS, CASES, numbers, simulate

import percepfuse as pf

SCANT_DATA = pytest.mark.filterwarnings(
    "ignore::percepfuse.imputation.ensemble.BaselineWarning", "ignore::percepfuse.exceptions.SparseDataWarning"
)
NAMES = list(CASES)
TRANSFORMERS = [name for name in NAMES if hasattr(getattr(pf, name), "transform")]
WITH_CALLBACK = [name for name in NAMES if "callback" in inspect.signature(getattr(pf, name).fit).parameters]


@cache
def _data():
    return simulate()


def data(name, times=1):
    """What the estimator is fitted on, repeated."""
    given = _data()[CASES[name].data]
    if isinstance(given, tuple):
        return tuple(each[np.tile(np.arange(len(each)), times)] for each in given)
    return given[np.tile(np.arange(len(given)), times)]


def new(name, **settings):
    """An unfitted estimator with a seed, and those of the `settings` that it has."""
    model = CASES[name].make()
    known = model.get_params()
    return model.set_params(**{key: value for key, value in ({"random_state": 0} | settings).items() if key in known})


def fit(model, X, **options):
    return model.fit(*(X if isinstance(X, tuple) else [X]), **options)


@cache
def fitted(name):
    """Shared between tests, so not to be changed."""
    return fit(new(name), data(name))


def answers(model, X):
    case = CASES[type(model).__name__]
    results = (CALLS[call](model, X) for call in case.answers or case.others)
    return np.concatenate([np.ravel(numbers(result)) for result in results])


@cache
def large_data(name):
    """Enough for most kernels to take two threads."""
    if CASES[name].data != "regions":
        return data(name, times=5)
    rng = np.random.default_rng(0)
    return pf.Regions.from_images(rng.integers(3000, size=(50, 1000)), rng.random((50, 1000, 2)), (1, 1))
