"""Sparse coding and dictionary learning, in float32 or float64."""

cimport sparse.kernels as c
from cpython.exc cimport PyErr_CheckSignals
from libc.stdint cimport int32_t

import numpy as np

include "common.pxi"

GROUP, UNFIT = c.PF_GROUP, c.PF_UNFIT
PURSUIT, LASSO, POSITIVE_LASSO = c.PF_PURSUIT, c.PF_LASSO, c.PF_POSITIVE_LASSO

cdef double WORK_A_CALL = 2e9  # multiply-adds for each thread
cdef double WORK_A_THREAD = 4e5  # less does not pay for waking one


cdef char *address(array) except NULL:
    cdef const float[:, :] floats
    cdef const double[:, :] doubles
    if array.itemsize == 4:
        floats = array
        return <char *>&floats[0, 0]
    doubles = array
    return <char *>&doubles[0, 0]


cdef char *aligned(unsigned char[::1] raw) except NULL:
    return <char *>&raw[0] + -<uintptr_t>&raw[0] % 64


cdef check_matrix(array, dtype):
    if array.ndim != 2 or not array.size or array.dtype != dtype or not array.flags.aligned:
        raise ValueError(f"Expected an aligned matrix of {dtype} that is not empty.")


cdef class Codes:
    """The codes of a batch of signals: the first `counts[i]` of row i of `chosen` and `values`."""

    cdef c.pf_batch batch
    cdef Py_ssize_t n_atoms
    cdef readonly object counts, chosen, values


cdef class Atoms(Owner):
    """A dictionary, packed for products, with scratch for one caller. After `rows` change, call `pack` again."""

    cdef c.pf_atoms atoms
    cdef const c.pf_typed *kernels
    cdef Py_ssize_t item
    cdef int n_threads
    cdef object scratch
    cdef readonly object rows, squares
    cdef readonly bint has_gram

    def __init__(self, instruction_set, rows, int n_threads):
        cdef const c.pf_kernels *table = kernels_for(instruction_set)
        check_matrix(rows, np.dtype(np.float32 if rows.itemsize == 4 else np.float64))
        if len(rows) > 1 << 30 or (rows.shape[1] > 1 and rows.strides[1] != rows.itemsize):
            raise ValueError("The atoms must be contiguous rows, and at most 2**30.")
        self.rows, self.item, self.n_threads = rows, rows.itemsize, max(n_threads, 1)
        self.kernels = &table.floats if self.item == 4 else &table.doubles
        self.atoms.n_atoms, self.atoms.size = rows.shape
        self.atoms.rows, self.atoms.stride = address(rows), rows.strides[0] // self.item
        cdef Py_ssize_t padded = c.pf_padded(self.atoms.n_atoms, self.item)
        lists = np.empty((2, padded), rows.dtype)
        self.squares = lists[0, :self.atoms.n_atoms]
        self.atoms.squares = address(lists)
        self.atoms.scales = <char *>self.atoms.squares + padded * self.item
        self.atoms.panels = self.reserve(padded * self.atoms.size * self.item)
        self.pack()

    cdef char *reserve(self, Py_ssize_t n_bytes) except NULL:
        self.arrays.append(raw := np.empty(n_bytes + 64, np.uint8))
        return aligned(raw)

    cdef int threads_for(self, double work) noexcept nogil:
        return <int>max(1, min(self.n_threads, work / WORK_A_THREAD))

    def pack(self):
        """Take in the rows as they now are, and forget the Gram matrix."""
        self.has_gram = False
        with nogil:
            self.kernels.pack(&self.atoms, self.threads_for(8.0 * self.atoms.n_atoms * self.atoms.size))

    def relate(self):
        """Compute the Gram matrix."""
        cdef Py_ssize_t first = 0, end, n = self.atoms.n_atoms
        cdef double work = <double>n * (self.atoms.size + 64)  # for one atom
        if not self.atoms.gram:
            self.atoms.gram = self.reserve(n * c.pf_stride(n, self.item) * self.item)
        while first < n:
            end = min(n, first + c.pf_padded(1 + <Py_ssize_t>(WORK_A_CALL * self.n_threads / work), self.item))
            with nogil:
                self.kernels.relate(&self.atoms, first, end, self.threads_for(work * n / 2))
            PyErr_CheckSignals()
            first = end
        self.has_gram = True

    def scratch_bytes(self, int method, Py_ssize_t capacity, Py_ssize_t n_signals):
        """Return how much scratch `code` needs, with the Gram matrix or without, as things now stand."""
        if not 1 <= capacity <= min(self.atoms.n_atoms, self.atoms.size):
            raise ValueError("A code has from one non-zero to as many as there are atoms or features.")
        if self.has_gram:
            return int(self.n_threads) * c.pf_coder_bytes(&self.atoms, method, capacity, self.item)
        return c.pf_step_bytes(&self.atoms, min(n_signals, c.PF_GROUP), capacity, self.item)

    def code(self, signals, int method, Py_ssize_t capacity, double level, double work_a_turn=2 * WORK_A_CALL):
        """Return the signals' Codes. Without the Gram matrix, only pursuit works, on GROUP signals at most."""
        check_matrix(signals, self.rows.dtype)
        cdef Py_ssize_t n = len(signals), turn = 0
        cdef bint goes_on = True
        if signals.shape[1] != self.atoms.size or method not in (PURSUIT, LASSO, POSITIVE_LASSO):
            raise ValueError("The signals or the method do not fit the atoms.")
        if not self.has_gram and (method != c.PF_PURSUIT or n > c.PF_GROUP):
            raise ValueError("This needs the Gram matrix.")
        n_bytes = self.scratch_bytes(method, capacity, n) + 64
        if self.scratch is None or len(self.scratch) < n_bytes:
            self.scratch = np.empty(n_bytes, np.uint8)
        cdef c.pf_coder coder = c.pf_coder(method, level, max(work_a_turn, 1), aligned(self.scratch))
        cdef Codes codes = Codes()
        codes.n_atoms = self.atoms.n_atoms
        codes.counts, codes.chosen = np.empty(n, np.int32), np.empty((n, capacity), np.int32)
        codes.values = np.empty((n, capacity), signals.dtype)
        cdef int32_t[::1] counts = codes.counts
        cdef int32_t[:, ::1] chosen = codes.chosen
        codes.batch = c.pf_batch(
            n, signals.strides[0] // self.item, signals.strides[1] // self.item if self.atoms.size > 1 else 1, capacity,
            address(signals), &counts[0], &chosen[0, 0], address(codes.values),
        )
        cdef double work = (n + 3.0) * self.atoms.n_atoms * self.atoms.size
        if self.has_gram:
            work += n * capacity * (2000.0 + <double>capacity * self.atoms.n_atoms)
        take_turn = self.kernels.code if self.has_gram else self.kernels.step
        while goes_on:
            with nogil:
                goes_on = take_turn(&self.atoms, &codes.batch, &coder, turn, self.threads_for(work))
            PyErr_CheckSignals()
            turn += 1
        codes.counts.flags.writeable = codes.chosen.flags.writeable = False  # `Learner.accumulate` trusts them
        return codes


