"""Sparse coding, dictionary learning and the paired dictionary, on simulated signals and images."""

import numpy as np

import percepfuse as pf

from . import THREADS
from .features import simulated_images


def unit_rows(n: int, size: int, dtype: str = "float32", seed: int = 0) -> np.ndarray:
    rows = np.random.default_rng(seed).standard_normal((n, size)).astype(dtype)
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)


class Coding:
    """Signals of 775 features, and 1,024 atoms."""

    params = ([1, 20, 2000], ["float32", "float64"], THREADS)
    param_names = ("signals", "type", "threads")

    def setup(self, signals: int, dtype: str, threads: int) -> None:
        self.X, self.atoms = unit_rows(signals, 775, dtype), unit_rows(1024, 775, dtype, seed=1)

    def time_omp(self, signals: int, dtype: str, threads: int) -> None:
        pf.omp(self.X, self.atoms, 20, n_threads=threads)

    def time_positive_lasso(self, signals: int, dtype: str, threads: int) -> None:
        pf.lasso(self.X, self.atoms, 0.06, positive=True, n_threads=threads)


class HugeDictionary:
    """50 signals of 64 features, and 100,000 atoms."""

    def setup(self) -> None:
        self.X, self.atoms = unit_rows(50, 64), unit_rows(100_000, 64, seed=1)

    def time_omp(self) -> None:
        pf.omp(self.X, self.atoms, 10)

    def peakmem_omp(self) -> None:
        pf.omp(self.X, self.atoms, 10)


class Learning:
    """Ten batches of 512 signals or patches."""

    params = THREADS
    param_names = ("threads",)

    def setup(self, threads: int) -> None:
        self.X, self.images = unit_rows(5000, 256), simulated_images(50, 64, 64)
        self.paired = pf.PairedDictionary(n_iter=10, random_state=0, n_threads=threads).fit(self.images)
        self.features = self.paired.transform(self.images)

    def time_learn_dictionary(self, threads: int) -> None:
        pf.learn_dictionary(self.X, 512, penalty=0.1, n_iter=10, random_state=0, n_threads=threads)

    def time_fit_paired(self, threads: int) -> None:
        self.paired.fit(self.images)

    def time_invert(self, threads: int) -> None:
        self.paired.inverse_transform(self.features)
