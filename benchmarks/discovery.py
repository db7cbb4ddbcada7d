"""`Discovery` on mixed folders and simulated searches, beside the plainest other methods.

Usage: PERCEPFUSE_DATA=DIR python benchmarks/discovery.py [--encoder] [groups] [searches] [boxes]. DIR holds objects,
with a folder for each of the classes below; caltech101/background; and voc2005, with a boxes.csv.
"""

import os
import sys
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score, f1_score
from sklearn.pipeline import make_pipeline

import percepfuse as pf
from percepfuse.io.annotations import read_boxes
from percepfuse.topics.selection import joint_weight
from percepfuse.topics.truth import box_measure, label_measures

DATA = Path(os.environ["PERCEPFUSE_DATA"])
# Classes of Caltech 101. The defaults were chosen on ten others, but for the threshold at which objects are off centre.
CLASSES = ("bass", "brain", "dalmatian", "emu", "hawksbill", "kangaroo", "laptop", "minaret", "scorpion", "yin_yang")


def images(folder: str) -> list[Path]:
    return sorted((DATA / folder).glob("*.jpg"))


def groups(encoder: pf.ImageEncoder | None) -> None:
    """Forty images of each class, in as many topics as there are classes, and in as many as "auto" finds."""
    paths, labels = [path for name in CLASSES for path in images(f"objects/{name}")[:40]], np.repeat(CLASSES, 40)
    for model, n_topics in (("plsa", 10), ("abs", 10), ("tsi", 10), ("tsi", "auto")):
        found = pf.Discovery(model, n_topics=n_topics, encoder=encoder, random_state=0).fit(paths)
        measures = label_measures(labels, found.regions_, found.weights_, None)[:2]
        figures = ", ".join(f"{each.name} {each.ours:.2f} (k-means {each.theirs:.2f})" for each in measures)
        stability = found.model_.stability_[found.labels_].mean()
        print(f"{model}, {n_topics}: {len(set(found.labels_))} topics, {figures}, stability {stability:.2f}")


def searches(encoder: pf.ImageEncoder | None) -> None:
    """Each has 50 right results among 300, and 35 of those as hits, 10 of them wrong. The others are measured."""
    background, is_right, rows = images("caltech101/background"), np.arange(265) < 25, {}
    for name in CLASSES[::2]:
        right, wrong = images(f"objects/{name}"), background[50:300]
        hits, rest = right[:25] + wrong[:10], right[25:] + wrong[10:]
        found = pf.Discovery(encoder=encoder, random_state=0).fit(hits + rest)
        regions = found.validate([hits], background[:50], n_hits=35).regions_[35:]
        plain = make_pipeline(pf.HOG(variant="felzenszwalb", size=64), LogisticRegression(C=0.1, max_iter=500))
        scores = {
            "logistic regression": plain.fit(hits + background[:50], np.arange(85) < 35).decision_function(rest),
            "topic alone": joint_weight(found.weights_[35:], found.topics_),
            "validate": found.score_samples(regions),
        }
        rows[name] = {method: average_precision_score(is_right, each) for method, each in scores.items()}
        rows[name]["F1 of predict"] = f1_score(is_right, found.predict(regions))
    print(pd.DataFrame(rows).T.agg(["mean", "min"]).round(2).to_string())


def boxes(encoder: pf.ImageEncoder | None) -> None:
    """Eighty images each of bicycles, cars, motorbikes and people, mixed."""
    rng, known = np.random.default_rng(20), read_boxes(DATA / "voc2005/boxes.csv")
    classes = (images(f"voc2005/{name}") for name in ("bicycle", "car", "motorbike", "person"))
    paths = [files[i] for files in classes for i in rng.permutation(len(files))[:80]]
    found = pf.Discovery(encoder=encoder, random_state=0).fit(paths)
    true = [known.get(f"{path.parent.name}/{path.name}", np.empty((0, 4))) for path in paths]
    print(box_measure(true, found.regions_, found.locate(found.regions_)))


if __name__ == "__main__":
    parts = {"groups": groups, "searches": searches, "boxes": boxes}
    for part in [name for name in sys.argv[1:] if name != "--encoder"] or parts:
        parts[part](pf.ImageEncoder() if "--encoder" in sys.argv else None)
