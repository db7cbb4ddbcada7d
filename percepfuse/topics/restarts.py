"""Several runs of EM from different starts: in turn in this process, or side by side on joblib's workers."""

from collections.abc import Callable, Iterable
from contextlib import closing
from typing import Any, TypeVar

from .._parallel import in_parallel, n_workers
from .._progress import Advance

_Start = TypeVar("_Start")
_Run = TypeVar("_Run", bound=Any)


def never_stop(count: int) -> bool:
    return False


def likeliest(
    run: Callable[[_Start, Advance], _Run], starts: Iterable[_Start], n_init: int, max_iter: int, advance: Advance
) -> _Run:
    """Return the result of ``run(start, advance)`` whose `history` ends highest.

    A run must take all its random numbers from its start. Workers report whole runs, not iterations.
    """
    elsewhere = n_init > 1 and n_workers() > 0
    if elsewhere:
        results = in_parallel(lambda start: run(start, never_stop), starts, 1, per_worker=1)
    else:
        results = (run(start, advance) for start in starts)
    best: Any = None
    with closing(results):
        for result in results:
            if best is None or result.history[-1] > best.history[-1]:
                best = result
            if advance(max_iter if elsewhere else max_iter - len(result.history)):
                break
    return best
