/* A dense layer in 16-bit integers, of which x86 multiplies twice as many at a time as it does floats.
 *
 * Each row of inputs, and each output's weights, is scaled to a Euclidean length of LENGTH and rounded. No sum of
 * products can then pass about LENGTH² (Cauchy and Schwarz), so 32 bits hold it. Sums of integers are exact, so a
 * row's result is the same in any batch.
 */
#ifndef PF_DENSE_LAYER_H
#define PF_DENSE_LAYER_H

#include "../simd/vector.h"
#include "kernels.h"

enum { LENGTH = 32000, ROWS = REGISTERS * 3 / 8 };

/* Adds to each lane of c the two products of a's 16-bit halves with b's. */
INLINE vi short_dot(vi a, vi b, vi c)
{
#if defined(__AVX512VNNI__)
    return (vi)_mm512_dpwssd_epi32((__m512i)c, (__m512i)a, (__m512i)b);
#elif defined(__AVX512F__)
    return c + (vi)_mm512_madd_epi16((__m512i)a, (__m512i)b);
#elif defined(__AVX2__)
    return c + (vi)_mm256_madd_epi16((__m256i)a, (__m256i)b);
#elif defined(__SSE2__)
    return c + (vi)_mm_madd_epi16((__m128i)a, (__m128i)b);
#else
    return c + ((vi)((vu)a << 16) >> 16) * ((vi)((vu)b << 16) >> 16) + (a >> 16) * (b >> 16);
#endif
}

/* The numbers at p, with zeros from the nth on. */
INLINE vf load_some(const float *p, ptrdiff_t n)
{
    if (n >= LANES) return load(p);
    vf x = {0};
    for (int i = 0; i < n; i++) x[i] = p[i];
    return x;
}

static void round_rows(const float *rows, ptrdiff_t length, const pf_rounded *to)
{
    const vf rounder = splat(12582912.0f); /* adding 1.5 × 2^23 leaves the nearest integer in the low bits */
    for (ptrdiff_t r = 0; r < to->n_rows; r++) {
        const float *row = rows + r * length;
        vf squares = {0};
        for (ptrdiff_t k = 0; k < length; k += LANES) {
            const vf x = load_some(row + k, length - k);
            squares = multiply_add(x, x, squares);
        }
        float sum = 1e-30f;
        UNROLL for (int i = 0; i < LANES; i++) sum += squares[i];
        to->steps[r] = sqrtf(sum) / LENGTH;
        const vf scale = splat(1 / to->steps[r]);
        int32_t *pairs = to->pairs + r * to->n_pairs;
        for (ptrdiff_t k = 0; k < length; k += 2 * LANES) {
            const vf first = multiply_add(load_some(row + k, length - k), scale, rounder);
            const vf second = multiply_add(load_some(row + MIN(k + LANES, length), length - k - LANES), scale, rounder);
            const vu packed = ((vu)evens(first, second) & 0xffff) | (vu)odds(first, second) << 16;
            if (k + 2 * LANES <= length)
                AT(vu, pairs + k / 2) = packed;
            else
                memcpy(pairs + k / 2, &packed, (size_t)(to->n_pairs - k / 2) * sizeof *pairs);
        }
    }
}

/* Two vectors of outputs from `first`, for n_rows rows from `row`. */
INLINE void apply_tile(const pf_layer *layer, const pf_rounded *in, float *out, ptrdiff_t row, ptrdiff_t first,
                       const int n_rows)
{
    const ptrdiff_t n = in->n_pairs;
    const int32_t *x = in->pairs + row * n, *weights[2];
    vi sums[ROWS][2];
    UNROLL for (int v = 0; v < 2; v++) {
        const ptrdiff_t j = first + v * LANES;
        weights[v] = layer->weights + j / PF_PANEL * n * PF_PANEL + j % PF_PANEL;
        UNROLL for (int r = 0; r < n_rows; r++) sums[r][v] = (vi){0};
    }
    /* The tiles that share these weights take turns to fetch a part of the next ones from memory. */
    const char *ahead = (const char *)weights[0] + (2 * LANES + row / ROWS % 4 * LANES / 2) * n * sizeof *x;
    for (ptrdiff_t k = 0; k < n; k++) {
        __builtin_prefetch(ahead + k * 2 * LANES, 0, 2);
        const vi left = AT(vi, weights[0] + k * PF_PANEL), right = AT(vi, weights[1] + k * PF_PANEL);
        UNROLL for (int r = 0; r < n_rows; r++) {
            const vi pair = x[r * n + k] + (vi){0};
            sums[r][0] = short_dot(pair, left, sums[r][0]);
            sums[r][1] = short_dot(pair, right, sums[r][1]);
#if defined(__SSE2__) /* Without this, GCC makes all the products before it adds any, and runs out of registers. */
            __asm__ volatile("" : "+v"(sums[r][0]), "+v"(sums[r][1]));
#endif
        }
    }
    UNROLL for (int v = 0; v < 2; v++) {
        const ptrdiff_t j = first + v * LANES, left = layer->n_outputs - j;
        UNROLL for (int r = 0; r < n_rows; r++) {
            const vf steps = load(layer->steps + j) * in->steps[row + r];
            const vf y = multiply_add(to_float(sums[r][v]), steps, load(layer->bias + j));
            if (left >= LANES)
                store(out + (row + r) * layer->n_outputs + j, y);
            else if (left > 0)
                memcpy(out + (row + r) * layer->n_outputs + j, &y, (size_t)left * sizeof(float));
        }
    }
}

static void apply(const pf_layer *layer, const pf_rounded *in, float *out)
{
    for (ptrdiff_t first = 0; first < layer->n_outputs; first += 2 * LANES) {
        ptrdiff_t row = 0;
        for (; row + ROWS <= in->n_rows; row += ROWS) apply_tile(layer, in, out, row, first, ROWS);
        for (; row + 3 <= in->n_rows; row += 3) apply_tile(layer, in, out, row, first, 3);
        for (; row < in->n_rows; row++) apply_tile(layer, in, out, row, first, 1);
    }
}

#endif
