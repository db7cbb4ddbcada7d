/* Products between layers on AVX2, whose 16-bit integers have twice the speed of its floats.
 *
 * Upwards, in training, both factors are 16-bit, two terms to a word. The weights share the scale of their bytes (see
 * bytes.h), one for each unit below, and that scale goes into the unit's values. These then get a scale for each row
 * and chunk.
 *
 * Downwards, the weights are those bytes, and the drawn units are bytes of 0 or 1. A chunk's sum then fits 16 bits,
 * which saves half of the multiplications.
 *
 * Words lie as [chunk][vector of lanes][word][lane], so that a tile reads straight runs. The rows' scales end a chunk.
 */
#ifndef PF_SHORTS_H
#define PF_SHORTS_H

#include "../simd/bytes.h"
#include "../simd/shorts.h"
#include "layout.h"

enum {
    CHUNK_WORDS = PF_CHUNK_BLOCKS * WORDS,
    STEPS_IN_BYTE = 16, /* a weight is at most 127 × 16 */
    VALUE_STEPS = 4096, /* the most with which a chunk's 256 products fit 32 bits */
};

/* Where the 16 words of group number `group` start, for the vector of lanes from `lane` on. */
INLINE ptrdiff_t words_position(size_t group, int lane)
{
    const size_t chunk = group / PF_CHUNK_BLOCKS, word = group % PF_CHUNK_BLOCKS * WORDS;
    return (ptrdiff_t)(chunk * PF_CHUNK + word * LANES) + lane * CHUNK_WORDS;
}

/* Rounds from[line][lane] × by_line[line] × by_lane[lane], as group `block`. Lines 2k and 2k + 1 make word k. */
INLINE void round_shorts(float *restrict to, ptrdiff_t block, const float *restrict from, const float *by_line,
                         const vf *by_lane)
{
    for (int k = 0; k < WORDS; k++)
        EACH_VECTOR(lane) {
            vf x[2];
            UNROLL for (int i = 0; i < 2; i++) {
                x[i] = load(from + (2 * k + i) * PF_SIDE + lane);
                if (by_lane) x[i] *= by_lane[lane / LANES];
            }
            store(to + words_position(block, lane) + k * LANES,
                  to_shorts(x[0], splat(by_line[2 * k]), x[1], splat(by_line[2 * k + 1])));
        }
}

/* Rounds one chunk of a panel's values. Block b's weights have the scales from weight_scales[b × stride] on. */
static void round_values(float *restrict to, const float *restrict from, ptrdiff_t n_blocks,
                         const float *weight_scales, ptrdiff_t stride)
{
    vf largest[PF_SIDE / LANES], inverse_scale[PF_SIDE / LANES];
    EACH_VECTOR(lane) largest[lane / LANES] = splat(1e-20f);
    for (ptrdiff_t b = 0; b < n_blocks; b++)
        for (int i = 0; i < PF_SIDE; i++)
            EACH_VECTOR(lane) {
                const vf x = load(from + b * PF_BLOCK + i * PF_SIDE + lane) * weight_scales[b * stride + i];
                largest[lane / LANES] = larger(largest[lane / LANES], absolute(x));
            }
    EACH_VECTOR(lane) {
        inverse_scale[lane / LANES] = (float)VALUE_STEPS / largest[lane / LANES];
        store(to + CHUNK_WORDS * PF_SIDE + lane, largest[lane / LANES] / (float)(VALUE_STEPS * STEPS_IN_BYTE));
    }
    for (ptrdiff_t b = 0; b < n_blocks; b++)
        round_shorts(to, b, from + b * PF_BLOCK, weight_scales + b * stride, inverse_scale);
}

/* Packs a panel, whose positive values are the set bits, with the terms in the order of bytes.h. */
static void pack_bits(float *restrict to, const float *restrict from, ptrdiff_t n_blocks)
{
    for (ptrdiff_t b = 0; b < n_blocks; b += 2)
        for (int k = 0; k < WORDS; k++)
            EACH_VECTOR(lane) {
                vf terms[4];
                vi word = {0};
                load_terms(terms, from + b * PF_BLOCK + k * PF_SIDE + lane, WORD_BLOCK, b + 1 < n_blocks);
                UNROLL for (int i = 0; i < 4; i++) word |= (terms[i] > 0) & (1 << 8 * i);
                store(to + words_position(b / 2, lane) + k * LANES, (vf)word);
            }
}

/* Adds word k of a group to a tile's sums: in 16 bits if x holds bits, and else in 32. */
INLINE void add_word(vu sums[TILE_OUTPUTS][TILE_VECTORS], const float *w, const float *x, ptrdiff_t k, const int bits)
{
    UNROLL for (int u = 0; u < TILE_OUTPUTS; u++) {
        const vf weight = splat(bits ? w[u * WORDS + k] : w[k * LANES + u]);
        UNROLL for (int v = 0; v < TILE_VECTORS; v++) {
            const vf input = load(x + (v * CHUNK_WORDS + k) * LANES);
            sums[u][v] = bits ? (vu)((vw)sums[u][v] + byte_products(weight, input))
                              : sums[u][v] + short_products(weight, input);
            PIN(sums[u][v]);
        }
    }
}

