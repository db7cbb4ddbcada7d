"""What the subcommands share as they run: how estimators are set to work, saved models, and names of files."""

import os
import sys
from argparse import Namespace
from pathlib import Path
from typing import Any, TypeVar

from ..io.models import load

MODEL = "model.percepfuse"
_Model = TypeVar("_Model")


def running(args: Namespace) -> dict[str, Any]:
    """The parameters that say how an estimator runs, and that change no result."""
    return {"n_threads": args.threads, "verbose": sys.stderr.isatty()}


def saved_model(path: Path, kind: type[_Model], command: str) -> _Model:
    found = load(path)
    if not isinstance(found, kind):
        raise ValueError(f"{path} holds a {type(found).__name__}, not a model from percepfuse {command}.")
    return found


def printable(path: str | Path) -> str:
    """A file's name, with any bytes that are not UTF-8 spelt out."""
    return os.fsencode(path).decode(errors="backslashreplace")
