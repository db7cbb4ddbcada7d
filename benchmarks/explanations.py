"""How well `explain`'s machine expects the features of held-out items. Usage: explanations.py RATINGS IMAGES

Every third item is held out. For each attribute it prints the share of the variance of their features, and of their
small colour pictures, that the strip explains, beside that of linear regression on the attribute; and the cosine
between the strip's change and that from the mean features of the lowest fifth of the training items to the highest.
Then each attribute is held fixed in the strip of a simulated noisy copy of it, where nothing should be left.
"""

import sys
import warnings

import numpy as np
from scipy.interpolate import make_interp_spline

import percepfuse as pf
from percepfuse.explanation.colours import shrunk, thumbnails
from percepfuse.explanation.components import slopes
from percepfuse.explanation.explainer import PORTRAIT
from percepfuse.images.matching import match_images

ROW = "{:<16}{:9.2%}{:9.2%}{:9.2%}{:9.2%}{:9.3f}"


def main(table: str, folder: str) -> None:
    ratings = pf.read_table(table).dropna()
    found = match_images(folder, ratings.index)
    ratings, paths = ratings.loc[list(found)], np.array(list(found.values()))
    held = np.arange(len(ratings)) % 3 == 0
    inverter = pf.SVMInverter(image_shape=PORTRAIT).fit(paths[:10])  # Only its features are measured.
    features = inverter.transform(paths)
    strips = pf.explain(ratings[~held], paths[~held], inverter=inverter, random_state=0)
    colours = shrunk(thumbnails(paths, PORTRAIT, None), strips.colours.shape[2:4]).reshape(len(paths), -1)
    rows = []
    print(f"{'':<16}{'features':>9}{'linear':>9}{'colours':>9}{'linear':>9}{'cosine':>9}")
    for k, name in enumerate(strips.names):
        x, steps, drawn = ratings[name].to_numpy(), strips.values[k], strips.features[k]
        low, high = np.quantile(x[~held], [0.2, 0.8])
        real = features[~held & (x >= high)].mean(axis=0) - features[~held & (x <= low)].mean(axis=0)
        shares = explained(features, x, held, steps, drawn) + explained(colours, x, held, steps, strips.colours[k])
        rows.append([*shares, pf.ncc([drawn[-1] - drawn[0]], [real], centre=False)])
        print(ROW.format(name, *rows[-1]))
    print(ROW.format("mean", *np.mean(rows, axis=0)))

    noise = np.random.default_rng(0).normal(0, 0.5 * ratings.std(), ratings.shape)
    explainer = pf.Explainer(inverter=inverter, random_state=0).fit(
        ratings.join((ratings + noise).add_suffix(" copy")), paths
    )
    warnings.simplefilter("ignore", pf.SparseDataWarning)
    left = [explainer.explain(f"{name} copy", given={name: x.median()}).reliability[0] for name, x in ratings.items()]
    print(
        f"Of {len(left)} noisy copies, {left.count(0)} have a flat strip. The highest reliability is {max(left):.2f}."
    )


def explained(truth: np.ndarray, x: np.ndarray, held: np.ndarray, steps: np.ndarray, drawn: np.ndarray) -> list[float]:
    """The share of the held-out rows' variance that a strip explains, and that a line through the others does."""
    known, unseen, mean = truth[~held], truth[held], truth[~held].mean(axis=0)
    strip = make_interp_spline(steps, drawn.reshape(len(steps), -1), k=1)(x[held])
    line = mean + np.outer(x[held] - x[~held].mean(), slopes(x[~held], known))
    return [1 - np.square(unseen - guess).sum() / np.square(unseen - mean).sum() for guess in (strip, line)]


if __name__ == "__main__":
    main(*sys.argv[1:])
