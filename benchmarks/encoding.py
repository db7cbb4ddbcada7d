"""What pretrained encoders add to an imputation, and their speed beside sentence-transformers.

Usage: PERCEPFUSE_DATA=DIR python benchmarks/encoding.py [speed] [TABLE ...]. DIR holds ratings/*.csv, and faces/ with
ratings.csv and images/. For `speed`, install sentence-transformers, and set OMP_NUM_THREADS=1.
"""

import os
import sys
import time
import warnings
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
from _tables import show
from accuracy import MOST_ROWS, SEED, gap_patterns
from sklearn.linear_model import RidgeCV

import percepfuse as pf

TABLES = ("glasgow", "thingsplus", "animacy", "binder", "faces")


def read(data: Path, name: str) -> pd.DataFrame:
    table = pf.read_table(data / ("faces/ratings.csv" if name == "faces" else f"ratings/{name}.csv"), id="id")
    return table if len(table) <= MOST_ROWS else table.sample(MOST_ROWS, random_state=0)


def encode(data: Path, name: str, ids: pd.Index) -> np.ndarray:
    if name == "faces":
        return pf.ImageEncoder().transform([data / f"faces/images/{item}.jpg" for item in ids])
    return pf.TextEncoder().transform(ids.str.replace("_", " "))


def errors(table: pd.DataFrame, features: np.ndarray) -> dict[str, float]:
    """RMSE in standard deviations: for two bridged studies, and for a fifth of the items with no rating."""
    truth, rng = ((table - table.mean()) / table.std()).to_numpy(), np.random.default_rng(SEED)
    n, p = truth.shape
    bridged, unrated = gap_patterns(n, p, rng)["bridged"], rng.random(n) < 0.2

    def error(filled: np.ndarray, gaps: np.ndarray) -> float:
        return float(np.sqrt(np.nanmean((filled - truth)[gaps] ** 2)))

    def imputed(gaps: np.ndarray, extra: np.ndarray) -> float:
        imputer = pf.FusionImputer(feature_columns=slice(p, None) if extra.size else None, random_state=SEED)
        return error(imputer.fit_transform(np.hstack([np.where(gaps, np.nan, truth), extra]))[:, :p], gaps)

    ridge = RidgeCV(np.logspace(-3, 3, 19), alpha_per_target=True)
    ridge.fit(features[~unrated].astype(float), np.nan_to_num(truth[~unrated]))
    return {
        "Bridged, no features": imputed(bridged, features[:, :0]),
        "Bridged": imputed(bridged, features),
        "Unrated, by `RidgeCV`": error(ridge.predict(features), unrated),
        "Unrated": imputed(np.repeat(unrated[:, None], p, axis=1), features),
    }


def speed(words: list[str]) -> None:
    """Processor time for each text, the better of two runs in turn, and how well the same layer's vectors agree."""
    from sentence_transformers import SentenceTransformer

    def timed(job: Callable[[list[str]], np.ndarray], texts: list[str]) -> float:
        start = time.process_time()
        job(texts)
        return 1000 * (time.process_time() - start) / len(texts)

    rng = np.random.default_rng(SEED)
    phrases = [" ".join(rng.choice(words, rng.integers(5, 25))) for _ in range(96)]
    for model in ("sentence-transformers/all-mpnet-base-v2", "sentence-transformers/all-MiniLM-L6-v2"):
        ours, theirs = pf.TextEncoder(model, device="cpu", n_threads=1).fit(), SentenceTransformer(model, device="cpu")
        for kind, texts in (("words", words[:400]), ("5 to 24 random words", phrases)):
            own, peer = np.min([[timed(ours.transform, texts), timed(theirs.encode, texts)] for _ in range(2)], axis=0)
            cosines = pf.TextEncoder(model, layers=-1, device="cpu").transform(texts[:16]) * theirs.encode(texts[:16])
            figures = f"{own:.1f} ms against {peer:.1f}, {peer / own:.2f} times as fast"
            print(f"{model}, {kind}: {figures}; least cosine {cosines.sum(axis=1).min():.6f}", flush=True)


def main() -> None:
    warnings.simplefilter("ignore")
    data, parts = Path(os.environ["PERCEPFUSE_DATA"]), sys.argv[1:] or ["speed", *TABLES]
    if "speed" in parts:
        speed(read(data, "glasgow").index.tolist())
    tables = {name: read(data, name) for name in parts if name != "speed"}
    rows = {name: errors(table, encode(data, name, table.index)) for name, table in tables.items()}
    if rows:
        show(pd.DataFrame(rows).T, "Ratings", "{:.3f}")


if __name__ == "__main__":
    main()
