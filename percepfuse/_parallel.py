"""An ordered, streaming map: on threads, or on the workers of the joblib backend that the user has chosen."""

import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from typing import Any, Generic, TypeVar

from joblib import Parallel, delayed
from joblib.parallel import get_active_backend

from . import _kernels

_In = TypeVar("_In")
_Out = TypeVar("_Out")


def n_workers() -> int:
    """Return how many worker processes an enclosing `joblib.parallel_config` offers, or 0 if work stays in this one."""
    if _kernels.is_worker():
        return 0
    backend, n_jobs = get_active_backend(prefer="threads")
    # The "multiprocessing" backend cannot send a closure.
    if getattr(backend, "supports_sharedmem", False) or type(backend).__name__ == "MultiprocessingBackend":
        return 0
    count = backend.effective_n_jobs(backend.default_n_jobs if n_jobs is None else n_jobs)
    return count if count > 1 else 0


def in_parallel(
    work: Callable[[_In], _Out], items: Iterable[_In], n_threads: int, *, per_worker: int = 16
) -> Generator[_Out, None, None]:
    """Like `map`: on joblib's workers if there are any, and otherwise as `in_threads` does.

    `work`, the items and the results must pickle. Closures do, but not the kernels' objects. `work` must take its
    random numbers from a seed in its item, leave warnings and progress to the caller, and never write to what it
    is given, which may be a read-only copy.

    The workers get `per_worker` items each at a time, and no result is yielded until all of those are done. Pass 1
    for items that take long, so that the caller can report progress or stop after each.
    """
    if count := n_workers():
        return _on_workers(work, items, count, per_worker)
    return in_threads(work, items, n_threads)


def in_threads(work: Callable[[_In], _Out], items: Iterable[_In], n_threads: int) -> Generator[_Out, None, None]:
    """Like `map`, with a few items ahead under way on other threads, where `thread_count` gives 1.

    Ctrl-C waits for those under way, so each should be short. With `n_threads` 1, `work` runs in the calling thread,
    and its kernels may use threads of their own.
    """
    if n_threads == 1:
        yield from map(work, items)
        return
    pending: deque[Future[_Out]] = deque()
    spare = _kept.pools.pop(n_threads, None) if _kept.pools else None
    pool = spare or ThreadPoolExecutor(n_threads, thread_name_prefix="percepfuse")
    try:
        for item in items:
            pending.append(pool.submit(_Job(work, item, 1).run))
            if len(pending) > 4 * n_threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    except BaseException:
        pool.shutdown(cancel_futures=True)
        raise
    if _kept.pools is None or _kept.pools.setdefault(n_threads, pool) is not pool:
        pool.shutdown()


class lazy(Generic[_Out]):
    """Like `functools.cached_property`, which in Python 3.11 has one lock for all instances, so threads take turns."""

    def __init__(self, method: Callable[[Any], _Out]) -> None:
        self._method, self.__doc__ = method, method.__doc__

    def __get__(self, instance: Any, owner: type | None = None) -> _Out:
        if instance is None:
            return self  # type: ignore[return-value]
        return vars(instance).setdefault(self._method.__name__, self._method(instance))


class _Kept(threading.local):
    pools: dict[int, ThreadPoolExecutor] | None = None  # idle ones, by their number of threads


_kept = _Kept()


@contextmanager
def kept_threads() -> Iterator[None]:
    """Let this thread's calls of `in_threads` reuse their threads, since new ones take milliseconds to get going."""
    if _kept.pools is not None:
        yield
        return
    pools = _kept.pools = dict[int, ThreadPoolExecutor]()
    try:
        yield
    finally:
        _kept.pools = None
        for pool in pools.values():
            pool.shutdown()


@dataclass(frozen=True, eq=False)
class _Job:
    """One item's work, and the most threads that a worker may spend on it."""

    work: Callable[[Any], Any]
    item: Any
    n_threads: int

    def run(self) -> Any:
        with _kernels.as_worker(self.n_threads):
            return self.work(self.item)

    def __sizeof__(self) -> int:
        """Claim to be large, so that Dask sends the job straight to a worker and not through its scheduler."""
        return 1 << 20


def _on_workers(
    work: Callable[[_In], _Out], items: Iterable[_In], count: int, per_worker: int
) -> Generator[_Out, None, None]:
    """Hand out the items in rounds. Given them all, joblib would read them in its own threads, and without a pause."""
    rest, share = iter(items), max(1, _kernels.thread_count() // count)
    with Parallel(count) as parallel:
        while taken := list(islice(rest, per_worker * count)):
            yield from parallel(delayed(_Job.run)(_Job(work, item, share)) for item in taken)
