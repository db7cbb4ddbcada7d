/* Item features, standardised and projected onto a basis. Unlike BLAS, this rounds a row alike in any batch. */
#ifndef PF_PROJECTION_PROJECT_H
#define PF_PROJECTION_PROJECT_H

#include "../simd/vector.h"
#include "kernels.h"

enum { ROWS = REGISTERS * 3 / 8, BAND = 48 /* rows */, DEPTH = 128 /* features */ };

static void standardise(const pf_projection *map, const pf_projected *job, ptrdiff_t row, ptrdiff_t first,
                        ptrdiff_t n, const float *direction, float *restrict z)
{
    const double *mean = map->mean + first, *gain = map->gain + first;
    const ptrdiff_t at = row * map->n_features + first;
    if (job->is_double)
        for (ptrdiff_t k = 0; k < n; k++) z[k] = (float)((((const double *)job->features)[at + k] - mean[k]) * gain[k]);
    else
        for (ptrdiff_t k = 0; k < n; k++) z[k] = (float)((((const float *)job->features)[at + k] - mean[k]) * gain[k]);
    for (ptrdiff_t k = n; k < DEPTH; k++) z[k] = 0;

    vf length = {0}, hash = {0};
    for (int k = 0; k < DEPTH; k += LANES) {
        vf x = load(z + k);
        x = larger(splat(-1e6f), smaller(splat(1e6f), keep(x == x, x))); /* a wild value's square stays finite */
        store(z + k, x);
        length = multiply_add(x, x, length);
        hash = multiply_add(x, load(direction + k), hash);
    }
    UNROLL for (int round = 0; round < __builtin_ctz(LANES); round++) {
        length = zip_lower(length, length) + zip_upper(length, length);
        hash = zip_lower(hash, hash) + zip_upper(hash, hash);
    }
    job->lengths[row] += length[0];
    job->hashes[row] += hash[0];
}

INLINE void multiply_tile(float *points, const float *z, const float *basis, ptrdiff_t width, ptrdiff_t n,
                          const int n_rows)
{
    vf sums[ROWS][2];
    UNROLL for (int r = 0; r < n_rows; r++) sums[r][0] = sums[r][1] = splat(0);
    for (ptrdiff_t k = 0; k < n; k++) {
        __builtin_prefetch(basis + k * width + 4 * LANES, 0, 2); /* the processor does not foresee so long a stride */
        const vf left = load(basis + k * width), right = load(basis + k * width + LANES);
        UNROLL for (int r = 0; r < n_rows; r++) {
            sums[r][0] = multiply_add(splat(z[r * DEPTH + k]), left, sums[r][0]);
            sums[r][1] = multiply_add(splat(z[r * DEPTH + k]), right, sums[r][1]);
        }
    }
    UNROLL for (int r = 0; r < n_rows; r++)
        UNROLL for (int v = 0; v < 2; v++)
            store(points + r * width + v * LANES, load(points + r * width + v * LANES) + sums[r][v]);
}

static void project(const pf_projection *map, const pf_projected *job)
{
    const ptrdiff_t width = map->width;
    float z[BAND * DEPTH] ALIGNED;
    for (ptrdiff_t first = 0; first < map->n_features; first += DEPTH) {
        const ptrdiff_t n = MIN(DEPTH, map->n_features - first);
        float direction[DEPTH] = {0};
        memcpy(direction, map->direction + first, (size_t)n * sizeof(float));
        for (ptrdiff_t band = 0; band < job->n_rows; band += BAND) {
            const ptrdiff_t n_rows = MIN(BAND, job->n_rows - band);
            for (ptrdiff_t r = 0; r < n_rows; r++) standardise(map, job, band + r, first, n, direction, z + r * DEPTH);
            for (ptrdiff_t j = 0; j < width; j += 2 * LANES) {
                const float *basis = map->basis + first * width + j;
                float *points = job->points + band * width + j;
                ptrdiff_t r = 0;
                for (; r + ROWS <= n_rows; r += ROWS)
                    multiply_tile(points + r * width, z + r * DEPTH, basis, width, n, ROWS);
                for (; r < n_rows; r++) multiply_tile(points + r * width, z + r * DEPTH, basis, width, n, 1);
            }
        }
    }
}

#endif
