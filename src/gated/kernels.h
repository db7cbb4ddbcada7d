/* The entry points, as one table for each instruction set. None touches Python or allocates. */
#ifndef PF_GATED_KERNELS_H
#define PF_GATED_KERNELS_H

#include "layout.h"

typedef struct {
    /* One EM step of each gated machine, on its own rows samples[member][0..sample_size-1]. */
    void (*learn)(const pf_gated *, const pf_gated_rows *, const pf_gated_prior *, const int64_t *samples,
                  ptrdiff_t sample_size, int n_threads);
    /* Each gap's mean and mean square over the ensemble. The outputs' other cells are left alone. */
    void (*predict)(const pf_gated *, const pf_gated_rows *, float *means, float *squares, int n_threads);
    /* Draws the gaps under the first member, given a standard normal for each cell and a uniform for each row. */
    void (*draw)(const pf_gated *, const pf_gated_rows *, const float *noise, const float *uniforms, float *draws,
                 int n_threads);
} pf_kernels;

#endif
