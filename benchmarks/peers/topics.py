"""pLSA beside enstop. Needs PERCEPFUSE_DATA/text/ap.dat."""

import os
from functools import partial
from importlib import import_module
from pathlib import Path

import numpy as np
from scipy.sparse import csr_matrix

from ._case import Case, Job, no_worse


def topics(solver: str, n_topics: int) -> Job:
    """100 EM iterations on the Associated Press counts."""
    lines = Path(os.environ["PERCEPFUSE_DATA"], "text/ap.dat").read_text().splitlines()
    cells = [(row, *map(int, entry.split(":"))) for row, line in enumerate(lines) for entry in line.split()[1:]]
    rows, words, counts = np.transpose(cells)
    X = csr_matrix((counts.astype(np.float32), (rows, words)))

    def loss(mixtures: np.ndarray, components: np.ndarray) -> float:
        return -counts @ np.log(np.einsum("ik,ki->i", mixtures[rows], components[:, words])) / counts.sum()

    if solver == "percepfuse":
        import percepfuse as pf

        model = pf.PLSA(n_topics, max_iter=100, tol=0, n_init=1, random_state=0)
        return Job(partial(model.fit, X), lambda fit: loss(fit.transform(X), fit.components_))
    settings = {"n_iter": 100, "n_iter_per_test": 1000, "tolerance": 0, "random_state": 0}
    settings |= {"sample_weight": np.ones(len(lines), np.float32)} if solver == "enstop.plsa" else {}
    return Job(partial(import_module(solver).plsa_fit, X, n_topics, **settings), lambda fit: loss(*fit))


CASES = {
    f"topics-{n}": Case(
        {name: partial(topics, name, n) for name in ("percepfuse", "enstop.plsa", "enstop.block_parallel_plsa")},
        no_worse("nats a word", by=0.003),
        # For each of the 302,031 counts, an iteration needs a dot product over the topics and two scaled sums of them.
        {"float32": 100 * 302_031 * 3 * n},
    )
    for n in (8, 64)
}
