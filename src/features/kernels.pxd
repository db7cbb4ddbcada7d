from libc.stdint cimport int32_t, int64_t

cdef extern from "features/kernels.h" nogil:
    enum:
        PF_SIDE
        PF_REGION
        PF_DESCRIPTOR

    ctypedef struct pf_image:
        float *pixels
        Py_ssize_t width, height

    ctypedef struct pf_corners:
        const int64_t *lefts
        const int64_t *tops
        Py_ssize_t n_lefts, n_tops

    ctypedef struct pf_vocabulary:
        const float *blocks
        const float *biases
        Py_ssize_t n_words

    Py_ssize_t pf_padded(Py_ssize_t)
    Py_ssize_t pf_resize_scratch(const pf_image *, const pf_image *)
    Py_ssize_t pf_describe_scratch(Py_ssize_t)

    ctypedef struct pf_kernels:
        void (*resize)(const pf_image *, const pf_image *, float *) noexcept nogil
        void (*describe)(float *, const pf_image *, const pf_corners *, float, float *) noexcept nogil
        void (*nearest_words)(int32_t *, const pf_vocabulary *, const float *, Py_ssize_t, int) noexcept nogil
