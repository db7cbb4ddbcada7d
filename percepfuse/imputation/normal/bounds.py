"""The limits that the data put on the correlation of two columns that were never observed together.

Think of each column as a unit vector, and of a correlation as the cosine of the angle between two. Columns that were
observed with both narrow that angle. So does a chain of studies, since the angles of its links can at most add up.
"""

from itertools import combinations

import numpy as np
from scipy.sparse.csgraph import shortest_path

from ..patterns import Patterns


def correlation_limits(correlations: np.ndarray, pair_counts: np.ndarray) -> np.ndarray:
    """Return (2, q, q): the lowest and highest correlations. Both are the given one where some row holds the pair.

    The limits always hold. They can be reached if one set of columns joins the two, or one chain of single columns.
    """
    together = pair_counts > 0
    limits = np.where(together | np.eye(len(together), dtype=bool), correlations, [[[-1.0]], [[1.0]]])
    groups = Patterns.of(together).groups()  # columns with the same partners
    order, starts = np.concatenate(groups), np.cumsum([0, *map(len, groups[:-1])])
    closest = np.where(together, np.abs(correlations), -1)[np.ix_(order, order)]
    closest = np.maximum.reduceat(np.maximum.reduceat(closest, starts), starts, axis=1)
    angles, before = shortest_path(
        np.where(closest < 0, 0, np.arccos(np.minimum(closest, 1 - 1e-9))), directed=False, return_predecessors=True
    )
    for i, j in combinations(range(len(groups)), 2):
        if closest[i, j] >= 0:
            continue
        found = _through(correlations, pair_counts, groups[i], groups[j])
        path = [j]
        while angles[i, j] < np.pi and path[-1] != i:  # a longer chain says nothing
            path.append(before[i, path[-1]])
        if len(path) > 3:
            chain = [groups[k] for k in path]
            backwards = _through(correlations, pair_counts, chain[0], *chain[2:]).swapaxes(1, 2)
            every = np.stack([found, backwards, _through(correlations, pair_counts, chain[-1], *chain[-3::-1])])
            found = np.stack([every[:, 0].max(axis=0), every[:, 1].min(axis=0)])
        limits[:, groups[i][:, None], groups[j]], limits[:, groups[j][:, None], groups[i]] = found, found.swapaxes(1, 2)
    return limits


def _through(correlations: np.ndarray, pair_counts: np.ndarray, first: np.ndarray, *stops: np.ndarray) -> np.ndarray:
    """(2, a, b): the limits for the columns `first` and those of the last stop, by way of the other stops.

    Each of the first columns is replaced in turn by its projection on the columns that lead to the next stop.
    """
    held, weights, turned = first, np.eye(len(first)), np.zeros(len(first))
    for stop in stops:
        shared = _shared(pair_counts, held, stop)
        inverse, own = np.linalg.inv(correlations[np.ix_(shared, shared)]), correlations[np.ix_(shared, held)] @ weights
        explained = np.clip((own * (inverse @ own)).sum(axis=0), 1e-18, 1)
        if stop is not stops[-1]:
            held, weights, turned = shared, inverse @ own / np.sqrt(explained), turned + np.arccos(np.sqrt(explained))
    other = correlations[np.ix_(shared, stops[-1])]
    centre = own.T @ inverse @ other
    reach = np.sqrt(np.outer(1 - explained, np.maximum(1 - (other * (inverse @ other)).sum(axis=0), 0)))
    widest, narrowest = np.arccos(np.clip([centre - reach, centre + reach], -1, 1))
    return np.cos(np.clip([widest + turned[:, None], narrowest - turned[:, None]], 0, np.pi))


def _shared(pair_counts: np.ndarray, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Columns that were observed with all of these and with each other, the best observed preferred."""
    support = np.minimum(pair_counts[first].min(axis=0), pair_counts[second].min(axis=0))
    shared = support > 0
    for j in np.argsort(-support, kind="stable")[: np.count_nonzero(shared)]:
        if shared[j]:
            shared &= pair_counts[j] > 0
    return np.flatnonzero(shared)
