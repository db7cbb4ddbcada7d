"""Training the convolutional inverters, beside the same networks in PyTorch.

To show that they are the same, both sides then run the weights that percepfuse learnt on one simulated batch.
"""

from functools import partial
from typing import Any

import numpy as np
from scipy import ndimage

from ._case import Case, Job, close
from ._torch import beside_torch

BATCH = 32
STEPS = {"deconv": 100, "conv-deconv": 300}


def network(case: str) -> tuple[list[Any], tuple[int, int, int], Any]:
    """The default layers, the size of their input and the loss."""
    from percepfuse.inversion.networks import autoencoder, deconv

    if case == "deconv":
        return deconv.architecture(64), (8, 8, 31), deconv.LOSS
    return autoencoder.architecture((8, 4, 8)), (autoencoder.WINDOW, autoencoder.WINDOW, 1), autoencoder.LOSS


def batch(case: str) -> np.ndarray:
    return np.random.default_rng(0).standard_normal((BATCH, *network(case)[1]), np.float32)


def our_training(case: str) -> Job:
    """A whole fit, which also makes each step's pictures and their features."""
    import percepfuse as pf
    from percepfuse.inversion.networks.layers import run

    noise = np.random.default_rng(0).standard_normal((400, 64, 64), np.float32)
    images = (0.5 + ndimage.gaussian_filter(noise, (0, 2, 2))).clip(0, 1)
    inverter = (pf.DeconvInverter if case == "deconv" else pf.ConvDeconv)(n_steps=STEPS[case], random_state=0)
    return Job(
        partial(inverter.fit, images),
        lambda fit: run(fit.layers_, fit.parameters_, batch(case), None).reshape(BATCH, -1),
    )


def torch_training(kind: str, case: str) -> Job:
    """Channels last, fused Adam, and unpooling as a transposed convolution. Its one batch is made beforehand."""
    import torch
    from torch import nn

    layers, (_, _, n_inputs), loss = network(case)
    modules, channels = nn.ModuleList(), n_inputs
    for layer in layers:
        if layer.kind == "pool":
            modules.append(nn.MaxPool2d(2))
            continue
        make, stride = (nn.Conv2d, 1) if layer.kind == "convolve" else (nn.ConvTranspose2d, 2)
        modules.append(make(channels, layer.channels, layer.size, stride, (layer.size - 1) // 2))
        channels = layer.channels
    modules = modules.to(memory_format=torch.channels_last)
    optimiser = torch.optim.AdamW(modules.parameters(), 1e-3, fused=True)
    inputs = torch.from_numpy(batch(case)).permute(0, 3, 1, 2)

    def forward() -> Any:
        maps = [inputs]
        with torch.autocast("cpu", torch.bfloat16, enabled=kind == "bfloat16"):
            for layer, module in zip(layers, modules, strict=True):
                out = module(maps[-1])
                out = out if layer.skip is None else out.add_(maps[layer.skip])
                maps.append(out.relu_() if layer.relu else out)
        return maps[-1].float().flatten(1)

    targets = torch.randn_like(forward())  # standard scores already

    def train() -> None:
        for _ in range(STEPS[case]):
            outputs = forward()
            centred = outputs - outputs.mean(1, keepdim=True)
            r = (centred * targets).mean(1) * (centred.square().mean(1) + 0.01).rsqrt()
            error = nn.functional.mse_loss(centred if loss.standardise else outputs, targets)
            optimiser.zero_grad()
            (loss.square * error - loss.correlation * r.mean()).backward()
            optimiser.step()

    def with_our_weights(_: None) -> np.ndarray:
        from percepfuse.inversion.networks.layers import split_parameters

        learnt = split_parameters(layers, n_inputs, our_training(case).run().parameters_)
        with torch.no_grad():
            for module, (weights, bias) in zip((m for m in modules if hasattr(m, "weight")), learnt, strict=True):
                module.weight.copy_(torch.from_numpy(weights).permute(3, 0, 1, 2))
                module.bias.copy_(torch.from_numpy(bias))
            return forward().numpy()

    return Job(train, with_our_weights)


def products(case: str) -> int:
    """The multiply-adds of a job: forwards, for the weights' gradient, and but for the first layer, for the input's."""
    from percepfuse.inversion.networks.layers import count_products

    layers, size, _ = network(case)
    return STEPS[case] * BATCH * (3 * count_products(layers, size) - count_products(layers[:1], size))


CASES = {
    case: Case(
        beside_torch(our_training, torch_training, case), close("outputs", within=0.03), {"16-bit": products(case)}
    )
    for case in STEPS
}
