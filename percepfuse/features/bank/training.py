"""Going through training images, labelled or not, to make a bank's detectors."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from ..._limits import check_memory
from ..._parallel import in_parallel
from ..._progress import Monitor
from ...images.collections import count_of
from ...images.pixels import Shape, read_pixels
from ..words.vocabulary import sample_rows
from .detectors import ROUNDS, Background, Learner, sample_windows, window_shape
from .pyramid import CHANNELS, cell_pyramid, level_shapes, read_planes

_Result = TypeVar("_Result")
_MOST_IMAGES = 500  # More would add nothing to the sample of windows.
_SAMPLED_VALUES = 12_000_000  # of the windows that the background and the clusters are learnt from
_WINDOWS_A_DETECTOR = 30  # The sample has at least this many windows for each detector.
_STREAMED_WINDOWS = 256  # from each image, when their number is not known


@dataclass(frozen=True)
class Training:
    """One fit's settings. Its methods return the mean cell, the detectors and their shapes."""

    side: int
    scales: tuple[float, ...]
    n_detectors: int
    colour: bool
    rng: np.random.Generator
    monitor: Monitor
    n_threads: int

    def from_images(self, images: Iterable[Any]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Learn a detector for each cluster of the images' windows."""
        windows = self._windows(images, _WINDOWS_A_DETECTOR * self.n_detectors)
        background = Background.of(windows, self.side, self.colour, self.n_threads)
        with self.monitor.stage("Learning detectors", ROUNDS, "round") as advance:
            learner = Learner(background, (self.side, self.side))
            detectors = learner.learn(windows, self.n_detectors, self.rng, advance, self.n_threads)
        return background.mean, detectors, np.full((self.n_detectors, 2), self.side, np.int64)

    def from_crops(
        self, crops: Sequence[Any], classes: np.ndarray, owners: np.ndarray, others: Iterable[Any] | None
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Learn detectors for clusters of each class. `classes` numbers each crop's, and `owners` each detector's."""
        side, n_classes = self.side, int(owners.max()) + 1
        check_memory(12 * len(crops) * side**2 * CHANNELS, f"Learning from {len(crops):,} crops", "Pass fewer.")
        background = Background.of(
            self._windows(crops if others is None else others), side, self.colour, self.n_threads
        )
        members = [np.flatnonzero(classes == k).tolist() for k in range(n_classes)]
        shapes = self._shapes(crops, members)
        detectors = np.empty((len(owners), side, side, CHANNELS), np.float32)

        def describe(job: tuple[int, Any, Shape]) -> np.ndarray:
            return cell_pyramid(read_planes(job[0], job[1], side)[0], [job[2]])[0].ravel()

        with self.monitor.stage("Learning detectors", len(crops), "crop") as advance:
            learner = None
            for k in sorted(range(n_classes), key=shapes.__getitem__):  # classes of one shape share a learner
                if learner is None or learner.shape != shapes[k]:
                    learner = Learner(background, shapes[k])
                jobs = ((i, crops[i], shapes[k]) for i in members[k])
                windows = np.array(list(self._until_stopped(describe, jobs, advance)))
                n = int(np.count_nonzero(owners == k))
                detectors[owners == k] = learner.learn(windows, n, self.rng, lambda _: advance(0), self.n_threads)
        return background.mean, detectors, np.array(shapes, np.int64)[owners]

    def _shapes(self, crops: Sequence[Any], members: list[list[int]]) -> list[Shape]:
        """Each class's shape, from the median aspect of some of its crops."""

        def aspect(job: tuple[int, Any]) -> float:
            height, width = read_pixels(*job, least_side=1)[1]
            return width / height

        chosen = ([(i, crops[i]) for i in rows[:: -(-len(rows) // 50)]] for rows in members)
        aspects = (np.median(list(in_parallel(aspect, jobs, self.n_threads))) for jobs in chosen)
        return [window_shape(float(each), self.side) for each in aspects]

    def _windows(self, images: Iterable[Any], least: int = 0) -> np.ndarray:
        """A sample of the images' windows, as rows."""
        side, scales, width = self.side, self.scales, self.side**2 * CHANNELS
        size, seed = max(least, _SAMPLED_VALUES // width), int(self.rng.integers(2**63))
        check_memory(4 * width * (3 * size + (3 + self.n_threads) * width), "Learning these detectors")
        numbered: Iterable[tuple[int, Any]] = enumerate(images)
        total, each = 0, _STREAMED_WINDOWS
        if n_images := count_of(images):
            chosen = set(self.rng.permutation(n_images)[:_MOST_IMAGES].tolist())
            numbered = (pair for pair in numbered if pair[0] in chosen)
            total, each = len(chosen), -(-size // len(chosen))

        def sample(pair: tuple[int, Any]) -> np.ndarray:
            planes, shape = read_planes(*pair, side / scales[0])
            levels = cell_pyramid(planes, level_shapes(shape, side, scales))
            return sample_windows(levels, side, each, np.random.default_rng([seed, pair[0]]))

        with self.monitor.stage("Sampling windows", total, "image") as advance:
            windows = sample_rows(self._until_stopped(sample, numbered, advance), size, self.rng)
        if not len(windows):
            raise ValueError("There are no images to learn detectors from.")
        return windows

    def _until_stopped(
        self, work: Callable[[Any], _Result], jobs: Iterable[Any], advance: Callable[[int], bool]
    ) -> Iterator[_Result]:
        """Yield the jobs' results until the callback says to stop, but at least one."""
        with closing(in_parallel(work, jobs, self.n_threads)) as results:
            for result in results:
                yield result
                if advance(1):
                    return
