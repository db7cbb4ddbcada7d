/* Arithmetic on one number for each of a mixture's states. */
#ifndef PF_MIXTURE_STATES_H
#define PF_MIXTURE_STATES_H

#include "../simd/functions.h"
#include "layout.h"

#define EACH_PART(part) UNROLL for (int part = 0; part < PARTS; part++)
enum { PARTS = PF_STATES / LANES };

typedef struct __attribute__((may_alias)) {
    vf part[PARTS];
} states;

#define DEFINE(name, parameters, value) \
    INLINE states name parameters { states result; EACH_PART(i) result.part[i] = value; return result; }
DEFINE(all, (float x), splat(x))
DEFINE(plus, (states a, states b), a.part[i] + b.part[i])
DEFINE(minus, (states a, states b), a.part[i] - b.part[i])
DEFINE(times, (states a, states b), a.part[i] * b.part[i])
DEFINE(over, (states a, states b), a.part[i] / b.part[i])
DEFINE(plus_product, (states c, states a, states b), multiply_add(a.part[i], b.part[i], c.part[i]))
DEFINE(minus_product, (states c, states a, states b), multiply_add(-a.part[i], b.part[i], c.part[i]))
DEFINE(at_least, (states a, float low), larger(splat(low), a.part[i]))
DEFINE(root_of, (states a), square_root(a.part[i]))
DEFINE(log_of, (states a), logarithm(a.part[i]))
DEFINE(exp_of, (states a), exponential(a.part[i]))
DEFINE(inverse_root, (states a), 1.0f / square_root(larger(splat(1e-12f), a.part[i])))
#undef DEFINE

INLINE float state_of(states x, int k) { return x.part[k / LANES][k % LANES]; }

INLINE float total(states x)
{
    vf sum = x.part[0];
    UNROLL for (int i = 1; i < PARTS; i++) sum += x.part[i];
    UNROLL for (int round = 0; round < __builtin_ctz(LANES); round++) sum = zip_lower(sum, sum) + zip_upper(sum, sum);
    return sum[0];
}

INLINE float largest(states x)
{
    vf top = x.part[0];
    UNROLL for (int i = 1; i < PARTS; i++) top = larger(top, x.part[i]);
    UNROLL for (int round = 0; round < __builtin_ctz(LANES); round++)
        top = larger(zip_lower(top, top), zip_upper(top, top));
    return top[0];
}

INLINE states softmax(states x)
{
    x = exp_of(minus(x, all(largest(x))));
    return times(x, all(1 / total(x)));
}

/* Two sums, so that each waits on the other's latency. */
INLINE states dot(const states *a, const states *b, ptrdiff_t n)
{
    states even = n & 1 ? times(a[n - 1], b[n - 1]) : all(0), odd = all(0);
    for (ptrdiff_t k = 0; k + 1 < n; k += 2) {
        even = plus_product(even, a[k], b[k]);
        odd = plus_product(odd, a[k + 1], b[k + 1]);
    }
    return plus(even, odd);
}

#endif
