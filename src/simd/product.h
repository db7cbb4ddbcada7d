/* The dense product: out[u][lane] += Σ_k w(u, k) x[k][lane], for one block of outputs.
 *
 * x is a run of blocks whose lines are k. w is a run of blocks too, and its numbers are broadcast one at a time, so
 * it serves either way round: with u as its lanes, or as its lines. No transposed copy of a matrix is needed.
 */
#ifndef PF_PRODUCT_H
#define PF_PRODUCT_H

#include "block.h"

enum { TILE_OUTPUTS = REGISTERS / 4, TILE_VECTORS = 2, CHUNK_DEPTH = 128 }; /* a chunk of w and x fills L1 */

enum { FLOATS, PAIRS, BYTES }; /* what the 32 bits of a lane hold */

typedef struct {
    const float *blocks;
    ptrdiff_t stride; /* floats from one block to the next along k */
    int by_lines;     /* whether outputs are the blocks' lines rather than their lanes */
    int paired;       /* whether w and x hold bfloat16 pairs along k */
    int replaces;     /* whether the product replaces the outputs, rather than adding to them */
} factor;

/* Memory that the caller needs next. The product fetches it into L2, a little in each turn of its inner loop, so
 * that the wait hides behind the arithmetic. */
typedef struct {
    struct region {
        const char *next, *end;
    } regions[5];
    int n;
} lookahead;

INLINE void fetch_ahead(lookahead *ahead, const float *from, ptrdiff_t n_floats)
{
    ahead->regions[ahead->n++] = (struct region){(const char *)from, (const char *)(from + n_floats)};
}

/* With nothing to fetch for the caller, the tile fetches its share of each block from `later` on. */
INLINE void multiply_tile(float *out, const float *w, ptrdiff_t stride, const float *x, size_t k, size_t end,
                          int from_zero, lookahead *ahead, const float *later, ptrdiff_t later_stride,
                          const int by_lines, const int format)
{
    const size_t depth = PF_SIDE >> (format != FLOATS);
    const size_t w_step = by_lines ? 1 : PF_SIDE, w_output = by_lines ? depth : 1;
    vf sum[TILE_OUTPUTS][TILE_VECTORS];
    UNROLL for (int u = 0; u < TILE_OUTPUTS; u++)
        UNROLL for (int v = 0; v < TILE_VECTORS; v++)
            sum[u][v] = from_zero ? splat(0) : load(out + u * PF_SIDE + v * LANES);
    while (k < end) {
        const size_t stop = MIN(end, (k / depth + 1) * depth);
        const size_t advance = ahead->n ? 32 << (format == BYTES) : TILE_OUTPUTS * sizeof(float);
        const char *next = (const char *)(later + (ptrdiff_t)(k / depth) * later_stride);
        if (ahead->n) {
            struct region *region = ahead->regions + ahead->n - 1;
            next = region->next;
            region->next += (stop - k) * advance;
            ahead->n -= region->next >= region->end;
        }
        const float *weights = w + (ptrdiff_t)(k / depth) * stride + k % depth * w_step;
        for (const float *line = x + k * PF_SIDE; line < x + stop * PF_SIDE; line += PF_SIDE, weights += w_step) {
            __builtin_prefetch(next, 0, 2);
            next += advance;
            UNROLL for (int u = 0; u < TILE_OUTPUTS; u++) {
                vf weight = splat(weights[u * w_output]);
                UNROLL for (int v = 0; v < TILE_VECTORS; v++) {
                    vf input = load(line + v * LANES);
                    sum[u][v] = format == BYTES   ? byte_dot(weight, input, sum[u][v])
                                : format == PAIRS ? pair_dot(weight, input, sum[u][v])
                                                  : multiply_add(weight, input, sum[u][v]);
                }
            }
        }
        k = stop;
    }
    UNROLL for (int u = 0; u < TILE_OUTPUTS; u++)
        UNROLL for (int v = 0; v < TILE_VECTORS; v++) store(out + u * PF_SIDE + v * LANES, sum[u][v]);
}

INLINE void multiply_as(float *out, int n_outputs, const factor *w, const float *x, size_t first, size_t end,
                        lookahead *ahead, const int by_lines, const int format)
{
    const int paired = format != FLOATS;
    first >>= paired;
    end = (end + paired) >> paired;
    for (size_t k = first; k < end; k += CHUNK_DEPTH)
        for (int lane = 0; lane < PF_SIDE; lane += TILE_VECTORS * LANES) {
            /* The tiles of the first lanes fetch the next chunk of x, and the others that of w. */
            const ptrdiff_t depth = PF_SIDE >> paired, stride = lane ? w->stride : depth * PF_SIDE;
            const float *later = (lane ? w->blocks : x) + (k + CHUNK_DEPTH < end ? CHUNK_DEPTH / depth * stride : 0);
            for (int u = 0; u < n_outputs; u += TILE_OUTPUTS)
                multiply_tile(out + u * PF_SIDE + lane, w->blocks + u * (by_lines ? depth : 1), w->stride, x + lane, k,
                              MIN(end, k + CHUNK_DEPTH), w->replaces && k == first, ahead, later + u * depth, stride,
                              by_lines, format);
        }
}

/* Adds the terms first <= k < end to `out`, or replaces it if `w` says so. Lines past n_outputs may change too.
 * Inlined, it would spill sums. */
static __attribute__((noinline)) void multiply(float *out, int n_outputs, const factor *w, const float *x,
                                               ptrdiff_t first, ptrdiff_t end, lookahead *ahead)
{
    if (HAS_PAIRS && w->paired) {
        if (w->by_lines)
            multiply_as(out, n_outputs, w, x, first, end, ahead, 1, PAIRS);
        else
            multiply_as(out, n_outputs, w, x, first, end, ahead, 0, PAIRS);
    } else if (w->by_lines)
        multiply_as(out, n_outputs, w, x, first, end, ahead, 1, FLOATS);
    else
        multiply_as(out, n_outputs, w, x, first, end, ahead, 0, FLOATS);
}

#endif
