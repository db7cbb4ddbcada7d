"""The convolutional inverters, on simulated images."""

import percepfuse as pf
from percepfuse import _kernels

from . import THREADS
from .features import simulated_images


def network(name: str, **options: object) -> object:
    if name == "hog":
        return pf.DeconvInverter(n_steps=20, random_state=0, **options)
    return pf.ConvDeconv(tuple(map(int, name.split("-"))), n_steps=200, random_state=0, **options)


class Training:
    """A short fit on 400 images of 64 × 64."""

    params = (["hog", "8-4-8", "4-2-4"], ["auto", "float32"], THREADS)
    param_names = ("network", "precision", "n_threads")

    def setup(self, name: str, precision: str, n_threads: int) -> None:
        self.images = simulated_images(400, 64, 64).astype("float32") / 255

    def time_fit(self, name: str, precision: str, n_threads: int) -> None:
        network(name, precision=precision, n_threads=n_threads).fit(self.images)

    def peakmem_fit(self, name: str, precision: str, n_threads: int) -> None:
        network(name, precision=precision, n_threads=n_threads).fit(self.images)


class InstructionSets:
    """A short fit on one thread."""

    params = (["hog", "8-4-8"], ["baseline", "avx2", "avx512", "avx512bf16", "neon", "neondot"])
    param_names = ("network", "instruction_set")

    def setup(self, name: str, instruction_set: str) -> None:
        self.default = _kernels.instruction_set
        if instruction_set not in _kernels.INSTRUCTION_SETS:
            raise NotImplementedError  # asv's way to skip
        _kernels.instruction_set, self.images = instruction_set, simulated_images(32, 64, 64)

    def teardown(self, name: str, instruction_set: str) -> None:
        _kernels.instruction_set = self.default

    def time_fit(self, name: str, instruction_set: str) -> None:
        network(name, n_threads=1).fit(self.images)


class Inverting:
    """One small image, many, and one large one of odd size."""

    params = (["hog", "8-4-8"], [(1, 64, 64), (256, 64, 64), (1, 1001, 1503)], THREADS)
    param_names = ("network", "shape", "n_threads")

    def setup(self, name: str, shape: tuple[int, int, int], n_threads: int) -> None:
        self.model = network(name, n_threads=n_threads).fit(simulated_images(32, 64, 64))
        self.images = simulated_images(*shape)
        self.maps = self.model.feature_maps(self.images)

    def time_feature_maps(self, name: str, shape: tuple[int, int, int], n_threads: int) -> None:
        self.model.feature_maps(self.images)

    def time_inverse_transform(self, name: str, shape: tuple[int, int, int], n_threads: int) -> None:
        self.model.inverse_transform(self.maps)
