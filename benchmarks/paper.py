"""The three experiments of Xu, Jiang, Fan and Zhao, on rated faces split into two studies.

    PERCEPFUSE_DATA=FOLDER python benchmarks/paper.py [--experiments ...] [--imputers ...] [--seed 0]

FOLDER/faces holds ratings.csv (an id and 26 ratings) and features.npy (5,576 values for each row).
"""

import argparse
import os
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.stats import ks_2samp

import percepfuse as pf

TARGETS = ("typical", "memorable")
IMPUTERS = {
    "literal": pf.DBM((1024, 1024), literal=True),
    "dbm": pf.DBM((1024, 1024)),
    "default": pf.FusionImputer(),
    "linear": pf.LinearImputer(),
}
EXPERIMENTS = ("structure", "imputation", "classification")
N_SHARED = 8


def two_studies(truth, rng):
    """Each study has half the faces, one target, the shared attributes and half of the rest."""
    shared, rest = np.split(rng.permutation(truth.columns.drop(list(TARGETS))), [N_SHARED])
    parts = zip(TARGETS, np.array_split(rng.permutation(truth.index), 2), np.array_split(rest, 2), strict=True)
    return {f"{target} study": truth.loc[items, [*shared, *own, target]] for target, items, own in parts}


def structure(studies, seed):
    found = pf.perceptual_structure(pd.concat(studies.values()), random_state=seed)
    for unit, row in found.units.iterrows():
        links = found.links.loc[unit].itertuples()
        heaviest = " | ".join(f"{link.Index} {link.weight:+.2f} ({link.stability:.0%})" for link in links)
        print(f"| {unit} | {heaviest} | {row.top_weight:+.2f} |")
    print(f"Mean stability {found.links['stability'].mean():.0%}")


def imputation(fusion, truth):
    """Errors against the ratings that were hidden, in each attribute's SDs."""
    truth, gaps = truth.loc[fusion.table.index, fusion.table.columns], (fusion.origin == "imputed").to_numpy()
    guesses = {"imputer": fusion.table, "column means": fusion.table.mask(gaps).mean()}
    for name, guess in guesses.items():
        print(f"RMSE of the {name}: {np.sqrt(np.mean(((truth - guess) / truth.std()).to_numpy()[gaps] ** 2)):.3f}")

    draws = fusion.draws(20)
    summary = pf.compare_distributions(fusion, draws).summary
    hidden = pd.DataFrame(np.where(gaps, truth, np.nan), columns=truth.columns)
    observed = truth.mask(gaps)
    true_distance = np.mean([ks_2samp(hidden[a].dropna(), observed[a].dropna()).statistic for _, a in summary.index])
    ratio = (summary["imputed_sd"] / summary["observed_sd"]).mean()
    print(f"Distance from the observed: mean {summary['distance'].mean():.3f}, largest {summary['distance'].max():.3f}")
    print(f"  (mean {true_distance:.3f} for the hidden ratings); imputed SD / observed SD {ratio:.2f}")

    bounds = pf.correlation_bounds(fusion, draws)
    true = truth.corr().stack()[bounds.index]
    pooled = pf.pool_draws(draws, lambda table: table.corr(), random_state=0).to_frame().loc[bounds.index]
    print(f"Of {len(bounds)} correlations never observed, RMSE {np.sqrt(np.mean((bounds['model'] - true) ** 2)):.3f}")
    for name, ends in (("the bounds", bounds), ("pooled 95% intervals", pooled)):
        held, width = true.between(ends["low"], ends["high"]).mean(), (ends["high"] - ends["low"]).mean()
        print(f"  {name} hold {held:.0%}, and are {width:.2f} wide")


def classification(fusion, imputer):
    for target in TARGETS:
        found = pf.classify(fusion, target, imputer=imputer)
        print(f"{found.rule}: {found.n_positive} of {found.n_items}\n{found.scores.round(3).to_string()}")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--experiments", nargs="+", choices=EXPERIMENTS, default=EXPERIMENTS)
    parser.add_argument("--imputers", nargs="+", choices=list(IMPUTERS), default=["literal", "dbm", "default"])
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    if "PERCEPFUSE_DATA" not in os.environ:
        parser.error("set PERCEPFUSE_DATA to the folder that holds faces/")
    folder = Path(os.environ["PERCEPFUSE_DATA"], "faces")
    truth = pd.read_csv(folder / "ratings.csv", index_col="id")
    features = pd.DataFrame(np.load(folder / "features.npy"), index=truth.index).add_prefix("feature_")
    studies = two_studies(truth, np.random.default_rng(options.seed))
    warnings.filterwarnings("ignore", ".* shares too few items")
    fuse = partial(pf.fuse, studies, features=features, assume="same-scale", random_state=options.seed)

    if "structure" in options.experiments:
        print("== Structure")
        structure(studies, options.seed)
    for name in options.imputers:
        if "imputation" in options.experiments:
            print(f"\n== Imputation, {name}", flush=True)
            imputation(fuse(imputer=IMPUTERS[name]), truth)
        if "classification" in options.experiments:
            print(f"\n== Classification, {name}", flush=True)
            classification(fuse(imputer=IMPUTERS["linear"]), IMPUTERS[name])  # classify fits its own imputer


if __name__ == "__main__":
    main()
