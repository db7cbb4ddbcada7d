"""From regions to weighted counts of terms. A term is a word in a bin of a grid over the whole image."""

import numpy as np
from scipy import sparse

from ..features.regions import Regions
from .em import Corpus, Settings


def region_weights(regions: Regions, damping: float) -> np.ndarray:
    """Return c ** -damping for each region, where c is how often its image holds its word."""
    pairs = np.repeat(np.arange(len(regions)) * regions.n_words, np.diff(regions.indptr)) + regions.words
    _, pair, repeats = np.unique(pairs, return_inverse=True, return_counts=True)
    return (repeats ** -float(damping)).astype(np.float32)[pair]


def term_counts(regions: Regions, weights: np.ndarray, rows: int = 1, columns: int = 1) -> sparse.csr_array:
    """Sum the regions' `weights` by image and term. Terms are ordered by word, row and column."""
    shares = regions.positions / np.repeat(regions.sizes, np.diff(regions.indptr), axis=0)
    column, row = np.minimum((shares * (columns, rows)).astype(np.int64), (columns - 1, rows - 1)).T
    terms = (regions.words.astype(np.int64) * rows + row) * columns + column
    shape = (len(regions), regions.n_words * rows * columns)
    counts = sparse.csr_array((weights.copy(), terms, regions.indptr.copy()), shape=shape)
    counts.sum_duplicates()
    return counts


def word_corpus(regions: Regions, weights: np.ndarray, n_iterations: int, n_threads: int | None) -> Corpus:
    """Return the words without their places, for so many iterations of plain EM."""
    settings = Settings(n_iterations, tol=0, tempering=1, mixture_smoothing=0, n_threads=n_threads)
    return Corpus(term_counts(regions, weights), settings)
