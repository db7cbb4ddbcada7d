"""Reading SPSS files."""

import pickle
import subprocess
import sys
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np

from ..._optional import require
from .grid import Grid, check_size, make_grid, plain_cells, reading

_READER = """
import pickle, sys
sys.path, path, options = pickle.load(sys.stdin.buffer)
import pyreadstat
pickle.dump(pyreadstat.read_sav(path, output_format="dict", **options), sys.stdout.buffer)
"""


def read_spss(path: Path) -> Grid:
    """Read the cells of an SPSS file, and note which columns hold category codes."""
    pa = require("pyarrow")
    require("pyreadstat")
    with reading(path, "an SPSS file"):
        meta = _read_in_subprocess(path, metadataonly=True)[1]
    check_size(path.name, meta.number_rows or 0, meta.number_columns)
    with reading(path, "an SPSS file"):
        variables, meta = _read_in_subprocess(path)
        if not all(isinstance(name, str) for name in variables):
            raise ValueError("a variable has no name")
        columns = [plain_cells(pa.array(variables[name], from_pandas=True)) for name in variables]
        rows = np.arange(len(columns[0])) + 1
    # Likert items are often left marked as nominal, but unlike category codes they share their labels.
    labels = {name: tuple(levels.items()) for name, levels in meta.variable_value_labels.items()}
    uses = Counter(labels.values())
    coded = frozenset(
        j
        for j, name in enumerate(variables)
        if name in labels and uses[labels[name]] == 1 and meta.variable_measure.get(name) == "nominal"
    )
    return make_grid(path.name, list(variables), columns, rows, coded=coded)


def _read_in_subprocess(path: Path, **options: Any) -> Any:
    """Call `pyreadstat.read_sav` in a process of its own, because a damaged file can crash it."""
    request = pickle.dumps((sys.path, str(path), options))
    reader = subprocess.run([sys.executable, "-P", "-c", _READER], input=request, capture_output=True, check=False)
    if reader.returncode == 1:  # Python's status after an exception, which the last line describes
        raise ValueError(reader.stderr.decode(errors="replace").strip().rpartition("\n")[2])
    if reader.returncode:
        raise ValueError("pyreadstat crashed while reading it")
    return pickle.loads(reader.stdout)
