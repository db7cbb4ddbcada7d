"""What the PyTorch peers share."""

from collections.abc import Callable
from functools import partial
from typing import Any

from ._case import Job


def bits(means: Any) -> Any:
    """Draw binary units."""
    import torch

    return torch.rand(means.shape).lt_(means).to(means.dtype)


def beside_torch(ours: Callable[..., Job], peer: Callable[..., Job], *arguments: Any) -> dict[str, Callable[[], Job]]:
    """The contenders of a case. `peer` takes the name of a number format before the other arguments."""
    peers = {f"PyTorch {kind}": partial(peer, kind, *arguments) for kind in ("float32", "bfloat16")}
    return {"percepfuse": partial(ours, *arguments), **peers}
