"""The error of `Fusion.denoised`, and the truth of its SDs, on real and on simulated raters.

Usage: PERCEPFUSE_DATA=DIR python benchmarks/denoising.py [SEED ...]. DIR/as-saved holds Trott and Bergen's
subject-level_perceptual_norms.csv.
"""

import os
import sys
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from _tables import show, with_range
from scipy.special import ndtr

import percepfuse as pf

Row = tuple[str, dict[str, float]]


def study_of(rows: pd.DataFrame) -> pf.Study:
    return pf.Study.from_trials(rows, item="item", rater="rater")


def scores(
    fusion: pf.Fusion, plain: pd.DataFrame, truth: pd.DataFrame, doubt: object = 0, where: object = True
) -> dict:
    """Compare the cells `where` with a `truth` whose own error has the variance `doubt`."""
    errors, stated = (fusion.denoised - truth) ** 2, fusion.denoised_sd**2 + doubt
    known = stated.notna() & where
    ratio = errors[known].mean(axis=None) / ((plain - truth) ** 2)[known].mean(axis=None)
    covered = (errors < 1.645**2 * stated).astype(float)[known].mean(axis=None)
    return {"ratio": np.sqrt(ratio), "covered": covered}


def real(trials: pd.DataFrame, seed: int) -> Iterator[Row]:
    """Deal each item's raters at random, and judge the first few by the mean of the others."""
    rows = trials.sample(frac=1, random_state=seed)
    turn = rows.groupby("item").cumcount()
    variances = study_of(rows).sd ** 2
    first = turn < np.where(rows["item"].isin(rows["item"].unique()[::2]), 8, 1)
    for name, count, studies in (
        ("Trials, 2 raters", 2, [study_of(rows[turn < 2])]),
        ("Trials, 4 raters", 4, [study_of(rows[turn < 4])]),
        ("SDs and counts, 3 raters", 3, [replace(study_of(rows[turn < 3]), trials=None)]),
        (
            "Two studies, with 8 raters and 1, against the mean of all 9",
            9,
            [study_of(rows[first]), study_of(rows[~first & (turn < 9)])],
        ),
    ):
        fusion, others = pf.fuse(dict(enumerate(studies)), random_state=seed), study_of(rows[turn >= count])
        yield name, scores(fusion, study_of(rows[turn < count]).means, others.means, variances / others.n)


def simulated(seed: int) -> Iterator[Row]:
    """600 items on four scales of 1 to 7, each rated by 1, 3 or 8 of 100 raters."""
    rng, sd = np.random.default_rng(seed), np.hypot(0.7, 1.2)
    latent = 3 + 1.5 * rng.normal(size=(600, 1)) + 1.2 * rng.normal(size=(600, 4))
    truth = pd.DataFrame(1 + ndtr((latent[..., None] - np.arange(1.5, 7)) / sd).sum(axis=-1)).rename(columns=str)
    counts = np.tile([1, 3, 8], 200)
    item, rater = np.repeat(np.arange(600), counts), np.concatenate([rng.choice(100, n, False) for n in counts])
    felt = latent[item] + 0.7 * rng.normal(size=(100, 4))[rater] + 1.2 * rng.normal(size=(len(item), 4))
    study = study_of(pd.DataFrame(felt.round().clip(1, 7)).rename(columns=str).assign(item=item, rater=rater))
    fusion = pf.fuse({"lab": study}, random_state=seed)
    near_an_end = (fusion.denoised - 4).abs() > 2.5
    for name, where in (("1 to 8 raters", True), ("1 rater", study.n == 1), ("near a scale's end", near_an_end)):
        yield f"Simulated, {name}", scores(fusion, study.means, truth, where=where)


def main() -> None:
    rows = pd.read_csv(Path(os.environ["PERCEPFUSE_DATA"], "as-saved", "subject-level_perceptual_norms.csv"))
    trials = rows.loc[:, "Vision":].assign(item=rows["word"] + " " + rows["context"], rater=rows["subject"])
    seeds = [int(seed) for seed in sys.argv[1:]] or range(100, 110)
    found = [{"case": name, **own} for seed in seeds for name, own in (*real(trials, seed), *simulated(seed))]
    cases = pd.DataFrame(found).groupby("case", sort=False)
    columns = {"RMSE over the plain mean's (range)": cases["ratio"].agg(with_range)}
    show(pd.DataFrame(columns | {"90% coverage": cases["covered"].mean()}), "Case", "{:.0%}")


if __name__ == "__main__":
    main()
