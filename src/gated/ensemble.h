/* Training, prediction and draws for an ensemble of gated machines. */
#ifndef PF_GATED_ENSEMBLE_H
#define PF_GATED_ENSEMBLE_H

#include "../simd/tasks.h"
#include "condition.h"

typedef struct {
    const pf_gated *machines;
    const pf_gated_rows *rows;
    const pf_gated_prior *prior;
    const int64_t *samples;
    ptrdiff_t sample_size;
} learn_job;

/* Adds the gaps' conditional covariance to the scatter, once for all the rows of a pattern. */
static void add_spread(conditioner *c, states *scatter, states weight)
{
    invert_factor(c->inverse, c->factor, c->n_gaps);
    for (ptrdiff_t i = 0; i < c->n_gaps; i++)
        for (ptrdiff_t j = 0; j <= i; j++) {
            states *entry = scatter + pf_triangle(c->gaps[i]) + c->gaps[j];
            *entry = plus_product(*entry, weight, inverse_entry(c->inverse, c->n_gaps, i, j));
        }
}

/* One EM step of one member. Sums are taken about the states' old means, so that float32 holds them. */
static void learn_task(const void *context, ptrdiff_t member, int worker)
{
    const learn_job *job = context;
    const pf_gated_prior *prior = job->prior;
    const ptrdiff_t p = job->machines->n_columns;
    conditioner c = conditioner_of(job->machines, member, job->rows, worker);
    states *restrict sums = c.spare, *restrict scatter = sums + p, count = all(0), in_pattern = all(0);
    memset(sums, 0, (size_t)(p + pf_triangle(p)) * sizeof(states));

    for (ptrdiff_t r = 0; r < job->sample_size; r++) {
        const float *row = job->rows->cells + job->samples[member * job->sample_size + r] * p;
        if (!has_pattern(&c, row)) {
            add_spread(&c, scatter, in_pattern);
            set_pattern(&c, row);
            in_pattern = all(0);
        }
        condition(&c, row, NULL);
        count = plus(count, c.shares);
        in_pattern = plus(in_pattern, c.shares);
        const states *restrict d = c.d;
        for (ptrdiff_t i = 0; i < p; i++) {
            const states weighted = times(c.shares, d[i]);
            states *restrict line = scatter + pf_triangle(i);
            sums[i] = plus(sums[i], weighted);
            for (ptrdiff_t j = 0; j <= i; j++) line[j] = plus_product(line[j], weighted, d[j]);
        }
    }
    add_spread(&c, scatter, in_pattern);

    states *mean = (states *)c.mean, *precision = (states *)c.precision, *shift = c.d;
    const states rows = plus(count, all(prior->covariance_rows));
    for (ptrdiff_t i = 0; i < p; i++) {
        const states pull = times(all(prior->mean_rows), minus(all(prior->mean[i]), mean[i]));
        shift[i] = over(plus(sums[i], pull), plus(count, all(prior->mean_rows)));
        mean[i] = plus(mean[i], shift[i]);
        for (ptrdiff_t j = 0, at = pf_triangle(i); j <= i; j++, at++) {
            /* Σ w (d - shift)(d - shift)' */
            const states residual = minus(sums[j], times(count, shift[j]));
            const states centred = minus(scatter[at], plus_product(times(sums[i], shift[j]), shift[i], residual));
            const float target = prior->covariance[at] + prior->pooled_share * total(centred) / (float)job->sample_size;
            c.factor[at] = over(plus(centred, all(prior->covariance_rows * target)), rows);
        }
    }
    const states share = times(plus(count, all(0.1f)), all(1 / ((float)job->sample_size + 0.1f * PF_STATES)));
    ((states *)job->machines->biases)[member] = plus(log_of(share), factorise(c.factor, p));
    invert_factor(c.inverse, c.factor, p);
    for (ptrdiff_t i = 0; i < p; i++)
        for (ptrdiff_t j = 0; j <= i; j++) precision[pf_triangle(i) + j] = inverse_entry(c.inverse, p, i, j);
}

