"""Rows grouped by their gaps, so that each pattern's matrix is factorised once and many are solved in one call."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from .._validation import row_chunks

_BATCH_CELLS = 1 << 19


@dataclass(frozen=True)
class Batch:
    """Rows that each lack the same number, k, of columns."""

    rows: np.ndarray  # (n,) positions in the table
    pattern: np.ndarray  # (n,) each row's line of `missing`, in rising order
    missing: np.ndarray  # (n_patterns, k) columns

    @property
    def cells(self) -> tuple[np.ndarray, np.ndarray]:
        """An index that picks the (n, k) missing cells from the table."""
        return self.rows[:, None], self.missing[self.pattern]

    def blocks(self, matrix: np.ndarray) -> np.ndarray:
        """Each pattern's (k, k) block of a matrix over all columns."""
        return matrix[self.missing[:, :, None], self.missing[:, None, :]]

    def apply(self, blocks: np.ndarray, vectors: np.ndarray) -> np.ndarray:
        """Multiply each row's vector by its pattern's block; one product a row, so rows cannot affect each other."""
        matrices = blocks if len(blocks) in (1, len(vectors)) else blocks[self.pattern]
        return (matrices @ vectors[:, :, None])[:, :, 0]


def pattern_ids(gaps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the first row of each distinct pattern in a boolean table, and each row's pattern."""
    packed = np.packbits(gaps, axis=1)
    keys = np.ascontiguousarray(packed).view(f"V{packed.shape[1]}").ravel()
    _, first, ids = np.unique(keys, return_index=True, return_inverse=True)
    return first, ids


def batches(gaps: np.ndarray) -> Iterator[Batch]:
    """Split the rows that have gaps into batches of bounded size."""
    first, ids = pattern_ids(gaps)
    sizes = gaps.sum(axis=1)
    order = np.lexsort((ids, sizes))
    for group in np.split(order, np.flatnonzero(np.diff(sizes[order])) + 1):
        if k := int(sizes[group[0]]):
            for part in row_chunks(len(group), k * k, _BATCH_CELLS):
                used, pattern = np.unique(ids[group[part]], return_inverse=True)
                yield Batch(group[part], pattern, np.nonzero(gaps[first[used]])[1].reshape(-1, k))


def condense(Z: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Replace the rows of each common pattern by a few with the same weighted sums and products.

    Returns `(ones, values, gaps)`. Row i stands for ``sqrt(weight) * (1, z)``, with 0 in its gaps; the triangular
    factor of a pattern's stacked rows has the same Gram matrix, and at most q + 1 rows.
    """
    gaps = np.isnan(Z)
    rows = np.column_stack([np.ones(len(Z)), np.where(gaps, 0.0, Z)]) * np.sqrt(weights)[:, None]
    first, ids = pattern_ids(gaps)
    common = np.bincount(ids) > 2 * rows.shape[1]
    values, masks = [rows[~common[ids]]], [gaps[~common[ids]]]
    for pattern in np.flatnonzero(common):
        values.append(np.linalg.qr(rows[ids == pattern], mode="r"))
        masks.append(np.broadcast_to(gaps[first[pattern]], (rows.shape[1], Z.shape[1])))
    stacked = np.concatenate(values)
    return stacked[:, 0], stacked[:, 1:], np.concatenate(masks)


def rarest_counts(gaps: np.ndarray) -> np.ndarray:
    """For each row, how many values its least observed column has; more than there are rows for an empty one."""
    counts = len(gaps) - gaps.sum(axis=0)
    return np.min(np.broadcast_to(counts, gaps.shape), axis=1, where=~gaps, initial=len(gaps) + 1)


def rows_by_need(gaps: np.ndarray) -> np.ndarray:
    """Order the rows that hold anything, so that any leading part is a sample fit to learn from.

    A row's chance of coming early is inverse to the count of its rarest column, so a small study survives beside
    a huge one. The order depends on the gaps alone, and so does not bias a likelihood.
    """
    rarest = rarest_counts(gaps)
    order = np.argsort(np.random.default_rng(0).random(len(gaps)) * rarest)
    return order[rarest[order] <= len(gaps)]
