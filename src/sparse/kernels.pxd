from libc.stdint cimport int32_t

cdef extern from "sparse/kernels.h" nogil:
    enum:
        PF_STRIP, PF_GROUP, PF_SWEEP, PF_UNFIT, PF_PURSUIT, PF_LASSO, PF_POSITIVE_LASSO

    ctypedef struct pf_atoms:
        Py_ssize_t n_atoms, size, stride
        const void *rows
        void *panels
        void *squares
        void *scales
        void *gram

    ctypedef struct pf_batch:
        Py_ssize_t n_signals, row_step, column_step, capacity
        const void *cells
        int32_t *counts
        int32_t *chosen
        void *values

    ctypedef struct pf_coder:
        int method
        double level, work
        char *scratch

    ctypedef struct pf_moments:
        void *uses
        void *targets

    Py_ssize_t pf_padded(Py_ssize_t, Py_ssize_t)
    Py_ssize_t pf_stride(Py_ssize_t, Py_ssize_t)
    Py_ssize_t pf_step_bytes(const pf_atoms *, Py_ssize_t, Py_ssize_t, Py_ssize_t)
    Py_ssize_t pf_coder_bytes(const pf_atoms *, int, Py_ssize_t, Py_ssize_t)

    ctypedef struct pf_typed:
        void (*pack)(const pf_atoms *, int) noexcept nogil
        void (*relate)(const pf_atoms *, Py_ssize_t, Py_ssize_t, int) noexcept nogil
        bint (*code)(const pf_atoms *, const pf_batch *, const pf_coder *, Py_ssize_t, int) noexcept nogil
        bint (*step)(const pf_atoms *, const pf_batch *, const pf_coder *, Py_ssize_t, int) noexcept nogil
        void (*accumulate)(const pf_atoms *, const pf_moments *, const pf_batch *, double, int) noexcept nogil
        void (*improve)(const pf_atoms *, const pf_moments *, Py_ssize_t, Py_ssize_t, void *, int) noexcept nogil

    ctypedef struct pf_kernels:
        pf_typed floats, doubles
