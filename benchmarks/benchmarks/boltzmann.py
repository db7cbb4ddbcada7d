"""Time and peak memory of the 5,602-column machines by thread count, and the error of the default one."""

import numpy as np

import percepfuse as pf

from . import THREADS
from .simulated import as_two_studies, factor_table

N_COLUMNS = 5602
N_RATINGS = 26
BATCH = 128


class _Large:
    params = THREADS
    param_names = ("threads",)
    rounds = 1
    repeat = (3, 10, 2.0)
    timeout = 300


class RbmTraining(_Large):
    """PCD-1 for 5,602 × 1,024: one batch, and an epoch of 2,048 rows."""

    def setup(self, threads: int) -> None:
        self.X = factor_table(16 * BATCH, N_COLUMNS)
        self.machine = self.build(threads).partial_fit(self.X[: 2 * BATCH])

    def build(self, threads: int) -> pf.RBM | pf.DBM:
        return pf.RBM(1024, literal=True, batch_size=BATCH, random_state=0, n_threads=threads)

    def time_step(self, threads: int) -> None:
        self.machine.partial_fit(self.X[:BATCH])

    def time_epoch(self, threads: int) -> None:
        self.machine.partial_fit(self.X)

    def peakmem_step(self, threads: int) -> None:
        self.time_step(threads)

    def peakmem_epoch(self, threads: int) -> None:
        self.time_epoch(threads)


class DbmTraining(RbmTraining):
    """Joint training of 5602–1024–1024, with gaps in every row."""

    def build(self, threads: int) -> pf.DBM:
        as_two_studies(self.X)
        return pf.DBM((1024, 1024), literal=True, batch_size=BATCH, random_state=0, n_threads=threads)


class DbmInference(_Large):
    """5602–1024–1024 on 2,048 rows that each lack 9 ratings."""

    def setup_cache(self) -> str:
        X = factor_table(4 * BATCH, N_COLUMNS)
        pf.save(pf.DBM((1024, 1024), literal=True, n_epochs=5, random_state=0).fit(X), "dbm.percepfuse")
        return "dbm.percepfuse"

    def setup(self, path: str, threads: int) -> None:
        self.X = as_two_studies(factor_table(2048, N_COLUMNS))
        self.machine = pf.load(path).set_params(n_threads=threads)
        self.machine.draw(self.X[:1], 1, n_sweeps=1)  # builds the look-up tables

    def time_100_sweeps(self, path: str, threads: int) -> None:
        self.machine.draw(self.X, 1, n_sweeps=100)

    def time_imputation(self, path: str, threads: int) -> None:
        self.machine.impute(self.X)

    def peakmem_100_sweeps(self, path: str, threads: int) -> None:
        self.time_100_sweeps(path, threads)

    def peakmem_imputation(self, path: str, threads: int) -> None:
        self.time_imputation(path, threads)


class DefaultDbm(_Large):
    """5602–1024–1024 as `fuse` runs it, on 1,024 rows of 26 ratings and 5,576 features. Each row lacks 9 ratings."""

    repeat = (1, 3, 20.0)

    def setup_cache(self) -> str:
        self.make_tables()
        pf.save(self.build(None).fit(self.X), "default-dbm.percepfuse")
        return "default-dbm.percepfuse"

    def setup(self, path: str, threads: int) -> None:
        self.make_tables()
        self.machine = pf.load(path).set_params(n_threads=threads)

    def make_tables(self) -> None:
        self.truth = factor_table(8 * BATCH, N_COLUMNS)
        self.X = as_two_studies(self.truth.copy())

    def build(self, threads: int | None) -> pf.DBM:
        return pf.DBM((1024, 1024), feature_columns=slice(N_RATINGS, None), random_state=0, n_threads=threads)

    def time_fit(self, path: str, threads: int) -> None:
        self.build(threads).fit(self.X)

    def time_imputation(self, path: str, threads: int) -> None:
        self.machine.impute(self.X, return_std=True)

    def track_error(self, path: str, threads: int) -> float:
        errors = (self.machine.impute(self.X) - self.truth) / self.truth.std(axis=0)
        return float(np.sqrt(np.mean(errors[np.isnan(self.X)] ** 2)))

    track_error.unit = "RMSE in SDs"


class SmallRbm:
    """26 × 64, which lives in one core's cache."""

    def setup(self) -> None:
        self.X = factor_table(4096, 26, 5).astype(np.float64)

    def time_fit(self) -> None:
        pf.RBM(64, literal=True, batch_size=32, n_epochs=50, random_state=0).fit(self.X)
