"""From regions to weighted counts of terms. A term is a word in a bin of a grid over the whole image."""

import numpy as np
from scipy import sparse

from .._kernels import _topics as core
from ..features.words.regions import Regions
from .em import Corpus, Settings


def region_weights(regions: Regions, damping: float) -> np.ndarray:
    """Return c ** -damping for each region, where c is how often its image holds its word."""
    repeats = core.repeats(regions.indptr, regions.words) - 1
    return (np.arange(1, repeats.max(initial=0) + 2) ** -float(damping)).astype(np.float32)[repeats]


def term_counts(regions: Regions, weights: np.ndarray, rows: int = 1, columns: int = 1) -> sparse.csr_array:
    """Sum the regions' `weights` by image and term. Terms are ordered by word, row and column."""
    terms, lengths = regions.words, np.diff(regions.indptr)
    for axis, n_bins in ((1, rows), (0, columns)):
        if n_bins > 1:
            shares = regions.positions[:, axis] / np.repeat(regions.sizes[:, axis], lengths)
            terms = terms.astype(np.int64) * n_bins
            terms += np.minimum((shares * np.float64(n_bins)).astype(np.int64), n_bins - 1)
    shape = (len(regions), regions.n_words * rows * columns)
    # Converting to columns and back sorts the entries in linear time.
    counts = sparse.csr_array((weights, terms, regions.indptr), shape=shape).tocsc()
    counts.sum_duplicates()
    return counts.tocsr()


def word_corpus(regions: Regions, weights: np.ndarray, n_iterations: int, n_threads: int | None) -> Corpus:
    """Return the words without their places, for so many iterations of plain EM."""
    settings = Settings(n_iterations, tol=0, tempering=1, mixture_smoothing=0, n_threads=n_threads)
    return Corpus(term_counts(regions, weights), settings)
