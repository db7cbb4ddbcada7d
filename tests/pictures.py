"""Simulated images of a few kinds of object, at random places on a cloudy ground."""

import numpy as np
from scipy import ndimage


def picture(kind, rng):
    """A uint8 image of 64 × 80 pixels with a "target", a "board" or, for "ground", nothing."""
    image = 0.5 + ndimage.gaussian_filter(rng.normal(size=(64, 80)), 3)
    y, x = np.mgrid[-22:22, -22:22] + 0.5
    top, left = rng.integers(21), rng.integers(37)
    if kind != "ground":
        pattern = np.cos(np.hypot(x, y) / 1.5) if kind == "target" else np.sign(np.sin(x / 2) * np.sin(y / 2))
        image[top : top + 44, left : left + 44] = 0.5 + 0.4 * pattern
    return (255 * image.clip(0, 1)).astype(np.uint8)


def pictures(seed, **counts):
    """So many images of each kind, in that order."""
    rng = np.random.default_rng(seed)
    return [picture(kind, rng) for kind, count in counts.items() for _ in range(count)]
