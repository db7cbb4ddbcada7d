/* Linear algebra on lower triangles packed by lines, with one matrix in each vector lane.
 *
 * The routines of cubic cost find a tile of dot products at a time. HELD lines stay in the nearest cache while all
 * others pass by, PASSING at once, so that a triangle may be far larger than that cache.
 */
#ifndef PF_NORMAL_TRIANGLES_H
#define PF_NORMAL_TRIANGLES_H

#include "../simd/doubles.h"

#define EACH(lane) UNROLL for (int lane = 0; lane < DOUBLE_LANES; lane++)
#define EACH_HELD(h) UNROLL for (int h = 0; h < HELD; h++)
#define EACH_PASSING(p) UNROLL for (int p = 0; p < PASSING; p++)

enum { HELD = 4, PASSING = 3 }; /* their sums and operands fill 16 registers */

INLINE ptrdiff_t triangle(ptrdiff_t n) { return n * (n + 1) / 2; }

INLINE vd root_of(vd x)
{
    EACH(lane) x[lane] = sqrt(x[lane]);
    return x;
}

/* Two sums, so that each waits on the other's latency. Zeros at the end do not change the rounding. */
INLINE vd dot(const vd *a, const vd *b, ptrdiff_t n)
{
    vd even = {0}, odd = {0};
    for (ptrdiff_t k = 0; k + 1 < n; k += 2) even += a[k] * b[k], odd += a[k + 1] * b[k + 1];
    return odd + (n & 1 ? even + a[n - 1] * b[n - 1] : even);
}

/* Replaces y by L⁻¹ y. */
INLINE void solve_lower(const vd *L, ptrdiff_t n, vd *y)
{
    for (ptrdiff_t i = 0; i < n; i++) y[i] = (y[i] - dot(L + triangle(i), y, i)) * L[triangle(i) + i];
}

/* Replaces y by L⁻ᵀ y. */
INLINE void solve_upper(const vd *L, ptrdiff_t n, vd *y)
{
    for (ptrdiff_t i = n - 1; i >= 0; i--) {
        const vd *line = L + triangle(i), x = y[i] *= line[i];
        for (ptrdiff_t k = i - 1; k >= 0; k--) y[k] -= line[k] * x;
    }
}

/* Sets sums[p][h] to the dot product of passing[p] and held[h] over the entries from `first` to `stop`. */
INLINE void dots(vd sums[PASSING][HELD], vd *const *passing, vd *const *held, ptrdiff_t first, ptrdiff_t stop)
{
    EACH_PASSING(p) EACH_HELD(h) sums[p][h] = (vd){0};
    for (ptrdiff_t k = first; k < stop; k++)
        EACH_HELD(h) {
            const vd entry = held[h][k];
            EACH_PASSING(p) sums[p][h] = multiply_add_doubles(passing[p][k], entry, sums[p][h]);
        }
}

/* Replaces a triangle by its Cholesky factor, with the diagonal inverted. */
static void cholesky(vd *L, ptrdiff_t n)
{
    vd *pivots[HELD], *lines[PASSING], sums[PASSING][HELD];
    for (ptrdiff_t j = 0; j < n; j += HELD) {
        EACH_HELD(h) pivots[h] = L + triangle(MIN(j + h, n - 1));
        for (ptrdiff_t i = j; i < n; i += PASSING) {
            EACH_PASSING(p) lines[p] = L + triangle(MIN(i + p, n - 1));
            dots(sums, lines, pivots, 0, j);
            EACH_HELD(h) EACH_PASSING(p) if (j + h <= i + p && i + p < n) {
                vd rest = lines[p][j + h] - sums[p][h];
                EACH_HELD(k) if (k < h) rest = multiply_add_doubles(-lines[p][j + k], pivots[h][j + k], rest);
                lines[p][j + h] = j + h == i + p ? 1 / root_of(rest) : rest * pivots[h][j + h];
            }
        }
    }
}

/* Column j of an inverse factor of side n, to be indexed by line. HELD - 1 zeros come before its diagonal entry. */
INLINE vd *column_of(vd *inverse, ptrdiff_t j, ptrdiff_t n)
{
    return inverse + j * (n + HELD - 1) - triangle(j) + HELD - 1;
}

/* Writes L⁻¹ by columns, in triangle(n) + n (HELD - 1) vectors. */
static void invert(vd *inverse, vd *L, ptrdiff_t n)
{
    vd *columns[HELD], *lines[PASSING], sums[PASSING][HELD];
    for (ptrdiff_t j = 0; j < n; j += HELD) {
        EACH_HELD(h) {
            const ptrdiff_t own = MIN(j + h, n - 1);
            columns[h] = column_of(inverse, own, n);
            for (int k = 1; k < HELD; k++) columns[h][own - k] = (vd){0};
        }
        for (ptrdiff_t i = j; i < n; i += PASSING) {
            EACH_PASSING(p) lines[p] = L + triangle(MIN(i + p, n - 1));
            dots(sums, lines, columns, j, i);
            EACH_PASSING(p) EACH_HELD(h) if (j + h <= i + p && i + p < n) {
                vd rest = (double)(j + h == i + p) - sums[p][h];
                EACH_PASSING(k) if (k < p) rest = multiply_add_doubles(-lines[p][i + k], columns[h][i + k], rest);
                columns[h][i + p] = rest * lines[p][i + p];
            }
        }
    }
}

#endif
