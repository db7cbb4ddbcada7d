cdef extern from "columns/kernels.h" nogil:
    enum:
        PF_COUNT
        PF_SUMMARIES
        PF_PADDED_COLUMNS

    ctypedef struct pf_columns:
        const char *cells
        Py_ssize_t n_rows, n_columns, row_stride, column_stride
        bint is_double
        double *summaries
        Py_ssize_t width

    ctypedef struct pf_kernels:
        void (*summarise)(const pf_columns *, int) noexcept nogil
