"""Writing results so that no failure leaves half of them, and no input is lost."""

from __future__ import annotations

import codecs
import hashlib
import json
import os
import secrets
import shutil
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO

import numpy as np

from .._optional import require
from ..images.results import RECORD, read_record
from ._reader.grid import FORMULA

if TYPE_CHECKING:
    import pandas as pd


def write_table(frame: pd.DataFrame, path: str | os.PathLike[str], *, marked: bool = True) -> None:
    """Write a table as UTF-8 CSV, with its index first.

    Each number gets the fewest digits that read back as the same value, and a missing one is blank. Text is quoted,
    and gets an apostrophe in front if a spreadsheet would run it as a formula. `read_table` removes the apostrophe.

    Parameters
    ----------
    frame : DataFrame
        Numbers or text, indexed by item id. An index with no name is headed ``id``.
    path : str or path-like
        The file to write or replace. It appears whole or not at all.
    marked : bool
        Start with a byte-order mark. Excel misreads accents without one, and R may misread the first heading with one.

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
        file.write(codecs.BOM_UTF8 if marked else b"")
        require("pyarrow.csv").write_csv(table, file)


def round_estimates(table: pd.DataFrame, estimated: pd.DataFrame, spreads: Mapping[str, float]) -> pd.DataFrame:
    """Round the `estimated` cells to the largest power of ten that is within a thousandth of their column's spread.

    Other cells, and labels, stay as they are. A column without spread keeps about 12 significant digits.

    Examples
    --------
    >>> import pandas as pd
    >>> table = pd.DataFrame({"size": [1 / 3, 2 / 3]})
    >>> round_estimates(table, table > 0.5, {"size": 1.2})["size"].tolist()
    [0.3333333333333333, 0.667]
    """
    result = np.empty(table.shape[::-1])
    labels = {j: column for j, (_, column) in enumerate(table.items()) if column.dtype == "category"}
    for j, (name, column) in enumerate(table.items()):
        if j in labels:
            continue
        result[j] = column
        step = np.fmax(spreads[name] / 1000, 1e-12 * column.abs().max())
        if step > 1e-290:
            rounded = np.round(result[j], -int(np.floor(np.log10(step)))) + 0.0  # adding 0 turns -0 into 0
            np.copyto(result[j], rounded, where=estimated[name].to_numpy())
    frame = require("pandas").DataFrame(result.T, index=table.index, columns=table.columns, copy=False)
    for j, column in labels.items():
        frame.isetitem(j, column)
    return frame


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
    folder: str | os.PathLike[str],
    *,
    inputs: Iterable[str | os.PathLike[str]],
    names: Iterable[str] = (),
    command: str = "",
) -> Iterator[Path]:
    """Yield a temporary folder whose files move into ``folder`` if the block succeeds.

    Files of the same names are replaced. Others that the same command wrote there earlier are removed, unless they
    have been changed since, or are inputs. If the block fails or is interrupted, ``folder`` stays as it was, or absent.

    Parameters
    ----------
    folder : str or path-like
        The destination, which is created if need be. The block may make sub-folders.
    inputs : iterable of str or path-like
        Files that must not be replaced or removed, under any name or link.
    names : iterable of str, optional
        The files and sub-folders to come, so that a clash is refused before the work starts and not after it.
    command : str, optional
        Whose results these are. Those of other commands stay.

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
    given = [Path(path) for path in inputs]
    protected = {_identity(name): path for path in given if path.exists() for name in (path, path.resolve())}
    # Staging in the nearest folder that exists keeps every move on one file system, where it is a rename.
    nearest = _nearest_folder(folder)
    record = read_record(folder)
    subfolders = {parent for sums in record.values() for name in sums for parent in Path(name).parents}
    _refuse_clashes(folder, [name for name in names if Path(name) not in subfolders], protected)
    scratch = nearest / _temporary_name()
    new = scratch / "new"
    try:
        try:
            new.mkdir(parents=True)
        except OSError as error:
            raise type(error)(f"The output cannot be written in {nearest}: {error.strerror}.") from error
        yield new
        files = sorted(path for path in new.rglob("*") if path.is_symlink() or path.is_file())
        written = {path.relative_to(new).as_posix(): _checksum(path) for path in files}
        _refuse_clashes(folder, written, protected)
        earlier = {
            name: checksum
            for name, checksum in record.get(command, {}).items()
            if name not in written and _is_as_written(folder, name, checksum)
        }
        kept = {name: checksum for name, checksum in earlier.items() if _identity(folder / name) in protected}
        record = {other: {name: sums[name] for name in sums.keys() - written} for other, sums in record.items()}
        (new / RECORD).write_text(json.dumps(record | {command: kept | written}, indent=1, sort_keys=True))
        _move_in(scratch, folder, [*written, RECORD], sorted(earlier.keys() - kept))
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def _is_as_written(folder: Path, name: str, checksum: str) -> bool:
    path = folder / name
    inside = path.parent.resolve().is_relative_to(folder)  # the record may have come from anywhere, with its folder
    return inside and (path.is_symlink() or path.is_file()) and _checksum(path) == checksum


def _checksum(path: Path) -> str:
    if path.is_symlink():
        return hashlib.sha256(os.fsencode(path.readlink())).hexdigest()
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _temporary_name() -> str:
    return f".percepfuse-{secrets.token_hex(6)}"


def _nearest_folder(folder: Path) -> Path:
    nearest = next(path for path in (folder, *folder.parents) if path.exists())
    if not nearest.is_dir():
        raise ValueError(f"{nearest} is a file, so the output cannot go in it. Choose another output folder.")
    return nearest


def _refuse_clashes(folder: Path, names: Iterable[str], inputs: Mapping[object, Path]) -> None:
    for target in (folder / name for name in names):
        _nearest_folder(target.parent)
        if target.is_dir():
            raise ValueError(f"The output {target} would replace a folder. Choose another output folder.")
        if target.exists() and (path := inputs.get(_identity(target))):
            raise ValueError(f"The output {target} would overwrite the input {path}. Choose another output folder.")


def _identity(path: Path) -> object:
    """Return what is the same under any of a file's names. A symbolic link counts as a file of its own."""
    status = path.lstat()
    # Some network and FAT file systems give every file the number 0. They have no hard links, and may ignore case.
    return (status.st_dev, status.st_ino) if status.st_ino else str(path.parent.resolve() / path.name).casefold()


def _move_in(scratch: Path, folder: Path, names: list[str], stale: list[str]) -> None:
    """Move the stale files out and the new ones in, and put everything back if that stops part-way."""
    new, old = scratch / "new", scratch / "old"
    moves = [(folder / name, old / name) for name in stale]
    for name in names:
        moves += [(folder / name, old / name)] * os.path.lexists(folder / name) + [(new / name, folder / name)]
    made = {path for name in names for path in (folder / name).parents if not path.exists()}
    emptied = {folder / path for name in stale for path in Path(name).parents}
    started = []
    try:
        for source, target in moves:
            target.parent.mkdir(parents=True, exist_ok=True)
            started.append((source, target))
            source.replace(target)
    except BaseException:
        for source, target in reversed(started):
            if not os.path.lexists(source):
                target.replace(source)
        raise
    finally:
        for path in sorted(made | emptied, reverse=True):
            with suppress(OSError):  # only an empty folder goes
                path.rmdir()
