"""The time and peak memory of whole jobs, through the commands, the functions and the estimators, small and large.

Usage: PERCEPFUSE_DATA=DIR python benchmarks/jobs.py [--threads N,...] [PATTERN ...], where a pattern such as "fuse*"
names jobs. Each job runs once for each number of threads, in a process of its own. A command's time includes its
start and its report. The tables are simulated. DIR holds the word norms in as-saved/, and objects/, inversion/house/
and faces/.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from fnmatch import fnmatch
from functools import partial
from pathlib import Path
from typing import Any

import joblib
import numpy as np
import pandas as pd
from benchmarks.simulated import factor_table

import percepfuse as pf

DATA = Path(os.environ["PERCEPFUSE_DATA"]).resolve()
Job = Callable[[], object] | list[Any]  # a function to call, or a command's arguments


def ratings(n_items: int, n_attributes: int) -> pd.DataFrame:
    values = (4 + factor_table(n_items, n_attributes, 8).astype(float) / 2).round(2)
    ids = pd.Index([f"item{i}" for i in range(n_items)], name="id")
    return pd.DataFrame(values, ids, [f"a{j}" for j in range(n_attributes)])


def studies(n_items: int, n_attributes: int) -> dict[str, pd.DataFrame]:
    """Two studies, with a tenth of the items and a third of the attributes in both."""
    table, rows, columns = ratings(n_items, n_attributes), int(0.55 * n_items), 2 * n_attributes // 3
    second = table.iloc[-rows:, -columns:]
    noise = np.random.default_rng(1).normal(0, 0.2, second.shape)
    return {"lab": table.iloc[:rows, :columns], "online": (second + noise).round(2)}


def fuse_files(n_items: int, n_attributes: int) -> Job:
    for name, study in studies(n_items, n_attributes).items():
        study.to_csv(f"{name}.csv")
    return ["fuse", "lab.csv", "online.csv"]


def fuse_norms() -> Job:
    files = {
        "glasgow": (
            "glasgow_norms.csv",
            "Arousal,Valence,Dominance,Concreteness,Imageability,Familiarity,AOA,Size,Gender",
        ),
        "warriner": ("Ratings_Warriner_et_al.csv", "V.Mean.Sum,A.Mean.Sum,D.Mean.Sum"),
        "brysbaert": ("Concreteness_ratings_Brysbaert_et_al_BRM.txt", "Conc.M"),
    }
    same = "Valence=V.Mean.Sum", "Arousal=A.Mean.Sum", "Dominance=D.Mean.Sum", "Concreteness=Conc.M"
    return [
        "fuse",
        *(f"{name}={DATA / 'as-saved' / file}" for name, (file, _) in files.items()),
        *(f"--columns={name}={columns}" for name, (_, columns) in files.items()),
        *(f"--same={pair}" for pair in same),
    ]


def scattered(kind: str, n_rows: int, n_columns: int) -> Job:
    """Three cells in ten are missing."""
    X = factor_table(n_rows, n_columns, 8).astype(float)
    X[np.random.default_rng(1).random(X.shape) < 0.3] = np.nan
    return partial(getattr(pf, kind)(random_state=0).fit_transform, X)


def after_fusing(then: Callable[[Any, pd.DataFrame], object], n_items: int) -> Job:
    sources = studies(n_items, 29)
    return partial(then, pf.fuse(sources, random_state=0), sources["online"].add_prefix("new ", axis="index"))


def denoise(n_items: int) -> Job:
    """Each item has 5 of 200 raters, on 10 attributes."""
    rng, trials = np.random.default_rng(0), ratings(n_items, 10)
    trials = trials.loc[trials.index.repeat(5)]
    trials = (trials + rng.standard_normal(trials.shape)).round().clip(1, 7).reset_index()
    trials["rater"] = (rng.integers(200, size=(n_items, 1)) + 7 * np.arange(5)).ravel() % 200
    return lambda: pf.fuse({"lab": pf.Study.from_trials(trials, item="id", rater="rater")}, random_state=0).denoised


def read(reader: Callable[[str], object]) -> Job:
    ratings(1_000_000, 10).to_csv("table.csv")
    return partial(reader, "table.csv")


def save(writer: Callable[[Any, str], object]) -> Job:
    return partial(writer, pf.DBM(literal=True).partial_fit(factor_table(128, 5602)), "model")


def images(n_classes: int) -> list[Path]:
    return [
        path for folder in sorted((DATA / "objects").iterdir())[:n_classes] for path in sorted(folder.glob("*"))[:40]
    ]


def discover_folder() -> Job:
    Path("photos").mkdir()
    for number, path in enumerate(images(10)):
        Path("photos", f"{number}.jpg").write_bytes(path.read_bytes())
    return ["discover", "photos", "--topics", 10]


JOBS: dict[str, Callable[[], Job]] = {
    "command-help": lambda: ["--help"],
    "command-fuse-29": partial(fuse_files, 2000, 29),
    "command-fuse-299": partial(fuse_files, 2000, 299),
    "command-fuse-norms": fuse_norms,
    "command-demo": lambda: ["demo"],
    "command-discover": discover_folder,
    "command-invert": lambda: ["invert", min((DATA / "inversion/car").glob("*")), "--train", DATA / "inversion/house"],
    "command-explain": lambda: ["explain", DATA / "faces/ratings.csv", "--images", DATA / "faces/images"],
    **{f"fuse-{n}": lambda n=n: partial(pf.fuse, studies(n, 29), random_state=0) for n in (1000, 100_000)},
    **{f"denoise-{n}": partial(denoise, n) for n in (1000, 50_000)},
    "predict": partial(after_fusing, lambda fusion, wave: fusion.predict({"online": wave}), 20_000),
    "draws": partial(after_fusing, lambda fusion, _: list(fusion.draws(20)), 20_000),
    **{
        f"{kind}-{p}": partial(scattered, kind, 1000, p)
        for kind in ("LinearImputer", "FusionImputer")
        for p in (300, 1000)
    },
    "FusionImputer-long": partial(scattered, "FusionImputer", 200_000, 30),
    **{kind: partial(scattered, kind, 2000, 30) for kind in ("RBM", "DBM")},
    "Discovery": lambda: partial(pf.Discovery(n_topics=5, random_state=0).fit, images(5)),
    "read-percepfuse": partial(read, pf.read_table),
    "read-pandas": partial(read, partial(pd.read_csv, index_col="id")),
    "save-percepfuse": partial(save, pf.save),
    "save-joblib": partial(save, joblib.dump),
}


def run_here(name: str) -> None:
    """Print a job's wall time, its processor time and the peak memory, which is at least that of this script."""
    import resource

    warnings.simplefilter("ignore")
    job = JOBS[name]()
    whose = resource.RUSAGE_SELF if callable(job) else resource.RUSAGE_CHILDREN
    if not callable(job):
        command = [sys.executable, "-m", "percepfuse", *map(str, job)]
        job = partial(subprocess.run, command, capture_output=True, check=True)
    before, start = resource.getrusage(whose), time.perf_counter()
    job()
    seconds, after = time.perf_counter() - start, resource.getrusage(whose)
    print(seconds, after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime, after.ru_maxrss / 1024)


def run_apart(name: str, n_threads: str) -> list[float]:
    limits = dict.fromkeys(("PERCEPFUSE_NUM_THREADS", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"), n_threads)
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, Path(__file__).resolve(), "--here", name]
        return [float(word) for word in subprocess.check_output(command, cwd=folder, env=os.environ | limits).split()]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("patterns", nargs="*", default=["*"], help=", ".join(JOBS))
    parser.add_argument("--threads", default=f"1,{joblib.cpu_count()}")
    parser.add_argument("--here", help="run this job in this process")
    options = parser.parse_args()
    if options.here:
        return run_here(options.here)
    for name in (name for name in JOBS if any(fnmatch(name, pattern) for pattern in options.patterns)):
        for n in options.threads.split(","):
            seconds, processor, memory = run_apart(name, n)
            print(f"{name}, {n} thread(s): {seconds:.2f} s, processor {processor:.2f} s, {memory:,.0f} MB", flush=True)


if __name__ == "__main__":
    main()
