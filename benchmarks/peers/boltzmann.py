"""Boltzmann machines beside hand-written PyTorch, and scikit-learn."""

from collections.abc import Callable
from functools import partial
from itertools import count, pairwise
from typing import Any

import numpy as np
from benchmarks.simulated import factor_table

Job = Callable[[], object]


def our_training(n_visible: int, n_hidden: int, batch: int, n_epochs: int) -> Job:
    import percepfuse as pf

    return partial(
        pf.RBM(n_hidden, literal=True, batch_size=batch, n_epochs=n_epochs).fit, factor_table(4096, n_visible)
    )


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
                chains = _bits(hidden[batch:])
                hidden *= signs
                master.add_(velocity.mul_(0.5).add_(visible.T @ hidden), alpha=rate)
                visible_bias.add_((signs.T @ visible)[0], alpha=rate)
                hidden_bias.add_(hidden.sum(0), alpha=rate)

    return train


def our_sweeps() -> Job:
    import percepfuse as pf

    X = factor_table(2000, 5602)
    machine = pf.DBM((1024, 1024), literal=True, n_epochs=1, random_state=0).fit(X)
    X[:, :9] = np.nan
    return partial(machine.draw, X, 1, n_sweeps=100)


def torch_sweeps(kind: str) -> Job:
    """The observed cells' input is multiplied once."""
    import torch

    dtype = getattr(torch, kind)
    observed = torch.from_numpy(factor_table(2000, 5593))
    to_observed, to_gaps, upper = ((0.02 * torch.randn(n, 1024)).to(dtype) for n in (5593, 9, 1024))

    def sweep() -> None:
        for rows in observed.split(500):
            fixed = rows.to(dtype) @ to_observed
            gaps, top = torch.zeros(len(rows), 9, dtype=dtype), torch.zeros_like(fixed)
            for _ in range(100):
                middle = _bits(torch.addmm(fixed, gaps, to_gaps).addmm_(top, upper.T).sigmoid_())
                gaps, top = torch.randn_like(gaps).addmm_(middle, to_gaps.T), _bits((middle @ upper).sigmoid_())

    return sweep


def bernoulli(library: str) -> Job:
    """One epoch of PCD-1 on 16,384 binary rows, at the size of a digit model: 784 × 256, in batches of 64."""
    X = (factor_table(16384, 784) > 1).astype(np.float32)
    if library == "scikit-learn":
        from sklearn.neural_network import BernoulliRBM

        return partial(BernoulliRBM(256, batch_size=64, n_iter=1).fit, X)
    import percepfuse as pf

    return partial(pf.RBM(256, literal=True, visible="bernoulli", batch_size=64, n_epochs=1).fit, X)


def our_joint_training() -> Job:
    import percepfuse as pf

    return partial(pf.DBM((1024, 1024), literal=True).partial_fit, factor_table(4096, 5602))


def torch_joint_training(kind: str) -> Job:
    """32 updates, each with three sweeps on the data, whose input is multiplied once, and one on the model."""
    import torch

    dtype = getattr(torch, kind)
    data = torch.from_numpy(factor_table(4096, 5602))
    masters = [0.01 * torch.randn(n, 1024) for n in (5602, 1024)]
    velocities, biases = [torch.zeros_like(w) for w in masters], [torch.zeros(n) for n in (5602, 1024, 1024)]
    signs, rate = torch.tensor([1.0, -1.0], dtype=dtype).repeat_interleave(128)[:, None], 1e-4 / 128

    def train() -> None:
        chains = torch.full((128, 1024), 0.5, dtype=dtype)
        for rows in torch.randperm(len(data)).split(128):
            (lower, upper), (_, b1, b2) = ([x.to(dtype) for x in group] for group in (masters, biases))
            bits = _bits(chains)
            dreamt = (torch.randn(128, 5602) + biases[0]).to(dtype).addmm_(bits, lower.T)
            visible, dreamt_top = torch.cat([data[rows].to(dtype), dreamt]), torch.addmm(b2, bits, upper).sigmoid_()
            fixed = torch.addmm(b1, visible, lower)
            middle, dreamt_top = fixed[:128].sigmoid(), _bits(dreamt_top)
            for _ in range(3):
                top = _bits(torch.addmm(b2, _bits(middle), upper).sigmoid_())
                middle = torch.addmm(fixed[:128], top, upper.T).sigmoid_()
            chains = torch.addmm(fixed[128:], dreamt_top, upper.T).sigmoid_()
            layers = visible, torch.cat([middle, chains]), torch.cat([top, dreamt_top])
            for master, velocity, below, above in zip(masters, velocities, layers, layers[1:], strict=False):
                master.add_(velocity.mul_(0.5).add_(below.T @ (above * signs)), alpha=rate)
            for bias, values in zip(biases, layers, strict=True):
                bias.add_((signs.T @ values)[0], alpha=rate)

    return train


