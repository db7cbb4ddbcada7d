"""The maps of features that inverters work from."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from .._validation import check_count
from ..images.grey import grey_image
from ..inversion.base import Inverter
from ..inversion.hog_base import HogInverter
from ..inversion.networks.autoencoder import ConvDeconv
from .style import TEXT, WIDTH, Figure, literal, new_figure

_MAPS_A_LINE = 8


def plot_feature_maps(inverters: Inverter | Sequence[Inverter], image: Any, *, max_maps: int = 32) -> Figure:
    """Draw an image, each channel of its features, and the image as rebuilt from them.

    Parameters
    ----------
    inverters : fitted inverter, or a sequence of them
        Each gets its own rows, so that `ConvDeconv` networks of different channels can be compared.
    image : array or path
        It is scaled and cropped to the size that each inverter was trained at.
    max_maps : int, default=32
        The most channels to draw for each inverter. Each is stretched from its least value to its greatest.

    Examples
    --------
    >>> images = np.random.default_rng(0).random((10, 4, 4)).repeat(8, axis=1).repeat(8, axis=2)
    >>> networks = [ConvDeconv(channels, n_steps=100).fit(images) for channels in [(8, 4, 8), (4, 2, 4)]]
    >>> len(plot_feature_maps(networks, images[0]).axes)
    10
    """
    inverters = list(inverters) if isinstance(inverters, Sequence) else [inverters]
    if not inverters or not all(isinstance(inverter, Inverter) for inverter in inverters):
        raise TypeError("plot_feature_maps takes a fitted inverter, or a list of them, and then an image.")
    check_count(max_maps, "max_maps")
    for inverter in inverters:
        check_is_fitted(inverter)
    counts = [min(inverter.n_channels_, max_maps) for inverter in inverters]
    across = min(max(counts), _MAPS_A_LINE)
    lines = [-(-count // across) for count in counts]
    side = min(WIDTH / (across + 2), 1.5)
    aspect = float(np.clip(max(np.divide(*inverter.image_shape_) for inverter in inverters), 0.25, 2))
    figure = new_figure(sum(lines) * (side * aspect + 0.2), side * (across + 2) + 0.2)
    grid = figure.add_gridspec(sum(lines), across + 2)

    def draw(line: int, column: int, values: np.ndarray, title: str, **options: Any) -> Any:
        axes = figure.add_subplot(grid[line, column], xticks=[], yticks=[], frame_on=False)
        axes.imshow(values, **options)
        axes.set_title(title, pad=3, **TEXT)
        return axes

    grey = {"cmap": "gray", "vmin": 0, "vmax": 1}
    for inverter, count, top in zip(inverters, counts, np.cumsum([0, *lines]), strict=False):
        picture = grey_image(image, inverter.image_shape_)
        maps = inverter.feature_maps(picture[None])
        draw(top, 0, picture, "Image", **grey).set_ylabel(_name(inverter), **TEXT)
        for k in range(count):
            title = _channel_name(inverter, k)
            draw(top + k // across, 1 + k % across, maps[0, :, :, k], title, cmap="cividis", interpolation="nearest")
        draw(top, across + 1, inverter.inverse_transform(maps)[0], "Rebuilt", **grey)
    return literal(figure)


def _name(inverter: Inverter) -> str:
    if isinstance(inverter, ConvDeconv):
        return "-".join(map(str, inverter.channels_))
    return "HOG"


def _channel_name(inverter: Inverter, k: int) -> str:
    """Felzenszwalb's channels are 18 directions of the gradient, 9 that ignore its sign, and 4 of its energy."""
    if not (isinstance(inverter, HogInverter) and inverter.variant_ == "felzenszwalb"):
        return f"Map {k}"
    return f"{20 * k}°" if k < 18 else f"{20 * (k - 18)}°, {20 * (k - 9)}°" if k < 27 else f"Energy {k - 27}"
