/* The active atoms of a lasso, whose coefficients are always optimal among themselves.
 *
 * An atom is let in by Goldfarb and Idnani's step: its coefficient grows while the others make way, and any that
 * reaches zero leaves. Row s of `basis` gives the s-th of some orthonormal vectors as a sum of the active atoms, so
 * basis' basis is the inverse of their Gram matrix. Updating that inverse itself would lose twice as many digits.
 */
#ifndef PF_SPARSE_ACTIVE_H
#define PF_SPARSE_ACTIVE_H

#include "../simd/doubles.h"

enum { SPAN = 2 * DOUBLE_LANES }; /* Lists and rows are read in whole spans, and end in zeros. */

typedef struct {
    int n, capacity;
    ptrdiff_t stride;
    double rounding; /* the relative error of the Gram matrix, or of the basis after many updates */
    int32_t *chosen;
    double *values, *signs, *squares, *basis;
    double *overlaps; /* a newcomer's products with the active atoms */
    double *way;      /* its projection on their span, as a sum of them */
    double *mix, *sum;
} active_set;

#define EACH_OF_SPAN(v) UNROLL for (int v = 0; v < SPAN; v += DOUBLE_LANES)

INLINE void clear_tail(double *list, int n) { EACH_OF_SPAN(v) AT(vd, list + n + v) = (vd){0}; }

/* to += weight × from. */
INLINE void add_list(double *to, double weight, const double *from, int n)
{
    for (int k = 0; k < n; k += SPAN)
        EACH_OF_SPAN(v)
            AT(vd, to + k + v) = multiply_add_doubles(weight - (vd){0}, AT(vd, from + k + v), AT(vd, to + k + v));
}

/* mix = basis × overlaps, for DOUBLE_LANES rows at a time. */
static void project(active_set *set)
{
    const int n = set->n;
    for (int s = 0; s < n; s += DOUBLE_LANES) {
        vd sums[DOUBLE_LANES] = {0};
        for (int k = 0; k < n; k += DOUBLE_LANES)
            UNROLL for (int u = 0; u < DOUBLE_LANES; u++) {
                const vd entries = AT(vd, set->basis + MIN(s + u, n - 1) * set->stride + k);
                sums[u] = multiply_add_doubles(entries, AT(vd, set->overlaps + k), sums[u]);
            }
        UNROLL for (int half = DOUBLE_LANES / 2; half; half /= 2)
            UNROLL for (int u = 0; u < half; u++)
                sums[u] = zip_lower_doubles(sums[u], sums[u + half]) + zip_upper_doubles(sums[u], sums[u + half]);
        AT(vd, set->mix + s) = sums[0];
    }
}

/* to = basis' × mix. */
static void mix_rows(double *to, const active_set *set)
{
    const int n = set->n;
    for (int k = 0; k < n; k += SPAN) {
        vd sums[2][2] = {0};
        for (int s = 0; s < n; s += 2)
            UNROLL for (int u = 0; u < 2; u++)
                UNROLL for (int v = 0; v < 2; v++) {
                    if (s + u == n) continue;
                    const vd entries = AT(vd, set->basis + (s + u) * set->stride + k + v * DOUBLE_LANES);
                    sums[u][v] = multiply_add_doubles(set->mix[s + u] - (vd){0}, entries, sums[u][v]);
                }
        UNROLL for (int v = 0; v < 2; v++) AT(vd, to + k + v * DOUBLE_LANES) = sums[0][v] + sums[1][v];
    }
}

/* Copies an atom's column of the basis to `mix`, and returns its squared norm. */
static double take_column(active_set *set, int column)
{
    double square = 0;
    for (int s = 0; s < set->n; s++) {
        set->mix[s] = set->basis[s * set->stride + column];
        square += set->mix[s] * set->mix[s];
    }
    return square;
}

/* Follows take_column. A reflection leaves the atom in the last row alone, which then goes. */
static void remove_atom(active_set *set, int gone, double square)
{
    const int n = set->n, last = n - 1;
    const double norm = copysign(sqrt(square), set->mix[last]);
    set->mix[last] += norm;
    const double scale = -1 / (norm * set->mix[last]);
    double *row = set->basis;
    mix_rows(set->sum, set);
    for (int s = 0; s < n; s++) add_list(row + s * set->stride, scale * set->mix[s], set->sum, n);
    add_list(set->way, set->way[gone] / norm, row + last * set->stride, n);
    for (int s = 0; s < last; s++, row += set->stride) row[gone] = row[last], row[last] = 0;
    set->chosen[gone] = set->chosen[last], set->values[gone] = set->values[last], set->signs[gone] = set->signs[last];
    set->squares[gone] = set->squares[last], set->way[gone] = set->way[last], set->way[last] = 0;
    set->n = last;
}

static void append_atom(active_set *set, int32_t atom, double value, double sign, double square, double outside)
{
    const int n = set->n++;
    const double scale = 1 / sqrt(outside);
    double *row = set->basis + n * set->stride;
    if (n % SPAN == 0)
        for (int s = 0; s < n; s++) clear_tail(set->basis + s * set->stride, n);
    for (int k = 0; k < n; k += DOUBLE_LANES) AT(vd, row + k) = -scale * AT(vd, set->way + k);
    clear_tail(row, n);
    clear_tail(set->values, n);
    row[n] = scale;
    set->chosen[n] = atom, set->values[n] = value, set->signs[n] = sign, set->squares[n] = square;
}

/* Lets in an atom whose gradient passes the penalty by `excess`, and whose overlaps are in place. Returns whether it
 * could. One that rounding could put in the span of the others may only take the place of one that it depends on. */
static int admit(active_set *set, int32_t atom, double sign, double excess, double square)
{
    clear_tail(set->overlaps, set->n);
    project(set);
    mix_rows(set->way, set);
    double outside = square, terms = square, value = 0; /* outside: its squared distance from that span */
    for (int i = 0; i < set->n; i++) {
        outside -= set->mix[i] * set->mix[i];
        terms += set->way[i] * set->way[i] * set->squares[i];
    }
    const double least = set->rounding * terms;
    for (;;) {
        double step = excess / MAX(outside, least), column = 0, growth = 0;
        int blocker = -1;
        for (int i = 0; i < set->n; i++) {
            const double room = set->signs[i] * set->values[i], rate = set->signs[i] * sign * set->way[i];
            if (__builtin_expect(room < step * rate, 0) && rate > 0) step = MAX(room, 0) / rate, blocker = i;
        }
        if (blocker >= 0) {
            column = take_column(set, blocker);
            growth = set->way[blocker] * set->way[blocker] / column;
        }
        if (!(outside + growth > least) || (blocker < 0 && set->n == set->capacity)) return 0;
        add_list(set->values, -sign * step, set->way, set->n);
        value += sign * step;
        if (blocker < 0) {
            append_atom(set, atom, value, sign, square, outside);
            return 1;
        }
        excess = MAX(0, excess - step * outside);
        outside += growth;
        remove_atom(set, blocker, column);
    }
}

#endif
