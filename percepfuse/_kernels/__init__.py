"""The compiled kernels, and the choice of instruction set and thread count."""

import os
from dataclasses import dataclass
from importlib.util import find_spec
from numbers import Integral

from joblib import cpu_count

if find_spec(f"{__name__}._core") is None:
    raise ImportError(
        f"The copy of percepfuse in {__path__[0].removesuffix('_kernels')} has no compiled kernels. If it is a source "
        "checkout, it shadows the installed package: run Python from another folder, or use `pip install -e .`."
    )

from . import _core

INSTRUCTION_SETS = _core.instruction_sets()


def _choose_instruction_set() -> str:
    name = os.environ.get("PERCEPFUSE_ISA", "").strip().lower() or list(INSTRUCTION_SETS)[-1]
    if name not in INSTRUCTION_SETS:
        raise ValueError(f"PERCEPFUSE_ISA is {name!r}, but this processor runs {', '.join(INSTRUCTION_SETS)}.")
    return name


instruction_set = _choose_instruction_set()
_forked = False


def _go_serial() -> None:
    """A forked child inherits OpenMP's record of its threads but not the threads, and would wait for them."""
    global _forked
    _forked = True


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_go_serial)


def thread_count(n_threads: int | None = None, *, useful: float = float("inf")) -> int:
    """Return how many threads a call should use, and at most `useful`.

    That is `n_threads` if given, then PERCEPFUSE_NUM_THREADS, then the lesser of OpenMP's limit and the CPU quota.
    -1 is the same as None.
    """
    if n_threads is not None and not (isinstance(n_threads, Integral) and (n_threads >= 1 or n_threads == -1)):
        raise ValueError(f"n_threads must be a positive integer or None, not {n_threads!r}.")
    if n_threads in (None, -1) and (text := os.environ.get("PERCEPFUSE_NUM_THREADS", "").strip()):
        if not text.isdecimal() or int(text) < 1:
            raise ValueError(f"PERCEPFUSE_NUM_THREADS must be a positive integer, not {text!r}.")
        n_threads = int(text)
    if _forked or useful < 2 or not _core.max_threads():
        return 1
    if n_threads is None or n_threads == -1:
        n_threads = min(_core.max_threads(), cpu_count())
    return int(min(n_threads, useful, 1024))


@dataclass(frozen=True)
class Info:
    """What the kernels run on."""

    instruction_set: str
    available: tuple[str, ...]
    n_threads: int
    openmp: bool


def info() -> Info:
    """Return the instruction set in use, those available, and the default thread count."""
    return Info(instruction_set, tuple(INSTRUCTION_SETS), thread_count(), _core.max_threads() > 0)
