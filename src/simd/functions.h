/* Elementary functions on vectors, good to a few units in the last place of a float. */
#ifndef PF_FUNCTIONS_H
#define PF_FUNCTIONS_H

#include "vector.h"

#define POLYNOMIAL(x, coefficients) polynomial(x, coefficients, sizeof coefficients / sizeof *coefficients)
INLINE vf polynomial(vf x, const float *coefficients, int n)
{
    vf sum = splat(coefficients[n - 1]);
    UNROLL for (int i = n - 2; i >= 0; i--) sum = multiply_add(sum, x, splat(coefficients[i]));
    return sum;
}

/* Saturates at 2^±120. */
INLINE vf exponential(vf x)
{
    static const float power_of_two[] = {1.0f, 6.931469492e-1f, 2.402212175e-1f, 5.550742616e-2f, 9.675459746e-3f,
                                         1.326697039e-3f}; /* on [-1/2, 1/2] */
    const float rounder = 12582912.0f; /* adding 1.5 × 2^23 leaves the nearest integer in the low bits */
    vf y = larger(splat(-120), smaller(splat(120), x * 1.442695041f));
    vf whole = y + rounder;
    return POLYNOMIAL(y - (whole - rounder), power_of_two) * (vf)(((vu)whole << 23) + 0x3f800000u);
}

/* For positive, normal x. */
INLINE vf logarithm(vf x)
{
    static const float log1p_over_x[] = {1.0f,           -4.999993213e-1f, 3.333315797e-1f,
                                         -2.500802682e-1f, 2.001242686e-1f,  -1.641279924e-1f,
                                         1.398070942e-1f,  -1.540315549e-1f, 1.408732863e-1f}; /* on [-1/3, 1/3] */
    vi exponent = (vi)((vu)x - 0x3f2aaaabu) >> 23; /* leaves a mantissa in [2/3, 4/3) */
    vf rest = (vf)((vu)x - ((vu)exponent << 23)) - 1.0f;
    return multiply_add(to_float(exponent), splat(0.693147181f), rest * POLYNOMIAL(rest, log1p_over_x));
}

INLINE vf sigmoid(vf x) { return 1.0f / (1.0f + exponential(-x)); }
INLINE vf softplus(vf x) { return larger(splat(0), x) + logarithm(1.0f + exponential(-absolute(x))); }

#endif
