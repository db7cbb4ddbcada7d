"""Histograms of gradients, descriptors and visual words, on simulated images."""

import numpy as np
from scipy import ndimage

import percepfuse as pf
from percepfuse import _kernels
from percepfuse._kernels import _features
from percepfuse.features.glyphs import glyph_picture
from percepfuse.features.words.descriptors import describe, lay_out

from . import THREADS


def simulated_images(n: int, height: int = 240, width: int = 320) -> np.ndarray:
    """Blurred noise, as uint8."""
    noise = np.random.default_rng(0).standard_normal((n, height, width), np.float32)
    return (128 + 300 * ndimage.gaussian_filter(noise, (0, 3, 3))).clip(0, 255).astype(np.uint8)


class Hog:
    """`hog` of one image, on one thread."""

    params = (["baseline", "avx2", "avx512", "neon"], ["dalal", "felzenszwalb"], [64, 256, 2048])
    param_names = ("instruction_set", "variant", "side")

    def setup(self, instruction_set: str, variant: str, side: int) -> None:
        self.default = _kernels.instruction_set
        if instruction_set not in _kernels.INSTRUCTION_SETS:
            raise NotImplementedError  # asv's way to skip
        _kernels.instruction_set = instruction_set
        self.colour = np.dstack(list(simulated_images(3, side, side)))
        self.grey = self.colour[..., 0].copy()
        self.doubles = self.grey / 255

    def teardown(self, instruction_set: str, variant: str, side: int) -> None:
        _kernels.instruction_set = self.default

    def time_grey(self, instruction_set: str, variant: str, side: int) -> None:
        pf.hog(self.grey, variant=variant, n_threads=1)

    def time_colour(self, instruction_set: str, variant: str, side: int) -> None:
        pf.hog(self.colour, variant=variant, n_threads=1)

    def time_float64(self, instruction_set: str, variant: str, side: int) -> None:
        pf.hog(self.doubles, variant=variant, n_threads=1)


class HogBatches:
    """`HOG` in Felzenszwalb's variant, on 100 images of 320 × 240 pixels."""

    params = THREADS
    param_names = ("threads",)

    def setup(self, threads: int) -> None:
        self.images = simulated_images(100)

    def time_stack(self, threads: int) -> None:
        pf.HOG(variant="felzenszwalb", n_threads=threads).transform(self.images)

    def time_resized_list(self, threads: int) -> None:
        pf.HOG(variant="felzenszwalb", size=64, n_threads=threads).transform(list(self.images))


class Glyphs:
    """Pictures of the features of an image of 320 × 240 pixels."""

    def setup(self) -> None:
        self.image = simulated_images(1)[0]
        self.cells = pf.hog(self.image, feature_vector=False, variant="felzenszwalb")

    def time_strokes(self) -> None:
        glyph_picture(self.cells)

    def time_lines(self) -> None:
        pf.hog(self.image, visualize=True)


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


class RegionSets:
    """`Regions` of 1,000 images, with 1,000 regions each."""

    def setup(self) -> None:
        rng = np.random.default_rng(0)
        self.regions = pf.Regions.from_images(rng.integers(0, 350, (1000, 1000)), rng.random((1000, 1000, 2)), (1, 1))

    def time_counts(self) -> None:
        self.regions.counts()

    def time_select(self) -> None:
        self.regions[::2]
