"""Training a convolutional network with Adam, on pictures that are varied afresh for every step."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from ... import _kernels, _limits
from ..._kernels import _convolution
from ..._progress import Monitor
from ..._validation import check_choice, check_count, check_number
from .layers import LARGEST_WEIGHT, Layer, Size, count_products, described, map_sizes

BATCH = _convolution.STEP
_DECAYS = (0.9, 0.99)  # of Adam's moments
_WARM_UP = 200  # steps, or a third of them. A rate that rises faster kills ReLUs.
_PIXELS_AT_ONCE = 1 << 20  # of the pictures made for one kernel call
_PRODUCTS_A_THREAD = 700_000  # A thread is worth having for this many multiply-adds in one forward pass.
_SAMPLE_PIXELS = 1 << 21


class Loss(NamedTuple):
    """For each picture, `correlation` × (1 - NCC) + `square` × the mean squared error.

    With `standardise`, the error is that of the output less its mean, against the picture's standard scores.
    """

    correlation: float
    square: float
    standardise: bool


def sample_of(images: np.ndarray) -> np.ndarray:
    """Return evenly spaced images, enough to tell what is usual among them."""
    return np.ascontiguousarray(images[:: math.ceil(images.size / _SAMPLE_PIXELS)])


def check_training(n_steps: object, learning_rate: object, precision: object) -> None:
    """Check the parameters that the networks' estimators share."""
    check_count(n_steps, "n_steps")
    check_number(learning_rate, "learning_rate", 0, 0.1, allow_low=False)
    check_choice(precision, "precision", "auto", "float32")


def train(
    layers: Sequence[Layer],
    parameters: np.ndarray,
    size: Size,
    examples: Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]],
    n_images: int,
    *,
    loss: Loss,
    n_steps: int,
    learning_rate: float,
    weight_decay: float,
    precision: str,
    rng: np.random.Generator,
    n_threads: int,
    monitor: Monitor,
) -> np.ndarray:
    """Change `parameters` in place, and return the loss of each step taken.

    `examples` takes the numbers of some images, and returns inputs of `size` and their targets. The rate rises to
    `learning_rate` and then falls in a straight line to 0.
    """
    sizes = map_sizes(layers, size)
    floats = 2 * BATCH * sum(map(math.prod, sizes)) + 24 * len(parameters) + 8 * n_steps
    _limits.check_memory(4 * floats, "Training the network", "Ask for fewer channels or steps.")
    # Two threads take half a batch each. More must wait for each other after every layer, so need a large network.
    n_threads = min(n_threads, max(2, count_products(layers, size) // _PRODUCTS_A_THREAD))
    paired = precision != "float32"
    trainer = _convolution.Trainer(
        _kernels.instruction_set, described(layers), sizes, parameters, loss, _DECAYS, weight_decay, paired, n_threads
    )
    rates = np.interp(np.arange(n_steps) + 0.5, [0, min(_WARM_UP, n_steps / 3), n_steps], [0, learning_rate, 0])
    at_once = max(1, _PIXELS_AT_ONCE // (BATCH * math.prod(sizes[-1])))
    waiting, losses = np.zeros(0, np.int64), []
    with monitor.stage("Training", n_steps, "update") as advance:
        for first in range(0, n_steps, at_once):
            now = rates[first : first + at_once]
            if (short := BATCH * len(now) - len(waiting)) > 0:
                rounds = np.tile(np.arange(n_images), (-(-short // n_images), 1))
                waiting = np.append(waiting, rng.permuted(rounds, axis=1))
            chosen, waiting = np.split(waiting, [BATCH * len(now)])
            losses.append(trainer.learn(*examples(chosen), now))
            if not np.isfinite(losses[-1]).all() or advance(len(now)):
                break
    if not (np.isfinite(losses[-1]).all() and np.abs(parameters).max() <= LARGEST_WEIGHT):
        raise ValueError(f"Training diverged. Try a learning_rate below {learning_rate:g}.")
    return np.concatenate(losses)
