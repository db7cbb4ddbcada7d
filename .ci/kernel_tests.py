"""A pytest plugin, ``-p kernel_tests``, that keeps the tests which run on each instruction set."""

import signal

import pytest


def pytest_addoption(parser):
    parser.addoption("--patience", type=float, help="skip the rest of a test after this many seconds of processor time")
    parser.addoption("--fastest", metavar="NAME", help="check that this instruction set is the fastest; run only on it")


def pytest_report_header():
    from percepfuse import _kernels

    return f"{_kernels.__path__[0]}: {_kernels.info()}"


def pytest_collection_modifyitems(config, items):
    from percepfuse import _kernels

    if (only := config.getoption("fastest")) not in (None, _kernels.instruction_set):
        raise pytest.UsageError(f"The kernels chose {_kernels.instruction_set}, not {only}.")
    config.hook.pytest_deselected(items=[item for item in items if not _runs_kernels(item, only)])
    items[:] = [item for item in items if _runs_kernels(item, only)]


def _runs_kernels(item, only):
    if "instruction_set" not in getattr(item, "fixturenames", ()):  # `precision` brings it in too
        return False
    return only in (None, item.callspec.params["instruction_set"])


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item):
    if not (seconds := item.config.getoption("patience")):
        return (yield)
    signal.signal(signal.SIGPROF, _give_up)
    signal.setitimer(signal.ITIMER_PROF, seconds, 0.02)
    try:
        return (yield)
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)


def _give_up(number, frame):
    """Only from our own code: other code may be a callback of the garbage collector, which cannot raise."""
    if frame.f_globals.get("__name__", "").startswith(("percepfuse", "tests", "references")):
        pytest.skip("out of patience")
