/* The entry points, as one table for each instruction set. None touches Python or allocates. */
#ifndef PF_FEATURES_KERNELS_H
#define PF_FEATURES_KERNELS_H

#include "hog_layout.h"

typedef struct {
    /* Smooths and resamples an image to the size of `to`. */
    void (*resize)(const pf_image *to, const pf_image *from, float *scratch);
    /* The same for n single images with as many channels, into planes from `to` on. A thread has `each` floats of
     * scratch: for one channel, and for `resize`. */
    void (*resize_each)(const pf_image *to, const pf_pixels *, ptrdiff_t n, float *scratch, ptrdiff_t each,
                        int n_threads);
    /* descriptors[top][left][value]. One whose mean gradient is `faint` has a squared length of ½. */
    void (*describe)(float *descriptors, const pf_image *, const pf_corners *, float faint, float *scratch);
    /* words[i] = the nearest word to descriptors[i]. */
    void (*nearest_words)(int32_t *words, const pf_vocabulary *, const float *descriptors, ptrdiff_t n, int n_threads);
    /* Runs tasks first <= t < end of out[image][row][column][value], with plan->scratch floats for each thread. */
    void (*hog)(float *out, const pf_hog *, const pf_pixels *, const pf_hog_plan *, ptrdiff_t first, ptrdiff_t end,
                float *scratch, int n_threads);
} pf_kernels;

#endif
