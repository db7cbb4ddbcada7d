/* The entry points, as one table for each instruction set. They neither touch Python nor allocate. */
#ifndef PF_DENSE_KERNELS_H
#define PF_DENSE_KERNELS_H

#include <stddef.h>
#include <stdint.h>

enum {
    PF_PANEL = 16,  /* outputs whose weights lie together */
    PF_OUTPUTS = 32 /* the weights are padded with zeros to a multiple of this many outputs */
};

/* Rows in 16-bit integers, two to a pair. A row of odd length ends with a zero. */
typedef struct {
    ptrdiff_t n_rows, n_pairs;
    int32_t *pairs; /* [row][pair] */
    float *steps;   /* [row]: what the integer 1 stands for */
} pf_rounded;

typedef struct {
    ptrdiff_t n_outputs;
    const int32_t *weights;    /* [panel][pair][PF_PANEL]: each output's weights, as a rounded row */
    const float *steps, *bias; /* [padded output] */
} pf_layer;

typedef struct {
    void (*round_rows)(const float *rows, ptrdiff_t length, const pf_rounded *);
    void (*apply)(const pf_layer *, const pf_rounded *inputs, float *outputs /* [row][output] */);
} pf_kernels;

#endif
