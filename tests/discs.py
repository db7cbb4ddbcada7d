"""Simulated images of discs, with ratings that describe them."""

import numpy as np


def rated_discs(n):
    """Columns of ratings, the last of them unrelated, and uint8 images of 32 × 32 pixels with a light disc each."""
    rng = np.random.default_rng(0)
    size, rightward, noise = rng.uniform((5, -6, 0), (11, 6, 1), (n, 3)).T
    y, x = np.mgrid[-16:16, -16:16] + 0.5
    discs = (size[:, None, None] - np.hypot(x - rightward[:, None, None], y)).clip(0, 1)
    images = (40 + 170 * discs + rng.normal(0, 3, discs.shape)).astype(np.uint8)
    return {"size": size, "rightward": rightward, "noise": noise}, images
