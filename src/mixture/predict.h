/* The gaps' moments under an ensemble, and draws from one member. */
#ifndef PF_MIXTURE_PREDICT_H
#define PF_MIXTURE_PREDICT_H

#include "../simd/tasks.h"
#include "condition.h"

typedef struct {
    const pf_mixture *mixtures;
    const pf_mixture_rows *rows;
    const float *noise, *uniforms;
    float *out, *squares;
    ptrdiff_t tile; /* rows in a task */
} predict_job;

static void run_tiles(task_function *run, predict_job job, int n_threads)
{
    job.tile = MIN(PF_MIXTURE_TASK, CEIL_DIV(job.rows->n_rows, n_threads));
    run_tasks(run, &job, CEIL_DIV(job.rows->n_rows, job.tile), n_threads);
}

/* Starts on the first rows of the `n_rows` that follow each other in `cells`. Returns how many. */
INLINE ptrdiff_t start_rows(conditioner *c, const float *cells, ptrdiff_t n_rows)
{
    const float *rows[GROUP];
    EACH(r) rows[r] = cells + MIN(r, n_rows - 1) * c->n_columns;
    start_group(c, rows, MIN(GROUP, n_rows), c->d);
    return MIN(GROUP, n_rows);
}

static void predict_task(const void *context, ptrdiff_t tile, int worker)
{
    const predict_job *job = context;
    const ptrdiff_t p = job->mixtures->n_columns, first = tile * job->tile;
    const ptrdiff_t n = MIN(job->tile, job->rows->n_rows - first);
    const float *cells = job->rows->cells + first * p;
    states *variances = conditioner_of(job->mixtures, 0, job->rows, worker).spare, *sums = variances + p;
    size_t n_gaps = 0;
    for (ptrdiff_t at = 0; at < n * p; at++) n_gaps += cells[at] != cells[at];
    memset(sums, 0, 2 * n_gaps * sizeof(states));

    for (ptrdiff_t member = 0; member < job->mixtures->n_members; member++) {
        conditioner c = conditioner_of(job->mixtures, member, job->rows, worker);
        states *sum = sums; /* two for each gap of the tile, in order */
        for (ptrdiff_t group = 0; group < n; group += GROUP) {
            const ptrdiff_t n_rows = start_rows(&c, cells + group * p, n - group);
            for (int r = 0; r < n_rows; r++) {
                if (r == 0 || c.stride == 1) {
                    if (!has_pattern(&c, cells + (group + r) * p)) {
                        set_pattern(&c, cells + (group + r) * p);
                        inverse_diagonal(variances, c.factor, c.n_gaps, c.y);
                    }
                    condition(&c, r, c.d, NULL);
                }
                const states shares = c.shares[r], *mean = c.mean, *d = c.d + r * p;
                for (ptrdiff_t i = 0, m = c.n_gaps; i < m; i++, sum += 2) {
                    const states x = plus(mean[c.gaps[i]], d[c.gaps[i]]);
                    sum[0] = plus_product(sum[0], shares, x);
                    sum[1] = plus_product(sum[1], shares, plus_product(variances[i], x, x));
                }
            }
        }
    }
    for (ptrdiff_t at = 0; at < n * p; at++)
        if (isnan(cells[at])) {
            job->out[first * p + at] = total(*sums++) / (float)job->mixtures->n_members;
            job->squares[first * p + at] = total(*sums++) / (float)job->mixtures->n_members;
        }
}

static void mixture_predict(const pf_mixture *mixtures, const pf_mixture_rows *rows, float *means, float *squares,
                          int n_threads)
{
    run_tiles(predict_task, (predict_job){mixtures, rows, .out = means, .squares = squares}, n_threads);
}

static void draw_task(const void *context, ptrdiff_t tile, int worker)
{
    const predict_job *job = context;
    const ptrdiff_t p = job->mixtures->n_columns, end = MIN((tile + 1) * job->tile, job->rows->n_rows);
    conditioner c = conditioner_of(job->mixtures, 0, job->rows, worker);
    for (ptrdiff_t group = tile * job->tile; group < end; group += GROUP) {
        const float *cells = job->rows->cells + group * p;
        const ptrdiff_t n_rows = start_rows(&c, cells, end - group);
        for (int r = 0; r < n_rows; r++) {
            if (r == 0 || c.stride == 1) {
                if (!has_pattern(&c, cells + r * p)) set_pattern(&c, cells + r * p);
                condition(&c, r, c.d, job->noise + group * p);
            }
            int k = 0;
            for (float left = job->uniforms[group + r]; k < PF_STATES - 1 && (left -= state_of(c.shares[r], k)) >= 0;)
                k++;
            while (k > 0 && state_of(c.shares[r], k) < 1e-9f) k--; /* rounding may have left some over */
            for (ptrdiff_t i = 0; i < c.n_gaps; i++) {
                const ptrdiff_t j = c.gaps[i];
                job->out[(group + r) * p + j] = state_of(c.mean[j], k) + state_of(c.d[r * p + j], k);
            }
        }
    }
}

static void mixture_draw(const pf_mixture *mixture, const pf_mixture_rows *rows, const float *noise, const float *uniforms,
                       float *draws, int n_threads)
{
    run_tiles(draw_task, (predict_job){mixture, rows, noise, uniforms, draws}, n_threads);
}

#endif
