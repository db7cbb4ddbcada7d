"""Boltzmann machines beside hand-written PyTorch."""

from collections.abc import Callable
from functools import partial

import numpy as np
from benchmarks.simulated import factor_table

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


def _training_case(*shape: int) -> dict[str, Callable[[], Job]]:
    peers = {f"PyTorch {kind}": partial(torch_training, kind, *shape) for kind in ("float32", "bfloat16")}
    return {"percepfuse": partial(our_training, *shape), **peers}


CASES = {
    "training": _training_case(5602, 1024, 128, 4),
    "small-training": _training_case(26, 64, 32, 50),
    "sweeps": {"percepfuse": our_sweeps}
    | {f"PyTorch {kind}": partial(torch_sweeps, kind) for kind in ("float32", "bfloat16")},
}
