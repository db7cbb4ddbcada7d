from libc.stdint cimport int32_t


cdef extern from "dense/kernels.h" nogil:
    enum:
        PF_PANEL
        PF_OUTPUTS

    ctypedef struct pf_rounded:
        Py_ssize_t n_rows, n_pairs
        int32_t *pairs
        float *steps

    ctypedef struct pf_layer:
        Py_ssize_t n_outputs
        const int32_t *weights
        const float *steps
        const float *bias

    ctypedef struct pf_kernels:
        void (*round_rows)(const float *, Py_ssize_t, const pf_rounded *) noexcept nogil
        void (*apply)(const pf_layer *, const pf_rounded *, float *) noexcept nogil
