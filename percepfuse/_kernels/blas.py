"""Linear algebra whose bits do not depend on the number of threads: serial BLAS, in parallel over fixed tiles."""

import os
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any, TypeVar

import scipy.linalg  # noqa: F401  (loads SciPy's BLAS before the controller looks for libraries)
from threadpoolctl import ThreadpoolController

from .._parallel import in_threads
from . import thread_count

T = TypeVar("T")


@cache
def _controller() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


class _Limit:
    """BLAS's thread count is global, so the first caller lowers it and the last one puts it back."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.callers = 0
        self.limiter: Any = None

    def renew_lock(self) -> None:
        self.lock = threading.Lock()


_limit = _Limit()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_limit.renew_lock)


@contextmanager
def serial_blas() -> Iterator[None]:
    """Run BLAS on one thread; may be nested, and entered from several Python threads."""
    with _limit.lock:
        if _limit.callers == 0:
            _limit.limiter = _controller().limit(limits=1)
        _limit.callers += 1
    try:
        yield
    finally:
        with _limit.lock:
            _limit.callers -= 1
            if _limit.callers == 0:
                _limit.limiter.restore_original_limits()


def map_tiles(function: Callable[[T], Any], tiles: Iterable[T], n_threads: int | None) -> list[Any]:
    """Apply `function` to each tile, in order, on as many threads as the kernels would take."""
    tiles = list(tiles)
    with serial_blas():
        return list(in_threads(function, tiles, thread_count(n_threads, useful=len(tiles))))
