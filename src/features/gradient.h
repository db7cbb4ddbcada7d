/* Image gradients, and their votes for directions. Every histogram of gradients starts here. */
#ifndef PF_FEATURES_GRADIENT_H
#define PF_FEATURES_GRADIENT_H

#include "../simd/doubles.h"
#include "../simd/functions.h"
#include "../simd/lanes.h"
#include "hog_layout.h"

INLINE ptrdiff_t size_of(const int type) { return type == PF_UINT8 ? 1 : type == PF_FLOAT32 ? 4 : 8; }

/* Differences of doubles stay doubles, since they decide ties. The others are floats. */
INLINE ptrdiff_t difference_size(const int type) { return type == PF_FLOAT64 ? 8 : 4; }

/* One vector of out[i] = a[i] - b[i]. */
INLINE void subtract_vector(char *out, const char *a, const char *b, ptrdiff_t i, const int type)
{
    if (type == PF_UINT8)
        AT(vf, out + 4 * i) = to_float(widen_bytes((const uint8_t *)a + i) - widen_bytes((const uint8_t *)b + i));
    else if (type == PF_FLOAT32)
        AT(vf, out + 4 * i) = AT(vf, a + 4 * i) - AT(vf, b + 4 * i);
    else
        AT(vd, out + 8 * i) = AT(vd, a + 8 * i) - AT(vd, b + 8 * i);
}

/* out[i] = a[i] - b[i] for i < n, reading no further. */
INLINE void subtract(char *out, const char *a, const char *b, ptrdiff_t n, const int type)
{
    const ptrdiff_t lanes = 4 * LANES / difference_size(type);
    if (n >= lanes) {
        for (ptrdiff_t i = 0; i < n - lanes; i += lanes) subtract_vector(out, a, b, i, type);
        subtract_vector(out, a, b, n - lanes, type);
    } else if (n > 0) {
        char few[3][4 * LANES] = {{0}};
        memcpy(few[0], a, n * size_of(type));
        memcpy(few[1], b, n * size_of(type));
        subtract_vector(few[2], few[0], few[1], 0, type);
        memcpy(out, few[2], n * difference_size(type));
    }
}

/* Central differences of pixels first <= x < end of a row, which are 0 across the image's border. A pixel is `step`
 * numbers, of which the first `used` are there for certain; the outputs have the same layout. */
INLINE void differences(char *dx, char *dy, const char *row, ptrdiff_t to_neighbour_row, ptrdiff_t first, ptrdiff_t end,
                        ptrdiff_t width, const ptrdiff_t step, const ptrdiff_t used, const int type)
{
    const ptrdiff_t in = step * size_of(type), out = step * difference_size(type);
    const ptrdiff_t left = MAX(first, 1), right = MIN(end, width - 1);
    if (left < right)
        subtract(dx + (left - first) * out, row + (left + 1) * in, row + (left - 1) * in,
                 (right - left - 1) * step + used, type);
    if (first == 0) memset(dx, 0, out);
    if (end == width) memset(dx + (end - first - 1) * out, 0, out);
    row += first * in;
    subtract(dy, row + to_neighbour_row, row - to_neighbour_row, (end - first - 1) * step + used, type);
}

/* The differences along row y of a grey image, with zeros up to pf_padded(width). */
INLINE void gradient_row(float *dx, float *dy, const pf_image *image, ptrdiff_t y)
{
    const ptrdiff_t width = image->width, step = 0 < y && y < image->height - 1 ? width * size_of(PF_FLOAT32) : 0;
    const char *row = (const char *)(image->pixels + y * width);
    for (ptrdiff_t x = width / LANES * LANES; x < pf_padded(width); x += LANES) {
        store(dx + x, splat(0));
        store(dy + x, splat(0));
    }
    differences((char *)dx, (char *)dy, row, step, 0, width, width, 1, 1, PF_FLOAT32);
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
