from libc.stdint cimport int64_t

cdef extern from "convolution/kernels.h" nogil:
    enum:
        PF_BATCH
        PF_SHARDS
        PF_LARGEST_FILTER
        PF_OUTPUTS
        PF_CONVOLVE
        PF_UNPOOL
        PF_POOL

    ctypedef struct pf_maps:
        Py_ssize_t channels, height, width, plane
        float *value
        float *gradient

    ctypedef struct pf_layer:
        int kind, size, relu
        const pf_maps *source "in"
        const pf_maps *out
        const pf_maps *skip
        const pf_maps *fork
        int in_relu
        Py_ssize_t first, n_weights, n_parameters, n_parts
        float *packed[2]
        float *gradients

    ctypedef struct pf_network:
        const pf_maps *maps
        const pf_layer *layers
        Py_ssize_t n_layers, batch
        int paired, n_threads
        float *parameters
        float *scratch
        Py_ssize_t n_scratch

    ctypedef struct pf_loss:
        float correlation, square
        int standardise

    ctypedef struct pf_adam:
        float *first
        float *second
        float rate, floor, first_decay, second_decay, shrink

    ctypedef struct pf_view:
        pass

    ctypedef struct pf_stack:
        float *pixels
        Py_ssize_t n, height, width

    Py_ssize_t pf_resample_scratch(Py_ssize_t, Py_ssize_t)

    ctypedef struct pf_kernels:
        Py_ssize_t (*scratch_size)(const pf_network *) noexcept nogil
        void (*pack)(const pf_network *) noexcept nogil
        void (*put)(const pf_network *, const float *, Py_ssize_t) noexcept nogil
        void (*forward)(const pf_network *, Py_ssize_t) noexcept nogil
        void (*get)(const pf_network *, float *, Py_ssize_t) noexcept nogil
        float (*differentiate)(const pf_network *, const float **, const float **, const pf_loss *, int) noexcept nogil
        void (*update)(const pf_network *, const pf_adam *, int) noexcept nogil
        void (*resample)(
            const pf_stack *, const pf_stack *, const int64_t *, const pf_view *, float *, int
        ) noexcept nogil