/* One tile's sums over n_words. Each whole group of 16 fetches two cache lines from next_w and next_x on. */
INLINE void sum_tile(vu sums[TILE_OUTPUTS][TILE_VECTORS], const float *w, const float *x, size_t n_words,
                     const float *next_w, const float *next_x, const int bits)
{
    UNROLL for (int u = 0; u < TILE_OUTPUTS; u++)
        UNROLL for (int v = 0; v < TILE_VECTORS; v++) sums[u][v] = (vu){0};
    for (size_t g = 0; g < n_words / WORDS; g++, w += bits ? WORD_BLOCK : WORDS * LANES, x += WORDS * LANES) {
        UNROLL for (int at = 0; at < PF_SIDE; at += 16) {
            __builtin_prefetch(next_w + g * PF_SIDE + at, 0, 2);
            if (!bits) __builtin_prefetch(next_x + g * PF_SIDE + at, 0, 2);
        }
        UNROLL for (int k = 0; k < WORDS; k++) add_word(sums, w, x, k, bits);
    }
    UNROLL for (size_t k = 0; k < WORDS - 1; k++) {
        if (bits || k == n_words % WORDS) break;
        add_word(sums, w, x, k, bits);
    }
}

/* out[u][lane] = the product of two factors of n_terms. Lines of `out` past n_outputs may change too. */
static __attribute__((noinline)) void multiply_shorts(float *out, int n_outputs, const float *w, const float *x,
                                                      ptrdiff_t n_terms)
{
    const ptrdiff_t n_words = CEIL_DIV(n_terms, 2);
    for (ptrdiff_t k = 0; k < n_words; k += CHUNK_WORDS, w += PF_CHUNK, x += PF_CHUNK) {
        ptrdiff_t next = PF_CHUNK;
        for (int lane = 0; lane < PF_SIDE; lane += TILE_VECTORS * LANES)
            for (int first = 0; first < n_outputs; first += TILE_OUTPUTS, next += PF_CHUNK_BLOCKS * PF_SIDE) {
                vu sums[TILE_OUTPUTS][TILE_VECTORS];
                sum_tile(sums, w + words_position(0, first - first % LANES) + first % LANES,
                         x + words_position(0, lane), MIN(CHUNK_WORDS, n_words - k), w + next, x + next, 0);
                UNROLL for (int u = 0; u < TILE_OUTPUTS; u++)
                    UNROLL for (int v = 0; v < TILE_VECTORS; v++) {
                        float *to = out + (first + u) * PF_SIDE + lane + v * LANES;
                        const vf sum = to_float((vi)sums[u][v]);
                        const vf scale = load(x + CHUNK_WORDS * PF_SIDE + lane + v * LANES);
                        store(to, k ? multiply_add(sum, scale, load(to)) : sum * scale);
                    }
            }
    }
}

/* The same sums as multiply_bytes gives, from packed bits if the starts cancel their offsets. It fetches from
 * `next` on. */
static __attribute__((noinline)) void multiply_bits(float *out, int n_outputs, const float *w, const float *lines,
                                                    const float *x, ptrdiff_t n_blocks, const float *next)
{
    const ptrdiff_t n_groups = CEIL_DIV(n_blocks, 2);
    for (ptrdiff_t g = 0; g < n_groups; g += PF_CHUNK_BLOCKS, w += PF_CHUNK_BLOCKS * WORD_BLOCK, x += PF_CHUNK)
        for (int lane = 0; lane < PF_SIDE; lane += TILE_VECTORS * LANES)
            for (int first = 0; first < n_outputs; first += TILE_OUTPUTS) {
                const ptrdiff_t length = MIN(PF_CHUNK_BLOCKS, n_groups - g);
                vu sums[TILE_OUTPUTS][TILE_VECTORS];
                sum_tile(sums, w + first * WORDS, x + words_position(0, lane), length * WORDS, next, NULL, 1);
                next += length * PF_SIDE;
                UNROLL for (int u = 0; u < TILE_OUTPUTS; u++)
                    UNROLL for (int v = 0; v < TILE_VECTORS; v++) {
                        float *to = out + (first + u) * PF_SIDE + lane + v * LANES;
                        uint32_t start;
                        memcpy(&start, lines + PF_SIDE + first + u, sizeof start);
                        const vu sum = short_products((vf)sums[u][v], (vf)(LANE_STEPS * 0x00010001u + (vu){0}));
                        store(to, (vf)(sum + (g ? (vu)load(to) : start + (vu){0})));
                    }
            }
}

#endif
