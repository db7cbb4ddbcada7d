"""Linked cells against ratings that were hidden, on three word norms. Usage: PERCEPFUSE_DATA=FOLDER linking.py"""

import os
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from _tables import show

import percepfuse as pf

DATA = Path(os.environ["PERCEPFUSE_DATA"])
OTHERS = {
    "Ratings_Warriner_et_al.csv": {"V.Mean.Sum": "Valence", "A.Mean.Sum": "Arousal", "D.Mean.Sum": "Dominance"},
    "Concreteness_ratings_Brysbaert_et_al_BRM.txt": {"Conc.M": "Concreteness"},
}


def main() -> None:
    warnings.simplefilter("ignore", pf.PercepfuseWarning)
    glasgow = pf.read_table(DATA / "ratings/glasgow.csv")
    others = {
        file: pf.read_table(DATA / "as-saved" / file, columns=list(names)).rename(columns=names)
        for file, names in OTHERS.items()
    }
    rated = next(iter(others.values())).join(list(others.values())[1], how="inner")
    words = glasgow.index.intersection(rated.index)
    glasgow, rated, others = glasgow.loc[words], rated.loc[words], {name: t.loc[words] for name, t in others.items()}
    order = np.random.default_rng(7).permutation(len(words))
    designs = {f"{n:,} at random": [order < n] for n in (2000, 150, 40, 15)}
    designs["The more concrete half"] = [rated["Concreteness"] > rated["Concreteness"].median()]
    designs["The upper half by Glasgow's own rating"] = [glasgow[name] > glasgow[name].median() for name in rated]

    found = {}
    for design, choices in designs.items():
        rows = []
        for kept in choices:
            fusion, truth = pf.fuse({"glasgow": glasgow[kept], **others}, random_state=0), glasgow[~kept][list(rated)]
            errors = fusion.table.loc[truth.index, list(rated)] - truth
            lines = {name: np.polyfit(rated[name][kept], glasgow[name][kept], 1) for name in rated}
            plain = truth - np.transpose([np.polyval(lines[name], rated[name][~kept]) for name in rated])
            drawn = sum(draw.loc[truth.index, list(rated)].corr() for draw in fusion.draws(10)) / 10
            rmses = (np.sqrt(((table / glasgow[list(rated)].std()) ** 2).mean(axis=None)) for table in (errors, plain))
            held = (errors.abs() < 1.645 * fusion.sd.loc[truth.index, list(rated)]).mean(axis=None)
            rows.append([*rmses, held, (drawn - truth.corr()).abs().max(axis=None)])
        ours, plain, held, worst = np.mean(rows, axis=0)
        found[design] = ours, plain, f"{held:.0%}", worst
    columns = ["RMSE of `fuse`", "Of a regression", "90% coverage", "Worst error of a correlation"]
    show(pd.DataFrame(found, columns).T, "Words that Glasgow keeps")


if __name__ == "__main__":
    main()
