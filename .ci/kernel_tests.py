"""A pytest plugin, ``-p kernel_tests``, that keeps the tests which run on each instruction set."""


def pytest_collection_modifyitems(config, items):
    config.hook.pytest_deselected(items=[item for item in items if not _runs_kernels(item)])
    items[:] = filter(_runs_kernels, items)


def pytest_report_header():
    from percepfuse import _kernels

    return f"{_kernels.__path__[0]}: {_kernels.info()}"


def _runs_kernels(item):
    return "instruction_set" in getattr(item, "fixturenames", ())  # `precision` brings it in too
