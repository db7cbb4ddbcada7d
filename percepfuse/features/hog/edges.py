"""The angles at which the bins of Dalal's variant meet.

Many gradients point exactly along an axis or a diagonal, where two bins may meet. To choose the bin that scikit-image
does, the kernel must round those angles as it does, to the last bit.
"""

from functools import cache

import numpy as np


def cotangents(bins: int) -> np.ndarray:
    """Return the float32 cotangents of the angles at which bins end."""
    return np.tan(np.radians(90 - _degrees(bins).astype(np.float64))).astype(np.float32)


def slack(bins: int) -> list[float]:
    """For 45°, 90°, … 360°, return by how many radians a direction may fall short and still count as that angle.

    This is `slack` in src/features/hog_layout.h. It matters only where two bins meet. Elsewhere it is infinite for a
    diagonal and 0 for an axis, which are the values that make the kernel leave the gradient as it is.
    """
    ends = _degrees(bins)
    found = [each if 45 * (k % 4 + 1) in ends else (np.inf, 0.0)[k % 2] for k, each in enumerate(_rounding())]
    found[3] = _rounding()[3]  # Half a turn is the start of the first bin, wherever the last one ends.
    return found


def _degrees(bins: int) -> np.ndarray:
    return np.float32(180 / bins) * np.arange(1, bins + 1, dtype=np.float32)


@cache
def _rounding() -> list[float]:
    """How far short of 45°, 90°, … 360° NumPy still finds that angle. This is measured, since processors differ."""
    sizes, turns = 1 + np.arange(4096) * 0.618034 % 1, np.arange(4096) * 2.0**-62
    found = []
    for x, y in [(1, 1), (0, 1), (-1, 1), (-1, 0), (-1, -1), (0, -1), (1, -1), (1, 0)]:
        dx, dy = sizes * x + sizes * turns * y * (x * x + y * y), sizes * y - (0 if y else sizes * turns * x)
        degrees, exact = np.rad2deg(np.arctan2(dy, dx)) % 180, np.rad2deg(np.arctan2(y, x)) % 180
        short = (dx * y - dy * x) / (dx * x + dy * y)
        found.append(float(short[degrees >= exact if y else degrees % 180 == 0].max()))
    return found
