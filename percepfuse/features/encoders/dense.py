"""Faster dense layers for a network that runs on the processor. They take nearly all of a transformer's time."""

from functools import partial
from typing import Any

import numpy as np

from ... import _kernels
from ..._kernels import _dense
from ..._optional import require


def speed_up(module: Any) -> None:
    """Make the network's dense layers multiply in 16-bit integers, which changes their outputs by about 0.05%."""
    if _kernels.instruction_set.startswith("neon"):  # On ARM, PyTorch's own floats are faster.
        return
    torch = require("torch")
    for linear in module.modules():
        if type(linear) is torch.nn.Linear:
            bias = np.zeros(linear.out_features, np.float32) if linear.bias is None else linear.bias.numpy()
            layer = _dense.Layer(_kernels.instruction_set, linear.weight.contiguous().numpy(), bias)
            linear.forward = partial(_forward, layer, linear.out_features)


def _forward(layer: _dense.Layer, n_outputs: int, inputs: Any) -> Any:
    outputs = inputs.new_empty((*inputs.shape[:-1], n_outputs))
    layer(inputs.contiguous().view(-1, inputs.shape[-1]).numpy(), outputs.view(-1, n_outputs).numpy())
    return outputs
