"""The object bank, on simulated images."""

import numpy as np

import percepfuse as pf

from . import THREADS
from .features import simulated_images


class Bank:
    """`ObjectBank` with its default settings, on 100 colour images of 320 × 240 pixels."""

    params = (THREADS, [False, True])
    param_names = ("threads", "labelled")

    def setup(self, threads: int, labelled: bool) -> None:
        self.images = np.ascontiguousarray(np.moveaxis(simulated_images(300).reshape(100, 3, 240, 320), 1, -1))
        self.labels = np.arange(100) % 4
        self.bank = pf.ObjectBank(learn_from="crops" if labelled else "images", random_state=0, n_threads=threads)
        self.bank.fit(self.images, self.labels)

    def time_fit(self, threads: int, labelled: bool) -> None:
        self.bank.fit(self.images, self.labels)

    def time_transform(self, threads: int, labelled: bool) -> None:
        self.bank.transform(self.images)

    def peakmem_fit_transform(self, threads: int, labelled: bool) -> None:
        self.bank.fit_transform(self.images, self.labels)
