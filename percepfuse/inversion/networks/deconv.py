"""A convolutional network from HOG features to pixels."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from ..._kernels import thread_count
from ..._progress import Monitor
from ..._state import checked_array
from ..._validation import check_count, generator
from ...features.hog.histograms import mirror_hog
from ...images.resizing import interpolated
from ..hog_base import HogInverter
from ..variation import Variation
from .layers import Layer, checked_parameters, random_parameters, run
from .training import Loss, check_training, sample_of, train

_SIDE = 8  # the pixels that the network draws along a cell, whatever the cell's real size
LOSS = Loss(correlation=1.0, square=0.1, standardise=True)
_WEIGHT_DECAY = 0.2
_WINDOW = 16  # the most cells along a side of a training picture
_AMPLE_PIXELS = 1e6  # with fewer to learn from, pictures are varied more


def architecture(channels: int) -> list[Layer]:
    """Return the layers. The pooled ones see far enough to find shading that spans many cells."""
    return [
        Layer("convolve", channels, 3, relu=True),
        Layer("convolve", channels, 3, relu=True, skip=1),
        Layer("pool"),
        Layer("convolve", channels, 3, relu=True, skip=3),
        Layer("convolve", channels, 3, relu=True, skip=4),
        Layer("unpool", channels, 4, relu=True, skip=2),
        Layer("convolve", channels, 3, relu=True, skip=6),
        Layer("unpool", -(-channels // 2), 4, relu=True),
        Layer("unpool", -(-channels // 8), 4, relu=True),
        Layer("unpool", 1, 6),
    ]


class DeconvInverter(HogInverter):
    """Turn HOG features into images with a convolutional network. This is the most accurate inverter of HOG.

    Convolutions and one max-pooling mix the features of nearby cells, and unpoolings bring them up to pixels. No
    layer depends on the size, so features of any size can be inverted. Each training step sees 32 new windows on the
    images, shifted, rescaled, mirrored and retoned with their HOG computed afresh. The loss is mainly 1 - NCC.

    HOG keeps neither brightness nor contrast, so results get those that were usual among the training images. See
    `Inverter` for the methods and the forms that images may take.

    Parameters
    ----------
    channels : int, default=64
        The width of the layers that work on cells. Time grows with its square.
    n_steps : int, optional
        Steps of Adam. By default there are 4,000 for images of up to 8 × 8 cells, and down to 1,400 for larger ones,
        whose steps take longer. Windows have at most 16 × 16 cells. The number of images does not change the time.
    learning_rate : float, default=0.004
        Adam's highest rate, below 0.1, from which it falls to 0.
    variant, cell_size
        The features, as for `HogInverter`.
    image_shape : (height, width), optional
        The size to train at, as for `Inverter`.
    precision : {"auto", "float32"}, default="auto"
        With "auto", training multiplies 16-bit numbers where that is quicker. Inverting is always in float32.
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
    feature_mean_, feature_scale_ : ndarray of shape (n_channels_,), float32
        What standardises the features.
    brightness_, contrast_ : float
        The training images' mean grey level, and their mean standard deviation.
    loss_curve_ : ndarray of shape (n_steps_taken,)

    Examples
    --------
    >>> images = np.random.default_rng(0).random((10, 4, 4)).repeat(8, axis=1).repeat(8, axis=2)
    >>> inverter = DeconvInverter(16, n_steps=50, random_state=0).fit(images)
    >>> inverter.inverse_transform(inverter.transform(images)).shape
    (10, 32, 32)
    """

    def __init__(
        self,
        channels: int = 64,
        *,
        n_steps: int | None = None,
        learning_rate: float = 0.004,
        variant: str = "felzenszwalb",
        cell_size: int = 8,
        image_shape: tuple[int, int] | None = None,
        precision: str = "auto",
        random_state: Any = None,
        n_threads: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.channels = channels
        self.n_steps = n_steps
        self.learning_rate = learning_rate
        self.variant = variant
        self.cell_size = cell_size
        self.image_shape = image_shape
        self.precision = precision
        self.random_state = random_state
        self.n_threads = n_threads
        self.verbose = verbose

    def _check_settings(self) -> None:
        check_count(self.channels, "channels")
        check_training(1 if self.n_steps is None else self.n_steps, self.learning_rate, self.precision)

    def _fit(self, images: np.ndarray, y: Any, monitor: Monitor) -> None:
        rng, threads, cell = generator(self.random_state), thread_count(self.n_threads), self.cell_size_
        self.layers_ = architecture(int(self.channels))
        parameters = random_parameters(self.layers_, self.n_channels_, rng)
        self._measure(sample_of(images))
        rows, columns = (min(side // cell, _WINDOW) for side in images.shape[1:])
        scarcity = min(max(math.log10(_AMPLE_PIXELS / images.size), 0), 1)  # 1 at a tenth of ample, or less
        shift, zoom, share = cell * (0.5 + scarcity), 0.2 + 0.3 * scarcity, 0.25 * (1 + scarcity)
        variation = Variation(shift=shift, zoom=zoom, tone=0.5, negative=share, upside_down=share)

        def examples(chosen: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            pictures = variation.pictures(images, chosen, (rows * cell, columns * cell), rng, threads)
            targets = interpolated(pictures, (rows * _SIDE, columns * _SIDE), threads)
            return self._standardised(self._encode(pictures)), targets

        self.loss_curve_ = train(
            self.layers_,
            parameters,
            (rows, columns, self.n_channels_),
            examples,
            len(images),
            loss=LOSS,
            n_steps=int(self.n_steps or np.clip(4000 * (64 / (rows * columns)) ** 0.75, 1400, 4000)),
            learning_rate=self.learning_rate,
            weight_decay=_WEIGHT_DECAY,
            precision=self.precision,
            rng=rng,
            n_threads=threads,
            monitor=monitor,
        )
        self.parameters_ = parameters

    def _measure(self, images: np.ndarray) -> None:
        """Note what is usual among the images and their features."""
        cells = self._encode(images).reshape(-1, self.n_channels_)
        self.feature_mean_ = cells.mean(axis=0, dtype=float).astype(np.float32)
        self.feature_scale_ = np.maximum(cells.std(axis=0, dtype=float), 0.03).astype(np.float32)
        self.brightness_, self.contrast_ = float(images.mean(dtype=float)), float(images.std(axis=(1, 2)).mean())

    def _standardised(self, maps: np.ndarray) -> np.ndarray:
        # NumPy is quicker along whole rows of cells than along one cell's channels.
        rows = maps.reshape(-1, maps.shape[2] * maps.shape[3]) - np.tile(self.feature_mean_, maps.shape[2])
        rows *= np.tile(1 / self.feature_scale_, maps.shape[2])
        return rows.reshape(maps.shape)

    def _decode(self, maps: np.ndarray) -> np.ndarray:
        n, rows, columns = maps.shape[:3]
        mirrors = self.variant_ == "felzenszwalb"  # then the answer is the mean of two, one from the mirrored features
        inputs = self._standardised(np.concatenate([maps, mirror_hog(maps)]) if mirrors else maps)
        outputs = run(self.layers_, self.parameters_, inputs, self.n_threads)[..., 0]
        images = outputs[:n] + outputs[n:, :, ::-1] if mirrors else outputs
        images *= self.contrast_ / (1 + mirrors)
        images += self.brightness_ - images.reshape(n, -1).mean(axis=1)[:, None, None]
        return interpolated(images, (rows * self.cell_size_, columns * self.cell_size_), thread_count(self.n_threads))

    def _export_model(self) -> dict[str, Any]:
        return {
            "channels": self.layers_[0].channels,
            "parameters": self.parameters_,
            "feature_mean": self.feature_mean_,
            "feature_scale": self.feature_scale_,
            "levels": np.array([self.brightness_, self.contrast_]),
            "loss_curve": self.loss_curve_,
        }

    def _restore_model(self, state: Mapping[str, Any]) -> None:
        check_count(state["channels"], "The saved number of channels")
        self.layers_ = architecture(int(state["channels"]))
        self.parameters_ = checked_parameters(state, self.layers_, self.n_channels_)
        self.feature_mean_, self.feature_scale_ = (
            checked_array(state, key, (self.n_channels_,), np.float32) for key in ("feature_mean", "feature_scale")
        )
        levels = checked_array(state, "levels", (2,), np.float64)
        if self.feature_scale_.min() < 0.01 or not ((levels >= 0) & (levels <= 1)).all():
            raise ValueError("The saved scales of the features or the grey levels are out of range.")
        self.brightness_, self.contrast_ = levels.tolist()
        self.loss_curve_ = checked_array(state, "loss_curve", (None,), np.float64)
