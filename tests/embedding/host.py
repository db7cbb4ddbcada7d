"""A program that embeds the library: ``host.py EARLY LATE`` imports those packages before and after it.

It prints nothing unless something is wrong.
"""

import importlib
import os
import random
import signal
import sys
import time
import warnings
from contextlib import suppress

import numpy as np


def own_work(package):
    """Start the package's own threads, and check its sums."""
    importlib.import_module(package)
    points = np.repeat([[0.0, 0.0], [4.0, 4.0]], 40_000, axis=0)
    if package == "torch":
        torch = sys.modules[package]
        torch.set_num_threads(2)
        assert torch.tensor(points).square().sum().item() == 40_000 * 32
    else:
        from sklearn.cluster import KMeans

        assert KMeans(2, init=points[[0, -1]], n_init=1).fit(points).inertia_ == 0


def host_state():
    from threadpoolctl import threadpool_info

    return {
        "subnormals": (np.float32(1e-38) / np.float32(100)).tobytes(),
        "signal handlers": [signal.getsignal(number) for number in signal.valid_signals()],
        # scikit-learn and joblib set these for Intel's OpenMP.
        "environment": {name: value for name, value in os.environ.items() if not name.startswith("KMP_")},
        "NumPy's seed": repr(np.random.get_state()),  # noqa: NPY002
        "Python's seed": random.getstate(),
        "NumPy's error handling": np.geterr(),
    } | {pool["filepath"]: pool["num_threads"] for pool in threadpool_info()}


def use_every_estimator(random_state):
    """Fit and ask each, with two threads where its data call for them."""
    from embedding.subjects import NAMES, answers, fit, large_data, new

    options = {"n_threads": 2, "random_state": random_state}
    wide = new("RBM", n_hidden=256, literal=True, n_epochs=1, **options).fit_transform(np.eye(600))
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        return [wide, *(answers(fit(new(name, **options), large_data(name)), large_data(name)) for name in NAMES)]


def assert_a_forked_child_gets(expected):
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        child = os.fork()
    if not child:
        signal.alarm(120)  # A child that hangs ends itself.
        os._exit(0 if all(map(np.array_equal, use_every_estimator(0), expected)) else 1)
    assert (status := os.waitpid(child, 0)[1]) == 0, f"the forked child's status is {status}"


def main(early, late):
    own_work(early)
    with suppress(ImportError):  # scikit-learn imports rich where it is installed, and that draws a random number
        importlib.import_module("rich.progress")
    before = host_state()
    results = use_every_estimator(0 if early == "sklearn" else None)
    after = host_state()
    assert not (changed := [name for name in before if after[name] != before[name]]), changed
    if early == "sklearn" and hasattr(os, "fork"):
        assert_a_forked_child_gets(results)

    own_work(late)
    import percepfuse as pf

    assert np.isfinite(pf.RBM(256, literal=True, n_epochs=1, n_threads=2).fit_transform(np.eye(600))).all()
    time.sleep(0.2)
    start = time.process_time()
    time.sleep(0.2)
    assert time.process_time() - start < 0.1, "threads spin while the host is idle"


if __name__ == "__main__":
    main(*sys.argv[1:])
