"""Convolutional networks: their layers, their first weights, and running them on maps of any size."""

import math
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from typing import Any, Literal, NamedTuple

import numpy as np

from ... import _kernels, _limits
from ..._kernels import _convolution
from ..._parallel import in_threads
from ..._state import checked_array

Size = tuple[int, int, int]  # height, width and channels
LARGEST_WEIGHT = 1000
_MOST_BATCHED_CELLS = 1 << 18  # of all the maps of one image. Past this, a batch falls out of the cache.
_MOST_CELLS_A_THREAD = 1 << 25  # past this, threads share one set of maps to save memory
_MOST_CELLS_A_BAND = 1 << 26
_PRODUCTS_A_THREAD = 30_000_000  # less work than this is not worth sharing


class Layer(NamedTuple):
    """One step of a network.

    "convolve" keeps the size, with zeros past the border. "pool" takes the largest of each 2 × 2 block. "unpool" puts
    each value at the corner of a 2 × 2 block of zeros, and then convolves. `skip` numbers the maps that are added
    before the ReLU, where the input is 0 and the first layer's output is 1.
    """

    kind: Literal["convolve", "pool", "unpool"]
    channels: int = 0
    size: int = 0
    relu: bool = False
    skip: int | None = None


def map_sizes(layers: Sequence[Layer], size: Size) -> list[Size]:
    """Return the sizes of the input and of each layer's output."""
    sizes = [size]
    for layer in layers:
        height, width, channels = sizes[-1]
        if layer.kind == "pool":
            sizes.append((-(-height // 2), -(-width // 2), channels))
        elif layer.kind == "convolve":
            sizes.append((height, width, layer.channels))
        else:
            sides = (2 * height, 2 * width) if layer.skip is None else sizes[layer.skip][:2]
            sizes.append((*sides, layer.channels))
    return sizes


def _weight_shapes(layers: Sequence[Layer], n_inputs: int) -> Iterator[tuple[Layer, tuple[int, int, int, int]]]:
    for layer in layers:
        if layer.kind != "pool":
            fine, coarse = (n_inputs, layer.channels) if layer.kind == "convolve" else (layer.channels, n_inputs)
            yield layer, (fine, layer.size, layer.size, coarse)
            n_inputs = layer.channels


def count_parameters(layers: Sequence[Layer], n_inputs: int) -> int:
    """Return the number of weights and biases, for an input of `n_inputs` channels."""
    return sum(math.prod(shape) + layer.channels for layer, shape in _weight_shapes(layers, n_inputs))


def count_products(layers: Sequence[Layer], size: Size) -> int:
    """Return the multiply-adds that take one input through the layers, those past the border among them."""
    return sum(
        min(below[0] * below[1], above[0] * above[1]) * below[2] * above[2] * layer.size**2
        for layer, (below, above) in zip(layers, pairwise(map_sizes(layers, size)), strict=True)
    )


def split_parameters(layers: Sequence[Layer], n_inputs: int, flat: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
    """Return views of the weights and biases of each layer that has any.

    Weights are (inputs, size, size, outputs) for "convolve", and (outputs, size, size, inputs) for "unpool".
    """
    parts, first = [], 0
    for layer, shape in _weight_shapes(layers, n_inputs):
        middle = first + math.prod(shape)
        parts.append((flat[first:middle].reshape(shape), flat[middle : middle + layer.channels]))
        first = middle + layer.channels
    return parts


def random_parameters(layers: Sequence[Layer], n_inputs: int, rng: np.random.Generator) -> np.ndarray:
    """Return weights that keep the size of the signal, and zero biases. A branch that joins a skip starts small."""
    count = count_parameters(layers, n_inputs)
    _limits.WEIGHTS.check(count, "The network", "Ask for fewer channels.")
    _limits.check_memory(4 * count, "The network", "Ask for fewer channels.")
    flat = np.zeros(count, np.float32)
    weighted = [layer for layer in layers if layer.kind != "pool"]
    for layer, (weights, _) in zip(weighted, split_parameters(layers, n_inputs, flat), strict=True):
        terms = weights.size / layer.channels / (4 if layer.kind == "unpool" else 1)
        gain = 0.3 if layer.skip is not None or not layer.relu else 1.0
        weights[...] = gain * rng.standard_normal(weights.shape, np.float32) / math.sqrt(terms)
    return flat


def checked_parameters(state: Mapping[str, Any], layers: Sequence[Layer], n_inputs: int) -> np.ndarray:
    """Return a saved ``state["parameters"]``, or raise ValueError unless they could be those of the layers."""
    parameters = checked_array(state, "parameters", (count_parameters(layers, n_inputs),), np.float32)
    if np.abs(parameters).max() > LARGEST_WEIGHT:
        raise ValueError(f"The saved weights pass ±{LARGEST_WEIGHT:,}, which training never gives.")
    return parameters


def described(layers: Sequence[Layer]) -> list[tuple[str, int, bool, int | None]]:
    """Return the layers as the kernels take them."""
    return [(layer.kind, layer.size, layer.relu, layer.skip) for layer in layers]


def run(layers: Sequence[Layer], parameters: np.ndarray, inputs: np.ndarray, n_threads: int | None) -> np.ndarray:
    """Return the last layer's output, in float32. Both it and `inputs` are (n, height, width, channels).

    Huge maps go in overlapping bands of rows, which changes no value, so that each layer is quick and small.
    """
    sizes, height = map_sizes(layers, inputs.shape[1:]), inputs.shape[1]
    reach, coarsest, scale = _geometry(layers)
    rows = max(4 * reach, height * _MOST_CELLS_A_BAND // sum(map(math.prod, sizes)) // coarsest * coarsest)
    if rows + 2 * reach >= height:
        return _run_whole(layers, parameters, inputs, n_threads)
    _limits.check_memory(4 * len(inputs) * math.prod(sizes[-1]), "Running the network")
    outputs = np.empty((len(inputs), *sizes[-1]), np.float32)
    for top in range(0, height, rows):
        first = max(top - reach, 0)
        band = _run_whole(layers, parameters, inputs[:, first : top + rows + reach], n_threads)
        wanted = outputs[:, int(top * scale) : int((top + rows) * scale)]
        wanted[...] = band[:, int((top - first) * scale) :][:, : wanted.shape[1]]
    return outputs


def _geometry(layers: Sequence[Layer]) -> tuple[int, int, float]:
    """Return the overlap that bands need, the step at which they may start, and the output's rows for each input row.

    The first two count input rows. The step is the side of one place in the coarsest map, and the overlap is as far as
    an output can see, rounded up to whole steps.
    """
    reach, side, coarsest = 0.0, 1.0, 1
    for layer in layers:
        reach += side * {"convolve": layer.size // 2, "pool": 1, "unpool": (layer.size // 2 + 1) / 2}[layer.kind]
        side *= {"convolve": 1, "pool": 2, "unpool": 0.5}[layer.kind]
        coarsest = max(coarsest, int(side))
    return max(1, math.ceil(reach / coarsest)) * coarsest, coarsest, 1 / side


def _run_whole(
    layers: Sequence[Layer], parameters: np.ndarray, inputs: np.ndarray, n_threads: int | None
) -> np.ndarray:
    sizes, n = map_sizes(layers, inputs.shape[1:]), len(inputs)
    cells = sum(map(math.prod, sizes))
    batch = _convolution.BATCH if n >= _convolution.BATCH // 2 and cells <= _MOST_BATCHED_CELLS else 1
    threads = _kernels.thread_count(n_threads, useful=n * count_products(layers, sizes[0]) // _PRODUCTS_A_THREAD)
    # Threads take whole batches if there are enough. Otherwise they share each layer.
    n_batches = -(-n // batch)
    n_pieces = threads if n_batches >= 2 * threads and batch * cells <= _MOST_CELLS_A_THREAD else 1
    _limits.check_memory(4 * (n_pieces * batch * cells + n * math.prod(sizes[-1])), "Running the network")
    inputs, outputs = np.ascontiguousarray(inputs, np.float32), np.empty((n, *sizes[-1]), np.float32)
    settings = _kernels.instruction_set, described(layers), sizes, parameters, batch, threads // n_pieces

    def work(piece: int) -> bool:
        rows = slice(n_batches * piece // n_pieces * batch, n_batches * (piece + 1) // n_pieces * batch)
        _convolution.Network(*settings).run(inputs[rows], outputs[rows])
        return bool(np.isfinite(outputs[rows]).all())

    if not all(list(in_threads(work, range(n_pieces), n_pieces))):
        raise ValueError("The network overflowed: its weights or the features are far too large.")
    return outputs