cdef class Learner(Atoms):
    """Atoms that can be improved, in a copy of `rows`, and the running sums `uses` and `targets` of layout.h."""

    cdef c.pf_moments moments
    cdef void *changes
    cdef readonly object uses, targets

    def __init__(self, instruction_set, rows, int n_threads):
        n, size = rows.shape
        copy, targets = zeros((2, n, c.pf_stride(size, rows.itemsize)), rows.dtype)[:, :, :size]
        copy[:] = rows
        Atoms.__init__(self, instruction_set, copy, n_threads)
        self.atoms.stride = c.pf_stride(size, self.item)
        self.targets, self.uses = targets, zeros((n, c.pf_stride(n, self.item)), rows.dtype)[:, :n]
        self.moments = c.pf_moments(address(self.uses), address(self.targets))
        self.changes = self.reserve(c.PF_SWEEP * self.atoms.stride * self.item)

    def accumulate(self, Codes codes not None, signals, double kept):
        """Multiply the sums by `kept`, and add those of signals with these codes, which other atoms may have made."""
        cdef c.pf_batch batch = codes.batch
        check_matrix(signals, self.rows.dtype)
        if (codes.n_atoms, codes.values.dtype) != (self.atoms.n_atoms, signals.dtype):
            raise ValueError("The codes do not fit the atoms.")
        if signals.shape != (batch.n_signals, self.atoms.size) or not signals.flags.c_contiguous:
            raise ValueError("The signals must be contiguous, and fit the codes and the atoms.")
        batch.cells, batch.row_step, batch.column_step = address(signals), self.atoms.size, 1
        cdef double work = 8.0 * (self.atoms.n_atoms + 8 * batch.n_signals) * (self.atoms.size + 64)
        with nogil:
            self.kernels.accumulate(&self.atoms, &self.moments, &batch, kept, self.threads_for(work))

    def improve(self):
        """Update each row in turn, to lower the squared error that the sums stand for."""
        cdef Py_ssize_t first = 0, end, n = self.atoms.n_atoms
        cdef double work = <double>c.PF_SWEEP * n * self.atoms.size
        while first < n:
            end = min(n, first + c.PF_SWEEP * (1 + <Py_ssize_t>(WORK_A_CALL / work)))
            with nogil:
                self.kernels.improve(&self.atoms, &self.moments, first, end, self.changes, self.threads_for(work))
            PyErr_CheckSignals()
            first = end
