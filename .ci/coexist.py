"""Checks that a wheel's own OpenMP runtime works beside those of the packages named, imported in that order."""

import sys
from importlib import import_module

import numpy as np
from threadpoolctl import threadpool_info, threadpool_limits

modules = {name: import_module(name) for name in sys.argv[1:]}

from sklearn.cluster import KMeans  # noqa: E402

from percepfuse import RBM, _kernels  # noqa: E402

X = np.random.default_rng(0).normal(size=(512, 600)).astype(np.float32)
results = []
for n_threads in (2, 1, 2):
    KMeans(2, n_init=1, max_iter=2).fit(X)
    if torch := modules.get("torch"):
        assert (torch.ones(1 << 20) + 1).sum() == 1 << 21
    results.append(RBM(256, literal=True, n_epochs=2, n_threads=n_threads, random_state=0).fit_transform(X))
assert all(np.array_equal(results[0], result) for result in results)

runtimes = [pool["filepath"] for pool in threadpool_info() if pool["user_api"] == "openmp"]
for limit in (1, 3):
    with threadpool_limits(limit, "openmp"):
        assert _kernels._core.max_threads() == limit, "threadpoolctl does not reach the kernels' OpenMP"
print(f"After {', '.join(modules)}:", *runtimes, sep="\n    ")
