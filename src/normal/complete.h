/* The gaps of rows under one multivariate normal, in double precision.
 *
 * With d = v - μ, observed cells o, gaps m and the precision's block P_mm = L L',
 *
 *     y = L⁻¹ P_mo d_o,     d_m = L⁻ᵀ (noise - y).
 *
 * The vector lanes hold rows that have as many gaps, wherever those are. So a table whose rows all differ in their
 * gaps wastes no lane, and no row's result depends on another's.
 */
#ifndef PF_NORMAL_COMPLETE_H
#define PF_NORMAL_COMPLETE_H

#include "../simd/doubles.h"
#include "kernels.h"

#define EACH(lane) UNROLL for (int lane = 0; lane < DOUBLE_LANES; lane++)

typedef struct {
    const pf_normal *normal;
    const pf_normal_job *job;
    ptrdiff_t n_rows, n_gaps;
    ptrdiff_t at[DOUBLE_LANES];    /* where each row starts in the tables; lanes past n_rows repeat the first */
    vd scale;
    double *centred;       /* [lane][width]: d, with 0 in the gaps */
    int32_t *gaps;         /* [lane][width] */
    int32_t *factored;     /* the same, of the rows that `factor` was found for */
    ptrdiff_t n_factored;  /* their number of gaps */
    vd *factor;       /* L, by lines, with its diagonal inverted */
    vd weight;        /* of the rows that have shared it */
    vd *y, *sds;      /* [gap] */
} group;

INLINE ptrdiff_t triangle(ptrdiff_t n) { return n * (n + 1) / 2; }

INLINE vd root_of(vd x)
{
    EACH(lane) x[lane] = sqrt(x[lane]);
    return x;
}

/* Two sums, so that each waits on the other's latency. */
INLINE vd dot(const vd *a, const vd *b, ptrdiff_t n)
{
    vd even = {0}, odd = {0};
    for (ptrdiff_t k = 0; k + 1 < n; k += 2) even += a[k] * b[k], odd += a[k + 1] * b[k + 1];
    return even + (n & 1 ? odd + a[n - 1] * b[n - 1] : odd);
}

/* Replaces y by L⁻¹ y, where the entries before `first` count as 0. */
INLINE void solve_lower(const vd *L, ptrdiff_t first, ptrdiff_t n, vd *y)
{
    for (ptrdiff_t i = first; i < n; i++)
        y[i] = (y[i] - dot(L + triangle(i) + first, y + first, i - first)) * L[triangle(i) + i];
}

/* Replaces y by L⁻ᵀ y, from entry `first` on. */
INLINE void solve_upper(const vd *L, ptrdiff_t first, ptrdiff_t n, vd *y)
{
    for (ptrdiff_t i = n - 1; i >= first; i--) {
        const vd *line = L + triangle(i), x = y[i] *= line[i];
        for (ptrdiff_t k = i - 1; k >= first; k--) y[k] -= line[k] * x;
    }
}

/* Sets y to column j of L⁻¹, from entry j on. */
INLINE void inverse_column(const vd *L, ptrdiff_t j, ptrdiff_t n, vd *y)
{
    for (ptrdiff_t i = j; i < n; i++) y[i] = (vd){0} + (double)(i == j);
    solve_lower(L, j, n, y);
}

/* Takes rows from the list for as long as they have as many gaps. */
static void take_rows(group *g, const int64_t *rows, ptrdiff_t n_left)
{
    const ptrdiff_t q = g->normal->n_columns, width = g->normal->width;
    for (g->n_rows = 0; g->n_rows < MIN(n_left, DOUBLE_LANES); g->n_rows++) {
        const ptrdiff_t lane = g->n_rows, at = rows[lane] * q;
        const double *cells = g->job->cells + at, *mean = g->normal->mean;
        const double scale = g->job->scales ? g->job->scales[rows[lane]] : 1;
        double *restrict centred = g->centred + lane * width;
        int32_t *restrict gaps = g->gaps + lane * width;
        ptrdiff_t m = 0;
        for (ptrdiff_t j = 0; j < q; j++) {
            centred[j] = cells[j] - scale * mean[j];
            gaps[m] = (int32_t)j;
            m += cells[j] != cells[j];
        }
        if (lane && m != g->n_gaps) break;
        for (ptrdiff_t i = 0; i < m; i++) centred[gaps[i]] = 0;
        g->n_gaps = m, g->at[lane] = at, g->scale[lane] = scale;
    }
    for (ptrdiff_t lane = g->n_rows; lane < DOUBLE_LANES; lane++) {
        memcpy(g->gaps + lane * width, g->gaps, (size_t)g->n_gaps * sizeof(int32_t));
        g->at[lane] = g->at[0], g->scale[lane] = 0;
    }
}

static int is_factored(const group *g)
{
    int differs = g->n_gaps != g->n_factored;
    for (ptrdiff_t at = 0; at < DOUBLE_LANES * g->normal->width && !differs; at += g->normal->width)
        differs = memcmp(g->gaps + at, g->factored + at, (size_t)g->n_gaps * sizeof(int32_t));
    return !differs;
}

