"""Time percepfuse beside hand-written PyTorch, scikit-learn and enstop.

Usage: python benchmarks/peers.py [CASE ...]. Needs torch and enstop, and for the topics PERCEPFUSE_DATA/text/ap.dat.
Each contender has a process to itself, so that no two thread pools spin against each other.
"""

import multiprocessing
import os
import sys
import timeit
import warnings
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from importlib import import_module
from pathlib import Path

import numpy as np
from benchmarks.simulated import as_two_studies, factor_table
from scipy.sparse import csr_matrix

Job = Callable[[], object]


def our_training(n_visible: int, n_hidden: int, batch: int, n_epochs: int) -> Job:
    import percepfuse as pf

    return partial(pf.RBM(n_hidden, batch_size=batch, n_epochs=n_epochs).fit, factor_table(4096, n_visible))


def torch_training(kind: str, n_visible: int, n_hidden: int, batch: int, n_epochs: int) -> Job:
    """PCD-1 with momentum and float32 master weights. It learns no variances and does no centring."""
    import torch

    dtype = getattr(torch, kind)
    data = torch.from_numpy(factor_table(4096, n_visible)).to(dtype)
    signs = torch.tensor([1.0, -1.0], dtype=dtype).repeat_interleave(batch)[:, None]

    def train() -> None:
        master, velocity = 0.01 * torch.randn(n_visible, n_hidden), torch.zeros(n_visible, n_hidden)
        visible_bias, hidden_bias, rate = torch.zeros(n_visible), torch.zeros(n_hidden), 1e-4 / batch
        chains = torch.zeros(batch, n_hidden, dtype=dtype)
        for _ in range(n_epochs):
            for rows in torch.randperm(len(data)).split(batch):
                weights = master.to(dtype)
                dreamt = (torch.randn(batch, n_visible) + visible_bias).to(dtype).addmm_(chains, weights.T)
                visible = torch.cat([data[rows], dreamt])
                hidden = torch.addmm(hidden_bias.to(dtype), visible, weights).sigmoid_()
                chains = torch.rand(batch, n_hidden).lt_(hidden[batch:]).to(dtype)
                hidden *= signs
                master.add_(velocity.mul_(0.5).add_(visible.T @ hidden), alpha=rate)
                visible_bias.add_((signs.T @ visible)[0], alpha=rate)
                hidden_bias.add_(hidden.sum(0), alpha=rate)

    return train


def our_sweeps() -> Job:
    import percepfuse as pf

    X = factor_table(2000, 5602)
    machine = pf.DBM((1024, 1024), n_epochs=1, random_state=0).fit(X)
    X[:, :9] = np.nan
    return partial(machine.draw, X, 1, n_sweeps=100)


def torch_sweeps(kind: str) -> Job:
    """The observed cells' input is multiplied once."""
    import torch

    dtype = getattr(torch, kind)
    observed = torch.from_numpy(factor_table(2000, 5593))
    to_observed, to_gaps, upper = ((0.02 * torch.randn(n, 1024)).to(dtype) for n in (5593, 9, 1024))

    def sample(logits: torch.Tensor) -> torch.Tensor:
        return torch.rand(logits.shape).lt_(logits.sigmoid_()).to(dtype)

    def sweep() -> None:
        for rows in observed.split(500):
            fixed = rows.to(dtype) @ to_observed
            gaps, top = torch.zeros(len(rows), 9, dtype=dtype), torch.zeros_like(fixed)
            for _ in range(100):
                middle = sample(torch.addmm(fixed, gaps, to_gaps).addmm_(top, upper.T))
                gaps, top = torch.randn_like(gaps).addmm_(middle, to_gaps.T), sample(middle @ upper)

    return sweep


def imputation(name: str) -> Job:
    from accuracy import IMPUTERS

    return partial(IMPUTERS[name], as_two_studies(factor_table(1000, 26, 5)).astype(float), 0)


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


def _training_case(*shape: int) -> dict[str, Callable[[], Job]]:
    peers = {f"PyTorch {kind}": partial(torch_training, kind, *shape) for kind in ("float32", "bfloat16")}
    return {"percepfuse": partial(our_training, *shape), **peers}


CASES = {
    "training": _training_case(5602, 1024, 128, 4),
    "small-training": _training_case(26, 64, 32, 50),
    "sweeps": {"percepfuse": our_sweeps}
    | {f"PyTorch {kind}": partial(torch_sweeps, kind) for kind in ("float32", "bfloat16")},
    "imputation": {
        "percepfuse": partial(imputation, "FusionImputer"),
        "iterated trees": partial(imputation, "iterated trees"),
    },
} | {
    f"topics-{n}": {
        name: partial(topics, name, n) for name in ("percepfuse", "enstop.plsa", "enstop.block_parallel_plsa")
    }
    for n in (8, 64)
}


def best_time(case: str, contender: str) -> float:
    warnings.simplefilter("ignore")
    return min(timeit.repeat(CASES[case][contender](), number=1, repeat=3))


def main() -> None:
    for case in sys.argv[1:] or CASES:
        times = {}
        for contender in CASES[case]:
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
                times[contender] = pool.submit(best_time, case, contender).result()
        ours = times.pop("percepfuse")
        peers = ", ".join(f"{name} {time:.3f} s" for name, time in times.items())
        print(
            f"{case}: percepfuse {ours:.3f} s, {peers}; {min(times.values()) / ours:.1f} times the fastest", flush=True
        )


if __name__ == "__main__":
    main()
