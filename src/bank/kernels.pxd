cdef extern from "bank/kernels.h" nogil:
    enum:
        PF_STEP
        PF_GROUP

    ctypedef struct pf_map:
        float *values
        Py_ssize_t rows, columns, channels

    ctypedef struct pf_detectors:
        const float *weights
        Py_ssize_t side

    ctypedef struct pf_kernels:
        void (*respond)(const pf_map *, const pf_map *, const pf_detectors *) noexcept nogil
        void (*pool)(const pf_map *, const pf_map *) noexcept nogil
