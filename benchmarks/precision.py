"""Whether low precision changes what a 5,602 × 1,024 RBM learns and samples, on simulated data.

Usage: python benchmarks/precision.py
"""

import warnings

import numpy as np
from benchmarks.simulated import factor_table

import percepfuse as pf


def main() -> None:
    warnings.simplefilter("ignore")
    train, test = np.split(factor_table(4352, 5602), [4096])
    shown = np.where(np.random.default_rng(0).random(test.shape) < 0.3, np.nan, test)
    gaps = np.isnan(shown)
    print(f"The hidden cells have an SD of {test[gaps].std():.2f}. Their own noise, which nothing predicts, has 1.")
    print("precision  seed  held-out log-likelihood a cell  imputation RMSE  draws' RMSE  draws' SD")
    for precision in ("float32", "auto"):
        for seed in range(2):
            machine = pf.RBM(1024, literal=True, n_epochs=6, precision=precision, random_state=seed).fit(train)
            means, draws = machine.impute(shown)[gaps], machine.draw(shown, 1, n_sweeps=20)[0][gaps]
            likelihood = machine.score_samples(test, n_temperatures=300).mean() / test.shape[1]
            errors = [np.sqrt(np.mean((values - test[gaps]) ** 2)) for values in (means, draws)]
            print(f"{precision:10} {seed:4} {likelihood:31.4f} {errors[0]:16.4f} {errors[1]:12.4f} {draws.std():10.4f}")


if __name__ == "__main__":
    main()
