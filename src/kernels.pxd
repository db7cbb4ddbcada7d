from libc.stdint cimport int16_t, int32_t, int64_t, uint16_t, uint32_t, uint64_t
from topics.layout cimport pf_topic_kernels

cdef extern from "kernels.h" nogil:
    enum:
        PF_SIDE
        PF_BLOCK
        PF_REACH
        PF_ALIGN
        PF_REGION
        PF_DESCRIPTOR
        PF_STATES
    const float PF_ADAM_DECAY

    ctypedef struct pf_tables:
        int16_t *entries
        float *scale
        float *shift

    ctypedef struct pf_layer:
        Py_ssize_t n, n_blocks, stride
        float *bias
        float *offset
        float *gain
        float *sd
        float boost
        float *weights
        float *up
        float *down
        pf_tables table_up, table_down

    ctypedef struct pf_machine:
        pf_layer *layers
        int n_layers

    ctypedef struct pf_state:
        float *value
        float *paired
        uint16_t *indices

    ctypedef struct pf_span:
        pass

    ctypedef struct pf_chains:
        Py_ssize_t n_panels, max_blocks
        pf_state *states
        uint32_t *keys
        uint64_t seed, step
        float *tally
        uint32_t *active
        uint32_t *gaps
        pf_span *spans
        pf_state fill
        float *base

    ctypedef struct pf_table:
        const char *cells
        Py_ssize_t row_stride, column_stride
        bint is_double
        const double *mean
        const double *inverse_scale

    ctypedef struct pf_moments:
        float *first
        float *second

    ctypedef struct pf_layer_moments:
        pf_moments weights, bias, variance
        float *activity
        float *floor

    ctypedef struct pf_trainer:
        pf_chains *data
        pf_chains *model
        pf_layer_moments *moments
        int persistent, model_sweeps, data_sweeps
        float momentum, weight_decay, max_sd, variance_pace
        float *transposed
        float *scratch
        float *memory
        const Py_ssize_t *slots
        Py_ssize_t n_slots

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

    Py_ssize_t pf_triangle(Py_ssize_t)
    Py_ssize_t pf_gated_scratch(Py_ssize_t)

    ctypedef struct pf_kernels:
        const char *name
        bint has_pairs
        int lookup_bits
        void (*prepare)(const pf_machine *, int) noexcept nogil
        void (*seed)(pf_chains *, uint64_t, const int64_t *, Py_ssize_t) noexcept nogil
        void (*clamp)(
            const pf_machine *, pf_chains *, const pf_table *, const int64_t *, Py_ssize_t, int, int
        ) noexcept nogil
        void (*sweep)(
            const pf_machine *, pf_chains *, const float *, Py_ssize_t, int, double *, float *, int
        ) noexcept nogil
        void (*settle)(const pf_machine *, pf_chains *, Py_ssize_t, float, int) noexcept nogil
        void (*sum_out)(const pf_machine *, pf_chains *, float, double *, int) noexcept nogil
        void (*read)(
            const pf_machine *, const pf_chains *, int, Py_ssize_t, Py_ssize_t, float *, Py_ssize_t, int
        ) noexcept nogil
        void (*train)(
            const pf_machine *, const pf_trainer *, const pf_table *, const int64_t *, Py_ssize_t, const float *,
            Py_ssize_t, int
        ) noexcept nogil
        void (*resize)(const pf_image *, const pf_image *, float *) noexcept nogil
        void (*describe)(float *, const pf_image *, const pf_corners *, float, float *) noexcept nogil
        void (*nearest_words)(int32_t *, const pf_vocabulary *, const float *, Py_ssize_t, int) noexcept nogil
        pf_topic_kernels topics
        void (*gated_learn)(
            const pf_gated *, const pf_gated_rows *, const pf_gated_prior *, const int64_t *, Py_ssize_t, int
        ) noexcept nogil
        void (*gated_predict)(const pf_gated *, const pf_gated_rows *, float *, float *, int) noexcept nogil
        void (*gated_draw)(
            const pf_gated *, const pf_gated_rows *, const float *, const float *, float *, int
        ) noexcept nogil

    const pf_kernels *pf_available(int)
    int pf_max_threads()
