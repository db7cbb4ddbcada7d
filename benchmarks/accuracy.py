"""Imputation error and the coverage of draws on public rating tables, beside scikit-learn's imputers.

Usage: PERCEPFUSE_DATA=DIR python benchmarks/accuracy.py [TABLE ...]. DIR holds ratings/*.csv and faces/ratings.csv,
each with an `id` column.
"""

import os
import sys
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.impute import IterativeImputer, KNNImputer
from sklearn.linear_model import Ridge

import percepfuse as pf

MOST_ROWS = 2000
SEED = 11


def iterated_trees(Z: np.ndarray, seed: int) -> np.ndarray:
    """A small missForest."""
    forest = ExtraTreesRegressor(40, max_features=1 / 3, min_samples_leaf=3, n_jobs=-1, random_state=seed)
    return IterativeImputer(forest, max_iter=4, skip_complete=True, random_state=seed).fit_transform(Z)


IMPUTERS: dict[str, Callable[[np.ndarray, int], np.ndarray]] = {
    "FusionImputer": lambda Z, seed: pf.FusionImputer(random_state=seed).fit_transform(Z),
    "LinearImputer": lambda Z, seed: pf.LinearImputer(random_state=seed).fit_transform(Z),
    "iterated trees": iterated_trees,
    "iterated ridge": lambda Z, seed: IterativeImputer(Ridge(100), skip_complete=True).fit_transform(Z),
    "15 neighbours": lambda Z, seed: KNNImputer(n_neighbors=15).fit_transform(Z),
}
PEERS = list(IMPUTERS)[2:]


def gap_patterns(n: int, p: int, rng: np.random.Generator) -> dict[str, np.ndarray]:
    """Two studies with a third of the columns private to each, and no or 10% of the items shared; or 30% at random."""
    place, owner = rng.permutation(n)[:, None] / n, rng.permutation(p) % 3

    def two_studies(shared: float) -> np.ndarray:
        return ((place < (1 - shared) / 2) & (owner == 1)) | ((place >= (1 + shared) / 2) & (owner == 2))

    return {"disjoint": two_studies(0), "bridged": two_studies(0.1), "scattered": rng.random((n, p)) < 0.3}


def measure(truth: np.ndarray, gaps: np.ndarray, rng: np.random.Generator) -> dict[str, float]:
    """Each imputer's RMSE in standard deviations, and how often the truth lies in the central 90% of the draws."""
    shown = np.where(gaps, np.nan, truth)
    centre, spread = np.nanmean(shown, axis=0), np.nanstd(shown, axis=0)
    Z, truth, scored = (shown - centre) / spread, (truth - centre) / spread, gaps & ~np.isnan(truth)
    found = {}
    for name, impute in IMPUTERS.items():
        filled = np.clip(impute(Z, SEED), np.nanmin(Z, axis=0), np.nanmax(Z, axis=0))
        found[name] = float(np.sqrt(np.mean((filled - truth)[scored] ** 2)))
    differences = pf.FusionImputer(random_state=SEED).fit(Z).draw(Z, 39)[:, scored] - truth[scored]
    ties = np.abs(differences) < 1e-9
    ranks = ((differences < 0) & ~ties).sum(axis=0) + rng.integers(ties.sum(axis=0) + 1)
    return found | {"coverage": float(np.mean((ranks >= 2) & (ranks < 38)))}


def cases() -> Iterator[tuple[tuple[str, str], np.ndarray, np.ndarray, np.random.Generator]]:
    """Yield the names of a table and a pattern, the table, its gaps and its generator, for the tables asked for."""
    data = Path(os.environ["PERCEPFUSE_DATA"])
    paths = {path.stem: path for path in (data / "ratings").glob("*.csv")} | {"faces": data / "faces/ratings.csv"}
    for name in sys.argv[1:] or sorted(paths):
        rng = np.random.default_rng(SEED)
        truth = rng.permutation(pf.read_table(paths[name], id="id").to_numpy())[:MOST_ROWS]
        for pattern, gaps in gap_patterns(*truth.shape, rng).items():
            yield (name, pattern), truth, gaps, rng


def main() -> None:
    warnings.simplefilter("ignore")
    table = pd.DataFrame({case: measure(*arguments) for case, *arguments in cases()}).T
    ratios = table[list(IMPUTERS)].div(table[PEERS].min(axis="columns"), axis="index")
    summary = pd.DataFrame({"geometric mean": np.exp(np.log(ratios).mean()), "worst": ratios.max()})
    print(table.round(3).to_string(), "\nError over that of the best peer in each case", summary.round(3), sep="\n")
    print("\nCoverage", table["coverage"].groupby(level=1).agg(["mean", "min", "max"]).round(3), sep="\n")


if __name__ == "__main__":
    main()
