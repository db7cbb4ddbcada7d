"""Summaries of a table's columns."""

cimport columns.kernels as c

import numpy as np

include "common.pxi"


def summarise(instruction_set, chunks, Py_ssize_t n_columns, int n_threads):
    """Return each column's first value, least, greatest, count, and sum and sum of squares about that first value.

    `chunks` yields the rows, as float32 or float64 arrays of any strides with NaN for gaps.
    """
    cdef const c.pf_kernels *kernels = kernels_for(instruction_set)
    cdef c.pf_columns table
    table.n_columns, table.width = n_columns, c.PF_PADDED_COLUMNS * (n_columns // c.PF_PADDED_COLUMNS + 1)
    summaries = zeros((c.PF_SUMMARIES, table.width), np.float64)
    summaries[:c.PF_COUNT] = np.nan
    table.summaries = <double *><uintptr_t>summaries.ctypes.data
    for chunk in chunks:
        if chunk.dtype not in (np.float32, np.float64) or chunk.shape[1:] != (n_columns,):
            raise ValueError("A chunk does not fit the table.")
        table.cells, table.n_rows = <const char *><uintptr_t>chunk.ctypes.data, len(chunk)
        table.row_stride, table.column_stride = chunk.strides
        table.is_double = chunk.dtype == np.float64
        with nogil:
            kernels.summarise(&table, n_threads)
    return summaries[:, :n_columns]
