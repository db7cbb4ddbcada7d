"""How often pooled 95% intervals hold the true value, on simulated ratings.

    python benchmarks/pooling.py [--repeats 100] [--truth linear curved hidden] [--via imputer fuse]

Nine attributes depend on two factors: s0 to s2 are in both studies, a0 to a2 in the first and b0 to b2 in the second.
"""

import argparse
import warnings
from itertools import product

import numpy as np
import pandas as pd

import percepfuse as pf

NAMES = [f"{study}{j}" for study in "sab" for j in range(3)]
STATISTICS = ["mean a0", "slope a0~s0", "r(a0, a1)", "r(a0, b0)"]
TRUTHS = ("linear", "curved", "hidden")
GAPS = ("scattered", "bridged", "disjoint")
ROUTES = ("imputer", "fuse", "machine", "complete")  # "machine" is fuse with a DBM
LOADINGS = np.array([[8, 1, 5, 7, 4, 1, 6, 2, -4], [1, 8, 5, 3, 6, -7, 5, 7, 6]]) / 10


def simulate(truth, n, rng):
    """The "curved" truth adds bends and products of the factors. In "hidden", a0 and b0 share a private cause."""
    factors = rng.standard_normal((n, 2))
    noise = rng.standard_normal((n, len(NAMES)))
    if truth == "hidden":
        noise[:, [3, 6]] = np.sqrt(0.5) * (noise[:, [3, 6]] + rng.standard_normal((n, 1)))
    X = factors @ LOADINGS + 0.55 * noise
    if truth == "curved":
        f, g = factors.T
        X[:, 3:] += np.column_stack([abs(f), 0.5 * f * g, np.tanh(3 * g), abs(f), abs(g), np.maximum(f, g)])
    return pd.DataFrame(X, columns=NAMES)


def split(table, gaps, rng):
    """Two studies of half the items each. They lack 30% of all cells, or each other's attributes; a bridge is 10%."""
    half, overlap = len(table) // 2, len(table) // 20 if gaps == "bridged" else 0
    if gaps == "scattered":
        hidden = rng.random(table.shape) < 0.3
        table = table.mask(hidden & ~hidden.all(axis=1, keepdims=True))
        return {"a": table[:half], "b": table[half:]}
    return {"a": table[: half + overlap].filter(regex="[sa]"), "b": table[half - overlap :].filter(regex="[sb]")}


def analyse(table):
    """The statistics, and their variances from influence functions, which do not assume normal ratings."""
    X = np.asarray(table)
    centred, sd = X - X.mean(axis=0), X.std(axis=0)
    s0, a0, a1, b0 = (centred / sd)[:, [0, 3, 4, 6]].T
    fit, within, across = ((a0 * other).mean() for other in (s0, a1, b0))
    estimates = X[:, 3].mean(), fit * sd[3] / sd[0], within, across
    influences = (
        centred[:, 3],
        s0 * (a0 - fit * s0) * sd[3] / sd[0],
        a0 * a1 - within * (a0**2 + a1**2) / 2,
        a0 * b0 - across * (a0**2 + b0**2) / 2,
    )
    return np.array(estimates), np.var(influences, axis=1, ddof=1) / len(X)


def completions(table, gaps, via, n_draws, rng):
    if via == "complete":
        return [table, table]
    studies, seed = split(table, gaps, rng), int(rng.integers(2**31))
    if via in ("fuse", "machine"):
        imputer = pf.DBM((64, 16)) if via == "machine" else None
        fusion = pf.fuse(studies, imputer=imputer, assume="same-scale", random_state=seed)
        return [draw[NAMES] for draw in fusion.draws(n_draws)]
    X = studies["a"].combine_first(studies["b"])[NAMES].to_numpy()
    return pf.FusionImputer(random_state=seed).fit(X).draw(X, n_draws)


def study(truth, gaps, via, repeats, n=600, n_draws=20):
    """For each statistic: the coverage, the bias, and the mean standard error over the SD of the estimates."""
    rng = np.random.default_rng([TRUTHS.index(truth), GAPS.index(gaps)])
    target = analyse(simulate(truth, 1_000_000, rng))[0]
    pooled = [
        pf.pool(
            *zip(*map(analyse, completions(simulate(truth, n, rng), gaps, via, n_draws, rng)), strict=True), df=n - 2
        )
        for _ in range(repeats)
    ]
    estimate, se, low, high = np.array([(p.estimate, p.se, p.low, p.high) for p in pooled]).swapaxes(0, 1)
    found = {
        "coverage": ((low <= target) & (target <= high)).mean(axis=0),
        "bias": estimate.mean(axis=0) - target,
        "se/sd": se.mean(axis=0) / estimate.std(axis=0, ddof=1),
    }
    return pd.DataFrame(found, index=STATISTICS)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--repeats", type=int, default=100)
    parser.add_argument("--items", type=int, default=600)
    parser.add_argument("--truth", nargs="+", choices=TRUTHS, default=TRUTHS)
    parser.add_argument("--gaps", nargs="+", choices=GAPS, default=GAPS)
    parser.add_argument("--via", nargs="+", choices=ROUTES, default=ROUTES[:2])
    options = parser.parse_args()
    warnings.filterwarnings("ignore", "b shares too few items|The items of b seem")
    cases = product(options.via, options.truth, options.gaps)
    results = {(via, *case): study(*case, via, options.repeats, options.items).unstack() for via, *case in cases}
    table = pd.DataFrame(results).T
    for measure in ("coverage", "bias", "se/sd"):
        print(f"\n{measure}\n{table[measure].round(3).to_string()}")
    print(f"\nPercent covered, for {' / '.join(options.gaps)} gaps")
    for (via, truth), rows in table["coverage"].groupby(level=[0, 1], sort=False):
        cells = (" / ".join(f"{100 * share:.0f}" for share in rows[name]) for name in STATISTICS)
        print(f"{via:9}| {truth.capitalize()} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
