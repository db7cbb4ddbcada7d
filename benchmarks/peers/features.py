"""HOG beside OpenCV and fasthog, and dense descriptors beside OpenCV's SIFT. Needs PERCEPFUSE_DATA/voc2005/bicycle."""

import os
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

Job = Callable[[], object]


def photographs(n: int, size: tuple[int, int], mode: str = "L") -> list[np.ndarray]:
    """`n` images of this width and height, as uint8. At most 200 differ."""
    from PIL import Image

    paths = sorted(Path(os.environ["PERCEPFUSE_DATA"], "voc2005/bicycle").glob("*.jpg"))[: min(n, 200)]
    images = [np.asarray(Image.open(path).convert(mode).resize(size)) for path in paths]
    return [images[i % len(images)] for i in range(n)]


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

    def run() -> None:
        for image in images:
            one(image)

    return run


def felzenszwalb() -> Job:
    """No peer has this variant, so it stands beside their plain one."""
    import percepfuse as pf

    images = photographs(1000, (256, 256))
    return lambda: [pf.hog(image, variant="felzenszwalb").size for image in images]


def descriptors(library: str) -> Job:
    """About 1,000 regions of each of 50 images. percepfuse also finds each region's word."""
    import percepfuse as pf

    images = photographs(50, (320, 240))
    words = pf.VisualWords(random_state=0).fit(images[:5])
    if library == "percepfuse":
        return partial(words.transform, images)
    import cv2

    # OpenCV's four cells span six times a key point's size. It shares an image's points among threads by itself.
    regions = words.transform(images[:1])
    points = [cv2.KeyPoint(x, y, size / 6, 0) for x, y, size in np.c_[regions.positions, regions.scales].tolist()]
    sift = cv2.SIFT_create()
    return lambda: [sift.compute(image, points) for image in images]


def beside(peers: tuple[str, ...] = ("OpenCV", "fasthog"), **settings: object) -> dict[str, Callable[[], Job]]:
    return {library: partial(histograms, library, **settings) for library in ("percepfuse", *peers)}


CASES = {
    "hog": beside(),
    "hog-small": beside(n=10_000, side=64),
    "hog-large": beside(n=8, side=2880),
    "hog-colour": beside(("OpenCV",), mode="RGB"),
    "hog-float64": beside() | {"percepfuse": partial(histograms, "percepfuse", floats=True)},
    "hog-fine": beside(n=500, cell=4, bins=18),
    "hog-felzenszwalb": beside() | {"percepfuse": felzenszwalb},
    "descriptors": {library: partial(descriptors, library) for library in ("percepfuse", "OpenCV")},
}
WORK = {
    # For each pixel: 2 differences, 4 steps for its magnitude and cotangent, 16 to find its bin, and its vote.
    # Then 7 steps for each value of a block.
    "hog": {"float32": 1000 * (23 * 256 * 256 + 7 * 31 * 31 * 36)},
    # Each descriptor times each word. Making the descriptors adds little arithmetic.
    "descriptors": {"float32": 50 * 1000 * 350 * 128},
}
