"""The prior that ties the versions of an attribute: the columns in which different studies rated it.

Versions load alike on the common factors, and share a part of what those leave. So what each study shows on its own
items also tells how its columns relate to another study's, even if the two have only a few dozen items in common.
Each tie is loosened as far as the data contradict it. All matrices here are of correlations.
"""

from collections.abc import Sequence

import numpy as np

from .factors import MIN_UNIQUENESS

Versions = Sequence[Sequence[int]]  # groups of columns, each with the reference's first

_LOADING_ERROR = 1.5  # times what a regression on known factors would have
_USUAL_SPREAD, _SPREAD_WORTH = 0.6, 2  # of log(1 - r) between attributes, and how many attributes that guess is worth


def attributes_of(versions: Versions, q: int) -> np.ndarray:
    """Label each of q columns by the first column of its attribute."""
    labels = np.arange(q)
    for group in versions:
        labels[list(group)] = group[0]
    return labels


def borrowed(correlations: np.ndarray, pair_counts: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Replace the correlation of two columns that few rows hold by that of their better observed versions."""
    places = np.unique(labels, return_inverse=True)[1]
    members, weights = np.eye(places.max() + 1)[places], pair_counts**2 + 1e-9

    def pooled(matrix: np.ndarray) -> np.ndarray:
        return ((members.T @ (weights * matrix) @ members) / (members.T @ weights @ members))[np.ix_(places, places)]

    own = np.minimum(1, (pair_counts + 1e-6) / (pooled(pair_counts) + 1e-6))
    return own * correlations + (1 - own) * pooled(correlations)


def tied_model(loadings: np.ndarray, within: np.ndarray, pair_counts: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Return the correlations of a factor model with tied versions, whose own correlations are about `within`."""
    loadings = _tied_loadings(loadings, np.maximum(np.diag(pair_counts), 1), labels[:, None] == labels)
    common = loadings @ loadings.T
    scale = np.sqrt(np.outer(1 - np.diag(common), 1 - np.diag(common)))
    others = np.flatnonzero(labels != np.arange(len(labels)))
    links = labels[others], others
    counts, r = np.maximum(pair_counts[links], 1), within[links]
    errors = (1 - r**2) ** 2 / (1 + r**2) / counts / scale[links] ** 2
    shared = _steadied((r - common[links]) / scale[links], errors, counts)
    return common + scale * _one_factor(shared, others, labels)


def _tied_loadings(loadings: np.ndarray, counts: np.ndarray, same: np.ndarray) -> np.ndarray:
    """Pull versions' loadings towards their mean, by James and Stein's rule.

    Their strength is pulled as one, and their direction factor by factor. So a study's greater noise survives, as does
    a factor that only one study has, such as its raters' halo.
    """
    weights = same * counts / (same @ counts)[:, None]
    means = weights @ loadings
    noise = np.maximum(1 - (loadings**2).sum(axis=1), MIN_UNIQUENESS)
    by_chance = _LOADING_ERROR * np.sum(noise / counts * (1 - np.diag(weights)))
    directions = means / np.maximum(np.linalg.norm(means, axis=1, keepdims=True), 1e-9)
    along = directions * ((loadings - means) * directions).sum(axis=1, keepdims=True)
    across = loadings - means - along
    for departure, size in ((along, (along**2).sum()), (across, (across**2).sum(axis=0))):
        means += departure * np.maximum(1 - by_chance / np.maximum(size, 1e-12), 0)
    return means / np.maximum(np.linalg.norm(means, axis=1, keepdims=True) / np.sqrt(1 - MIN_UNIQUENESS), 1)


def _steadied(correlations: np.ndarray, errors: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Pull correlations with these squared errors towards their mean, as far as chance explains their differences."""
    distances = 1 - np.clip(correlations, -0.5, 0.999)
    logs, errors = np.log(distances), np.clip(errors / distances**2, 1e-12, 4 / counts)
    centre = np.average(logs, weights=1 / errors)
    excess = np.sum((logs - centre) ** 2 - errors) + _SPREAD_WORTH * _USUAL_SPREAD**2
    spread = max(excess / (len(logs) - 1 + _SPREAD_WORTH), 0.01)
    return np.maximum(1 - np.exp(centre + (logs - centre) * spread / (spread + errors)), 0)


def _one_factor(links: np.ndarray, others: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Correlations with one factor for each attribute, under which `others` have these with their references.

    The reference is taken to be as reliable as the version that is closest to it.
    """
    loadings = np.full(len(labels), 1e-9)
    np.maximum.at(loadings, labels[others], np.sqrt(links))
    loadings[others] = links / loadings[labels[others]]
    correlations = np.outer(loadings, loadings) * (labels[:, None] == labels)
    np.fill_diagonal(correlations, 1)
    return correlations
