/* The entry points, as one table for each instruction set. None touches Python or allocates. */
#ifndef PF_MIXTURE_KERNELS_H
#define PF_MIXTURE_KERNELS_H

#include "layout.h"

typedef struct {
    /* A span of an EM step of each Gaussian mixture, on its own sample of the rows. */
    void (*learn)(const pf_mixture *, const pf_mixture_rows *, const pf_mixture_prior *, const pf_mixture_step *,
                  int n_threads);
    /* Each gap's mean and mean square over the ensemble. The outputs' other cells are left alone. */
    void (*predict)(const pf_mixture *, const pf_mixture_rows *, float *means, float *squares, int n_threads);
    /* Draws the gaps under the first member, given a standard normal for each cell and a uniform for each row. */
    void (*draw)(const pf_mixture *, const pf_mixture_rows *, const float *noise, const float *uniforms, float *draws,
                 int n_threads);
    /* Derives the categories' offsets from the other parameters, given one row that is all gaps. */
    void (*tabulate)(const pf_mixture *, const pf_mixture_rows *, int n_threads);
    /* Adds each category's chance over the ensemble to chances[row][category], where the row lacks its column. */
    void (*classify)(const pf_mixture *, const pf_mixture_rows *, float *chances, int n_threads);
} pf_kernels;

#endif
