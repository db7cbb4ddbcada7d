"""``percepfuse demo``: fuse simulated studies, whose missing ratings are known."""

from argparse import Namespace

import numpy as np
from threadpoolctl import threadpool_limits

import percepfuse as pf

from ..datasets import Simulation, simulate_studies
from ..io.output import staged_folder, write_table
from .pipeline import OUTPUTS, fuse_into
from .summary import print_list

_TRUTH = "simulated_truth.csv"


def run(args: Namespace) -> None:
    """Simulate, fuse, and compare the imputed cells with the ratings that the simulation withheld."""
    names = (*OUTPUTS, _TRUTH)
    with staged_folder(args.output, inputs=[], names=names) as folder:
        simulation = simulate_studies(args.items, n_features=args.n_features, random_state=args.seed)
        print(
            f"SIMULATED data, not ratings by people: 2 studies of {args.items:,} images each, with none in common, "
            f"{simulation.truth.shape[1]} attributes and {args.n_features:,} image features."
        )
        for name, study in simulation.studies.items():
            print_list(name, study.columns)
        fusion = fuse_into(folder, simulation.studies, args, features=simulation.features)
        write_table(simulation.truth, folder / _TRUTH)
        with threadpool_limits(args.threads, user_api="blas"):
            _print_true_errors(fusion, simulation, args.model)
    print(f"\nWrote {', '.join(names)} in {args.output}")


def _print_true_errors(fusion: pf.Fusion, simulation: Simulation, model: str) -> None:
    truth = simulation.truth.loc[fusion.table.index, fusion.table.columns]
    p = truth.shape[1]
    features = None if simulation.features is None else slice(p, None)
    baseline = pf.LinearImputer(feature_columns=features, random_state=fusion.seed).fit(fusion.inputs)
    low, high = np.transpose([(scale.low, scale.high) for scale in fusion.scales.values()])
    guesses = {
        model: fusion.table.to_numpy(),
        "linear baseline": np.clip(np.asarray(baseline.impute(fusion.inputs))[:, :p], low, high),
        "column mean": fusion.inputs.iloc[:, :p].mean().to_numpy(),
    }
    imputed = (fusion.origin == "imputed").to_numpy()
    print(f"\nTrue error on the {imputed.sum():,} imputed cells (RMSE in standard deviations; simulated data)")
    for name, guess in guesses.items():
        errors = ((truth - guess) / truth.std()).to_numpy()[imputed]
        print(f"  {name:<17}{np.sqrt(np.mean(errors**2)):.3f}")
