/* One row's gaps and hidden state given its observed cells, under one gated machine.
 *
 * With d = v - μ, observed cells o, gaps m and P_mm = L L', each state has
 *
 *     y = L⁻¹ P_mo d_o,     log weight = c - ½ (d_o' P_oo d_o - y'y) - log det L,     d_m ~ N(-L⁻ᵀ y, P_mm⁻¹).
 */
#ifndef PF_GATED_CONDITION_H
#define PF_GATED_CONDITION_H

#include "../simd/functions.h"
#include "layout.h"

#define EACH_PART(part) UNROLL for (int part = 0; part < PARTS; part++)
enum { PARTS = PF_STATES / LANES };

/* One number for each state. */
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

INLINE states softmax(states x)
{
    vf top = x.part[0];
    UNROLL for (int i = 1; i < PARTS; i++) top = larger(top, x.part[i]);
    UNROLL for (int round = 0; round < __builtin_ctz(LANES); round++)
        top = larger(zip_lower(top, top), zip_upper(top, top));
    x = exp_of(minus(x, all(top[0])));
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

/* Replaces a lower triangle by its Cholesky factor, with the diagonal inverted. Returns -log det L. */
static states factorise(states *L, ptrdiff_t n)
{
    states log_determinant = all(0);
    for (ptrdiff_t j = 0; j < n; j++) {
        states *pivot = L + pf_triangle(j);
        pivot[j] = inverse_root(minus(pivot[j], dot(pivot, pivot, j)));
        log_determinant = plus(log_determinant, log_of(pivot[j]));
        for (ptrdiff_t i = j + 1; i < n; i++) {
            states *line = L + pf_triangle(i);
            line[j] = times(minus(line[j], dot(line, pivot, j)), pivot[j]);
        }
    }
    return log_determinant;
}

/* The transpose of L⁻¹ has zeros before its diagonal; line j holds the rest, from entry j on. */
INLINE states *inverse_line(states *inverse, ptrdiff_t n, ptrdiff_t j) { return inverse + j * n - pf_triangle(j - 1); }

static void invert_factor(states *inverse, const states *L, ptrdiff_t n)
{
    for (ptrdiff_t i = 0; i < n; i++) {
        const states *line = L + pf_triangle(i), negated = minus(all(0), line[i]);
        for (ptrdiff_t j = 0; j < i; j++) {
            states *column = inverse_line(inverse, n, j);
            column[i - j] = times(dot(line + j, column, i - j), negated);
        }
        *inverse_line(inverse, n, i) = line[i];
    }
}

/* Entry (i, j) of (L L')⁻¹, for j <= i. */
INLINE states inverse_entry(states *inverse, ptrdiff_t n, ptrdiff_t i, ptrdiff_t j)
{
    return dot(inverse_line(inverse, n, i), inverse_line(inverse, n, j) + i - j, n - i);
}

/* One member, the pattern of gaps that it last saw, and the last row's answers. */
typedef struct {
    ptrdiff_t n_columns, n_gaps;
    const states *mean, *precision;
    states bias, pattern_bias, shares;
    const float *pattern; /* a row that has it, or NULL */
    int32_t *gaps;
    states *factor, *inverse, *y;
    states *d;     /* v - μ for every column, with the gaps' conditional means */
    states *spare; /* the scratch that is left */
} conditioner;

INLINE conditioner conditioner_of(const pf_gated *machines, ptrdiff_t member, const pf_gated_rows *rows, int worker)
{
    const ptrdiff_t p = machines->n_columns, triangle = pf_triangle(p);
    states *room = (states *)(rows->scratch + worker * pf_gated_scratch(p));
    return (conditioner){
        .n_columns = p,
        .mean = (const states *)machines->means + member * p,
        .precision = (const states *)machines->precisions + member * triangle,
        .bias = ((const states *)machines->biases)[member],
        .gaps = (int32_t *)room,
        .y = room + p,
        .d = room + 2 * p,
        .factor = room + 3 * p,
        .inverse = room + 3 * p + triangle,
        .spare = room + 3 * p + 2 * triangle,
    };
}

INLINE int has_pattern(const conditioner *c, const float *row)
{
    int differs = !c->pattern;
    for (ptrdiff_t j = 0; j < c->n_columns && c->pattern; j++) differs |= isnan(row[j]) != isnan(c->pattern[j]);
    return !differs;
}

static void set_pattern(conditioner *c, const float *row)
{
    ptrdiff_t m = 0;
    for (ptrdiff_t j = 0; j < c->n_columns; j++) {
        c->gaps[m] = (int32_t)j;
        m += row[j] != row[j];
    }
    for (ptrdiff_t i = 0; i < m; i++)
        for (ptrdiff_t j = 0; j <= i; j++)
            c->factor[pf_triangle(i) + j] = c->precision[pf_triangle(c->gaps[i]) + c->gaps[j]];
    c->pattern = row;
    c->n_gaps = m;
    c->pattern_bias = plus(c->bias, factorise(c->factor, m));
}

/* Sets the states' shares, and d. With `noise`, one standard normal for each column, d's gaps are drawn. */
static void condition(conditioner *c, const float *row, const float *noise)
{
    const ptrdiff_t p = c->n_columns, m = c->n_gaps;
    states *restrict d = c->d, *restrict y = c->y, energy = all(0);
    for (ptrdiff_t j = 0; j < p; j++) d[j] = minus(all(row[j]), c->mean[j]);
    for (ptrdiff_t i = 0; i < m; i++) d[c->gaps[i]] = all(0);

    /* A line of the triangle gives a column's terms with the columns before it. */
    for (ptrdiff_t j = 0, passed = 0; j < p; j++) {
        const states *line = c->precision + pf_triangle(j), before = dot(line, d, j);
        if (passed < m && c->gaps[passed] == j) {
            y[passed++] = before;
            continue;
        }
        energy = plus_product(energy, d[j], plus_product(plus(before, before), line[j], d[j]));
        for (ptrdiff_t i = 0; i < passed; i++) y[i] = plus_product(y[i], line[c->gaps[i]], d[j]);
    }
    for (ptrdiff_t i = 0; i < m; i++) {
        const states *line = c->factor + pf_triangle(i);
        y[i] = times(minus(y[i], dot(line, y, i)), line[i]);
    }
    c->shares = softmax(plus_product(c->pattern_bias, minus(dot(y, y, m), energy), all(0.5f)));

    for (ptrdiff_t i = 0; i < m && noise; i++) y[i] = minus(y[i], all(noise[c->gaps[i]]));
    for (ptrdiff_t i = m - 1; i >= 0; i--) {
        const states *line = c->factor + pf_triangle(i), x = times(minus(all(0), y[i]), line[i]);
        d[c->gaps[i]] = x;
        for (ptrdiff_t j = 0; j < i; j++) y[j] = plus_product(y[j], line[j], x);
    }
}

#endif
