"""The largest tables, images and models that are accepted, and whether a job fits in memory."""

import ctypes
import math
import os
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

_SURELY_FITS = 32 << 20  # bytes. Asking the system would slow a smaller job.
_PROC = Path("/proc")
# For each version of control groups: the files of the limit and the usage, and the prefix of totals in memory.stat.
_GROUP_FILES = {
    "cgroup2": ("memory.max", "memory.current", ""),
    "cgroup": ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_"),
}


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


def available_memory() -> float:
    """Return how many more bytes this process can have, or infinity if the system does not say."""
    if sys.platform == "win32":
        status = (ctypes.c_uint64 * 8)(64)  # MEMORYSTATUSEX starts with its own length
        return status[4] if ctypes.windll.kernel32.GlobalMemoryStatusEx(status) else math.inf  # ullAvailPageFile
    system = _numbers(_PROC / "meminfo")
    if "MemAvailable" in system:
        free = 1024 * (system["MemAvailable"] + system.get("SwapFree", 0))
        return max(0, min(free, *_free_addresses(), *_free_in_groups(free), math.inf))
    try:
        return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")  # macOS makes room by compressing
    except (ValueError, OSError):
        return math.inf


def _free_addresses() -> Iterator[int]:
    """What ``ulimit -v`` and ``ulimit -d`` leave."""
    import resource

    for kind, used in ((resource.RLIMIT_AS, "VmSize"), (resource.RLIMIT_DATA, "VmData")):
        if (most := resource.getrlimit(kind)[0]) != resource.RLIM_INFINITY:
            yield most - 1024 * _numbers(_PROC / "self/status").get(used, 0)


def _free_in_groups(ample: int) -> Iterator[int]:
    """What a container or a batch job leaves, where that may be less than `ample`. Cached files can be dropped."""
    for folder, (limit, usage, total) in _groups():
        most, used = _text(folder / limit).strip(), _text(folder / usage).strip()
        if most.isdecimal() and used.isdecimal() and (free := int(most) - int(used)) < ample:
            cached = _numbers(folder / "memory.stat")
            yield free + cached.get(f"{total}inactive_file", 0) + cached.get(f"{total}active_file", 0)


def _groups() -> Iterator[tuple[Path, tuple[str, str, str]]]:
    """This process's memory control groups and those above them, each with the names of its files."""
    paths = {}
    for line in _text(_PROC / "self/cgroup").splitlines():
        controllers, _, path = line.partition(":")[2].partition(":")
        if not controllers or "memory" in controllers.split(","):
            paths["cgroup" if controllers else "cgroup2"] = Path(path)
    for line in _text(_PROC / "self/mountinfo").splitlines():
        mount, _, system = (part.split() for part in line.partition(" - "))
        if system and system[0] in paths and (system[0] == "cgroup2" or "memory" in system[-1].split(",")):
            root, own = mount[3], paths[system[0]]
            below = own.relative_to(root) if own.is_relative_to(root) else Path()
            for group in (below, *below.parents):
                yield mount[4] / group, _GROUP_FILES[system[0]]


def _text(path: Path) -> str:
    try:
        return os.fsdecode(path.read_bytes())
    except OSError:
        return ""


def _numbers(path: Path) -> dict[str, int]:
    """The lines of a file that read "name number" or "name: number"."""
    lines = (line.split() for line in _text(path).splitlines())
    return {words[0].rstrip(":"): int(words[1]) for words in lines if len(words) > 1 and words[1].isdecimal()}


def _size(n_bytes: float) -> str:
    return f"{n_bytes / 1e9:,.1f} GB" if n_bytes >= 1e9 else f"{n_bytes / 1e6:,.0f} MB"
