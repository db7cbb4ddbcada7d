/* The dense product in 8-bit integers, four multiply-adds to a lane.
 *
 * Two blocks of floats become one half block of words, each with the terms k, k + 16, k + 32 and k + 48. The broadcast
 * factor has signed bytes and a scale for each line. The vector factor has unsigned bytes, from 0 to 128 with 64 for
 * zero, and a scale for each lane; in that range two products fit 16 bits, as instruction sets without VNNI need.
 */
#ifndef PF_BYTES_H
#define PF_BYTES_H

#include "product.h"

enum { ZERO_BYTE = 64, WORDS = PF_SIDE / 2, WORD_BLOCK = PF_BLOCK / 2 };

/* The bytes nearest to terms × inverse_scale + zero, packed into words. */
INLINE vf to_words(const vf terms[4], vf inverse_scale, int zero)
{
    vu bytes[4]; /* adding 1.5 × 2^23 leaves the nearest integer in the low bits */
    UNROLL for (int i = 0; i < 4; i++) bytes[i] = (vu)multiply_add(terms[i], inverse_scale, splat(12582912.0f + zero));
    return (vf)((bytes[0] & 0xff) | (bytes[1] << 8 & 0xff00) | (bytes[2] << 16 & 0xff0000) | bytes[3] << 24);
}

/* The four terms of a word, `apart` floats from each other in a block. A last, odd block is followed by zeros. */
INLINE void load_terms(vf terms[4], const float *from, int apart, int has_second)
{
    UNROLL for (int i = 0; i < 4; i++)
        terms[i] = i < 2 || has_second ? load(from + i / 2 * PF_BLOCK + i % 2 * apart) : splat(0);
}

/* Rounds a run of blocks whose lines are the outputs. lines[u] is set to output u's scale, and lines[32 + u] to the
 * integer that its sums start from, which cancels the other factor's zero byte. */
static void round_lines(float *restrict to, float *restrict lines, const float *restrict from, ptrdiff_t n_blocks)
{
    enum { AT_ONCE = 4 };
    for (int first = 0; first < PF_SIDE; first += AT_ONCE) {
        vf largest[AT_ONCE], inverse_scale[AT_ONCE], sums[AT_ONCE];
        UNROLL for (int u = 0; u < AT_ONCE; u++) largest[u] = splat(1e-20f), sums[u] = splat(0);
        for (const float *block = from; block < from + n_blocks * PF_BLOCK; block += PF_BLOCK)
            UNROLL for (int u = 0; u < AT_ONCE; u++)
                EACH_VECTOR(lane) largest[u] = larger(largest[u], absolute(load(block + (first + u) * PF_SIDE + lane)));
        UNROLL for (int u = 0; u < AT_ONCE; u++) {
            lines[first + u] = largest_lane(largest[u]) / 127;
            inverse_scale[u] = splat(1 / lines[first + u]);
        }
        for (ptrdiff_t b = 0; b < n_blocks; b += 2)
            UNROLL for (int u = 0; u < AT_ONCE; u++)
                UNROLL for (int word = 0; word < WORDS; word += LANES) {
                    vf terms[4];
                    load_terms(terms, from + b * PF_BLOCK + (first + u) * PF_SIDE + word, WORDS, b + 1 < n_blocks);
                    const vf words = to_words(terms, inverse_scale[u], 0);
                    store(to + b / 2 * WORD_BLOCK + (first + u) * WORDS + word, words);
                    sums[u] = byte_dot(words, (vf)(ZERO_BYTE * 0x01010101u + (vu){0}), sums[u]);
                }
        UNROLL for (int u = 0; u < AT_ONCE; u++) {
            uint32_t start = 0;
            UNROLL for (int lane = 0; lane < LANES; lane++) start -= ((vu)sums[u])[lane];
            memcpy(lines + PF_SIDE + first + u, &start, sizeof start);
        }
    }
}

/* Rounds a run of blocks whose lines are the terms, to multiples of each lane's scale: at most 64 of them. */
static void round_lanes(float *restrict to, const float *restrict scales, const float *restrict from,
                        ptrdiff_t n_blocks)
{
    vf inverse_scale[PF_SIDE / LANES], terms[4];
    EACH_VECTOR(lane) inverse_scale[lane / LANES] = 1.0f / load(scales + lane);
    for (ptrdiff_t b = 0; b < n_blocks; b += 2)
        for (int at = 0; at < WORD_BLOCK; at += PF_SIDE)
            EACH_VECTOR(lane) {
                load_terms(terms, from + b * PF_BLOCK + at + lane, WORD_BLOCK, b + 1 < n_blocks);
                store(to + b / 2 * WORD_BLOCK + at + lane, to_words(terms, inverse_scale[lane / LANES], ZERO_BYTE));
            }
}

/* The finest scales that `round_lanes` can take. */
static void scale_lanes(float *restrict scales, const float *restrict from, ptrdiff_t n_blocks)
{
    vf largest[PF_SIDE / LANES];
    EACH_VECTOR(lane) largest[lane / LANES] = splat(1e-20f);
    for (const float *line = from; line < from + n_blocks * PF_BLOCK; line += PF_SIDE)
        EACH_VECTOR(lane) largest[lane / LANES] = larger(largest[lane / LANES], absolute(load(line + lane)));
    EACH_VECTOR(lane) store(scales + lane, largest[lane / LANES] / (float)ZERO_BYTE);
}

/* sums[u][lane] = the product of two factors of n_blocks, as int32: still to be multiplied by both scales. It fits
 * for up to 2^18 terms. Lines past n_outputs are left undefined. */
static void multiply_bytes(float *sums, int n_outputs, const float *w, const float *lines, const float *x,
                           ptrdiff_t n_blocks, lookahead *ahead)
{
    for (int u = 0; u < PF_SIDE; u++) {
        uint32_t start;
        memcpy(&start, lines + PF_SIDE + u, sizeof start);
        EACH_VECTOR(lane) store(sums + u * PF_SIDE + lane, (vf)(start + (vu){0}));
    }
    multiply_as(sums, n_outputs, &(factor){w, WORD_BLOCK}, x, 0, CEIL_DIV(n_blocks, 2) * PF_SIDE, ahead, 1, BYTES);
}

#endif
