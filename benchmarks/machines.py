"""The Boltzmann machines' imputation error over LinearImputer's, on the tables and gaps of accuracy.py.

Usage: PERCEPFUSE_DATA=DIR python benchmarks/machines.py [--fresh] [TABLE ...]
"""

import warnings

import numpy as np
import pandas as pd
from _tables import show, with_range, with_worst
from accuracy import SEED, cases

import percepfuse as pf

IMPUTERS = {
    "literal RBM": pf.RBM(literal=True, random_state=SEED),
    "RBM": pf.RBM(random_state=SEED),
    "DBM((64, 16))": pf.DBM((64, 16), random_state=SEED),
    "FusionImputer": pf.FusionImputer(random_state=SEED),
    "LinearImputer": pf.LinearImputer(random_state=SEED),
}
BLENDED_SHARE = 0.25
DRAWN_ROWS = 400


def measure(truth: np.ndarray, gaps: np.ndarray) -> dict[str, float]:
    """Each imputer's RMSE in standard deviations, and how often the truth lies in the central 90% of RBM's draws."""
    shown, scored = np.where(gaps, np.nan, truth), gaps & ~np.isnan(truth)
    filled = {name: imputer.fit(shown).impute(shown) for name, imputer in IMPUTERS.items()}
    filled["blend"] = BLENDED_SHARE * filled["RBM"] + (1 - BLENDED_SHARE) * filled["FusionImputer"]
    errors = {name: ((table - truth) / np.nanstd(truth, axis=0))[scored] for name, table in filled.items()}
    rows = slice(DRAWN_ROWS)
    ranks = (IMPUTERS["RBM"].draw(shown[rows], 19) < truth[rows]).sum(axis=0)[scored[rows]]
    found = {name: float(np.sqrt(np.mean(cells**2))) for name, cells in errors.items()}
    return found | {"coverage": float(np.mean((ranks >= 1) & (ranks <= 18)))}


def main() -> None:
    warnings.simplefilter("ignore")
    table = pd.DataFrame({case: measure(truth, gaps) for case, truth, gaps, _ in cases()}).T
    ratios = table.drop(columns="coverage").div(table["LinearImputer"], axis="index")
    print(ratios.round(3).to_string())
    show(ratios.drop(columns="LinearImputer").apply(with_worst).to_frame("Error (worst)").T)
    print(f"\nThe central 90% of RBM's draws held {with_range(100 * table['coverage'], '{:.0f}')}% of the true values.")


if __name__ == "__main__":
    main()
