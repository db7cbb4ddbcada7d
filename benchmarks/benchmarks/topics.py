"""The three topic models, on simulated documents and regions."""

import numpy as np
from scipy import sparse

import percepfuse as pf


def simulated_counts(n_documents: int = 2000, n_words: int = 10_000, length: int = 200) -> sparse.csr_array:
    """Documents whose words follow Zipf's law."""
    chances = 1 / np.arange(10, n_words + 10)
    words = np.random.default_rng(0).choice(n_words, n_documents * length, p=chances / chances.sum())
    documents = np.repeat(np.arange(n_documents), length)
    return sparse.csr_array((np.ones(len(words), np.float32), (documents, words)), shape=(n_documents, n_words))


def simulated_regions(n_images: int = 200, n_regions: int = 1000, n_words: int = 350) -> pf.Regions:
    """Images of 320 × 240 pixels, each with one of four objects at a random place among random words."""
    rng, shape = np.random.default_rng(0), (n_images, n_regions)
    places = rng.random((*shape, 2)) * (320, 240)
    cells = (places - rng.random((n_images, 1, 2)) * (200, 120)) // 30
    parts = 16 * rng.integers(4, size=(n_images, 1)) + cells @ (1, 4)
    words = np.where(((cells >= 0) & (cells < 4)).all(axis=2), parts, rng.integers(n_words, size=shape))
    return pf.Regions.from_images(words, places, (320, 240), scales=rng.uniform(25, 80, shape), n_words=n_words)


class Plain:
    """100 EM iterations on 2,000 documents."""

    params = ([8, 20, 64], [1, 2])
    param_names = ("n_topics", "n_threads")

    def setup(self, n_topics: int, n_threads: int) -> None:
        self.counts = simulated_counts()
        self.model = pf.PLSA(n_topics, max_iter=100, tol=0, random_state=0, n_threads=n_threads).fit(self.counts)

    def time_fit(self, n_topics: int, n_threads: int) -> None:
        self.model.fit(self.counts)

    def time_transform(self, n_topics: int, n_threads: int) -> None:
        self.model.transform(self.counts)


class Absolute:
    """`AbsPLSA` on 200 images."""

    def setup(self) -> None:
        self.regions = simulated_regions()
        self.model = pf.AbsPLSA(tol=0, random_state=0).fit(self.regions)

    def time_fit(self) -> None:
        self.model.fit(self.regions)

    def time_transform(self) -> None:
        self.model.transform(self.regions)


class Invariant:
    """`TsiPLSA` on 200 images."""

    params = (["search", "gaussians"],)
    param_names = ("proposals",)

    def setup(self, proposals: str) -> None:
        self.regions = simulated_regions()
        self.model = pf.TsiPLSA(proposals=proposals, tol=0, random_state=0).fit(self.regions)

    def time_fit(self, proposals: str) -> None:
        self.model.fit(self.regions)

    def time_transform(self, proposals: str) -> None:
        self.model.transform(self.regions)

    def time_locate(self, proposals: str) -> None:
        self.model.locate(self.regions, 0)

    def peakmem_fit(self, proposals: str) -> None:
        self.model.fit(self.regions)
