/* The gaps of rows under one multivariate normal, in double precision.
 *
 * With d = v - μ, observed cells o, gaps m and the precision's block P_mm = L L',
 *
 *     y = L⁻¹ P_mo d_o,     d_m = L⁻ᵀ (noise - y).
 *
 * Each vector lane holds a row, wherever its gaps are. A row with fewer gaps than its neighbours is padded with lines
 * of the identity, which add exact zeros to its sums. So no lane is wasted, and no row's result depends on another's.
 */
#ifndef PF_NORMAL_COMPLETE_H
#define PF_NORMAL_COMPLETE_H

#include "kernels.h"
#include "triangles.h"

/* The columns that each lane's row lacks. */
typedef struct {
    ptrdiff_t counts[DOUBLE_LANES], most;
    int32_t *columns; /* [lane][width], padded with 0 up to `most` */
} patterns;

typedef struct {
    const pf_normal *normal;
    const pf_normal_job *job;
    ptrdiff_t n_rows;
    ptrdiff_t at[DOUBLE_LANES]; /* where each row starts in the tables; lanes past n_rows repeat the first */
    vd scale;
    double *centred;  /* [lane][width]: d, with 0 in the gaps */
    patterns gaps;
    patterns factored; /* those that `factor` was found for */
    vd *factor;        /* L, by lines, with its diagonal inverted */
    vd *inverse;       /* L⁻¹, by columns, if the job asks for sds or the spread */
    vd weight;         /* of the rows that have shared it */
    vd *y, *sds;       /* [gap] */
    vd *lines;         /* [gap][HELD]: some lines of the conditional covariance */
} group;

static void take_rows(group *g, const int64_t *rows, ptrdiff_t n_left)
{
    const ptrdiff_t q = g->normal->n_columns, width = g->normal->width;
    g->n_rows = MIN(n_left, DOUBLE_LANES), g->gaps.most = 0;
    for (ptrdiff_t lane = 0; lane < DOUBLE_LANES; lane++) {
        const int64_t row = rows[lane < g->n_rows ? lane : 0];
        const double *cells = g->job->cells + row * q, *mean = g->normal->mean;
        const double scale = g->job->scales ? g->job->scales[row] : 1;
        double *restrict centred = g->centred + lane * width;
        int32_t *restrict gaps = g->gaps.columns + lane * width;
        ptrdiff_t m = 0;
        for (ptrdiff_t j = 0; j < q; j++) {
            centred[j] = cells[j] - scale * mean[j];
            gaps[m] = (int32_t)j;
            m += cells[j] != cells[j];
        }
        for (ptrdiff_t i = 0; i < m; i++) centred[gaps[i]] = 0;
        g->gaps.counts[lane] = m, g->gaps.most = MAX(g->gaps.most, m);
        g->at[lane] = row * q, g->scale[lane] = lane < g->n_rows ? scale : 0;
    }
    EACH(lane) for (ptrdiff_t i = g->gaps.counts[lane]; i < g->gaps.most; i++) g->gaps.columns[lane * width + i] = 0;
}

static int is_factored(const group *g)
{
    int differs = memcmp(g->gaps.counts, g->factored.counts, sizeof g->gaps.counts);
    for (ptrdiff_t at = 0; at < DOUBLE_LANES * g->normal->width && !differs; at += g->normal->width)
        differs = memcmp(g->gaps.columns + at, g->factored.columns + at, (size_t)g->gaps.most * sizeof(int32_t));
    return !differs;
}

static void factorise(group *g)
{
    const ptrdiff_t m = g->factored.most = g->gaps.most, width = g->normal->width;
    const int32_t *gaps = g->gaps.columns;
    memcpy(g->factored.counts, g->gaps.counts, sizeof g->gaps.counts);
    memcpy(g->factored.columns, gaps, (size_t)(DOUBLE_LANES * width) * sizeof(int32_t));
    for (ptrdiff_t i = 0; i < m; i++) {
        vd *line = g->factor + triangle(i);
        const double *sources[DOUBLE_LANES];
        EACH(lane) sources[lane] = g->normal->precision + gaps[lane * width + i] * width;
        for (ptrdiff_t j = 0; j <= i; j++) {
            vd entry = {0};
            EACH(lane) entry[lane] = sources[lane][gaps[lane * width + j]];
            line[j] = entry;
        }
    }
    for (int lane = 0; lane < DOUBLE_LANES; lane++)
        for (ptrdiff_t i = g->gaps.counts[lane]; i < m; i++)
            for (ptrdiff_t j = 0; j <= i; j++) g->factor[triangle(i) + j][lane] = i == j;
    cholesky(g->factor, m);
    if (g->job->sds || g->job->spread) invert(g->inverse, g->factor, m);
    for (ptrdiff_t j = 0; j < m && g->job->sds; j++) {
        const vd *column = column_of(g->inverse, j, m) + j;
        g->sds[j] = root_of(dot(column, column, m - j));
    }
    g->weight = (vd){0};
}

