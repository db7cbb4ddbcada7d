"""Learn from simulated searches. Usage: search.py BACKGROUND_FOLDER CATEGORY_FOLDER ...

A search has 60 images of the category among 240 of background. Its validation set has 35 of those images as hits, 10 of
them wrong, and 50 other background images. All the remaining images are the test set.
"""

import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

import percepfuse as pf


def trial(category: list[Path], background: list[Path], seed: int) -> Iterator[dict[str, object]]:
    rng = np.random.default_rng(seed)
    right, wrong = ([paths[i] for i in rng.permutation(len(paths))] for paths in (category, background))
    results, new = right[:60] + wrong[:240], right[60:] + wrong[290:]
    is_right, new_is_right = np.arange(len(results)) < 60, np.arange(len(new)) < len(right) - 60
    for model in ("plsa", "abs", "tsi"):
        found = pf.Discovery(model, random_state=seed).fit(results)
        regions = found.words_.transform(new)
        for max_topics in (1, 3):
            found.validate([right[:25] + wrong[:10]], wrong[240:290], n_hits=35, max_topics=max_topics)
            scores = found.score_samples(regions)
            yield {
                "model": model,
                "max_topics": max_topics,
                "precision at 15% recall": pf.precision_at_recall(is_right, found.score_samples(found.regions_)),
                "new: equal error rate": pf.equal_error_rate(new_is_right, scores),
                "new: misses": np.mean(scores[new_is_right] <= found.threshold_),
                "new: false alarms": np.mean(scores[~new_is_right] > found.threshold_),
            }


if __name__ == "__main__":
    background, *categories = map(pf.list_images, sys.argv[1:])
    rows = [row for category in categories for seed in range(2) for row in trial(category, background, seed)]
    print((100 * pd.DataFrame(rows).groupby(["model", "max_topics"], sort=False).mean()).round(1).to_string())
