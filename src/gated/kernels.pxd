from libc.stdint cimport int64_t

cdef extern from "gated/kernels.h" nogil:
    enum:
        PF_STATES

    ctypedef struct pf_gated:
        Py_ssize_t n_members, n_columns
        float *means
        float *precisions
        float *biases

    ctypedef struct pf_gated_rows:
        const float *cells
        Py_ssize_t n_rows
        float *scratch

    ctypedef struct pf_gated_prior:
        const float *mean
        const float *covariance
        float mean_rows, covariance_rows, pooled_share

    ctypedef struct pf_gated_step:
        const int64_t *samples
        Py_ssize_t sample_size
        const int64_t *spans
        float *sums

    Py_ssize_t pf_triangle(Py_ssize_t)
    Py_ssize_t pf_gated_sums(Py_ssize_t)
    Py_ssize_t pf_gated_scratch(Py_ssize_t)

    ctypedef struct pf_kernels:
        void (*learn)(
            const pf_gated *, const pf_gated_rows *, const pf_gated_prior *, const pf_gated_step *, int
        ) noexcept nogil
        void (*predict)(const pf_gated *, const pf_gated_rows *, float *, float *, int) noexcept nogil
        void (*draw)(
            const pf_gated *, const pf_gated_rows *, const float *, const float *, float *, int
        ) noexcept nogil
