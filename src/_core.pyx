"""Python's view of the kernels: owns their buffers, checks every size, and calls them without the GIL."""

cimport kernels as c
from libc.stdint cimport int16_t, int32_t, int64_t, uint16_t, uint32_t, uint64_t, uintptr_t

import numpy as np

SIDE = c.PF_SIDE
REACH = c.PF_REACH * c.PF_SIDE
STATES = c.PF_STATES
ADAM_DECAY = c.PF_ADAM_DECAY


def instruction_sets():
    """Map each instruction set that this processor runs, slowest first, to (has bfloat16, bits of a look-up)."""
    cdef const c.pf_kernels *table
    found = {}
    while c.pf_available(len(found)):
        table = c.pf_available(len(found))
        found[table.name.decode()] = (table.has_pairs, table.lookup_bits)
    return found


cdef const c.pf_kernels *kernels_for(instruction_set) except NULL:
    return c.pf_available(list(instruction_sets()).index(instruction_set))


def max_threads():
    """OpenMP's limit for this thread, or 0 in a build without OpenMP."""
    return c.pf_max_threads()


def zeros(shape, dtype=np.float32):
    """Like numpy.zeros, but starting on a cache line."""
    cdef Py_ssize_t size = np.dtype(dtype).itemsize
    for length in shape:
        size *= length
    raw = np.zeros(size + 64, np.uint8)
    cdef const unsigned char[::1] view = raw
    return np.ndarray(shape, dtype, raw, -<uintptr_t>&view[0] % 64)


cdef Py_ssize_t ceil_div(Py_ssize_t a, Py_ssize_t b):
    return (a + b - 1) // b


cdef class Owner:
    """Keeps alive the arrays that its C structures point into."""

    cdef list arrays

    def __cinit__(self):
        self.arrays = []

    cdef void *allocate(self, Py_ssize_t n_bytes) except NULL:
        cdef unsigned char[::1] view = np.zeros(n_bytes + 64, np.uint8)
        self.arrays.append(view)
        return &view[0] + -<uintptr_t>&view[0] % 64

    cdef float *floats(self, Py_ssize_t n) except NULL:
        return <float *>self.allocate(n * sizeof(float))

    cdef float *borrow(self, array, shape) except NULL:
        if array.shape != shape or not array.flags.c_contiguous:
            raise ValueError(f"Expected a contiguous array of shape {shape}, not {array.shape}.")
        cdef const float[::1] view = array.reshape(-1)
        self.arrays.append(array)
        return <float *>&view[0]


include "boltzmann/bindings.pxi"
include "features/bindings.pxi"
include "gated/bindings.pxi"
include "topics/bindings.pxi"
