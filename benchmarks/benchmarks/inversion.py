"""The SVM inverter, `ncc` and `explain`, on simulated images."""

import numpy as np

import percepfuse as pf

from . import THREADS
from .features import simulated_images


class SVM:
    """Images of 64 × 64 pixels, each its own class or in 50 labelled classes."""

    params = ([400, 5000], [False, True], THREADS)
    param_names = ("images", "labelled", "threads")

    def setup(self, n: int, labelled: bool, threads: int) -> None:
        self.images, self.labels = simulated_images(n, 64, 64), np.arange(n) % 50 if labelled else None
        self.inverter = pf.SVMInverter(n_threads=threads).fit(self.images, self.labels)
        self.features = self.inverter.transform(self.images[:200])

    def time_fit(self, n: int, labelled: bool, threads: int) -> None:
        self.inverter.fit(self.images, self.labels)

    def peakmem_fit(self, n: int, labelled: bool, threads: int) -> None:
        self.inverter.fit(self.images, self.labels)

    def time_invert_200(self, n: int, labelled: bool, threads: int) -> None:
        self.inverter.inverse_transform(self.features)


class Images:
    """500 images of 320 × 240 pixels."""

    def setup(self) -> None:
        self.images = simulated_images(500)
        self.inverter = pf.SVMInverter(image_shape=(64, 64)).fit(self.images[:5])

    def time_scale_and_transform(self) -> None:
        self.inverter.transform(self.images)

    def time_ncc(self) -> None:
        pf.ncc(self.images, self.images[::-1])


class Explain:
    """1,000 images of 160 × 160 pixels with 26 ratings, and an inverter that is already fitted."""

    def setup(self) -> None:
        self.images = simulated_images(1000, 160, 160)
        self.ratings = self.images[:, 80, 15:145:5].astype(float)  # the grey levels of a few pixels
        inverter = pf.SVMInverter().fit(self.images[:100])
        self.explainer = pf.Explainer(inverter=inverter, random_state=0).fit(self.ratings, self.images)

    def time_fit(self) -> None:
        self.explainer.fit(self.ratings, self.images)

    def time_every_strip(self) -> None:
        self.explainer.explain()
