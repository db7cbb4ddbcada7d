"""``percepfuse info``: what is installed, and how the kernels will run."""

import platform
from argparse import Namespace
from importlib import metadata

from .. import __version__, _kernels

_PACKAGES = (
    "numpy",
    "scipy",
    "scikit-learn",
    "pandas",
    "python-calamine",
    "pyreadstat",
    "pyarrow",
    "matplotlib",
    "Jinja2",
)


def run(args: Namespace) -> None:
    """Print one fact a line."""
    kernels = _kernels.info()
    facts = {
        "percepfuse": __version__,
        "instruction set": f"{kernels.instruction_set} (PERCEPFUSE_ISA chooses among {', '.join(kernels.available)})",
        "threads": f"{kernels.n_threads} (PERCEPFUSE_NUM_THREADS sets another number)",
        "OpenMP": "yes" if kernels.openmp else "no",
        "platform": platform.platform(),
        "Python": platform.python_version(),
        **{package: _version(package) for package in _PACKAGES},
    }
    for name, fact in facts.items():
        print(f"{name:<17}{fact}")


def _version(package: str) -> str:
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return "not installed"
