"""Learning words from descriptors."""

from collections.abc import Iterable

import numpy as np
from scipy import sparse

from .. import _kernels
from .._kernels import _features as core

_ROUNDS = 20
_SETTLED = 0.002  # the share of descriptors that may still change word
_PRODUCTS_A_CALL = 1 << 25  # descriptors times words: under 100 ms, so that Ctrl-C works


def sample_rows(
    batches: Iterable[np.ndarray], size: int, rng: np.random.Generator, width: int = core.DESCRIPTOR
) -> np.ndarray:
    """Return `size` rows drawn evenly from a stream of arrays, or all if there are fewer, holding at most twice that.

    Each row gets a random key, and the least keys win.
    """
    rows, keys = [np.empty((0, width), np.float32)], [np.empty(0)]
    limit, held = 1.0, 0

    def winners() -> tuple[np.ndarray, np.ndarray]:
        every = np.concatenate(keys)
        order = np.argsort(every, kind="stable")[:size]
        return np.concatenate(rows)[order], every[order]

    for batch in batches:
        drawn = rng.random(len(batch))
        rows.append(batch[drawn < limit])
        keys.append(drawn[drawn < limit])
        held += len(keys[-1])
        if held >= 2 * size:
            rows[:], keys[:] = ([part] for part in winners())
            limit, held = keys[0][-1], size
    return winners()[0]


def k_means(descriptors: np.ndarray, n_words: int, rng: np.random.Generator, n_threads: int) -> np.ndarray:
    """Return the float32 centres, of shape (n_words, 128), after Lloyd's algorithm from random descriptors.

    Threads only search, and the sums run in one order, so the thread count does not change the result.
    """
    n = len(descriptors)
    centres = descriptors[rng.choice(n, n_words, replace=n < n_words)]
    words, step = np.full(n, -1), max(1, _PRODUCTS_A_CALL // n_words)
    for _ in range(_ROUNDS):
        vocabulary, before = core.Vocabulary(_kernels.instruction_set, centres), words
        words = np.concatenate([vocabulary.nearest(descriptors[i : i + step], n_threads) for i in range(0, n, step)])
        members = sparse.csc_array((np.ones(n, np.float32), words, np.arange(n + 1)), shape=(n_words, n))
        counts = np.bincount(words, minlength=n_words)
        used = counts > 0
        centres[used] = (members @ descriptors)[used] / counts[used, None]
        if not used.all():  # An unused word moves to a descriptor that is served badly, as in k-means++.
            errors = np.square(descriptors - centres[words]).sum(axis=1, dtype=np.float64)
            if errors.any():
                centres[~used] = descriptors[rng.choice(n, np.count_nonzero(~used), p=errors / errors.sum())]
        if np.mean(words != before) <= _SETTLED:
            break
    return centres
