from libc.stdint cimport int32_t, int64_t

cdef extern from "topics/kernels.h" nogil:
    enum:
        PF_TOPIC_GROUP
        PF_OVERRUN
        PF_BUNDLE
        PF_TASK_ROWS
        PF_UPDATE_TERMS
        PF_UPDATE_DOCUMENTS
        PF_FOLD_IN
        PF_SCORE

    ctypedef struct pf_counts:
        const int64_t *indptr
        const int32_t *indices
        const float *counts
        const int32_t *owners
        const int64_t *bounds
        Py_ssize_t n_columns

    ctypedef struct pf_aspects:
        Py_ssize_t n_topics, width, n_bins
        float *mixtures
        float *table
        float *scale
        float power, mixture_prior
        const float *term_prior
        Py_ssize_t prior_stride
        float *scratch

    ctypedef struct pf_pass:
        int kind
        double *out
        Py_ssize_t n_steps
        float tolerance

    ctypedef struct pf_scenes:
        const int64_t *indptr
        const int32_t *words
        const float *x
        const float *y
        const float *octaves
        const float *weights
        const float *sizes

    ctypedef struct pf_template:
        Py_ssize_t n_topics, n_words, n_levels, grid
        float first_level, level_step

    ctypedef struct pf_lattice:
        const float *shapes
        Py_ssize_t n_shapes
        float overhang
        float *scratch
        Py_ssize_t max_cells

    ctypedef struct pf_proposer:
        Py_ssize_t n_topics, n_words
        const float *mixtures
        const float *topics
        float *scratch
        Py_ssize_t room

    Py_ssize_t pf_template_line(Py_ssize_t)
    Py_ssize_t pf_search_scratch(Py_ssize_t, Py_ssize_t)

    ctypedef struct pf_kernels:
        int lanes
        void (*em)(const pf_aspects *, const pf_counts *, const pf_pass *, Py_ssize_t, Py_ssize_t, int) noexcept nogil
        void (*count)(
            const pf_scenes *, const pf_template *, const int64_t *, Py_ssize_t, const float *, const float *, float *,
            int
        ) noexcept nogil
        void (*tabulate)(const pf_template *, const float *, float *, int) noexcept nogil
        void (*propose)(const pf_scenes *, const pf_proposer *, Py_ssize_t, Py_ssize_t, float *, int) noexcept nogil
        void (*score)(
            const pf_scenes *, const pf_template *, const float *, const int64_t *, Py_ssize_t, const float *,
            Py_ssize_t, float *, int
        ) noexcept nogil
        void (*search)(
            const pf_scenes *, const pf_template *, const float *, const int64_t *, Py_ssize_t, const pf_lattice *,
            float *, float *, int
        ) noexcept nogil
