"""Simulated tables for the benchmarks."""

import numpy as np


def factor_table(n_rows: int, n_columns: int, n_factors: int = 20) -> np.ndarray:
    """A float32 table in which common factors explain half of each column's variance."""
    rng = np.random.default_rng(0)
    table = rng.standard_normal((n_rows, n_columns), np.float32)
    loadings = rng.standard_normal((n_factors, n_columns), np.float32) / n_factors**0.5
    for rows in np.array_split(table, -(-n_rows // 256)):  # in pieces, to leave the peak memory to the library
        rows += rng.standard_normal((len(rows), n_factors), np.float32) @ loadings
    return table


def as_two_studies(table: np.ndarray, n_private: int = 9) -> np.ndarray:
    """Blank out, in place, other leading columns in the odd and the even rows."""
    table[::2, :n_private] = table[1::2, n_private : 2 * n_private] = np.nan
    return table
