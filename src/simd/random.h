/* A counter-based generator: 32 bits are a hash of (seed, step, row, unit), and of nothing else.
 *
 * So a draw does not depend on the thread that makes it, or on the order of the work. The seed and row give one
 * 64-bit key and the seed, step and unit another, both by scalar hashing. Only their mixing is done for every cell.
 */
#ifndef PF_RANDOM_H
#define PF_RANDOM_H

#include "functions.h"

/* The key of child number `index` of a key, by SplitMix64's bijection. */
INLINE uint64_t derive_key(uint64_t key, uint64_t index)
{
    uint64_t x = key + (index + 1) * 0x9e3779b97f4a7c15u;
    x = (x ^ (x >> 30)) * 0xbf58476d1ce4e5b9u;
    x = (x ^ (x >> 27)) * 0x94d049bb133111ebu;
    return x ^ (x >> 31);
}

INLINE uint64_t row_key(uint64_t seed, uint64_t row) { return derive_key(derive_key(seed, 0), row); }
INLINE uint64_t step_key(uint64_t seed, uint64_t step) { return derive_key(derive_key(seed, 1), step); }

/* Three multiply-xorshift rounds. The keys' upper halves enter after the first, so that a clash of the lower halves
 * repeats no stream. */
INLINE vu random_bits(vu row_lower, vu row_upper, uint64_t unit_key)
{
    vu x = row_lower + (uint32_t)unit_key;
    x = (x ^ (x >> 17)) * 0xed5ad4bbu;
    x = (x ^ (x >> 11)) + (row_upper ^ (uint32_t)(unit_key >> 32));
    x *= 0xac4c1b51u;
    x = (x ^ (x >> 15)) * 0x31848babu;
    return x ^ (x >> 14);
}

/* In [0, 1), in steps of 2^-24. */
INLINE vf uniform(vu bits) { return to_float((vi)(bits >> 8)) * 0x1p-24f; }

/* sqrt(-log p) - 2, for the tail probability p that the upper 31 bits pick. */
INLINE vf tail_depth(vu bits)
{
    return square_root(-logarithm(multiply_add(to_float((vi)(bits >> 1)), splat(0x1p-32f), splat(0x1p-33f)))) - 2.0f;
}

/* The normal quantile at that depth, with the sign that the lowest bit picks. */
INLINE vf normal_at(vf depth, vu bits)
{
    static const float quantile[] = {2.089855634f,    1.630610745f,    -7.528628597e-2f, 2.824438577e-2f,
                                     -1.070935375e-2f, 3.950641469e-3f, -1.844943154e-3f, 1.109503859e-3f,
                                     -4.941456825e-4f, 1.182870163e-4f, -1.134144660e-5f};
    return (vf)((vu)POLYNOMIAL(depth, quantile) ^ (bits << 31));
}

/* By the inverse distribution function, within 1e-5. Reaches ±6.3. */
INLINE vf normal(vu bits) { return normal_at(tail_depth(bits), bits); }

#endif
