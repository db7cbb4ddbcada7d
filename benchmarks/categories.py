"""Equal error rates and localisation of the three topic models on public images, beside k-means and a fixed box.

Usage: PERCEPFUSE_DATA=DIR python benchmarks/categories.py [SEED ...]. DIR holds caltech101 and voc2005, each with a
folder for each class and a boxes.csv of file, x0, y0, x1, y1.
"""

import os
import sys
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image, ImageOps
from scipy.special import softmax
from sklearn.cluster import KMeans

import percepfuse as pf
from percepfuse.topics.truth import box_measure

# The image set, the class, and whether every image is moved.
TASKS = {
    "Caltech motorbikes": ("caltech101", "motorbike", False),
    "Caltech airplanes": ("caltech101", "airplane", False),
    "Caltech faces": ("caltech101", "face", False),
    "PASCAL cars": ("voc2005", "car", False),
    "PASCAL motorbikes": ("voc2005", "motorbike", False),
    "Moved motorbikes (simulated)": ("caltech101", "motorbike", True),
    "Moved faces (simulated)": ("caltech101", "face", True),
}
OTHERS = {"caltech101": ("background",), "voc2005": ("bicycle", "person")}
CANVAS = np.array([400, 320])
N_LABELLED = 30

Example = tuple[Image.Image, np.ndarray]  # a grey picture and its true boxes


@cache
def examples(collection: str, name: str) -> list[Example]:
    folder = Path(os.environ["PERCEPFUSE_DATA"], collection)
    boxes = pd.read_csv(folder / "boxes.csv", index_col="file")[["x0", "y0", "x1", "y1"]]
    return [
        (Image.open(path).convert("L"), boxes[boxes.index == f"{name}/{path.name}"].to_numpy(float))
        for path in sorted((folder / name).glob("*.jpg"))
    ]


def moved(example: Example, backdrop: Image.Image, rng: np.random.Generator) -> Example:
    """The picture at a random place and size on a backdrop."""
    picture, boxes = example
    zoom = rng.uniform(0.5, 0.8) * (CANVAS / picture.size).min()
    size = np.rint(zoom * np.array(picture.size)).astype(int)
    corner, scene = rng.integers(CANVAS - size + 1), ImageOps.fit(backdrop, tuple(CANVAS.tolist()))
    scene.paste(picture.resize(tuple(size.tolist()), Image.Resampling.LANCZOS), tuple(corner.tolist()))
    return scene, zoom * boxes + np.tile(corner, 2)


def halves(collection: str, name: str, move: bool, rng: np.random.Generator) -> list[list[list[Example]]]:
    """The class's and the other examples, for training and then for testing."""
    kinds = examples(collection, name), [each for other in OTHERS[collection] for each in examples(collection, other)]
    dealt = [[[kind[i] for i in part] for part in np.array_split(rng.permutation(len(kind)), 2)] for kind in kinds]
    sides = [list(side) for side in zip(*dealt, strict=True)]
    if not move:
        return sides
    return [
        [[moved(each, rest[rng.integers(len(rest))][0], rng) for each in kind] for kind in (ours, rest)]
        for ours, rest in sides
    ]


def error_rate(labelled: np.ndarray, new: np.ndarray, labels: np.ndarray) -> tuple[float, int]:
    """The equal error rate on `new` weights of the topics that the `labelled` weights pick, and the first of those."""
    topics = list(pf.pick_topics(labelled, np.repeat([1, 0], N_LABELLED), max_topics=2).topics)
    return 100 * pf.equal_error_rate(labels, new[:, topics].sum(axis=1)), topics[0]


def measure(task: str, seed: int) -> dict[str, float]:
    (ours, rest), (new_ours, new_rest) = halves(*TASKS[task], np.random.default_rng(seed))
    labels, found = np.arange(len(new_ours) + len(new_rest)) < len(new_ours), {}
    for suffix, n_ours, models in (
        ("", len(rest), (pf.PLSA, pf.AbsPLSA, pf.TsiPLSA)),
        (", search", len(rest) // 4, (pf.TsiPLSA,)),
    ):
        training, words = ours[:n_ours] + rest, pf.VisualWords(random_state=seed)
        regions = words.fit_transform([np.asarray(picture) for picture, _ in training])
        new_regions = words.transform([np.asarray(picture) for picture, _ in new_ours + new_rest])
        labelled = regions[np.r_[:N_LABELLED, len(training) - N_LABELLED : len(training)]]
        for kind in models:
            model = kind(8, random_state=seed).fit(regions)
            weights = map(model.transform, (labelled, new_regions))
            found[kind.__name__ + suffix], topic = error_rate(*weights, labels)
        if not suffix:
            clusters = KMeans(8, n_init=3, random_state=seed).fit(regions.vectors)
            nearness = (softmax(-clusters.transform(each.vectors), axis=1) for each in (labelled, new_regions))
            found["k-means"] = error_rate(*nearness, labels)[0]
            boxed = new_regions[: len(new_ours)]
            corloc = box_measure([truth for _, truth in new_ours], boxed, model.locate(boxed, topic))
            found["CorLoc"], found["CorLoc, fixed box"] = 100 * corloc.ours, 100 * corloc.theirs
    return found


def main() -> None:
    seeds = [int(seed) for seed in sys.argv[1:]] or [10, 11, 12]
    table = pd.DataFrame({task: pd.DataFrame([measure(task, seed) for seed in seeds]).mean() for task in TASKS}).T
    table.loc["Mean"] = table.mean()
    print(table.round(1).to_string())


if __name__ == "__main__":
    main()
