"""Runs commands as cibuildwheel does: in an empty folder that holds only pyproject.toml's `test-sources`.

Usage: python .ci/staged.py [COMMAND ...]. The default is the release workflow's `test-command`.
"""

import shutil
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path

checkout = Path(__file__).parents[1]
settings = tomllib.loads((checkout / "pyproject.toml").read_text("utf-8"))["tool"]["cibuildwheel"]

with tempfile.TemporaryDirectory() as folder:
    for name in settings["test-sources"]:
        copy = shutil.copytree if (checkout / name).is_dir() else shutil.copy
        copy(checkout / name, Path(folder, name))
    for command in sys.argv[1:] or settings["test-command"]:
        if status := subprocess.call(command, shell=True, cwd=folder):
            sys.exit(f"`{command}` ended with status {status}.")
