"""When EM is slow, and how to hasten it.

A step moves a covariance by about the share of the rows that hold both columns. So plain EM would need hundreds of
steps to learn from a small study beside a large one, from a thin bridge, or from a table that is mostly gaps.
"""

from collections.abc import Sequence

import numpy as np
from scipy.linalg import eigvalsh

from .distribution import symmetric

_TELLING_ROWS = 30  # a pair with fewer is better left to the shrinkage target, unless its column has no better one
_LONGEST_JUMP = 0.5


def slowest_pace(pair_counts: np.ndarray, n_rows: int) -> float:
    """Return the least share of the rows that holds a pair of columns worth waiting for."""
    counts = pair_counts - np.diag(np.diag(pair_counts))
    telling = counts >= np.clip(counts.max(axis=0), 1, _TELLING_ROWS)
    return float(counts[telling].min() / n_rows) if telling.any() else 1.0


def extrapolated(history: Sequence[tuple[np.ndarray, np.ndarray]]) -> np.ndarray:
    """Anderson's acceleration: the blend of recent states whose steps most nearly cancel.

    A state is a mean above a covariance, and comes with the step that led to it. The jump is shortened until no
    variance, in any direction, changes by more than a set share.
    """
    *earlier, (state, step) = history
    if not earlier:
        return state
    changes = np.array([(other - step).ravel() for _, other in earlier])
    weights = np.linalg.lstsq(changes @ changes.T, changes @ -step.ravel(), rcond=1e-12)[0]
    jump = np.tensordot(weights, [other - state for other, _ in earlier], 1)
    if np.vdot(jump, step) <= 0:  # steps that grow would cancel at the saddle that they are leaving
        return state
    jump[1:] = symmetric(jump[1:])
    reach = np.abs(eigvalsh(jump[1:], state[1:], check_finite=False)).max()
    return state + jump * _LONGEST_JUMP / max(reach, _LONGEST_JUMP)
