import os
import subprocess
import sys

import pytest
from threadpoolctl import threadpool_limits

from percepfuse import _kernels

needs_openmp = pytest.mark.skipif(not _kernels.info().openmp, reason="built without OpenMP")


def chosen(name):
    code = "from percepfuse import _kernels; print(_kernels.info().instruction_set)"
    environment = os.environ | {"PERCEPFUSE_ISA": name}
    return subprocess.run([sys.executable, "-c", code], env=environment, capture_output=True, text=True)


def test_the_fastest_instruction_set_is_the_default_and_can_be_overridden():
    slowest, *_, fastest = 2 * list(_kernels.INSTRUCTION_SETS)
    assert chosen("").stdout.strip() == fastest
    assert chosen(slowest.upper()).stdout.strip() == slowest
    assert f"PERCEPFUSE_ISA is 'mmx', but this processor runs {slowest}" in chosen("mmx").stderr


@needs_openmp
def test_thread_count_follows_the_host_on_every_call(monkeypatch):
    monkeypatch.delenv("PERCEPFUSE_NUM_THREADS", raising=False)
    with threadpool_limits(1, "openmp"):
        assert (_kernels.thread_count(), _kernels.thread_count(3)) == (1, 3)
    monkeypatch.setenv("PERCEPFUSE_NUM_THREADS", "7")
    assert (_kernels.thread_count(), _kernels.thread_count(2), _kernels.thread_count(useful=4.5)) == (7, 2, 4)
    monkeypatch.setenv("PERCEPFUSE_NUM_THREADS", "many")
    with pytest.raises(ValueError, match="PERCEPFUSE_NUM_THREADS"):
        _kernels.thread_count()
