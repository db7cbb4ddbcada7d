from libc.stdint cimport int32_t, int64_t

cdef extern from "mixture/kernels.h" nogil:
    enum:
        PF_STATES

    ctypedef struct pf_nominals:
        Py_ssize_t count
        const int32_t *edges
        const float *points
        const float *shares
        float *offsets

    ctypedef struct pf_mixture:
        Py_ssize_t n_members, n_columns
        float *means
        float *precisions
        float *biases
        pf_nominals nominals

    ctypedef struct pf_mixture_rows:
        const float *cells
        Py_ssize_t n_rows
        float *scratch

    ctypedef struct pf_mixture_prior:
        const float *mean
        const float *covariance
        float mean_rows, covariance_rows, pooled_share

    ctypedef struct pf_mixture_step:
        const int64_t *samples
        Py_ssize_t sample_size
        const int64_t *spans
        float *sums

    Py_ssize_t pf_triangle(Py_ssize_t)
    Py_ssize_t pf_n_categories(const pf_nominals *)
    Py_ssize_t pf_mixture_sums(Py_ssize_t)
    Py_ssize_t pf_mixture_scratch(Py_ssize_t)

    ctypedef struct pf_kernels:
        void (*learn)(
            const pf_mixture *, const pf_mixture_rows *, const pf_mixture_prior *, const pf_mixture_step *, int
        ) noexcept nogil
        void (*predict)(const pf_mixture *, const pf_mixture_rows *, float *, float *, int) noexcept nogil
        void (*draw)(
            const pf_mixture *, const pf_mixture_rows *, const float *, const float *, float *, int
        ) noexcept nogil
        void (*tabulate)(const pf_mixture *, const pf_mixture_rows *, int) noexcept nogil
        void (*classify)(const pf_mixture *, const pf_mixture_rows *, float *, int) noexcept nogil
