"""Recognising the images that a model was trained on.

A model that has learnt an image's own words scores it far above a new image of the same kind. Yet users rank the very
images that they train on. So a model keeps what it makes of each of them when that image is left out.
"""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from .._state import checked_array
from ..features.words.regions import Regions


def fingerprints(regions: Regions) -> np.ndarray:
    """Return a uint64 for each image, from its words and their places."""
    digests = []
    for start, stop, size in zip(regions.indptr, regions.indptr[1:], regions.sizes, strict=False):
        content = regions.words[start:stop].astype("<i4"), (regions.positions[start:stop] / size).astype("<f4")
        digests.append(hashlib.blake2b(b"".join(part.tobytes() for part in content), digest_size=8).digest())
    return np.frombuffer(b"".join(digests), "<u8").astype(np.uint64)


@dataclass(frozen=True)
class Seen:
    """The sorted `fingerprints` of training images, and float32 `answers` for each along the first axis."""

    fingerprints: np.ndarray
    answers: np.ndarray

    @classmethod
    def of(cls, regions: Regions, answers: np.ndarray) -> Self:
        distinct, firsts = np.unique(fingerprints(regions), return_index=True)
        return cls(distinct, answers[firsts].astype(np.float32))

    def recall(self, regions: Regions) -> tuple[np.ndarray, np.ndarray]:
        """Return which of the images were seen, and the answers for those."""
        asked = fingerprints(regions)
        places = np.minimum(np.searchsorted(self.fingerprints, asked), len(self.fingerprints) - 1)
        known = self.fingerprints[places] == asked
        return known, self.answers[places[known]]

    @classmethod
    def restored(cls, state: Mapping[str, Any], shape: tuple[int, ...]) -> Self:
        keys = checked_array(state, "fingerprints", (None,), np.uint64)
        if not len(keys) or (keys[1:] <= keys[:-1]).any():
            raise ValueError("The saved fingerprints are empty or out of order.")
        return cls(keys, checked_array(state, "answers", (len(keys), *shape), np.float32))
