from libc.stdint cimport int64_t

cdef extern from "normal/kernels.h" nogil:
    enum:
        PF_DOUBLES

    ctypedef struct pf_normal:
        Py_ssize_t n_columns, width
        const double *mean
        const double *precision

    ctypedef enum pf_completion:
        PF_MEANS
        PF_DRAW
        PF_WHITEN

    ctypedef struct pf_normal_job:
        const double *cells
        const int64_t *rows
        Py_ssize_t n_rows
        const double *scales
        pf_completion completion
        double *out
        double *sds
        double *spread
        double *scratch

    Py_ssize_t pf_normal_scratch(Py_ssize_t)

    ctypedef struct pf_kernels:
        void (*complete)(const pf_normal *, const pf_normal_job *) noexcept nogil
