"""A whole imputation of a real table beside slow peers and quick ones, with each one's error.

It needs PERCEPFUSE_DATA/faces/ratings.csv. R's mice and Amelia take part where they are installed.
"""

import os
import shutil
import subprocess
import tempfile
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path

import numpy as np

from ._case import Case, Job, no_worse

# Each leaves five completed tables in `tables`, as these packages do by default. Their mean is scored.
IN_R = {
    "mice": "tables <- mice::complete(mice::mice(X, printFlag = FALSE, seed = 0), 'all')",
    "Amelia": "tables <- Amelia::amelia(X, p2s = 0, empri = 0.01 * nrow(X))$imputations",
}
R_LOOP = """
X <- as.data.frame(matrix(readBin('{file}', 'double', {cells}), {rows}))
X[is.na(X)] <- NA
requests <- file('stdin', 'r')
while (length(readLines(requests, 1))) {{
    {command}
    writeBin(c(as.matrix(Reduce('+', tables) / length(tables))), '{file}')
    cat('done\\n')
}}
"""


def normal_em(Z: np.ndarray, _seed: int) -> np.ndarray:
    """One normal distribution with a small ridge, fitted in NumPy until no covariance moves by a thousandth."""
    (n, p), gaps, filled = Z.shape, np.isnan(Z), np.nan_to_num(Z)
    patterns, which = np.unique(gaps, axis=0, return_inverse=True)
    groups = [(np.flatnonzero(pattern), np.flatnonzero(which == k)) for k, pattern in enumerate(patterns)]
    mean, covariance, change = np.zeros(p), np.eye(p), 1.0
    while change > 1e-3:
        precision, doubt = np.linalg.inv(covariance), 3 * np.eye(p)
        pulls = np.where(gaps, 0, Z - mean) @ precision
        for columns, rows in groups:
            block = np.linalg.inv(precision[columns[:, None], columns])
            filled[rows[:, None], columns] = mean[columns] - pulls[rows[:, None], columns] @ block
            doubt[columns[:, None], columns] += len(rows) * block
        mean, before = filled.mean(axis=0), covariance
        covariance = ((filled - mean).T @ (filled - mean) + doubt) / (n + 3)
        change = np.abs(covariance - before).max()
    return filled


def in_r(package: str, Z: np.ndarray) -> Callable[[], np.ndarray]:
    """Start R once, so that its start is not timed."""
    folder = tempfile.TemporaryDirectory()
    Z.T.tofile(file := Path(folder.name, "table"))
    script = R_LOOP.format(file=file.as_posix(), cells=Z.size, rows=len(Z), command=IN_R[package])
    file.with_name("loop.R").write_text(script)
    r = subprocess.Popen(
        ["Rscript", file.with_name("loop.R")], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    )

    def impute() -> np.ndarray:
        print(file=r.stdin, flush=True)
        if r.stdout.readline() != "done\n":
            raise RuntimeError(f"R's {package} failed.")
        return np.fromfile(Path(folder.name, "table")).reshape(Z.T.shape).T

    return impute


@cache
def r_packages() -> list[str]:
    listing = ["Rscript", "-e", "cat(.packages(all.available = TRUE))"]
    return subprocess.check_output(listing, text=True).split() if shutil.which("Rscript") else []


def imputation(name: str, pattern: str) -> Job:
    """The faces' ratings, standardised, with gaps as in accuracy.py."""
    import pandas as pd
    from accuracy import IMPUTERS, gap_patterns

    truth = pd.read_csv(Path(os.environ["PERCEPFUSE_DATA"], "faces/ratings.csv"), index_col="id").to_numpy()
    truth = (truth - truth.mean(axis=0)) / truth.std(axis=0)
    gaps = gap_patterns(*truth.shape, np.random.default_rng(0))[pattern]
    Z = np.where(gaps, np.nan, truth)
    impute = in_r(name, Z) if name in IN_R else partial((IMPUTERS | {"normal EM": normal_em})[name], Z, 0)
    return Job(impute, lambda filled: np.sqrt(np.mean((filled - truth)[gaps] ** 2)))


def beside(ours: str, peers: tuple[str, ...], pattern: str) -> Case:
    names = {"percepfuse": ours} | {peer: peer for peer in peers if peer not in IN_R or peer in r_packages()}
    return Case({who: partial(imputation, name, pattern) for who, name in names.items()}, no_worse("RMSE", by=0.02))


# The default imputer stands beside the slow peers, and the linear one beside the quick ones.
_SLOW, _QUICK = ("iterated trees", "mice"), ("normal EM", "iterated ridge", "15 neighbours", "Amelia")
CASES = {
    "imputation": beside("FusionImputer", _SLOW, "bridged"),
    "imputation-scattered": beside("FusionImputer", _SLOW, "scattered"),
    "linear": beside("LinearImputer", _QUICK, "bridged"),
    "linear-scattered": beside("LinearImputer", _QUICK, "scattered"),
}
