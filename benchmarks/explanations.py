"""How well `explain`'s machine expects the features of held-out items. Usage: explanations.py RATINGS IMAGES

Every third item is held out. For each attribute it prints the share of their features' variance that the expected
features explain, beside that of linear regression on the attribute; and the cosine between the strip's change and the
difference between the mean features of the real highest and lowest fifths of the training items.
"""

import sys

import numpy as np
from scipy.interpolate import make_interp_spline

import percepfuse as pf
from percepfuse.explanation.components import slopes
from percepfuse.explanation.explainer import PORTRAIT
from percepfuse.images.matching import match_images


def main(table: str, folder: str) -> None:
    ratings = pf.read_table(table).dropna()
    found = match_images(folder, ratings.index)
    ratings, paths = ratings.loc[list(found)], np.array(list(found.values()))
    held = np.arange(len(ratings)) % 3 == 0
    inverter = pf.SVMInverter(image_shape=PORTRAIT).fit(paths[:10])  # Only its features are measured.
    features = inverter.transform(paths)
    strips = pf.explain(ratings[~held], paths[~held], inverter=inverter, random_state=0)
    known, unseen = features[~held], features[held]
    mean, rows = known.mean(axis=0), []
    print(f"{'':<16}{'machine':>9}{'linear':>9}{'cosine':>9}")
    for name, steps, expected in zip(strips.names, strips.values, strips.features, strict=True):
        x, new = ratings[name].to_numpy()[~held], ratings[name].to_numpy()[held]
        guesses = make_interp_spline(steps, expected, k=1)(new), mean + np.outer(new - x.mean(), slopes(x, known))
        shares = [1 - np.square(unseen - guess).sum() / np.square(unseen - mean).sum() for guess in guesses]
        low, high = np.quantile(x, [0.2, 0.8])
        real = known[x >= high].mean(axis=0) - known[x <= low].mean(axis=0)
        rows.append([*shares, pf.ncc([expected[-1] - expected[0]], [real], centre=False)])
        print("{:<16}{:9.2%}{:9.2%}{:9.3f}".format(name, *rows[-1]))
    print("{:<16}{:9.2%}{:9.2%}{:9.3f}".format("mean", *np.mean(rows, axis=0)))


if __name__ == "__main__":
    main(*sys.argv[1:])
