"""pLSA beside enstop. Needs PERCEPFUSE_DATA/text/ap.dat."""

import os
from collections.abc import Callable
from functools import partial
from importlib import import_module
from pathlib import Path

import numpy as np
from scipy.sparse import csr_matrix

Job = Callable[[], object]


def topics(solver: str, n_topics: int) -> Job:
    """100 EM iterations on the Associated Press counts."""
    lines = Path(os.environ["PERCEPFUSE_DATA"], "text/ap.dat").read_text().splitlines()
    cells = [(row, *map(int, entry.split(":"))) for row, line in enumerate(lines) for entry in line.split()[1:]]
    rows, words, counts = np.transpose(cells)
    X = csr_matrix((counts.astype(np.float32), (rows, words)))
    if solver == "percepfuse":
        import percepfuse as pf

        return partial(pf.PLSA(n_topics, max_iter=100, tol=0, n_init=1).fit, X)
    weights = {"sample_weight": np.ones(len(lines), np.float32)} if solver == "enstop.plsa" else {}
    return partial(
        import_module(solver).plsa_fit, X, n_topics, n_iter=100, n_iter_per_test=1000, tolerance=0, **weights
    )


CASES = {
    f"topics-{n}": {
        name: partial(topics, name, n) for name in ("percepfuse", "enstop.plsa", "enstop.block_parallel_plsa")
    }
    for n in (8, 64)
}

# Each iteration passes twice over the 302,031 counts, with a dot product and a scaled sum of the topics for each.
WORK = {f"topics-{n}": {"float32": 100 * 2 * 302_031 * 2 * n} for n in (8, 64)}
