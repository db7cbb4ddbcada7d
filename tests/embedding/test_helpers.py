"""The callback's monitor, the parallel map, the thread count and the limits."""

import itertools
import os
import threading
import time
from dataclasses import FrozenInstanceError
from types import SimpleNamespace

import joblib
import numpy as np
import pytest
from threadpoolctl import threadpool_limits

import percepfuse as pf
from percepfuse import _kernels, _limits
from percepfuse._parallel import in_parallel, n_workers
from percepfuse._progress import Monitor, fitting

needs_openmp = pytest.mark.skipif(not _kernels.info().openmp, reason="built without OpenMP")


@pytest.mark.parametrize(("answer", "stops"), [(True, True), (np.True_, True), (None, False), (12, False)])
def test_only_true_stops_and_it_stops_every_later_stage(answer, stops):
    seen = []
    monitor = Monitor(callback=lambda progress: seen.append(progress) or answer)
    for name in ("First", "Second"):
        with monitor.stage(name, 5, "step") as advance:
            assert [advance(2), advance(0), advance(3)] == [stops] * 3
    expected = [pf.Progress(name, done, 5, "step") for name in ("First", "Second") for done in (2, 5)]
    assert seen == expected[: 1 if stops else 4]
    with pytest.raises(FrozenInstanceError):
        seen[0].done = 0


def test_a_callback_must_be_callable():
    with pytest.raises(TypeError, match="callback must be a function"), fitting(pf.PLSA(), [print]):
        pass


@pytest.mark.parametrize("n_threads", [1, 3])
def test_the_map_is_ordered_and_reads_little_ahead(n_threads):
    numbers = itertools.count()
    results = in_parallel(lambda number: -number, numbers, n_threads)
    assert list(itertools.islice(results, 50)) == list(range(0, -50, -1))
    results.close()
    assert next(numbers) <= 50 + 4 * n_threads
    assert not [thread for thread in threading.enumerate() if thread.name.startswith("percepfuse")]
    with pytest.raises(ZeroDivisionError):
        list(in_parallel(lambda number: 1 / number, [2, 1, 0, 3], n_threads))


@needs_openmp
def test_threads_of_the_map_start_no_more():
    assert list(in_parallel(_kernels.thread_count, [4, None], 2)) == [1, 1]
    assert list(in_parallel(_kernels.thread_count, [4], 1)) == [4]


@pytest.mark.parametrize(
    "config", [{}, {"n_jobs": 2}, {"backend": "loky"}, {"backend": "threading", "n_jobs": 2}], ids=str
)
def test_work_stays_at_home_unless_processes_are_asked_for(config):
    with joblib.parallel_config(**config):
        assert n_workers() == 0


@needs_openmp
def test_the_thread_count_follows_a_quota_and_joblibs_threads(monkeypatch):
    monkeypatch.delenv("PERCEPFUSE_NUM_THREADS", raising=False)
    monkeypatch.setattr(_kernels, "_QUOTA_SECONDS", 1e-3)
    for quota in (3, 5, 1, 64):
        time.sleep(2e-3)
        monkeypatch.setattr(_kernels, "cpu_count", lambda quota=quota: quota)  # joblib's reads the control group
        with threadpool_limits(8, "openmp"):
            assert _kernels.thread_count() == min(quota, 8)

    def count():
        with threadpool_limits(8, "openmp"):
            return _kernels.thread_count()

    assert joblib.Parallel(2, backend="threading")(joblib.delayed(count)() for _ in range(2)) == [1, 1]


@needs_openmp
@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="has no affinity")
def test_the_thread_count_follows_the_affinity_at_once(monkeypatch):
    monkeypatch.delenv("PERCEPFUSE_NUM_THREADS", raising=False)
    cores = os.sched_getaffinity(0)
    with threadpool_limits(8, "openmp"):
        before = _kernels.thread_count()
        os.sched_setaffinity(0, {min(cores)})
        try:
            assert _kernels.thread_count() == 1
        finally:
            os.sched_setaffinity(0, cores)
        assert _kernels.thread_count() == before


def test_joblibs_processes_share_the_cores_and_take_the_map(monkeypatch):
    for name in ("PERCEPFUSE_NUM_THREADS", "OMP_NUM_THREADS"):
        monkeypatch.delenv(name, raising=False)
    share = max(joblib.cpu_count() // 2, 1)
    with joblib.parallel_config(backend="loky", n_jobs=2):
        assert max(joblib.Parallel()(joblib.delayed(_kernels.thread_count)() for _ in range(2))) <= share
        results = in_parallel(lambda i: (i, os.getpid(), _kernels.thread_count(999), n_workers()), range(99), 1)
        order, processes, threads, nested = zip(*results, strict=True)
        with pytest.raises(ZeroDivisionError):
            list(in_parallel(lambda number: 1 / number, [1, 0], 1))
    assert order == tuple(range(99))
    assert os.getpid() not in processes
    assert max(threads) <= share
    assert not any(nested)


def test_a_limit_is_the_most_that_passes():
    _limits.RATINGS.check(1000, "The table")
    with pytest.raises(ValueError, match=r"^The table has 1,001 columns of ratings, and the limit is 1,000\. Cut it$"):
        _limits.RATINGS.check(1001, "The table", "Cut it")


def test_a_job_is_refused_with_what_it_needs_and_what_is_free(monkeypatch):
    monkeypatch.setattr("psutil.virtual_memory", lambda: SimpleNamespace(total=25 * 10**8, available=25 * 10**8))
    _limits.check_memory(2.5e9, "This job")
    with pytest.raises(MemoryError, match=r"^This job needs about 9\.0 GB of memory, but 2\.5 GB is free\. Cut it$"):
        _limits.check_memory(9e9, "This job", "Cut it")


def test_this_machine_has_some_memory_but_not_an_exabyte():
    _limits.check_memory(5e7, "This job")
    with pytest.raises(MemoryError, match="This job needs"):
        _limits.check_memory(10**18, "This job")
