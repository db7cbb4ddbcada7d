/* How a convolutional network and its feature maps lie in memory.
 *
 * Maps are [channel][row][column][image], and weights are broadcast. With 16 images side by side, a vector holds one
 * place of several images, so no lane is wasted on few channels or small maps. With one image, it holds neighbouring
 * places. Either way each output is summed in the same order, so it does not depend on the batch.
 *
 * A layer's weights w[fine channel][i][j][coarse channel] link coarse[y][x] to fine[s y + i - p][s x + j - p], where
 * p = (size - 1) / 2 and places past the border are 0. A convolution has s = 1, and gathers from fine to coarse.
 * Unpooling (each value to the corner of a 2 × 2 block of zeros) and then a convolution has s = 2, and scatters from
 * coarse to fine; the zeros are never made or multiplied. For both, the input's gradient is the other direction.
 */
#ifndef PF_CONVOLUTION_LAYOUT_H
#define PF_CONVOLUTION_LAYOUT_H

#include <stddef.h>
#include <stdint.h>

enum {
    PF_BATCH = 16,
    PF_SHARDS = 2, /* the batches of one training step */
    PF_LARGEST_FILTER = 9,
    PF_OUTPUTS = 8, /* packed weights come in tiles of so many outputs */
};
enum { PF_CONVOLVE, PF_UNPOOL, PF_POOL };

typedef struct {
    ptrdiff_t channels, height, width;
    ptrdiff_t plane; /* floats from one channel to the next */
    float *value;
    float *gradient; /* of the loss, by the value before its ReLU; NULL for the input, and when not training */
} pf_maps;

typedef struct {
    int kind, size, relu;
    const pf_maps *in, *out;
    const pf_maps *skip;  /* added to the output before the ReLU, or NULL */
    const pf_maps *fork;  /* the output of the layer whose skip is this one's input, or NULL */
    int in_relu;          /* whether the input came through a ReLU */
    ptrdiff_t first;      /* where its weights, and then its biases, start among the parameters */
    ptrdiff_t n_weights, n_parameters, n_parts;
    float *packed[2];     /* the weights in the order in which they are read, forwards and backwards */
    float *gradients;     /* [part][parameter]; each part sums over its own rows */
} pf_layer;

/* Training takes an array of PF_SHARDS of these. They share their parameters and packed weights, and nothing else. */
typedef struct {
    const pf_maps *maps; /* the input, each layer's output, and when training the target */
    const pf_layer *layers;
    ptrdiff_t n_layers;
    ptrdiff_t batch; /* 1 or PF_BATCH; training needs PF_BATCH */
    int paired;      /* whether to multiply 16-bit numbers, where the processor is quicker at that */
    int n_threads;   /* for this shard */
    float *parameters;
    float *scratch; /* [thread of any shard][n_scratch] */
    ptrdiff_t n_scratch;
} pf_network;

/* For each image, correlation × (1 - r) + square × the mean squared error. If `standardise`, the error is that of the
 * output less its mean, against the target's standard scores. */
typedef struct {
    float correlation, square;
    int standardise;
} pf_loss;

/* One step of Adam, with decoupled weight decay. `rate` and `floor` include the corrections for bias. */
typedef struct {
    float *first, *second; /* [parameter] */
    float rate, floor, first_decay, second_decay, shrink;
} pf_adam;

/* A resampled copy of a picture: pixel (y, x) is taken at (top + y down, left + x across), mirrored at the borders.
 * Its value v, clipped to [0, 1], becomes tone[0] + tone[1] v + tone[2] v². */
typedef struct {
    float top, left, down, across, tone[3];
} pf_view;

typedef struct {
    float *pixels; /* [image][row][column] */
    ptrdiff_t n, height, width;
} pf_stack;

static inline ptrdiff_t pf_resample_scratch(ptrdiff_t from_width, ptrdiff_t to_width)
{
    return 4 * from_width + 8 * to_width + 1024; /* a page apart, or prefetching steals the next thread's lines */
}

#endif
