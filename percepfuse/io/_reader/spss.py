"""Reading SPSS files."""

import codecs
import io
from collections import Counter
from pathlib import Path
from typing import BinaryIO, Literal

import numpy as np

from ..._optional import require
from .grid import Grid, check_size, make_grid, plain_cells, reading

_TEXT_FORMATS = {1, 2}
_ENCODINGS = {0: "cp1252", 2: "cp1252", 3: "cp1252", 20866: "koi8-r", 51932: "euc-jp", 51949: "euc-kr"}


def read_spss(path: Path) -> Grid:
    pa, pyreadstat = require("pyarrow"), require("pyreadstat")
    require("pandas")
    with path.open("rb") as file, reading(path, "an SPSS file"):
        _check_dictionary(file)
        meta = pyreadstat.read_sav(str(path), metadataonly=True)[1]
    check_size(path.name, meta.number_rows or 0, meta.number_columns)
    with reading(path, "an SPSS file"):
        frame, meta = pyreadstat.read_sav(str(path))
        if not all(isinstance(name, str) for name in frame.columns):
            raise ValueError("a variable has no name")
        columns = [plain_cells(pa.array(frame[name], from_pandas=True)) for name in frame.columns]
    # Likert items are often left marked as nominal, but unlike category codes they share their labels.
    labels = {name: tuple(levels.items()) for name, levels in meta.variable_value_labels.items()}
    uses = Counter(labels.values())
    coded = frozenset(
        j
        for j, name in enumerate(frame.columns)
        if name in labels and uses[labels[name]] == 1 and meta.variable_measure.get(name) == "nominal"
    )
    return make_grid(path.name, list(frame.columns), columns, np.arange(len(frame)) + 1, coded=coded)


def _check_dictionary(file: BinaryIO) -> None:
    """Walk the records before the data, since pyreadstat crashes on a labelled value that it cannot decode."""
    header = file.read(176)
    order: Literal["little", "big"] = "little" if header[64:68] in (b"\2\0\0\0", b"\3\0\0\0") else "big"

    def integer(least: int = 0, most: int = 1 << 30) -> int:
        raw = file.read(4)
        if len(raw) < 4 or not least <= (value := int.from_bytes(raw, order, signed=True)) <= most:
            raise ValueError("its list of variables cannot be read")
        return value

    widths = []  # 0 for a number, and a text is owed a -1 for each further 8 bytes
    owed, texts, code_page = 0, [], 1252
    while (record := integer()) != 999:
        if record == 2:
            widths.append(integer(-1, -1) if owed else integer(0, 255))
            owed = owed - 1 if owed else max(widths[-1] - 1, 0) // 8
            has_label, n_missing = integer(0, 1), integer(-3, 3)
            if widths[-1] == 0 and {integer() >> 16 & 255, integer() >> 16 & 255} & _TEXT_FORMATS:
                raise ValueError("a variable of numbers has the format of a text")
            file.seek(8 if widths[-1] == 0 else 16, io.SEEK_CUR)
            file.seek((integer() + 3) // 4 * 4 if has_label else 0, io.SEEK_CUR)
            file.seek(8 * abs(n_missing), io.SEEK_CUR)
        elif record == 3:
            values = []
            for _ in range(integer()):
                values.append(file.read(8))
                file.seek(file.read(1)[0] // 8 * 8 + 7, io.SEEK_CUR)
            integer(4, 4)
            owners = [widths[integer(1, len(widths)) - 1] for _ in range(integer())]
            if min(owners, default=-1) < 0:
                raise ValueError("some value labels belong to no variable")
            texts += values if any(owners) else []
        elif record == 6:
            file.seek(80 * integer(), io.SEEK_CUR)
        elif record == 7:
            subject, end = integer(), integer() * integer() + file.tell()
            if subject == 3:
                code_page = int.from_bytes(file.read(32)[28:], order)
            file.seek(end)
        else:
            raise ValueError(f"it has a record of the unknown type {record}")
    for text in texts:
        if not text.isascii():  # the last character may be cut off
            codecs.getincrementaldecoder(_encoding(code_page))().decode(text)


def _encoding(code_page: int) -> str:
    if 28591 <= code_page <= 28605:
        return f"iso8859-{code_page - 28590}"
    return _ENCODINGS.get(code_page, f"cp{code_page}")
