"""Descriptors and visual words, on simulated images."""

import numpy as np
from scipy import ndimage

import percepfuse as pf
from percepfuse import _kernels
from percepfuse._kernels import _features
from percepfuse.features.descriptors import describe, lay_out

from . import THREADS


def simulated_images(n: int, height: int = 240, width: int = 320) -> np.ndarray:
    """Blurred noise, as uint8."""
    noise = np.random.default_rng(0).standard_normal((n, height, width), np.float32)
    return (128 + 300 * ndimage.gaussian_filter(noise, (0, 3, 3))).clip(0, 255).astype(np.uint8)


class Descriptors:
    """About 1,000 descriptors of one image, and their nearest of 350 words, on one thread."""

    params = (["baseline", "avx2", "avx512", "neon"], [320, 2000])
    param_names = ("instruction_set", "width")

    def setup(self, instruction_set: str, width: int) -> None:
        self.default = _kernels.instruction_set
        if instruction_set not in _kernels.INSTRUCTION_SETS:
            raise NotImplementedError  # asv's way to skip
        _kernels.instruction_set = instruction_set
        self.grey = simulated_images(1, width * 3 // 4, width)[0] / np.float32(255)
        self.layout = lay_out(4 / 3, 1000, tuple(pf.VisualWords().diameters))
        self.descriptors = describe(self.grey, self.layout)
        self.vocabulary = _features.Vocabulary(instruction_set, self.descriptors[:350])

    def teardown(self, instruction_set: str, width: int) -> None:
        _kernels.instruction_set = self.default

    def time_describe(self, instruction_set: str, width: int) -> None:
        describe(self.grey, self.layout)

    def time_nearest_words(self, instruction_set: str, width: int) -> None:
        self.vocabulary.nearest(self.descriptors)


class Words:
    """`VisualWords` with its default settings, on 100 images of 320 × 240 pixels."""

    params = THREADS
    param_names = ("threads",)

    def setup(self, threads: int) -> None:
        self.images = simulated_images(100)
        self.words = pf.VisualWords(random_state=0, n_threads=threads).fit(self.images[:5])

    def time_fit(self, threads: int) -> None:
        self.words.fit(self.images)

    def time_transform(self, threads: int) -> None:
        self.words.transform(self.images)

    def peakmem_fit_transform(self, threads: int) -> None:
        self.words.fit_transform(self.images)
