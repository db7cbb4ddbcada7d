cdef extern from "projection/kernels.h" nogil:
    enum:
        PF_PANEL

    ctypedef struct pf_projection:
        Py_ssize_t n_features, width
        const double *mean
        const double *gain
        const float *basis
        const float *direction

    ctypedef struct pf_projected:
        const void *features
        int is_double
        Py_ssize_t n_rows
        float *points
        double *lengths
        double *hashes

    ctypedef struct pf_kernels:
        void (*project)(const pf_projection *, const pf_projected *) noexcept nogil
