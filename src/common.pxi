# What every family's module needs. It includes this after `cimport FAMILY.kernels as c`.

from libc.stdint cimport uintptr_t

import numpy as np


cdef extern from "dispatch.h" nogil:
    const void *pf_table_named(const char *)
    enum: PF_PADDING
    Py_ssize_t pf_aligned_start(const unsigned char *, Py_ssize_t)


cdef const c.pf_kernels *kernels_for(str instruction_set) except NULL:
    cdef const void *table = pf_table_named(instruction_set.encode())
    if not table:
        raise ValueError(f"This processor does not run {instruction_set!r}.")
    return <const c.pf_kernels *>table


def zeros(shape, dtype=np.float32):
    """Like numpy.zeros, but starting on a cache line."""
    cdef Py_ssize_t size = np.dtype(dtype).itemsize
    for length in shape:
        size *= length
    raw = np.zeros(size + PF_PADDING, np.uint8)
    cdef const unsigned char[::1] view = raw
    return np.ndarray(shape, dtype, raw, pf_aligned_start(&view[0], size))


cdef Py_ssize_t ceil_div(Py_ssize_t a, Py_ssize_t b):
    return (a + b - 1) // b


cdef class Owner:
    """Keeps alive the arrays that its C structures point into."""

    cdef list arrays

    def __cinit__(self):
        self.arrays = []

    cdef void *allocate(self, Py_ssize_t n_bytes) except NULL:
        cdef unsigned char[::1] view = np.zeros(n_bytes + PF_PADDING, np.uint8)
        self.arrays.append(view)
        return &view[0] + pf_aligned_start(&view[0], n_bytes)

    cdef float *floats(self, Py_ssize_t n) except NULL:
        return <float *>self.allocate(n * sizeof(float))

    cdef float *borrow(self, array, shape) except NULL:
        if array.shape != shape or not array.flags.c_contiguous:
            raise ValueError(f"Expected a contiguous array of shape {shape}, not {array.shape}.")
        cdef const float[::1] view = array.reshape(-1)
        self.arrays.append(array)
        return <float *>&view[0]
