"""Time VisualWords against OpenCV's SIFT at the same regions. Usage: descriptors.py FOLDER_OF_IMAGES"""

import sys
import timeit
from collections.abc import Callable

import cv2
import numpy as np
from PIL import Image

import percepfuse as pf
from percepfuse import _kernels


def report(name: str, run: Callable[[], object], n_images: int) -> None:
    print(f"{name:<52}{1000 * min(timeit.repeat(run, number=1, repeat=3)) / n_images:7.2f} ms an image")


def main(folder: str) -> None:
    images = [np.asarray(Image.open(path).convert("L")) for path in pf.list_images(folder, limit=200)]
    words = pf.VisualWords(random_state=0).fit(images)
    print(f"{len(images)} images of {np.mean([image.size for image in images]):,.0f} pixels on average")
    report("VisualWords.fit, all threads", lambda: words.fit(images), len(images))
    report("VisualWords.transform, all threads", lambda: words.transform(images), len(images))
    words.set_params(n_threads=1)
    for name in _kernels.INSTRUCTION_SETS:
        _kernels.instruction_set = name
        report(f"VisualWords.transform, one thread, {name}", lambda: words.transform(images), len(images))

    # OpenCV's four cells span six times a key point's size.
    regions = [words.transform([image]) for image in images[:20]]
    points = [
        [cv2.KeyPoint(x, y, size / 6, 0) for x, y, size in np.c_[own.positions, own.scales].tolist()] for own in regions
    ]
    cv2.setNumThreads(1)
    sift = cv2.SIFT_create()
    name = f"OpenCV {cv2.__version__} SIFT, one thread, without words"
    report(name, lambda: list(map(sift.compute, images, points)), len(points))


if __name__ == "__main__":
    main(sys.argv[1])
