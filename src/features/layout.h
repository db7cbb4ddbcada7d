/* How images, descriptors and vocabularies lie in memory. */
#ifndef PF_FEATURES_LAYOUT_H
#define PF_FEATURES_LAYOUT_H

#include <stddef.h>
#include <stdint.h>

#include "../simd/sizes.h"

enum {
    PF_CELL = 4,  /* pixels along a cell */
    PF_CELLS = 4, /* cells along a region */
    PF_BINS = 8,  /* directions in a cell */
    PF_REGION = PF_CELLS * PF_CELL,
    PF_DESCRIPTOR = PF_CELLS * PF_CELLS * PF_BINS, /* as [cell column][cell row][direction] */
    PF_RING = 2 * PF_REGION,                       /* rows of binned gradients that are kept at a time */
};

typedef struct {
    float *pixels; /* [y][x] */
    ptrdiff_t width, height;
} pf_image;

/* A region at each crossing of these first columns and rows, both of which rise. */
typedef struct {
    const int64_t *lefts, *tops;
    ptrdiff_t n_lefts, n_tops;
} pf_corners;

typedef struct {
    const float *blocks; /* [word / PF_SIDE][value][word % PF_SIDE] */
    const float *biases; /* [word]: -½ |word|² */
    ptrdiff_t n_words;
} pf_vocabulary;

static inline ptrdiff_t pf_padded(ptrdiff_t n) { return (n + PF_SIDE - 1) / PF_SIDE * PF_SIDE; }

/* An upper bound on the pixels that one resized pixel draws on, along one axis. */
static inline ptrdiff_t pf_taps(ptrdiff_t from, ptrdiff_t to) { return 4 * (from / to + 1) + 2; }

/* Floats of scratch. */
static inline ptrdiff_t pf_resize_scratch(const pf_image *from, const pf_image *to)
{
    return from->width * to->height + PF_SIDE * (pf_taps(from->height, to->height) + pf_taps(from->width, to->width));
}
static inline ptrdiff_t pf_describe_scratch(ptrdiff_t width)
{
    return (PF_RING * PF_BINS + PF_SIDE + 2) * pf_padded(width);
}

#endif