def our_free_chains(anneal: bool) -> Job:
    import percepfuse as pf

    X = factor_table(1024, 5602)
    machine, temperatures = pf.RBM(1024, literal=True, n_epochs=1, random_state=0).fit(X), count(300)
    if anneal:  # a new number of temperatures each time, or the normaliser would be remembered
        return lambda: machine.score_samples(X[:1], n_temperatures=next(temperatures))
    return partial(machine.sample, 1024, n_sweeps=40)


def torch_free_chains(kind: str, anneal: bool) -> Job:
    """1,024 chains of 40 sweeps of a 5,602 × 1,024 RBM, or 128 chains through 300 temperatures."""
    import torch

    dtype = getattr(torch, kind)
    weights, visible_bias, hidden_bias = (0.02 * torch.randn(*shape) for shape in ((5602, 1024), (5602,), (1024,)))
    weights, (n_chains, n_sweeps) = weights.to(dtype), (128, 300) if anneal else (1024, 40)
    betas = np.linspace(0 if anneal else 1, 1, n_sweeps + 1).tolist()

    def sweep() -> None:
        visible, log_weights = torch.randn(n_chains, 5602).to(dtype), torch.zeros(n_chains)
        for before, beta in pairwise(betas):
            inputs = visible @ weights
            logits = torch.add(hidden_bias, inputs, alpha=beta)
            if anneal:
                softplus = torch.nn.functional.softplus
                log_weights += (softplus(logits) - softplus(torch.add(hidden_bias, inputs, alpha=before))).sum(1)
            noise = torch.randn(n_chains, 5602).add_(visible_bias).to(dtype)
            visible = noise.addmm_(_bits(logits.sigmoid_()).to(dtype), weights.T, alpha=beta)

    return sweep


def _bits(means: Any) -> Any:
    import torch

    return torch.rand(means.shape).lt_(means).to(means.dtype)


def _beside_torch(ours: Callable[..., Job], peer: Callable[..., Job], *arguments: int) -> dict[str, Callable[[], Job]]:
    peers = {f"PyTorch {kind}": partial(peer, kind, *arguments) for kind in ("float32", "bfloat16")}
    return {"percepfuse": partial(ours, *arguments), **peers}


CASES = {
    "training": _beside_torch(our_training, torch_training, 5602, 1024, 128, 4),
    "small-training": _beside_torch(our_training, torch_training, 26, 64, 32, 50),
    "bernoulli": {name: partial(bernoulli, name) for name in ("percepfuse", "scikit-learn")},
    "joint-training": _beside_torch(our_joint_training, torch_joint_training),
    "sweeps": _beside_torch(our_sweeps, torch_sweeps),
    "free-sampling": _beside_torch(our_free_chains, torch_free_chains, False),
    "annealing": _beside_torch(our_free_chains, torch_free_chains, True),
}
_LOWER, _UPPER = 5602 * 1024, 1024 * 1024  # weights
WORK = {
    # For each row: two products up, and in bytes one down and two for the gradient.
    "training": {"bfloat16": 2 * _LOWER * 4096 * 4, "int8": 3 * _LOWER * 4096 * 4},
    "small-training": {"float32": 5 * 26 * 64 * 4096 * 50},
    "bernoulli": {"bfloat16": 2 * 784 * 256 * 16384, "int8": 3 * 784 * 256 * 16384},
    "joint-training": {"bfloat16": (2 * _LOWER + 5 * _UPPER) * 4096, "int8": (3 * _LOWER + 6 * _UPPER) * 4096},
    "sweeps": {"bfloat16": _LOWER * 2000, "look-up": 2 * _UPPER * 2000 * 100},
    # These run on the reduced machine, of 1,024 × 1,024. Sampling ends with one product down.
    "free-sampling": {"bfloat16": _UPPER * 1024 * 40, "look-up": _UPPER * 1024 * 40, "float32": _LOWER * 1024},
    "annealing": {"bfloat16": _UPPER * 128 * 300, "look-up": _UPPER * 128 * 300},
}
