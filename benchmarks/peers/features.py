"""HOG beside OpenCV and fasthog, and dense descriptors beside OpenCV's SIFT. Needs PERCEPFUSE_DATA/voc2005/bicycle.

Each library spreads a pixel's vote and normalises in its own way, so their results are alike but not equal.
"""

import os
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from ._case import Case, Job, alike


def photographs(n: int, size: tuple[int, int], mode: str = "L") -> list[np.ndarray]:
    """`n` images of this width and height, as uint8. At most 200 differ."""
    from PIL import Image

    paths = sorted(Path(os.environ["PERCEPFUSE_DATA"], "voc2005/bicycle").glob("*.jpg"))[: min(n, 200)]
    images = [np.asarray(Image.open(path).convert(mode).resize(size)) for path in paths]
    return [images[i % len(images)] for i in range(n)]


def each(one: Callable[[np.ndarray], np.ndarray], images: list[np.ndarray]) -> np.ndarray:
    """Call `one` on every image, and keep only the last result."""
    for image in images:
        features = one(image)
    return features


def shapes(histograms: np.ndarray) -> np.ndarray:
    """Give each histogram a sum of 1, which undoes the libraries' normalisations."""
    return histograms / (histograms.sum(axis=-1, keepdims=True) + 1e-9)


def histograms(
    library: str, n: int = 1000, side: int = 256, mode: str = "L", cell: int = 8, bins: int = 9, floats: bool = False
) -> Job:
    """Blocks of 2 × 2 cells, one call an image. OpenCV reads only uint8, and fasthog only grey float64."""
    images = photographs(n, (side, side), mode)
    if library == "OpenCV":
        import cv2

        one = cv2.HOGDescriptor((side, side), (2 * cell,) * 2, (cell, cell), (cell, cell), bins).compute
    elif library == "fasthog":
        import fasthog

        one, floats = partial(fasthog.hog, cell_size=(cell, cell), n_bins=bins, signed=False), True
    else:
        import percepfuse as pf

        one = partial(pf.hog, orientations=bins, pixels_per_cell=cell, cells_per_block=2)
    if floats:
        converted = {id(image): image / 255 for image in images[:200]}
        images = [converted[id(image)] for image in images]

    def by_block(features: np.ndarray) -> np.ndarray:
        """Each block's histogram, as (row, column, bin). OpenCV goes down the columns, and fasthog turns back."""
        blocks = features.reshape(side // cell - 1, side // cell - 1, -1, bins).mean(axis=2)
        return shapes({"OpenCV": blocks.swapaxes(0, 1), "fasthog": blocks[..., ::-1]}.get(library, blocks))

    return Job(partial(each, one, images), by_block)


def felzenszwalb() -> Job:
    """No peer has this variant, so it stands beside their plain one."""
    import percepfuse as pf

    def by_block(features: np.ndarray) -> np.ndarray:
        """Its nine unsigned bins lie halfway between the peers'."""
        cells = features.reshape(32, 32, 31)[..., 18:27]
        cells = cells + np.roll(cells, -1, axis=-1)
        return shapes(cells[1:, 1:] + cells[1:, :-1] + cells[:-1, 1:] + cells[:-1, :-1])

    return Job(partial(each, partial(pf.hog, variant="felzenszwalb"), photographs(1000, (256, 256))), by_block)


def our_descriptors(words: Any, image: np.ndarray) -> np.ndarray:
    from percepfuse.features.words.descriptors import describe, lay_out

    layout = lay_out(image.shape[1] / image.shape[0], words.n_regions_, tuple(words.diameters_))
    return describe(image / np.float32(255), layout)


def descriptors(library: str) -> Job:
    """About 1,000 regions of each of 50 images. percepfuse also finds each region's word."""
    import percepfuse as pf

    images = photographs(50, (320, 240))
    words = pf.VisualWords(random_state=0).fit(images[:5])
    if library == "percepfuse":
        return Job(partial(words.transform, images), lambda _: our_descriptors(words, images[-1]))
    import cv2

    # OpenCV's four cells span six times a key point's size. It shares an image's points among threads by itself.
    regions = words.transform(images[:1])
    points = [cv2.KeyPoint(x, y, size / 6, 0) for x, y, size in np.c_[regions.positions, regions.scales].tolist()]
    sift = cv2.SIFT_create()

    def as_ours(results: list[Any]) -> np.ndarray:
        """Ours are square roots, with columns before rows, and with angles that turn the other way."""
        return np.sqrt(results[-1][1]).reshape(-1, 4, 4, 8).swapaxes(1, 2)[..., -np.arange(8)]

    return Job(lambda: [sift.compute(image, points) for image in images], as_ours)


def beside(peers: tuple[str, ...] = ("OpenCV", "fasthog"), **settings: object) -> dict[str, Callable[[], Job]]:
    return {library: partial(histograms, library, **settings) for library in ("percepfuse", *peers)}


_ALIKE = alike("histograms", at_least=0.6)
CASES = {
    # For each pixel: 2 differences, 4 steps for its magnitude and cotangent, 16 to find its bin, and its vote.
    # Then 7 steps for each value of a block.
    "hog": Case(beside(), _ALIKE, {"float32": 1000 * (23 * 256 * 256 + 7 * 31 * 31 * 36)}),
    "hog-small": Case(beside(n=10_000, side=64), _ALIKE),
    "hog-large": Case(beside(n=8, side=2880), _ALIKE),
    "hog-colour": Case(beside(("OpenCV",), mode="RGB"), _ALIKE),
    "hog-float64": Case(beside() | {"percepfuse": partial(histograms, "percepfuse", floats=True)}, _ALIKE),
    "hog-fine": Case(beside(n=500, cell=4, bins=18), _ALIKE),
    "hog-felzenszwalb": Case(beside() | {"percepfuse": felzenszwalb}, _ALIKE),
    "descriptors": Case(
        {library: partial(descriptors, library) for library in ("percepfuse", "OpenCV")},
        alike("descriptors", at_least=0.7),
        {"float32": 50 * 1000 * 350 * 128},  # Each descriptor times each word. Making the descriptors adds little.
    ),
}
