"""A convolutional network that learns its own features, and how to rebuild images from them."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ..._kernels import thread_count
from ..._progress import Monitor
from ..._state import checked_array
from ..._validation import check_count, generator
from ...images.grey import whole_cells
from ..base import Inverter
from ..variation import Variation
from .layers import Layer, checked_parameters, count_parameters, random_parameters, run, split_parameters
from .training import Loss, check_training, sample_of, train

LOSS = Loss(correlation=0.03, square=1.0, standardise=False)
WINDOW = 32  # the most pixels along a side of a training picture
_CELL = 4
_DOWN = 4  # the layers from an image to its features
_SPREAD = 0.25  # the standard deviation of the pixels that the network sees
_LARGEST_GAIN = 100


def architecture(channels: Sequence[int]) -> list[Layer]:
    """Return the layers. A ReLU before max-pooling equals one after it, and the last is the clip to black."""
    first, code, last = map(int, channels)
    return [
        Layer("convolve", first, 5, relu=True),
        Layer("pool"),
        Layer("convolve", code, 5, relu=True),
        Layer("pool"),
        Layer("unpool", last, 6, relu=True),
        Layer("unpool", 1, 6),
    ]


def _check_channels(channels: Any, name: str) -> None:
    if not isinstance(channels, Sequence | np.ndarray) or np.shape(channels) != (3,):
        raise ValueError(f"{name} must be three numbers, such as (8, 4, 8), not {channels!r}.")
    for count in channels:
        check_count(count, f"Each of {name}")


def _first_parameters(layers: list[Layer], rng: np.random.Generator) -> np.ndarray:
    """Return weights under which every ReLU is active. With few channels, one that stays at 0 is a great loss.

    The features start well above 0. Filters that read a ReLU sum to 0, so that its mean shifts nothing.
    """
    parameters = random_parameters(layers, 1, rng)
    parts = split_parameters(layers, 1, parameters)
    for (weights, biases), bias in zip(parts[:3], (0.1, 1.0, 0.1), strict=True):
        weights *= 0.5
        biases[:] = bias
    for weights, _ in parts[1:3]:
        weights -= weights.mean(axis=(1, 2), keepdims=True)
    return parameters


class ConvDeconv(Inverter):
    """Learn small feature maps and how to turn them back into images: a convolutional autoencoder.

    Two rounds of convolution, max-pooling and ReLU give the features, with one place for every 4 × 4 pixels. Two
    rounds of unpooling, convolution and ReLU rebuild the image from them alone: where each maximum lay is not kept.
    No layer depends on the size, so images of any size can be coded. Each training step sees 32 new windows on the
    images, and the loss is mainly the squared error. See `Inverter` for the methods and the forms that images may take.

    Parameters
    ----------
    channels : (int, int, int), default=(8, 4, 8)
        The maps after the first convolution, in the features, and before the last convolution.
    n_steps : int, default=8000
        Steps of Adam. A step takes the same time whatever the number of images, or their size past 32 × 32.
    learning_rate : float, optional
        Adam's highest rate, below 0.1, from which it falls to 0. By default it is 0.01, and less for over 8 channels.
    image_shape : (height, width), optional
        The size to train at, as for `Inverter`.
    precision : {"auto", "float32"}, default="auto"
        With "auto", training multiplies 16-bit numbers where that is quicker. All else is always in float32.
    random_state : int, Generator or RandomState, optional
        Seeds the first weights and the training windows.
    n_threads : int, optional
        By default, all that are allowed. It does not change the result.
    verbose : bool, default=False
        Show progress bars.

    Attributes
    ----------
    layers_ : list of Layer
    parameters_ : ndarray of shape (n_parameters,), float32
        Each layer's weights and then its biases.
    brightness_, gain_ : float
        The network sees ``(pixels - brightness_) * gain_``, so that dim or pale images are learnt as well as others.
    loss_curve_ : ndarray of shape (n_steps_taken,)

    Examples
    --------
    >>> images = np.random.default_rng(0).random((10, 4, 4)).repeat(8, axis=1).repeat(8, axis=2)
    >>> network = ConvDeconv((4, 2, 4), n_steps=300, random_state=0).fit(images)
    >>> network.feature_maps(images).shape
    (10, 8, 8, 2)
    >>> network.score(images) > 0.8
    True
    """

    def __init__(
        self,
        channels: Sequence[int] = (8, 4, 8),
        *,
        n_steps: int = 8000,
        learning_rate: float | None = None,
        image_shape: tuple[int, int] | None = None,
        precision: str = "auto",
        random_state: Any = None,
        n_threads: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.channels = channels
        self.n_steps = n_steps
        self.learning_rate = learning_rate
        self.image_shape = image_shape
        self.precision = precision
        self.random_state = random_state
        self.n_threads = n_threads
        self.verbose = verbose

    @property
    def channels_(self) -> tuple[int, ...]:
        """The channels trained with."""
        return tuple(layer.channels for layer in self.layers_[::2])

    def _check_settings(self) -> None:
        _check_channels(self.channels, "channels")
        check_training(self.n_steps, self._rate(), self.precision)

    def _rate(self) -> float:
        return 0.08 / max(8, *map(int, self.channels)) if self.learning_rate is None else self.learning_rate

    def _cell_and_channels(self) -> tuple[int, int]:
        return _CELL, int(self.channels[1])

    def _fit(self, images: np.ndarray, y: Any, monitor: Monitor) -> None:
        rng, threads = generator(self.random_state), thread_count(self.n_threads)
        self.layers_ = architecture(self.channels)
        parameters = _first_parameters(self.layers_, rng)
        height, width = (min(side, WINDOW) for side in images.shape[1:])
        sample = sample_of(images)
        self.brightness_ = float(sample.mean())
        self.gain_ = _SPREAD / max(float(sample.std()), _SPREAD / _LARGEST_GAIN)
        tone = 0.3 / max(self.gain_, 1)
        variation = Variation(shift=2, zoom=0, tone=tone, centre=self.brightness_, gain=self.gain_)

        def examples(chosen: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            pictures = variation.pictures(images, chosen, (height, width), rng, threads)
            return pictures[..., None], pictures

        self.loss_curve_ = train(
            self.layers_,
            parameters,
            (height, width, 1),
            examples,
            len(images),
            loss=LOSS,
            n_steps=int(self.n_steps),
            learning_rate=self._rate(),
            weight_decay=0.0,
            precision=self.precision,
            rng=rng,
            n_threads=threads,
            monitor=monitor,
        )
        self.parameters_ = parameters

    def _encode(self, images: np.ndarray) -> np.ndarray:
        down, inputs = self.layers_[:_DOWN], whole_cells(images, _CELL)[..., None] - self.brightness_
        inputs *= self.gain_
        return run(down, self.parameters_[: count_parameters(down, 1)], inputs, self.n_threads)

    def _decode(self, maps: np.ndarray) -> np.ndarray:
        parameters = self.parameters_[count_parameters(self.layers_[:_DOWN], 1) :]
        images = run(self.layers_[_DOWN:], parameters, maps, self.n_threads)[..., 0]
        images /= self.gain_
        images += self.brightness_
        return images

    def _export_model(self) -> dict[str, Any]:
        return {
            "channels": self.channels_,
            "parameters": self.parameters_,
            "levels": np.array([self.brightness_, self.gain_]),
            "loss_curve": self.loss_curve_,
        }

    def _restore_model(self, state: Mapping[str, Any]) -> None:
        _check_channels(state["channels"], "the saved channels")
        if (self.cell_size_, self.n_channels_) != (_CELL, state["channels"][1]):
            raise ValueError("The saved size of the features does not fit the saved channels.")
        self.layers_ = architecture(state["channels"])
        self.parameters_ = checked_parameters(state, self.layers_, 1)
        self.brightness_, self.gain_ = checked_array(state, "levels", (2,), np.float64).tolist()
        if not (0 <= self.brightness_ <= 1 and _SPREAD <= self.gain_ <= _LARGEST_GAIN):
            raise ValueError("The saved brightness or gain is out of range.")
        self.loss_curve_ = checked_array(state, "loss_curve", (None,), np.float64)
