import os
from pathlib import Path

import pytest

from percepfuse import _kernels


@pytest.fixture(scope="session")
def data():
    """The folder of public data sets, which the repository does not hold."""
    folder = os.environ.get("PERCEPFUSE_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("PERCEPFUSE_DATA names no folder")
    return Path(folder)


@pytest.fixture(params=list(_kernels.INSTRUCTION_SETS))
def instruction_set(request, monkeypatch):
    """Runs a test on every instruction set that this processor has."""
    monkeypatch.setattr(_kernels, "instruction_set", request.param)
    return request.param


@pytest.fixture(params=["float32", "low"])
def precision(request, instruction_set):
    """Runs a test in every precision of every instruction set."""
    if request.param == "low" and not any(_kernels.INSTRUCTION_SETS[instruction_set]):
        pytest.skip("this instruction set has only float32")
    return request.param
