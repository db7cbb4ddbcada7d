"""The gaps of rows under one multivariate normal."""

cimport normal.kernels as c
from libc.stdint cimport int64_t

import numpy as np

include "common.pxi"

MEANS, DRAW, WHITEN = c.PF_MEANS, c.PF_DRAW, c.PF_WHITEN


def padded(precision):
    """Return a precision matrix as `complete` takes it."""
    q = len(precision)
    lines = zeros((q, c.PF_DOUBLES * ceil_div(q, c.PF_DOUBLES)), np.float64)
    lines[:, :q] = precision
    return lines


cdef double *output(double[:, ::1] table, Py_ssize_t n_rows, Py_ssize_t n_columns) except? NULL:
    if table is None:
        return NULL
    if table.shape[0] != n_rows or table.shape[1] != n_columns:
        raise ValueError("An output does not fit the table.")
    return &table[0, 0]


def complete(
    instruction_set, const double[::1] mean not None, const double[:, ::1] precision not None,
    const double[:, ::1] Z not None, const int64_t[::1] rows not None, double[:, ::1] out not None,
    c.pf_completion completion=c.PF_MEANS, *, double[:, ::1] sds=None, double[:, ::1] spread=None,
    const double[::1] scales=None,
):
    """Write the gaps of these rows of `Z` into `out`, as kernels.h says."""
    cdef const c.pf_kernels *kernels = kernels_for(instruction_set)
    cdef Py_ssize_t n = Z.shape[0], q = Z.shape[1], width = c.PF_DOUBLES * ceil_div(q, c.PF_DOUBLES), i
    if not q or mean.shape[0] != q or precision.shape[0] != q or precision.shape[1] != width:
        raise ValueError("The table does not fit the distribution.")
    if scales is not None and scales.shape[0] != n:
        raise ValueError("The scales do not fit the table.")
    for i in range(rows.shape[0]):
        if not 0 <= rows[i] < n:
            raise IndexError("The list names a row that the table lacks.")
    if not rows.shape[0]:
        return
    cdef double[::1] scratch = np.empty(c.pf_normal_scratch(width) + c.PF_DOUBLES)
    cdef c.pf_normal normal = c.pf_normal(q, width, &mean[0], &precision[0, 0])
    cdef c.pf_normal_job job
    job.cells, job.rows, job.n_rows, job.completion = &Z[0, 0], &rows[0], rows.shape[0], completion
    job.scales = NULL
    if scales is not None:
        job.scales = &scales[0]
    job.out, job.sds, job.spread = output(out, n, q), output(sds, n, q), output(spread, q, q)
    job.scratch = &scratch[0] + -<uintptr_t>&scratch[0] % 64 // sizeof(double)
    with nogil:
        kernels.complete(&normal, &job)
