"""Reading NumPy's ``.npy`` format without trusting its header."""

import math
from typing import IO

import numpy as np

from .._limits import check_memory

PLAIN_KINDS = "biufcSUMm"  # not records, nor Python objects
_HEADERS = {(1, 0): np.lib.format.read_array_header_1_0, (2, 0): np.lib.format.read_array_header_2_0}
_BYTES_AT_ONCE = 1 << 18  # a piece is still cached when it is copied
_LONGEST_EMPTY = 1 << 31  # the product of an empty array's other sides


def read_array(file: IO[bytes], n_bytes: int) -> np.ndarray:
    """Read an array that takes up the next `n_bytes` of a file, allocating no more than that."""
    start = file.tell()
    version = np.lib.format.read_magic(file)
    if version not in _HEADERS:
        raise ValueError(f"an array is in version {version} of NumPy's format")
    shape, fortran_order, dtype = _HEADERS[version](file)
    if dtype.kind not in PLAIN_KINDS:
        raise ValueError(f"an array has the type {dtype}, not plain numbers or text")
    held, claimed = n_bytes - (file.tell() - start), math.prod(shape) * dtype.itemsize
    if claimed != held or min(shape, default=0) < 0 or not (held or math.prod(filter(None, shape)) <= _LONGEST_EMPTY):
        raise ValueError(f"an array claims the shape {shape} and type {dtype}, but holds {held:,} bytes")
    check_memory(held, f"An array of shape {shape}")
    content = np.empty(held, np.uint8)
    for done in range(0, held, _BYTES_AT_ONCE):
        piece = content[done : done + _BYTES_AT_ONCE]
        if file.readinto(piece) < len(piece):  # type: ignore[attr-defined]
            raise ValueError("an array is cut short")
    if dtype.kind == "b" and content.max(initial=0) > 1:
        raise ValueError("an array of booleans holds other values than 0 and 1")
    if dtype.kind == "U" and content.view(f"{dtype.str[0]}u4").max(initial=0) > 0x10FFFF:
        raise ValueError("an array of text is not Unicode")
    return np.ndarray(shape, dtype, content, order="F" if fortran_order else "C")


def write_array(file: IO[bytes], array: np.ndarray) -> None:
    """Write an array in the ``.npy`` format, straight from its memory."""
    header = np.lib.format.header_data_from_array_1_0(array)
    np.lib.format.write_array_header_1_0(file, header)
    content = array.ravel("F" if header["fortran_order"] else "C").view(np.uint8)
    for done in range(0, len(content), _BYTES_AT_ONCE):
        file.write(content[done : done + _BYTES_AT_ONCE].data)
