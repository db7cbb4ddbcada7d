/* Linear algebra on lower triangles packed by lines, for all states at once.
 *
 * Each routine works on GROUP vectors together, which share their loads and hide each other's latency. A vector's own
 * sums keep one order, so its result does not depend on the others.
 */
#ifndef PF_MIXTURE_TRIANGLES_H
#define PF_MIXTURE_TRIANGLES_H

#include "states.h"

enum { GROUP = REGISTERS >= 32 ? 4 : 3 };
#define EACH(r) UNROLL for (int r = 0; r < GROUP; r++)

/* Replaces columns `first` to `stop` of a triangle by those of its Cholesky factor, with the diagonal inverted. The
 * earlier ones must be done. Returns their part of -log det L. */
static states factorise(states *L, ptrdiff_t n, ptrdiff_t first, ptrdiff_t stop)
{
    states log_determinant = all(0), product = all(1);
    for (ptrdiff_t j = first; j < stop; j++) {
        const states *pivot = L + pf_triangle(j);
        states scale = all(0);
        for (ptrdiff_t i = j; i < n; i += GROUP) {
            states *lines[GROUP], rest[GROUP];
            EACH(r) lines[r] = L + pf_triangle(MIN(i + r, n - 1)), rest[r] = lines[r][j];
            for (ptrdiff_t k = 0; k < j; k++) EACH(r) rest[r] = minus_product(rest[r], lines[r][k], pivot[k]);
            if (i == j) scale = inverse_root(rest[0]);
            EACH(r) lines[r][j] = times(rest[r], scale);
        }
        L[pf_triangle(j) + j] = scale;
        product = times(product, scale);
        if (j % 4 == 3 || j == stop - 1) { /* a product of more could leave the range of a float */
            log_determinant = plus(log_determinant, log_of(product));
            product = all(1);
        }
    }
    return log_determinant;
}

/* The solvers take `count` vectors, 1 or GROUP, side by side: entry i of vector r is y[i step + r].
 * This one replaces y by L⁻¹ y, where the entries before `first` count as 0. */
INLINE void solve_lower(const states *L, ptrdiff_t first, ptrdiff_t n, states *y, ptrdiff_t step, const int count)
{
    for (ptrdiff_t i = first; i < n; i++) {
        const states *line = L + pf_triangle(i);
        states rest[GROUP];
        EACH(r) if (r < count) rest[r] = y[i * step + r];
        for (ptrdiff_t k = first; k < i; k++)
            EACH(r) if (r < count) rest[r] = minus_product(rest[r], line[k], y[k * step + r]);
        EACH(r) if (r < count) y[i * step + r] = times(rest[r], line[i]);
    }
}

/* Replaces y by L⁻ᵀ y, from entry `first` on. */
INLINE void solve_upper(const states *L, ptrdiff_t first, ptrdiff_t n, states *y, ptrdiff_t step, const int count)
{
    for (ptrdiff_t i = n - 1; i >= first; i--) {
        const states *entry = L + pf_triangle(n - 1) + i;
        states rest[GROUP];
        EACH(r) if (r < count) rest[r] = y[i * step + r];
        for (ptrdiff_t k = n - 1; k > i; entry -= k--)
            EACH(r) if (r < count) rest[r] = minus_product(rest[r], *entry, y[k * step + r]);
        EACH(r) if (r < count) y[i * step + r] = times(rest[r], *entry);
    }
}

/* Sets y[i GROUP + r] to entry (i, first + r) of L⁻¹, for i >= first. */
INLINE void inverse_columns(const states *L, ptrdiff_t first, ptrdiff_t n, states *y)
{
    for (ptrdiff_t i = first; i < n; i++) EACH(r) y[i * GROUP + r] = all(i == first + r);
    solve_lower(L, first, n, y, GROUP, GROUP);
}

/* The diagonal of (L L')⁻¹. `y` is room for GROUP vectors. */
static void inverse_diagonal(states *diagonal, const states *L, ptrdiff_t n, states *y)
{
    for (ptrdiff_t j = 0; j < n; j += GROUP) {
        states sums[GROUP];
        inverse_columns(L, j, n, y);
        EACH(r) sums[r] = all(0);
        for (ptrdiff_t i = j; i < n; i++) EACH(r) sums[r] = plus_product(sums[r], y[i * GROUP + r], y[i * GROUP + r]);
        EACH(r) if (j + r < n) diagonal[j + r] = sums[r];
    }
}

/* Adds columns `first` to `stop` of weight (L L')⁻¹ to the lines and columns `places` of a triangle. `y` is room for
 * GROUP vectors. */
