"""Writing a ``.npy`` array, and reading one that may be damaged."""

import math
from typing import IO

import numpy as np

PLAIN_KINDS = "biufcSUMm"  # not records, nor Python objects
_MOST_EMPTY_CELLS = 1 << 31
_BYTES_AT_ONCE = 1 << 20  # so few are still in the cache after a zip has taken their checksum


def write_array(file: IO[bytes], array: np.ndarray) -> None:
    """Write the same bytes as ``np.save``, which would copy the array on its way into a member of a zip."""
    header = np.lib.format.header_data_from_array_1_0(array)
    np.lib.format.write_array_header_1_0(file, header)
    cells = array.ravel("F" if header["fortran_order"] else "C").view(np.uint8)
    for start in range(0, len(cells), _BYTES_AT_ONCE):
        file.write(cells[start : start + _BYTES_AT_ONCE].data)


def read_array(file: IO[bytes]) -> np.ndarray:
    """Read the array that fills a file, without pickle. The caller checks that a file of this size fits in memory."""
    try:
        array = np.lib.format.read_array(file, allow_pickle=False)
    except MemoryError:
        raise ValueError("an array claims a shape that is too large for its file") from None
    # An array of no bytes, such as one of shape (10**12, 0), could still keep a loop over its rows busy for days.
    if file.read(1) or (not array.nbytes and math.prod(filter(None, array.shape)) > _MOST_EMPTY_CELLS):
        raise ValueError(f"an array claims the shape {array.shape}, which does not match its bytes")
    if array.dtype.kind not in PLAIN_KINDS:
        raise ValueError(f"an array has the type {array.dtype}, not plain numbers or text")
    if array.dtype.kind == "b" and array.view(np.uint8).max(initial=0) > 1:
        raise ValueError("an array of booleans holds other values than 0 and 1")
    if array.dtype.kind == "U" and np.frombuffer(array.tobytes(), f"{array.dtype.str[0]}u4").max(initial=0) > 0x10FFFF:
        raise ValueError("an array of text is not Unicode")
    return array
