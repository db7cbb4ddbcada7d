from libc.stdint cimport int32_t, int64_t

cdef extern from "features/kernels.h" nogil:
    enum:
        PF_SIDE
        PF_REGION
        PF_DESCRIPTOR
        PF_UINT8, PF_FLOAT32, PF_FLOAT64
        PF_RAW, PF_L1, PF_L1_SQRT, PF_L2, PF_L2_HYS, PF_FELZENSZWALB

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

    ctypedef struct pf_pixels:
        const char **starts
        int type
        Py_ssize_t n, height, width, channels, row_bytes, channel_bytes, pixel_step
        float unit

    ctypedef struct pf_hog:
        int norm
        Py_ssize_t bins, cell_height, cell_width, block_rows, block_columns
        const float *edges
        double slack[8]

    ctypedef struct pf_hog_plan:
        Py_ssize_t rows, columns, values, task_rows, tasks_an_image, scratch

    pf_hog_plan pf_plan_hog(const pf_hog *, const pf_pixels *, Py_ssize_t)
    Py_ssize_t pf_padded(Py_ssize_t)
    Py_ssize_t pf_resize_scratch(const pf_image *, const pf_image *)
    Py_ssize_t pf_describe_scratch(Py_ssize_t)

    ctypedef struct pf_kernels:
        void (*resize)(const pf_image *, const pf_image *, float *) noexcept nogil
        void (*resize_each)(const pf_image *, const pf_pixels *, Py_ssize_t, float *, Py_ssize_t, int) noexcept nogil
        void (*describe)(float *, const pf_image *, const pf_corners *, float, float *) noexcept nogil
        void (*nearest_words)(int32_t *, const pf_vocabulary *, const float *, Py_ssize_t, int) noexcept nogil
        void (*hog)(
            float *, const pf_hog *, const pf_pixels *, const pf_hog_plan *, Py_ssize_t, Py_ssize_t, float *, int
        ) noexcept nogil
