"""Writing results so that no failure leaves half of them, and no input is lost."""

from __future__ import annotations

import codecs
import os
import secrets
import shutil
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO

import numpy as np

from .._optional import require
from ._reader.grid import FORMULA

if TYPE_CHECKING:
    import pandas as pd


def write_table(frame: pd.DataFrame, path: str | os.PathLike[str]) -> None:
    """Write a table as UTF-8 CSV, with its index first.

    Each number gets the fewest digits that read back as the same value, and a missing one is blank. Text is quoted,
    and gets an apostrophe in front if a spreadsheet would run it as a formula. `read_table` removes the apostrophe.

    Parameters
    ----------
    frame : DataFrame
        Numbers or text, indexed by item id. An index with no name is headed ``id``.
    path : str or path-like
        The file to write or replace. It appears whole or not at all.

    Examples
    --------
    >>> import pandas as pd, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     write_table(pd.DataFrame({"size": [1.2, -3.0]}, ["ant", "-ish"]), Path(folder, "out.csv"))
    ...     print(Path(folder, "out.csv").read_text("utf-8-sig"), end="")
    "id","size"
    "ant",1.2
    "'-ish",-3
    """
    names = ["id" if name is None else name for name in frame.index.names] + list(frame.columns)
    columns = [*map(frame.index.get_level_values, range(frame.index.nlevels)), *(cells for _, cells in frame.items())]
    header = _guard_formulas(require("pyarrow").array(map(str, names))).to_pylist()
    table = require("pyarrow").table([_guard_formulas(_to_arrow(cells)) for cells in columns], names=header)
    with replacing(path) as file:
        file.write(codecs.BOM_UTF8)  # without this mark, Excel misreads accents
        require("pyarrow.csv").write_csv(table, file)


def round_estimates(table: pd.DataFrame, estimated: pd.DataFrame, spreads: Mapping[str, float]) -> pd.DataFrame:
    """Round the `estimated` cells to the largest power of ten that is within a thousandth of their column's spread.

    Other cells keep every digit. A column without spread keeps about 12 significant digits.

    Examples
    --------
    >>> import pandas as pd
    >>> table = pd.DataFrame({"size": [1 / 3, 2 / 3]})
    >>> round_estimates(table, table > 0.5, {"size": 1.2})["size"].tolist()
    [0.3333333333333333, 0.667]
    """
    result = np.empty(table.shape[::-1])
    for j, (name, column) in enumerate(table.items()):
        result[j] = column
        step = np.fmax(spreads[name] / 1000, 1e-12 * column.abs().max())
        if step > 1e-290:
            rounded = np.round(result[j], -int(np.floor(np.log10(step)))) + 0.0  # adding 0 turns -0 into 0
            np.copyto(result[j], rounded, where=estimated[name].to_numpy())
    return require("pandas").DataFrame(result.T, index=table.index, columns=table.columns, copy=False)


def _to_arrow(column: Any) -> Any:
    pa = require("pyarrow")
    try:
        cells = pa.array(column, from_pandas=True)
        return cells.combine_chunks() if isinstance(cells, pa.ChunkedArray) else cells
    except (pa.ArrowInvalid, pa.ArrowTypeError):  # objects of mixed types
        return pa.array([str(value) for value in column], mask=np.asarray(column.isna()))


def _guard_formulas(cells: Any) -> Any:
    """Put an apostrophe before each cell of an Arrow array that a spreadsheet would run as a formula."""
    pa, pc = require("pyarrow"), require("pyarrow.compute")
    if pa.types.is_integer(cells.type) or pa.types.is_floating(cells.type):
        return cells
    if pa.types.is_dictionary(cells.type):
        return pa.DictionaryArray.from_arrays(cells.indices, _guard_formulas(cells.dictionary))
    return pc.replace_substring_regex(cells.cast(pa.string()), f"^{FORMULA.pattern}", r"'\0")


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """Yield a new binary file that takes the place of ``path`` if the block succeeds."""
    path = Path(path)
    if path.is_dir():
        raise IsADirectoryError(f"{path} is a folder. Name a file to write.")
    if not path.parent.is_dir():
        raise FileNotFoundError(f"{path} cannot be written, because there is no folder {path.parent}.")
    temporary = path.with_name(_temporary_name())
    try:
        with temporary.open("xb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


@contextmanager
def staged_folder(
    folder: str | os.PathLike[str], *, inputs: Iterable[str | os.PathLike[str]], names: Iterable[str] = ()
) -> Iterator[Path]:
    """Yield a temporary folder whose files move into ``folder`` if the block succeeds.

    If the block fails or is interrupted, ``folder`` stays as it was, or absent.

    Parameters
    ----------
    folder : str or path-like
        The destination, which is created if need be. Files of the same names are replaced, and others are kept.
    inputs : iterable of str or path-like
        Files that must not be replaced, under any name or link.
    names : iterable of str, optional
        The files to come, so that a clash is refused before the work starts and not after it.

    Raises
    ------
    ValueError
        If an output would replace an input or a folder, or ``folder`` is a file.

    Examples
    --------
    >>> import tempfile
    >>> with tempfile.TemporaryDirectory() as parent:
    ...     with staged_folder(Path(parent, "out"), inputs=[], names=["a.txt"]) as stage:
    ...         _ = (stage / "a.txt").write_text("done")
    ...     Path(parent, "out", "a.txt").read_text()
    'done'
    """
    folder = Path(folder).resolve()
    protected = [Path(path) for path in inputs]
    # Staging in the nearest folder that exists keeps every move on one file system, where it is a rename.
    nearest = next(path for path in (folder, *folder.parents) if path.exists())
    if not nearest.is_dir():
        raise ValueError(f"{nearest} is a file, so the output cannot go in it. Choose another output folder.")
    _refuse_clashes(folder, names, protected)
    scratch = nearest / _temporary_name()
    try:
        try:
            (scratch / "new").mkdir(parents=True)
        except OSError as error:
            raise type(error)(f"The output cannot be written in {nearest}: {error.strerror}.") from error
        yield scratch / "new"
        written = sorted(path.name for path in (scratch / "new").iterdir())
        _refuse_clashes(folder, written, protected)
        _move_in(scratch, folder, written)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def _temporary_name() -> str:
    return f".percepfuse-{secrets.token_hex(6)}"


def _refuse_clashes(folder: Path, names: Iterable[str], inputs: list[Path]) -> None:
    targets = [target for name in names if (target := folder / name).exists()]
    protected = {_identity(path): path for path in inputs if path.exists()} if targets else {}
    for target in targets:
        if target.is_dir():
            raise ValueError(f"The output {target} would replace a folder. Choose another output folder.")
        if path := protected.get(_identity(target)):
            raise ValueError(f"The output {target} would overwrite the input {path}. Choose another output folder.")


def _identity(path: Path) -> tuple[int, int]:
    """Return the numbers that identify a file, which are the same under any of its names or links."""
    status = path.stat()
    return status.st_dev, status.st_ino


def _move_in(scratch: Path, folder: Path, names: list[str]) -> None:
    """Move the new files into the folder, putting the old ones back if that stops part-way."""
    new, old = scratch / "new", scratch / "old"
    absent = [path for path in (folder, *folder.parents) if not path.exists()]
    old.mkdir()
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for name in names:
            if os.path.lexists(folder / name):
                (folder / name).replace(old / name)
            (new / name).replace(folder / name)
    except BaseException:
        for name in names:
            if not (new / name).exists():
                (folder / name).replace(new / name)
            if os.path.lexists(old / name):
                (old / name).replace(folder / name)
        for path in absent:
            with suppress(OSError):
                path.rmdir()
        raise
