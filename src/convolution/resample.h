/* Shifted, scaled, mirrored and toned copies of pictures, by cubic (Catmull-Rom) interpolation. */
#ifndef PF_CONVOLUTION_RESAMPLE_H
#define PF_CONVOLUTION_RESAMPLE_H

#include "layout.h"
#include "../simd/tasks.h"

typedef struct {
    const pf_stack *to, *from;
    const int64_t *chosen;
    const pf_view *views;
    float *scratch;
} resampling;

INLINE ptrdiff_t mirrored(ptrdiff_t i, ptrdiff_t n)
{
    if (i >= 0 && i < n) return i;
    i = (i < 0 ? -1 - i : i) % (2 * n);
    return i < n ? i : 2 * n - 1 - i;
}

/* Sets the weights of four neighbours, and returns the position of the first. */
INLINE ptrdiff_t cubic_weights(float *weights, double position)
{
    const double whole = floor(position);
    const float t = (float)(position - whole), s = 1 - t;
    weights[0] = -0.5f * t * s * s;
    weights[1] = 1 + t * t * (1.5f * t - 2.5f);
    weights[2] = 1 + s * s * (1.5f * s - 2.5f);
    weights[3] = -0.5f * s * t * t;
    return (ptrdiff_t)whole - 1;
}

/* Four rows are made at a time. They lie interleaved, so that the pass along them needs no gathers. */
static void resample_task(const void *shared, ptrdiff_t task, int worker)
{
    typedef float __attribute__((vector_size(16))) four;
    typedef int32_t __attribute__((may_alias)) index;
    const resampling *job = shared;
    const pf_view view = job->views[task];
    const ptrdiff_t height = job->from->height, width = job->from->width, n = job->to->width;
    const float *from = job->from->pixels + job->chosen[task] * height * width;
    float *weights = job->scratch + worker * pf_resample_scratch(width, n), *lines = weights + 8 * n;
    index *columns = (index *)(weights + 4 * n);
    ptrdiff_t left = width, right = 0;
    for (ptrdiff_t x = 0; x < n; x++) {
        const ptrdiff_t first = cubic_weights(weights + 4 * x, view.left + (double)x * view.across);
        for (int k = 0; k < 4; k++) {
            const ptrdiff_t column = mirrored(first + k, width);
            columns[4 * x + k] = (int32_t)column;
            left = MIN(left, column), right = MAX(right, column + 1);
        }
    }
    for (ptrdiff_t y = 0; y < job->to->height; y += 4) {
        float w[4][4];
        const float *rows[4][4];
        for (int r = 0; r < 4; r++) {
            const ptrdiff_t first = cubic_weights(w[r], view.top + (double)(y + r) * view.down);
            for (int k = 0; k < 4; k++) rows[r][k] = from + mirrored(first + k, height) * width;
            const float *later = from + mirrored(first + (view.down < 0 ? -8 : 11), height) * width;
            for (ptrdiff_t x = left; x < right + 15; x += 16) __builtin_prefetch(later + MIN(x, right - 1));
        }
#define BLEND(r, READ) (w[r][0] * READ(r, 0) + w[r][1] * READ(r, 1) + w[r][2] * READ(r, 2) + w[r][3] * READ(r, 3))
#define VECTOR(r, k) load(rows[r][k] + x)
#define SCALAR(r, k) rows[r][k][x]
        ptrdiff_t x = left;
        for (; x + LANES <= right; x += LANES) {
            const vf a = BLEND(0, VECTOR), b = BLEND(1, VECTOR), c = BLEND(2, VECTOR), d = BLEND(3, VECTOR);
            const vf even[2] = {zip_lower(a, c), zip_upper(a, c)}, odd[2] = {zip_lower(b, d), zip_upper(b, d)};
            UNROLL for (int half = 0; half < 2; half++) {
                store(lines + 4 * x + 2 * half * LANES, zip_lower(even[half], odd[half]));
                store(lines + 4 * x + (2 * half + 1) * LANES, zip_upper(even[half], odd[half]));
            }
        }
        for (; x < right; x++) UNROLL for (int r = 0; r < 4; r++) lines[4 * x + r] = BLEND(r, SCALAR);
#undef BLEND
#undef VECTOR
#undef SCALAR
        float *to = job->to->pixels + (task * job->to->height + y) * n;
        const ptrdiff_t last = MIN(3, job->to->height - 1 - y);
        for (x = 0; x < n; x++) {
            four sum = {0};
            UNROLL for (int k = 0; k < 4; k++)
                sum += weights[4 * x + k] * AT(four, lines + 4 * (ptrdiff_t)columns[4 * x + k]);
            UNROLL for (int r = 3; r >= 0; r--) to[MIN(r, last) * n + x] = sum[r];
        }
        for (x = 0; x < (last + 1) * n; x++) {
            const float low = to[x] > 0 ? to[x] : 0, v = low < 1 ? low : 1;
            to[x] = view.tone[0] + v * (view.tone[1] + v * view.tone[2]);
        }
    }
}

static void resample(const pf_stack *to, const pf_stack *from, const int64_t *chosen, const pf_view *views,
                     float *scratch, int n_threads)
{
    run_tasks(resample_task, &(resampling){to, from, chosen, views, scratch}, to->n, n_threads);
}

#endif
