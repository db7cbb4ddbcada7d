/* The entry point, as one table for each instruction set. It neither touches Python nor allocates. */
#ifndef PF_PROJECTION_KERNELS_H
#define PF_PROJECTION_KERNELS_H

#include <stddef.h>

enum { PF_PANEL = 32 /* a basis has a multiple of this many columns */ };

typedef struct {
    ptrdiff_t n_features, width;
    const double *mean, *gain; /* [feature]: a feature becomes (x - mean) gain, and 0 if it is NaN */
    const float *basis;        /* [feature][width] */
    const float *direction;    /* [feature] */
} pf_projection;

typedef struct {
    const void *features; /* [row][feature] */
    int is_double;
    ptrdiff_t n_rows;
    float *points;   /* [row][width], zeros at first: the standardised rows times the basis */
    double *lengths; /* [row], zeros at first: their squared lengths */
    double *hashes;  /* [row], zeros at first: their products with `direction` */
} pf_projected;

typedef struct {
    void (*project)(const pf_projection *, const pf_projected *);
} pf_kernels;

#endif
