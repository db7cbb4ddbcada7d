"""An ordered, streaming map: on threads, or on the workers of the joblib backend that the user has chosen."""

import time
from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from itertools import islice
from typing import Any, TypeVar

from joblib import Parallel, delayed
from joblib.parallel import get_active_backend

from . import _kernels

_In = TypeVar("_In")
_Out = TypeVar("_Out")
_ROUND_SECONDS = 1.0  # Shorter rounds are spent on messages, and longer ones hold many items and report seldom.
_MOST_ITEMS_A_JOB = 1024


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


def in_parallel(work: Callable[[_In], _Out], items: Iterable[_In], n_threads: int) -> Generator[_Out, None, None]:
    """Like `map`: on joblib's workers if there are any, and otherwise as `in_threads` does.

    `work`, the items and the results must pickle. Closures do, but not the kernels' objects. `work` must take its
    random numbers from a seed in its item, leave warnings and progress to the caller, and never write to what it
    is given, which may be a read-only copy.
    """
    if count := n_workers():
        return _on_workers(work, items, count)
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
    pool = ThreadPoolExecutor(n_threads, thread_name_prefix="percepfuse")
    try:
        for item in items:
            pending.append(pool.submit(_Job(work, [item], 1).one))
            if len(pending) > 4 * n_threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


@dataclass(frozen=True, eq=False)
class _Job:
    """Some items for one worker, and the most threads that it may spend on them."""

    work: Callable[[Any], Any]
    items: list[Any]
    n_threads: int

    def all(self) -> list[Any]:
        with _kernels.as_worker(self.n_threads):
            return [self.work(item) for item in self.items]

    def one(self) -> Any:
        return self.all()[0]

    def __sizeof__(self) -> int:
        """Dask sends what is large straight to a worker, and the rest through its scheduler, which must stay light."""
        return 1 << 20


def _on_workers(work: Callable[[_In], _Out], items: Iterable[_In], count: int) -> Generator[_Out, None, None]:
    """Give each worker one job a round. joblib's own streaming would read `items` in the backend's threads."""
    rest, size, share = iter(items), 1, max(1, _kernels.thread_count() // count)
    with Parallel(count, batch_size=1) as parallel:
        while taken := list(islice(rest, size * count)):
            start, step = time.perf_counter(), -(-len(taken) // count)
            jobs = [_Job(work, taken[first : first + step], share) for first in range(0, len(taken), step)]
            results = parallel(delayed(_Job.all)(job) for job in jobs)
            pace = _ROUND_SECONDS / max(time.perf_counter() - start, 1e-3)
            size = max(1, min(round(size * pace), 8 * size, _MOST_ITEMS_A_JOB))
            for result in results:
                yield from result
