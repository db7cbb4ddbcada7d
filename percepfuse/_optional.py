"""Imports of the packages that only the ``full`` extra installs."""

import importlib
from types import ModuleType


def require(module_name: str) -> ModuleType:
    """Import a module of the ``full`` extra, or raise an ImportError that says how to install it."""
    package = module_name.partition(".")[0]
    try:
        return importlib.import_module(module_name)
    except ModuleNotFoundError as error:
        if (error.name or "").partition(".")[0] != package:
            raise  # the package is there but broken, and its own error says more
        raise ImportError(f'This needs the package {package}: pip install "percepfuse[full]"', name=package) from None
