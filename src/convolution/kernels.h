/* The entry points, as one table for each instruction set. None touches Python or allocates. */
#ifndef PF_CONVOLUTION_KERNELS_H
#define PF_CONVOLUTION_KERNELS_H

#include "layout.h"

typedef struct {
    /* Floats of scratch that each thread needs. */
    ptrdiff_t (*scratch_size)(const pf_network *);
    /* Refreshes the packed weights from the parameters. */
    void (*pack)(const pf_network *);
    /* Sets the input to n images[row][column][channel], and any spare places of the batch to 0. */
    void (*put)(const pf_network *, const float *images, ptrdiff_t n);
    /* One layer's output, from its input. */
    void (*forward)(const pf_network *, ptrdiff_t layer);
    /* Reads the last output of the first n images. */
    void (*get)(const pf_network *, float *images, ptrdiff_t n);
    /* Returns the mean loss of all the shards' inputs[shard][image], and sets the parts of its gradient. */
    float (*differentiate)(const pf_network *shards, const float *const *inputs, const float *const *targets,
                           const pf_loss *, int n_threads);
    /* Moves the parameters against that gradient, and packs them. */
    void (*update)(const pf_network *shards, const pf_adam *, int n_threads);
    /* to[i] = views[i] of from[chosen[i]]. Each thread needs pf_resample_scratch floats. */
    void (*resample)(const pf_stack *to, const pf_stack *from, const int64_t *chosen, const pf_view *views,
                     float *scratch, int n_threads);
} pf_kernels;

#endif
