"""What object-bank features are worth on public images: for imputing, for classifying and for finding objects.

Usage: PERCEPFUSE_DATA=DIR python benchmarks/objects.py [imputing] [classifying] [finding]. DIR holds faces (images,
ratings.csv, and features.npy with 5,184 HOG and 392 colour values for each row), and caltech101 and voc2005, each with
a folder for each class and a boxes.csv of file, class, x0, y0, x1, y1.
"""

import os
import sys
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image
from sklearn.linear_model import RidgeClassifierCV
from sklearn.metrics import balanced_accuracy_score, roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import percepfuse as pf

DATA = Path(os.environ["PERCEPFUSE_DATA"])
CLASSES = {
    "caltech101": ("airplane", "face", "motorbike", "background"),
    "voc2005": ("bicycle", "car", "motorbike", "person"),
}
CORNERS = ["x0", "y0", "x1", "y1"]


def gaps(shape: tuple[int, int], design: str, rng: np.random.Generator) -> np.ndarray:
    """30% of the cells; or two studies with a third of the columns private to each, and no or 10% shared rows."""
    if design == "scattered":
        return rng.random(shape) < 0.3
    rows, columns = rng.random((shape[0], 1)), rng.permutation(shape[1]) // (shape[1] // 3)
    overlap = 0.05 * (design == "overlapping")
    return ((rows < 0.5 - overlap) & (columns == 0)) | ((rows > 0.5 + overlap) & (columns == 1))


def imputing(seeds: tuple[int, ...] = (0, 1, 2)) -> None:
    """RMSE of the hidden ratings, in standard deviations."""
    table = pd.read_csv(DATA / "faces/ratings.csv", index_col="id")
    truth, p, rows = table.to_numpy(), table.shape[1], []
    paths = [DATA / f"faces/images/{item}.jpg" for item in table.index]
    for seed in seeds:
        extras = {
            "no features": truth[:, :0],
            "HOG and colour": np.load(DATA / "faces/features.npy"),
            "object bank": pf.ObjectBank(random_state=seed).fit_transform(paths),
        }
        for design in ("disjoint", "overlapping", "scattered"):
            hidden = gaps(truth.shape, design, np.random.default_rng(seed))
            row = {"design": design, "seed": seed}
            for name, extra in extras.items():
                imputer = pf.FusionImputer(feature_columns=slice(p, None) if extra.size else None, random_state=seed)
                filled = imputer.fit_transform(np.hstack([np.where(hidden, np.nan, truth), extra]))[:, :p]
                row[name] = np.sqrt(np.mean(((filled - truth) / truth.std(axis=0))[hidden] ** 2))
            rows.append(row)
    errors = pd.DataFrame(rows).set_index(["design", "seed"])
    print(errors.round(4), errors.groupby("design").mean().round(3), sep="\n")


def halves(collection: str) -> tuple[pd.Series, pd.Series]:
    """The class of each file, for training and for testing."""
    files = {
        f"{name}/{path.name}": name for name in CLASSES[collection] for path in (DATA / collection / name).iterdir()
    }
    shuffled = pd.Series(files).sort_index().sample(frac=1, random_state=0)
    return shuffled[::2], shuffled[1::2]


def squares(collection: str, files: pd.Index) -> list[np.ndarray]:
    """Squeezed to one size, since the shape of a picture gives some classes away."""
    return [np.asarray(Image.open(DATA / collection / file).convert("RGB").resize((256, 256))) for file in files]


def classifying() -> None:
    """Balanced accuracy of a linear classifier on a bank learnt without labels, and on the HOG of a thumbnail."""
    for collection in CLASSES:
        labels = halves(collection)
        images = [squares(collection, part.index) for part in labels]
        bank = pf.ObjectBank(random_state=0).fit(images[0])
        plain = {"pixels_per_cell": (20, 20), "variant": "felzenszwalb", "channel_axis": -1}
        for name, (train, test) in {
            "object bank": [bank.transform(part) for part in images],
            "HOG, 12 × 12 cells": [np.array([pf.hog(image, **plain) for image in part]) for part in images],
        }.items():
            model = make_pipeline(StandardScaler(), RidgeClassifierCV(np.logspace(1, 5, 9), class_weight="balanced"))
            accuracy = balanced_accuracy_score(labels[1], model.fit(train.astype(float), labels[0]).predict(test))
            print(f"{collection:11} {name:19} {accuracy:.1%}")


def overlap(box: np.ndarray, others: np.ndarray) -> float:
    """The greatest intersection over union."""
    common = (np.minimum(box[2:], others[:, 2:]) - np.maximum(box[:2], others[:, :2])).clip(0).prod(axis=1)
    areas = (box[2:] - box[:2]).prod() + (others[:, 2:] - others[:, :2]).prod(axis=1)
    return float(np.max(common / (areas - common), initial=0))


def finding() -> None:
    """For detectors learnt from crops: how well a class's best response picks out its images, and boxes an object."""
    for collection in CLASSES:
        folder, (train, test) = DATA / collection, halves(collection)
        boxes = pd.read_csv(folder / "boxes.csv", index_col="file")
        known = boxes[boxes.index.isin(train.index)]
        corners = known[CORNERS].to_numpy().tolist()
        crops = [np.asarray(Image.open(folder / f).crop(box)) for f, box in zip(known.index, corners, strict=True)]
        bank = pf.ObjectBank(learn_from="crops", random_state=0).fit(crops, known["class"])
        scores, found = bank.detect([folder / file for file in test.index])
        for name in np.unique(bank.labels_):
            own, true = np.flatnonzero(bank.labels_ == name), boxes[boxes["class"] == name]
            best, present = own[scores[:, own].argmax(axis=1)], test.index.isin(true.index)
            hits = [
                overlap(found[i, best[i]], true.loc[[test.index[i]], CORNERS].to_numpy()) >= 0.5
                for i in np.flatnonzero(present)
            ]
            auc = roc_auc_score(present, scores[:, own].max(axis=1))
            print(f"{collection:11} {name:10} AUC {auc:.3f}, best box right in {np.mean(hits):.0%}")


if __name__ == "__main__":
    parts = {"imputing": imputing, "classifying": classifying, "finding": finding}
    for part in sys.argv[1:] or parts:
        parts[part]()
