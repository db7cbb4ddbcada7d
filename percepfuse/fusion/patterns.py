"""Rows grouped by their gaps, so that each pattern's matrix is factorised once."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Patterns:
    """The rows of a table in order of how many gaps they have, with those that have the same gaps together."""

    order: np.ndarray  # (n,) positions in the table
    sizes: np.ndarray  # (n,) the number of gaps of each row in that order
    fresh: np.ndarray  # (n,) whether it is the first with its gaps

    @classmethod
    def of(cls, gaps: np.ndarray) -> "Patterns":
        """Sort the rows of a boolean table."""
        n, q = gaps.shape
        padded = np.zeros((n, 64 * (q // 64 + 1)), dtype=bool)
        padded[:, :q] = gaps
        words, sizes = np.packbits(padded).view(np.uint64).reshape(n, padded.shape[1] // 64), gaps.sum(axis=1)
        order = np.lexsort((*words.T, sizes.astype(np.min_scalar_type(q)))).astype(np.int64, copy=False)
        words, fresh = words[order], np.ones(n, dtype=bool)
        fresh[1:] = (words[1:] != words[:-1]).any(axis=1)
        return cls(order, sizes[order], fresh)

    def groups(self, least: int = 1) -> list[np.ndarray]:
        """Return the rows of each pattern that has at least so many."""
        ends = np.append(np.flatnonzero(self.fresh), len(self.order))
        return [self.order[ends[k] : ends[k + 1]] for k in np.flatnonzero(np.diff(ends) >= least)]

    def parts(self, work: np.ndarray, most: float) -> list[np.ndarray]:
        """Cut the ordered rows into lists that take about `most` work, given each row's."""
        total = np.cumsum(work)
        if len(total) < 2 or total[-1] <= most:
            return [self.order]
        return np.split(self.order, np.flatnonzero(np.diff((total - work) // most)) + 1)


def rarest_counts(gaps: np.ndarray) -> np.ndarray:
    """For each row, how many values its least observed column has; more than there are rows for an empty one."""
    n, q = gaps.shape
    counts = np.append(n - gaps.sum(axis=0), n + 1)
    order, ranked = np.argsort(counts), np.zeros((n, q + 1), dtype=bool)
    ranked[:, :q] = gaps.take(order[:q], axis=1)
    return counts[order][ranked.argmin(axis=1)]


def rows_by_need(gaps: np.ndarray, most: int) -> np.ndarray:
    """Choose at most `most` of the rows that hold anything, in an order whose every leading part is fit to learn from.

    A row's chance of coming early is inverse to the count of its rarest column, so a small study survives beside
    a huge one. The order depends on the gaps alone, and so does not bias a likelihood.
    """
    rarest = rarest_counts(gaps)
    keys, rows = np.random.default_rng(0).random(len(gaps)) * rarest, np.flatnonzero(rarest <= len(gaps))
    if len(rows) > most:
        rows = rows[np.argpartition(keys[rows], most)[:most]]
    return rows[np.argsort(keys[rows])]
