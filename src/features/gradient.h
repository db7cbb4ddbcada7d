/* Image gradients, and their votes for directions. Every histogram of gradients starts here. */
#ifndef PF_FEATURES_GRADIENT_H
#define PF_FEATURES_GRADIENT_H

#include "../simd/functions.h"
#include "layout.h"

/* Central differences along row y, which are 0 across the image's border and in the padding to pf_padded(width). */
INLINE void gradient_row(float *restrict dx, float *restrict dy, const pf_image *image, ptrdiff_t y)
{
    const ptrdiff_t width = image->width, step = 0 < y && y < image->height - 1 ? width : 0;
    const float *row = image->pixels + y * width;
    for (ptrdiff_t x = 1; x < width - 1; x++) dx[x] = row[x + 1] - row[x - 1];
    for (ptrdiff_t x = 0; x < width; x++) dy[x] = row[x + step] - row[x - step];
    dx[0] = dx[width - 1] = 0;
    for (ptrdiff_t x = width; x < pf_padded(width); x++) dx[x] = dy[x] = 0;
}

INLINE vf magnitude(vf dx, vf dy) { return square_root(multiply_add(dx, dx, dy * dy)); }

/* The angle from the x axis towards the y axis, in turns: from 0 to 1, good to 2e-7. */
INLINE vf turns_of(vf dx, vf dy)
{
    static const float turns_over_x[] = {1.591543241e-1f,  -5.302623719e-2f, 3.152511640e-2f, -2.106151824e-2f,
                                         1.267249944e-2f,  -5.348277476e-3f, 1.084130520e-3f}; /* in x², on [0, 1] */
    const vf across = absolute(dx), down = absolute(dy);
    const vf slope = smaller(across, down) / larger(splat(1e-30f), larger(across, down));
    vf turns = slope * POLYNOMIAL(slope * slope, turns_over_x);
    turns = choose(down > across, 0.25f - turns, turns);
    turns = choose(dx < 0, 0.5f - turns, turns);
    return choose(dy < 0, 1.0f - turns, turns);
}

/* The share of a vote at `place`, from 0 to n_bins around a circle, that goes to a bin centred on the integer `bin`. */
INLINE vf bin_share(vf place, int bin, int n_bins)
{
    const vf apart = absolute(place - (float)bin);
    return larger(splat(0), 1.0f - smaller(apart, (float)n_bins - apart));
}

/* votes[bin][x], for x up to `length`, a multiple of LANES: each magnitude, split between the two nearest bins. */
INLINE void vote_row(float *restrict votes, const float *dx, const float *dy, ptrdiff_t length, const int n_bins)
{
    for (ptrdiff_t x = 0; x < length; x += LANES) {
        const vf size = magnitude(load(dx + x), load(dy + x));
        const vf place = turns_of(load(dx + x), load(dy + x)) * (float)n_bins;
        UNROLL for (int bin = 0; bin < n_bins; bin++)
            store(votes + bin * length + x, size * bin_share(place, bin, n_bins));
    }
}

#endif
