"""The largest tables, images and models that are accepted, and whether a job fits in memory."""

from dataclasses import dataclass

import psutil

_SURELY_FITS = 32 << 20  # A job of fewer bytes is not checked, since asking the system would slow it.


@dataclass(frozen=True)
class Limit:
    """The most of something that one table, image or model may have."""

    most: int
    unit: str

    def check(self, count: int, subject: str, advice: str = "") -> None:
        """Raise ValueError past the limit. `subject` starts the message, as in "The table"."""
        if count > self.most:
            raise ValueError(f"{subject} has {count:,} {self.unit}, and the limit is {self.most:,}. {advice}".strip())


# docs/embedding.md lists these.
RATINGS = Limit(1000, "columns of ratings")  # of an imputer's table; features are not counted
COLUMNS = Limit(1 << 20, "columns")  # of a table in a file
CELLS = Limit(1 << 31, "cells")  # of a table in a file
PIXELS = Limit(175_000_000, "pixels")  # of one image; Pillow's own limit is just above
HIDDEN_UNITS = Limit(1 << 20, "units")  # of one layer
WEIGHTS = Limit(1 << 29, "weights")  # of a network or dictionary
MODEL_BYTES = Limit(1 << 34, "bytes")  # of a model file
MODEL_JSON = Limit(1 << 26, "bytes of settings and names")  # in a model file
DETECTORS = Limit(4096, "detectors")  # of an object bank
BANK_FEATURES = Limit(1 << 22, "features")  # that an object bank gives one image
WORDS = Limit(1 << 24, "words")  # of a visual vocabulary
REGIONS = Limit(1 << 20, "regions")  # that VisualWords takes from one image
TOPICS = Limit(4096, "topics")


def check_memory(n_bytes: float, job: str, advice: str = "") -> None:
    """Raise MemoryError if `n_bytes` more would not fit. `job` starts the message, as in "Drawing 9,000 tables".

    Work out `n_bytes` in Python's numbers, which do not overflow.
    """
    if n_bytes > _SURELY_FITS and n_bytes > (free := available_memory()):
        raise MemoryError(f"{job} needs about {_size(n_bytes)} of memory, but {_size(free)} is free. {advice}".strip())


def available_memory() -> int:
    """Return how many more bytes the machine can give. On macOS that is all of them: it makes room by compressing."""
    memory = psutil.virtual_memory()
    return memory.total if psutil.MACOS else memory.available


def _size(n_bytes: float) -> str:
    return f"{n_bytes / 1e9:,.1f} GB" if n_bytes >= 1e9 else f"{n_bytes / 1e6:,.0f} MB"
