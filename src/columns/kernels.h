/* The entry point, as one table for each instruction set. It neither touches Python nor allocates. */
#ifndef PF_COLUMNS_KERNELS_H
#define PF_COLUMNS_KERNELS_H

#include <stddef.h>

/* What is kept for a column. Sums are taken about its first value, so that a large offset does not cancel. */
enum { PF_ORIGIN, PF_LOW, PF_HIGH, PF_COUNT, PF_SUM, PF_SQUARES, PF_SUMMARIES };
enum { PF_PADDED_COLUMNS = 8 /* doubles in the widest vector */ };

typedef struct {
    const char *cells; /* NaN is a gap */
    ptrdiff_t n_rows, n_columns, row_stride, column_stride; /* strides in bytes */
    int is_double;
    double *summaries; /* [PF_SUMMARIES][width]; the first three start as NaN, and the others as 0 */
    ptrdiff_t width;
} pf_columns;

typedef struct {
    /* Adds the rows to the summaries, in order: so the bits depend on neither the strides nor the threads. */
    void (*summarise)(const pf_columns *, int n_threads);
} pf_kernels;

#endif