static void factorise(group *g)
{
    const ptrdiff_t m = g->n_factored = g->n_gaps, width = g->normal->width;
    memcpy(g->factored, g->gaps, (size_t)(DOUBLE_LANES * width) * sizeof(int32_t));
    for (ptrdiff_t i = 0; i < m; i++)
        EACH(lane) {
            const int32_t *gaps = g->gaps + lane * width;
            const double *source = g->normal->precision + gaps[i] * width;
            for (ptrdiff_t j = 0; j <= i; j++) g->factor[triangle(i) + j][lane] = source[gaps[j]];
        }
    for (ptrdiff_t j = 0; j < m; j++) {
        vd *pivot = g->factor + triangle(j);
        pivot[j] = 1 / root_of(pivot[j] - dot(pivot, pivot, j));
        for (ptrdiff_t i = j + 1; i < m; i++) {
            vd *line = g->factor + triangle(i);
            line[j] = (line[j] - dot(line, pivot, j)) * pivot[j];
        }
    }
    for (ptrdiff_t j = 0; j < m && g->job->sds; j++) {
        inverse_column(g->factor, j, m, g->y);
        g->sds[j] = root_of(dot(g->y + j, g->y + j, m - j));
    }
    g->weight = (vd){0};
}

/* Adds the conditional covariances once for all the rows that have shared a factor. */
static void add_spread(group *g)
{
    const ptrdiff_t q = g->normal->n_columns, m = g->n_factored;
    for (ptrdiff_t j = 0; j < m && g->job->spread; j++) {
        inverse_column(g->factor, j, m, g->y);
        solve_upper(g->factor, j, m, g->y);
        for (ptrdiff_t i = j; i < m; i++) {
            const vd entry = g->weight * g->y[i];
            EACH(lane) {
                const int32_t *gaps = g->factored + lane * g->normal->width;
                g->job->spread[gaps[i] * q + gaps[j]] += entry[lane];
            }
        }
    }
}

/* Sets y to P_mo d_o. */
static void pull(group *g)
{
    const ptrdiff_t width = g->normal->width;
    for (ptrdiff_t i = 0; i < g->n_gaps; i++) {
        vd sums[DOUBLE_LANES] = {0};
        const double *lines[DOUBLE_LANES];
        EACH(lane) lines[lane] = g->normal->precision + g->gaps[lane * width + i] * width;
        for (ptrdiff_t j = 0; j < width; j += DOUBLE_LANES)
            EACH(lane) sums[lane] += AT(vd, lines[lane] + j) * AT(vd, g->centred + lane * width + j);
        vd totals = {0};
        EACH(lane) EACH(k) totals[lane] += sums[lane][k];
        g->y[i] = totals;
    }
}

static void complete_group(group *g)
{
    const pf_normal_job *job = g->job;
    const ptrdiff_t m = g->n_gaps, width = g->normal->width;
    const double *mean = g->normal->mean;
    const int32_t *gaps = g->gaps;
    vd *y = g->y;
    pull(g);
    solve_lower(g->factor, 0, m, y);
    for (ptrdiff_t i = 0; i < m && job->completion != PF_MEANS; i++) {
        vd given, centre;
        EACH(lane) given[lane] = job->out[g->at[lane] + gaps[lane * width + i]];
        if (job->completion == PF_DRAW) {
            y[i] -= given;
            continue;
        }
        EACH(lane) centre[lane] = mean[gaps[lane * width + i]];
        const vd *line = g->factor + triangle(i), d = given - g->scale * centre; /* noise = y + L' d_m */
        for (ptrdiff_t k = 0; k < i; k++) y[k] += line[k] * d;
        y[i] += d / line[i];
    }
    if (job->completion != PF_WHITEN) solve_upper(g->factor, 0, m, y);
    for (ptrdiff_t lane = 0; lane < g->n_rows; lane++)
        for (ptrdiff_t i = 0; i < m; i++) {
            const ptrdiff_t j = gaps[lane * width + i];
            const double x = y[i][lane];
            job->out[g->at[lane] + j] = job->completion == PF_WHITEN ? x : g->scale[lane] * mean[j] - x;
            if (job->sds) job->sds[g->at[lane] + j] = g->sds[i][lane];
        }
    g->weight += g->scale * g->scale;
}

static void complete(const pf_normal *normal, const pf_normal_job *job)
{
    const ptrdiff_t width = normal->width;
    vd *room = (vd *)job->scratch;
    group g = {
        .normal = normal,
        .job = job,
        .centred = (double *)room,
        .gaps = (int32_t *)(room + width),
        .factored = (int32_t *)(room + 2 * width),
        .y = room + 3 * width,
        .sds = room + 4 * width,
        .factor = room + 5 * width,
    };
    memset(room, 0, (size_t)(2 * width) * sizeof(vd));
    for (ptrdiff_t done = 0; done < job->n_rows; done += g.n_rows) {
        take_rows(&g, job->rows + done, job->n_rows - done);
        if (!is_factored(&g)) {
            add_spread(&g);
            factorise(&g);
        }
        complete_group(&g);
    }
    add_spread(&g);
}

#endif
