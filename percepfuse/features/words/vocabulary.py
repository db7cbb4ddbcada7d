"""Learning words from descriptors."""

from collections.abc import Callable, Iterable

import numpy as np

from ... import _kernels
from ..._kernels import _features as core
from ..._linalg import move_to_means
from ..._progress import Monitor
from ..._scaling import row_chunks

_ROUNDS = 20
_SETTLED = 0.002  # the share of descriptors that may still change word
_PRODUCTS_A_CALL = 1 << 24  # descriptors times words: under 100 ms, so that Ctrl-C works


def sample_rows(batches: Iterable[np.ndarray], size: int, rng: np.random.Generator) -> np.ndarray:
    """Return `size` rows drawn evenly from a stream of arrays, or all if there are fewer, holding at most twice that.

    Each row gets a random key, and those with the least keys are kept. A new row overwrites one that it displaces.
    """
    rows, keys, limit = np.empty((0, 0), np.float32), np.empty(0), 1.0
    waiting: list[tuple[np.ndarray, np.ndarray]] = []
    held = 0

    def keep_least_keys() -> None:
        nonlocal rows, keys, limit
        new_rows, new_keys = (_joined(parts, held) for parts in zip(*waiting, strict=True))
        waiting.clear()
        if not len(keys):
            rows, keys, new_rows, new_keys = new_rows[:size], new_keys[:size], new_rows[size:], new_keys[size:]
        order = np.argpartition(np.concatenate([keys, new_keys]), len(keys) - 1)
        kept, beaten = order[: len(keys)], order[len(keys) :]
        winners, places = kept[kept >= len(keys)] - len(keys), beaten[beaten < len(keys)]
        rows[places], keys[places] = new_rows[winners], new_keys[winners]
        limit = keys.max(initial=0)

    for batch in batches:
        drawn = rng.random(len(batch))
        waiting.append((batch[drawn < limit], drawn[drawn < limit]))
        held += len(waiting[-1][1])
        if held >= (size / 8 if len(keys) else size):
            keep_least_keys()
            held = 0
    if waiting:
        keep_least_keys()
    if not len(rows):
        return rows
    order = np.argsort(keys, kind="stable")
    return _joined((rows[order[some]] for some in row_chunks(*rows.shape)), len(rows))


def _joined(parts: Iterable[np.ndarray], n_rows: int) -> np.ndarray:
    """Concatenate a part at a time. Touching so much new memory in one call would hold up Ctrl-C."""
    whole, start = np.empty(0), 0
    for part in parts:
        whole = whole if start else np.empty((n_rows, *part.shape[1:]), part.dtype)
        whole[start : start + len(part)] = part
        start += len(part)
    return whole


def word_finder(words: np.ndarray, n_threads: int = 1) -> Callable[[np.ndarray], np.ndarray]:
    """Return a function that gives the number of each descriptor's nearest word."""
    vocabulary = core.Vocabulary(_kernels.instruction_set, words)

    def find(descriptors: np.ndarray) -> np.ndarray:
        chunks = row_chunks(len(descriptors), len(words), _PRODUCTS_A_CALL)
        parts = [vocabulary.nearest(descriptors[rows], n_threads) for rows in chunks]
        return parts[0] if len(parts) == 1 else np.concatenate(parts)

    return find


def k_means(
    descriptors: np.ndarray, n_words: int, rng: np.random.Generator, n_threads: int, monitor: Monitor | None = None
) -> np.ndarray:
    """Return the float32 centres, of shape (n_words, 128), after Lloyd's algorithm from random descriptors.

    Threads only search, and the sums run in one order, so the thread count does not change the result.
    """
    n = len(descriptors)
    centres, words = descriptors[rng.choice(n, n_words, replace=n < n_words)], np.full(n, -1)
    with (monitor or Monitor()).stage("Learning words", _ROUNDS, "iteration") as advance:
        for _ in range(0 if advance(0) else _ROUNDS):
            words, before = word_finder(centres, n_threads)(descriptors), words
            used = move_to_means(centres, descriptors, words)
            if not used.all():  # An unused word moves to a descriptor that is served badly, as in k-means++.
                errors = np.concatenate(
                    [
                        np.square(descriptors[rows] - centres[words[rows]]).sum(axis=1, dtype=np.float64)
                        for rows in row_chunks(*descriptors.shape)
                    ]
                )
                if errors.any():
                    centres[~used] = descriptors[rng.choice(n, np.count_nonzero(~used), p=errors / errors.sum())]
            if advance(1) or np.mean(words != before) <= _SETTLED:
                break
    return centres
