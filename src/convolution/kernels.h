/* The entry points, as one table for each instruction set. None touches Python or allocates. */
#ifndef PF_CONVOLUTION_KERNELS_H
#define PF_CONVOLUTION_KERNELS_H

#include "layout.h"

typedef struct {
    /* Floats of scratch that each thread needs. */
    ptrdiff_t (*scratch_size)(const pf_network *);
    /* Refreshes the packed weights from the parameters. */
    void (*pack)(const pf_network *);
    /* Copies images[n][row][column][channel] to maps' values, or back. Places of absent images are set to 0. */
    void (*put)(const pf_network *, const pf_maps *, const float *images, ptrdiff_t n);
    void (*get)(const pf_network *, const pf_maps *, float *images, ptrdiff_t n);
    /* One layer's output, from its input. */
    void (*forward)(const pf_network *, const pf_layer *);
    /* Returns the batch's mean loss, and sets the gradient of the output, which has one channel. */
    float (*compare)(const pf_maps *output, const pf_maps *target, const pf_loss *);
    /* The gradients of one layer's input and parameters, from that of its output. */
    void (*backward)(const pf_network *, const pf_layer *);
    void (*update)(const pf_network *, const pf_adam *);
    /* to[i] = views[i] of from[chosen[i]]. Each thread needs pf_resample_scratch floats. */
    void (*resample)(const pf_stack *to, const pf_stack *from, const int64_t *chosen, const pf_view *views,
                     float *scratch, int n_threads);
} pf_kernels;

#endif