static void gated_learn(const pf_gated *machines, const pf_gated_rows *rows, const pf_gated_prior *prior,
                        const int64_t *samples, ptrdiff_t sample_size, int n_threads)
{
    run_tasks(learn_task, &(learn_job){machines, rows, prior, samples, sample_size}, machines->n_members, n_threads);
}

typedef struct {
    const pf_gated *machines;
    const pf_gated_rows *rows;
    const float *noise, *uniforms;
    float *out, *squares;
    ptrdiff_t tile; /* rows in a task */
} predict_job;

static void run_tiles(task_function *run, predict_job job, int n_threads)
{
    job.tile = MIN(PF_GATED_TILE, CEIL_DIV(job.rows->n_rows, n_threads));
    run_tasks(run, &job, CEIL_DIV(job.rows->n_rows, job.tile), n_threads);
}

static void predict_task(const void *context, ptrdiff_t tile, int worker)
{
    const predict_job *job = context;
    const ptrdiff_t p = job->machines->n_columns, first = tile * job->tile;
    const ptrdiff_t n = MIN(job->tile, job->rows->n_rows - first);
    const float *cells = job->rows->cells + first * p;
    states *variances = conditioner_of(job->machines, 0, job->rows, worker).spare, *sums = variances + p;
    memset(sums, 0, (size_t)(2 * n * p) * sizeof(states));

    for (ptrdiff_t member = 0; member < job->machines->n_members; member++) {
        conditioner c = conditioner_of(job->machines, member, job->rows, worker);
        states *sum = sums; /* two for each gap of the tile, in order */
        for (const float *row = cells; row < cells + n * p; row += p) {
            if (!has_pattern(&c, row)) {
                set_pattern(&c, row);
                invert_factor(c.inverse, c.factor, c.n_gaps);
                for (ptrdiff_t i = 0; i < c.n_gaps; i++) variances[i] = inverse_entry(c.inverse, c.n_gaps, i, i);
            }
            condition(&c, row, NULL);
            for (ptrdiff_t i = 0; i < c.n_gaps; i++, sum += 2) {
                const states x = plus(c.mean[c.gaps[i]], c.d[c.gaps[i]]);
                sum[0] = plus_product(sum[0], c.shares, x);
                sum[1] = plus_product(sum[1], c.shares, plus_product(variances[i], x, x));
            }
        }
    }
    for (ptrdiff_t at = 0; at < n * p; at++)
        if (isnan(cells[at])) {
            job->out[first * p + at] = total(*sums++) / (float)job->machines->n_members;
            job->squares[first * p + at] = total(*sums++) / (float)job->machines->n_members;
        }
}

static void gated_predict(const pf_gated *machines, const pf_gated_rows *rows, float *means, float *squares,
                          int n_threads)
{
    run_tiles(predict_task, (predict_job){machines, rows, .out = means, .squares = squares}, n_threads);
}

static void draw_task(const void *context, ptrdiff_t tile, int worker)
{
    const predict_job *job = context;
    const ptrdiff_t p = job->machines->n_columns;
    conditioner c = conditioner_of(job->machines, 0, job->rows, worker);
    for (ptrdiff_t r = tile * job->tile; r < MIN((tile + 1) * job->tile, job->rows->n_rows); r++) {
        const float *row = job->rows->cells + r * p;
        if (!has_pattern(&c, row)) set_pattern(&c, row);
        condition(&c, row, job->noise + r * p);
        int k = 0;
        for (float left = job->uniforms[r]; k < PF_STATES - 1 && (left -= state_of(c.shares, k)) >= 0;) k++;
        while (k > 0 && state_of(c.shares, k) < 1e-9f) k--; /* rounding may have left some over */
        for (ptrdiff_t i = 0; i < c.n_gaps; i++)
            job->out[r * p + c.gaps[i]] = state_of(plus(c.mean[c.gaps[i]], c.d[c.gaps[i]]), k);
    }
}

static void gated_draw(const pf_gated *machine, const pf_gated_rows *rows, const float *noise, const float *uniforms,
                       float *draws, int n_threads)
{
    run_tiles(draw_task, (predict_job){machine, rows, noise, uniforms, draws}, n_threads);
}

#endif
