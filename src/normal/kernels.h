/* The entry point, as one table for each instruction set. It neither touches Python nor allocates. */
#ifndef PF_NORMAL_KERNELS_H
#define PF_NORMAL_KERNELS_H

#include <stddef.h>
#include <stdint.h>

enum { PF_DOUBLES = 8 /* in the widest vector */ };

typedef struct {
    ptrdiff_t n_columns, width; /* the width is n_columns, rounded up to a multiple of PF_DOUBLES */
    const double *mean;         /* [column] */
    const double *precision;    /* [column][width], padded with zeros */
} pf_normal;

/* What the gaps of `out` hold before and after. */
typedef enum {
    PF_MEANS, /* anything, then their conditional means */
    PF_DRAW,  /* standard normals, then the draw that they give */
    PF_WHITEN /* a draw, then the standard normals that would give it */
} pf_completion;

typedef struct {
    const double *cells; /* [row][column], with NaN for gaps */
    const int64_t *rows; /* those to complete. Neighbours are solved together: sort them by their number of gaps. */
    ptrdiff_t n_rows;
    const double *scales; /* [row] or NULL: the mean is multiplied by this, and a covariance by its square */
    pf_completion completion;
    double *out;     /* like `cells`; only the gaps are written */
    double *sds;     /* like `out`, or NULL: the gaps' conditional standard deviations */
    double *spread;  /* [column][column] or NULL: each row's conditional covariance is added to its lower triangle */
    double *scratch; /* [pf_normal_scratch], on a cache line */
} pf_normal_job;

static inline ptrdiff_t pf_normal_scratch(ptrdiff_t width) { return PF_DOUBLES * width * (width + 14); }

typedef struct {
    void (*complete)(const pf_normal *, const pf_normal_job *);
} pf_kernels;

#endif