static void add_inverse(states *triangle, const int32_t *places, states weight, const states *L, ptrdiff_t n,
                        ptrdiff_t first, ptrdiff_t stop, states *y)
{
    for (ptrdiff_t j = first; j < stop; j += GROUP) {
        inverse_columns(L, j, n, y);
        solve_upper(L, j, n, y, GROUP, GROUP);
        for (ptrdiff_t i = j; i < n; i++) {
            states *line = triangle + pf_triangle(places[i]);
            EACH(r) if (j + r <= MIN(i, stop - 1))
                line[places[j + r]] = plus_product(line[places[j + r]], weight, y[i * GROUP + r]);
        }
    }
}

/* Hides how a pointer was found. Otherwise the compiler finds it anew in each turn of a loop, which costs more than the
 * arithmetic there. */
INLINE const vf *opaque(const vf *pointer)
{
    __asm__("" : "+r"(pointer));
    return pointer;
}

/* Adds d d' to a triangle, for each of `count` vectors of length n that follow each other. */
static void add_squares(states *triangle, ptrdiff_t n, const states *d, ptrdiff_t count)
{
    /* Tiles end at the last line, so that a short one falls in the triangle's tip. */
    for (ptrdiff_t i = n - GROUP; i > -GROUP; i -= GROUP)
        for (ptrdiff_t j = i; j > -GROUP; j -= GROUP)
            for (int part = 0; part < PARTS; part++) {
                vf sums[GROUP][GROUP] = {0};
                const vf *down[GROUP], *across[GROUP];
                EACH(a) down[a] = opaque(d[MAX(i + a, 0)].part + part);
                EACH(b) across[b] = opaque(d[MAX(j + b, 0)].part + part);
                for (ptrdiff_t k = 0; k < count * n * PARTS; k += n * PARTS)
                    EACH(a) EACH(b) sums[a][b] = multiply_add(down[a][k], across[b][k], sums[a][b]);
                EACH(a) EACH(b)
                    if (j + b >= 0 && j + b <= i + a) triangle[pf_triangle(i + a) + j + b].part[part] += sums[a][b];
            }
}

/* Multiplies GROUP vectors d, each of length n, by the symmetric matrix P.
 *
 * `used` lists the entries that may differ from 0, and ends with n. Sets energies[r] = d' P d, for which the triangle
 * suffices, and products[r n + j] = (P d)_j at least where wanted[j] is set. `wanted` may be NULL.
 * Inlined, it would spill its sums. */
static __attribute__((noinline)) void multiply(const states *P, ptrdiff_t n, const states *d, const int32_t *used,
                                               const int32_t *wanted, states *energies, states *products)
{
#define ADD_COLUMN(entry)                                                                       \
    EACH(a) {                                                                                   \
        const vf factor = entry;                                                                \
        EACH(r) sums[a][r] = multiply_add(factor, vectors[r][k * PARTS], sums[a][r]);           \
    }
#define ADD_ENERGIES()                                                                          \
    EACH(a) if (j + a < n)                                                                      \
        EACH(r) energies[r].part[part] = multiply_add(d[r * n + j + a].part[part], sums[a][r], energies[r].part[part])

    EACH(r) energies[r] = all(0);
    for (ptrdiff_t j = 0; j < n; j += GROUP) {
        ptrdiff_t lines[GROUP], k;
        int is_wanted = 0;
        EACH(a) lines[a] = MIN(j + a, n - 1), is_wanted |= wanted && wanted[lines[a]];
        for (int part = 0; part < PARTS; part++) {
            vf sums[GROUP][GROUP] = {0};
            const int32_t *next = used;
            const vf *own = P->part + part, *vectors[GROUP], *left[GROUP];
            EACH(r) vectors[r] = opaque(d[r * n].part + part), left[r] = opaque(own + pf_triangle(lines[r]) * PARTS);
            for (; (k = *next) < j; next++) ADD_COLUMN(left[a][k * PARTS]);
            ADD_ENERGIES(); /* so the entries left of the diagonal block count twice */
            for (; (k = *next) <= lines[GROUP - 1]; next++)
                ADD_COLUMN(own[(pf_triangle(MAX(lines[a], k)) + MIN(lines[a], k)) * PARTS]);
            ADD_ENERGIES();
            if (!is_wanted) continue;
            const vf *below = opaque(own + j * PARTS); /* only the last block is short, and no line lies below it */
            for (; (k = *next) < n; next++) ADD_COLUMN(below[((size_t)(k * (k + 1)) / 2 + a) * PARTS]);
            EACH(a) EACH(r) products[r * n + lines[a]].part[part] = sums[a][r];
        }
    }
#undef ADD_COLUMN
#undef ADD_ENERGIES
}

#endif
