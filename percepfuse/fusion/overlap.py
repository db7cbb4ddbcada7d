"""Who rated what: the counts and samples that a `Fusion` keeps of the studies."""

import numpy as np

from .._pandas import pd
from .._scaling import row_chunks
from .align import Alignment

_MOST_SHARED_KEPT = 500


def homes_of(alignment: Alignment) -> pd.Categorical:
    """For each item, the first of the studies that gave it the most ratings."""
    studies = alignment.members.columns
    counts = alignment.members.to_numpy().T.astype(np.int32, order="C")
    for columns in alignment.attributes.values():
        for column in columns:
            counts[studies.get_loc(column.study)][column.rows] += 1
    return pd.Categorical.from_codes(counts.argmax(axis=0), categories=studies)


def rating_counts(alignment: Alignment) -> pd.DataFrame:
    """How many items each study rated on each attribute."""
    rows = [{column.study: len(column.rows) for column in columns} for columns in alignment.attributes.values()]
    return pd.DataFrame(rows, list(alignment.attributes), alignment.members.columns, dtype=float).fillna(0).astype(int)


def rated_together(measures: pd.DataFrame) -> pd.DataFrame:
    """How many items have ratings of both attributes."""
    values, names = measures.to_numpy(), measures.columns
    chunks = (np.isfinite(values[rows]).astype(np.float64) for rows in row_chunks(*values.shape))
    return pd.DataFrame(sum(rated.T @ rated for rated in chunks), names, names).astype(int)


def shared_ratings_of(alignment: Alignment, seed: int) -> dict[tuple[str, str], np.ndarray]:
    """A sample of each study's and the reference's ratings of the items that both rated."""
    rng, pairs = np.random.default_rng(seed), {}
    for name, columns in alignment.attributes.items():
        for column in columns[1:]:
            both = np.flatnonzero(np.isin(column.rows, columns[0].rows, kind="table"))
            if len(both):
                kept = rng.choice(both, min(len(both), _MOST_SHARED_KEPT), replace=False)
                pairs[column.study, name] = np.column_stack([column.values[kept], columns[0].at(column.rows[kept])])
    return pairs
