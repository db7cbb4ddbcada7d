/* The entry points, as one table for each instruction set. None touches Python or allocates. */
#ifndef PF_TOPICS_KERNELS_H
#define PF_TOPICS_KERNELS_H

#include "layout.h"

typedef struct {
    int lanes; /* floats in a vector */
    void (*em)(const pf_aspects *, const pf_counts *, const pf_pass *, ptrdiff_t first_task, ptrdiff_t n_tasks,
               int n_threads);
    /* counts[z][level][word][line][column] gains the regions in boxes[i][z], times weights[i][z]. */
    void (*count)(const pf_scenes *, const pf_template *, const int64_t *images, ptrdiff_t n_images, const float *boxes,
                  const float *weights, float *counts, int n_threads);
    /* Fills a table, whose padding is already zero, from ratios[z][level][word][line][column]. */
    void (*tabulate)(const pf_template *, const float *ratios, float *table, int n_threads);
    /* boxes[image][3][z]: those of one Gaussian and of a mixture of two. An image without regions is skipped. */
    void (*propose)(const pf_scenes *, const pf_proposer *, ptrdiff_t first_image, ptrdiff_t n_images, float *boxes,
                    int n_threads);
    /* scores[i][box][z] for boxes[i][box]. */
    void (*score)(const pf_scenes *, const pf_template *, const float *table, const int64_t *images, ptrdiff_t n_images,
                  const float *boxes, ptrdiff_t n_boxes, float *scores, int n_threads);
    /* The best of each shape: scores[i][shape][z] and boxes[i][shape][z]. */
    void (*search)(const pf_scenes *, const pf_template *, const float *table, const int64_t *images,
                   ptrdiff_t n_images, const pf_lattice *, float *scores, float *boxes, int n_threads);
} pf_kernels;

#endif
