"""Sparse coding and dictionary learning beside SPAMS and scikit-learn.

The lasso and dictionary cases need PERCEPFUSE_DATA/inversion/house.
"""

import os
import platform
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from ._case import Case, Job, close, no_worse

BATCH = 512
LEARNING = {  # patch side, atoms, penalty, whether codes are non-negative, iterations
    "dictionary": (28, 1024, 0.08, True, 20),
    "dictionary-small": (8, 256, 0.15, False, 200),
}


def import_spams() -> Any:
    if platform.machine() == "x86_64":
        os.environ["OPENBLAS_CORETYPE"] = "Haswell"  # the best kernels of its own OpenBLAS, which newer CPUs miss
    import spams

    return spams


def as_rows(who: str, codes: Any) -> Any:
    return codes if who == "percepfuse" else codes.T


def objective(X: np.ndarray, codes: Any, atoms: np.ndarray, penalty: float) -> float:
    """What the lasso minimises, for each signal."""
    return (0.5 * np.square(X - codes @ atoms).sum() + penalty * abs(codes).sum()) / len(X)


def pursuit(who: str, n_signals: int, size: int, n_atoms: int, n_nonzero: int, dtype: type, calls: int = 1) -> Job:
    """Simulated signals and atoms."""
    rng = np.random.default_rng(0)
    X, atoms = (rng.standard_normal((n, size)).astype(dtype) for n in (n_signals, n_atoms))
    atoms /= np.linalg.norm(atoms, axis=1, keepdims=True)
    if who == "percepfuse":
        import percepfuse as pf

        once = partial(pf.omp, X, atoms, n_nonzero)
    elif who == "SPAMS":
        # Given L alone, many of its processes skip the pursuit and quickly return codes that are all zero.
        once = partial(import_spams().omp, X.T, atoms.T, L=n_nonzero, eps=0.0, lambda1=0.0)
    else:
        from sklearn.linear_model import orthogonal_mp

        once = partial(orthogonal_mp, atoms.T, X.T, n_nonzero_coefs=n_nonzero, precompute=False)

    def residuals(results: list[Any]) -> float:
        return np.linalg.norm(X - as_rows(who, results[-1]).reshape(n_signals, -1) @ atoms)

    return Job(lambda: [once() for _ in range(calls)], residuals)


def patches(side: int, count: int, held_out: bool = False) -> np.ndarray:
    """Patches of photographs, of mean 0 and norm 1."""
    from PIL import Image

    paths = sorted(Path(os.environ["PERCEPFUSE_DATA"], "inversion/house").glob("*.jpg"))[int(held_out) :: 2]
    images = np.stack([Image.open(path).convert("L").resize((64, 64)) for path in paths]).astype(np.float32)
    windows = np.lib.stride_tricks.sliding_window_view(images, (1, side, side))
    places = np.random.default_rng(0).integers(windows.shape[:3], size=(count, 3))
    X = windows[tuple(places.T)].reshape(count, -1)
    X -= X.mean(axis=1, keepdims=True)
    return X / np.maximum(np.linalg.norm(X, axis=1, keepdims=True), 1)


def positive_lasso(who: str) -> Job:
    """5,000 patches of 28 × 28 pixels, coded by 1,024 others."""
    X, atoms = patches(28, 5000), patches(28, 1024, held_out=True)
    if who == "SPAMS":
        code = partial(import_spams().lasso, X.T, atoms.T, lambda1=0.08, pos=True)
    else:
        from percepfuse import lasso

        code = partial(lasso, X, atoms, 0.08, positive=True)
    return Job(code, lambda codes: objective(X, as_rows(who, codes), atoms, 0.08))


def learning(who: str, side: int, n_atoms: int, penalty: float, positive: bool, n_iter: int) -> Job:
    X = patches(side, 20_000)
    if who == "SPAMS":
        settings = {"K": n_atoms, "lambda1": penalty, "posAlpha": positive, "iter": n_iter, "batchsize": BATCH}
        learn = partial(import_spams().trainDL, X.T, numThreads=os.cpu_count(), verbose=False, **settings)
    else:
        from percepfuse import learn_dictionary

        settings = {"penalty": penalty, "positive": positive, "n_iter": n_iter, "batch_size": BATCH}
        learn = partial(learn_dictionary, X, n_atoms, random_state=0, **settings)

    def held_out_objective(learnt: np.ndarray) -> float:
        from percepfuse import lasso

        unseen, atoms = patches(side, 2000, held_out=True), as_rows(who, learnt)
        return objective(unseen, lasso(unseen, atoms, penalty, positive=positive), atoms, penalty)

    return Job(learn, held_out_objective)


def contenders(job: Callable[..., Job], peers: tuple[str, ...], *settings: Any) -> dict[str, Callable[[], Job]]:
    return {who: partial(job, who, *settings) for who in ("percepfuse", *peers)}


_RESIDUAL = close("the residual", within=0.005)
CASES = {
    "omp": Case(
        contenders(pursuit, ("SPAMS",), 10_000, 775, 1024, 20, np.float32),
        _RESIDUAL,
        # The signals' products with the atoms, half the Gram matrix, and at step t of a pursuit t + 1 rows of it.
        {"float32": (10_000 + 1024 / 2) * 1024 * 775 + 10_000 * 1024 * sum(range(2, 21))},
    ),
    "omp-float64": Case(contenders(pursuit, ("SPAMS",), 10_000, 775, 1024, 20, np.float64), _RESIDUAL),
    "omp-small": Case(contenders(pursuit, ("SPAMS",), 100_000, 64, 256, 8, np.float32), _RESIDUAL),
    "omp-one": Case(contenders(pursuit, ("SPAMS", "scikit-learn"), 1, 775, 1024, 20, np.float32, 50), _RESIDUAL),
    "omp-huge": Case(contenders(pursuit, ("scikit-learn",), 50, 128, 100_000, 10, np.float32), _RESIDUAL),
    "lasso": Case(contenders(positive_lasso, ("SPAMS",)), no_worse("objective", by=0.001)),
} | {
    case: Case(contenders(learning, ("SPAMS",), *settings), no_worse("held-out objective", by=0.01))
    for case, settings in LEARNING.items()
}