/* Adds the conditional covariances, L⁻ᵀ L⁻¹, once for all the rows that have shared a factor. */
static void add_spread(group *g)
{
    const ptrdiff_t q = g->normal->n_columns, m = g->factored.most, width = g->normal->width;
    vd *held[HELD], *passing[PASSING], sums[PASSING][HELD], *lines = g->lines;
    for (ptrdiff_t i = 0; i < m && g->job->spread; i += HELD) {
        const ptrdiff_t stop = MIN(i + HELD, m);
        EACH_HELD(h) held[h] = column_of(g->inverse, MIN(i + h, m - 1), m);
        for (ptrdiff_t j = 0; j < stop; j += PASSING) {
            EACH_PASSING(p) passing[p] = column_of(g->inverse, MIN(j + p, stop - 1), m);
            dots(sums, passing, held, i, m);
            EACH_PASSING(p) EACH_HELD(h) lines[(j + p) * HELD + h] = g->weight * sums[p][h];
        }
        for (ptrdiff_t k = i; k < stop; k++)
            for (int lane = 0; lane < DOUBLE_LANES; lane++) {
                if (k >= g->factored.counts[lane]) continue;
                const int32_t *gaps = g->factored.columns + lane * width;
                const double *entries = (const double *)(lines + k - i) + lane;
                double *line = g->job->spread + gaps[k] * q;
                for (ptrdiff_t j = 0; j <= k; j++) line[gaps[j]] += entries[j * HELD * DOUBLE_LANES];
            }
    }
}

/* Sets y to P_mo d_o. */
static void pull(group *g)
{
    const ptrdiff_t width = g->normal->width;
    for (ptrdiff_t i = 0; i < g->gaps.most; i++) {
        vd sums[DOUBLE_LANES] = {0};
        const double *lines[DOUBLE_LANES];
        EACH(lane) lines[lane] = g->normal->precision + g->gaps.columns[lane * width + i] * width;
        for (ptrdiff_t j = 0; j < width; j += DOUBLE_LANES)
            EACH(lane) sums[lane] =
                multiply_add_doubles(AT(vd, lines[lane] + j), AT(vd, g->centred + lane * width + j), sums[lane]);
        vd totals = {0};
        EACH(lane) EACH(k) totals[lane] += sums[lane][k];
        g->y[i] = totals;
    }
    EACH(lane) for (ptrdiff_t i = g->gaps.counts[lane]; i < g->gaps.most; i++) g->y[i][lane] = 0;
}

static void complete_group(group *g)
{
    const pf_normal_job *job = g->job;
    const ptrdiff_t m = g->gaps.most, width = g->normal->width;
    const double *mean = g->normal->mean;
    const int32_t *gaps = g->gaps.columns;
    vd *y = g->y;
    pull(g);
    solve_lower(g->factor, m, y);
    for (ptrdiff_t i = 0; i < m && job->completion != PF_MEANS; i++) {
        vd given, centre;
        EACH(lane) given[lane] = i < g->gaps.counts[lane] ? job->out[g->at[lane] + gaps[lane * width + i]] : 0;
        if (job->completion == PF_DRAW) {
            y[i] -= given;
            continue;
        }
        EACH(lane) centre[lane] = mean[gaps[lane * width + i]];
        const vd *line = g->factor + triangle(i), d = given - g->scale * centre; /* noise = y + L' d_m */
        for (ptrdiff_t k = 0; k < i; k++) y[k] += line[k] * d;
        y[i] += d / line[i];
    }
    if (job->completion != PF_WHITEN) solve_upper(g->factor, m, y);
    for (ptrdiff_t lane = 0; lane < g->n_rows; lane++)
        for (ptrdiff_t i = 0; i < g->gaps.counts[lane]; i++) {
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
        .gaps.columns = (int32_t *)(room + width),
        .factored.columns = (int32_t *)(room + 2 * width),
        .y = room + 3 * width,
        .sds = room + 4 * width,
        .lines = room + 5 * width,
        .factor = room + 10 * width,
        .inverse = room + 10 * width + triangle(width),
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
