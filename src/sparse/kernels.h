/* The entry points, as one table for each instruction set. None touches Python or allocates. */
#ifndef PF_SPARSE_KERNELS_H
#define PF_SPARSE_KERNELS_H

#include "layout.h"

typedef struct {
    /* Fills the panels, squares and scales from the rows. */
    void (*pack)(const pf_atoms *, int n_threads);
    /* Fills the Gram matrix where the later of the two atoms is in first <= atom < end. `first` starts a strip. */
    void (*relate)(const pf_atoms *, ptrdiff_t first, ptrdiff_t end, int n_threads);
    /* Codes the signals from the Gram matrix, in turn 0, 1 and so on, on as many threads. Returns whether to go on. */
    int (*code)(const pf_atoms *, const pf_batch *, const pf_coder *, ptrdiff_t turn, int n_threads);
    /* The same for at most PF_GROUP pursuits with no Gram matrix. A turn is a step. */
    int (*step)(const pf_atoms *, const pf_batch *, const pf_coder *, ptrdiff_t turn, int n_threads);
    /* Multiplies the moments by `kept`, and adds those of a coded batch whose column_step is 1. */
    void (*accumulate)(const pf_atoms *, const pf_moments *, const pf_batch *, double kept, int n_threads);
    /* Updates the rows first <= atom < end in turn. They have the stride of the targets; `scratch` holds PF_SWEEP. */
    void (*improve)(const pf_atoms *, const pf_moments *, ptrdiff_t first, ptrdiff_t end, void *scratch, int n_threads);
} pf_typed;

typedef struct {
    pf_typed floats, doubles;
} pf_kernels;

#endif
