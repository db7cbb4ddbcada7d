/* EM for pLSA, with no stored posterior.
 *
 * The expected counts of a document are θ_z Σ_t n_t φ_tz / (θ · φ_t), and those of a term are the same with θ and φ
 * exchanged. So one routine serves both, over the matrix by documents and by terms. Each half is a whole EM step
 * for its own parameters, and writes only its own row.
 */
#ifndef PF_TOPICS_EM_H
#define PF_TOPICS_EM_H

#include "../simd/functions.h"
#include "../simd/tasks.h"
#include "layout.h"

#define LEAST_COUNT 1e-12f /* keeps every probability positive, so that none is stuck at zero */
#define LEAST_PROBABILITY 1e-30f
enum {
    STRIP = 4,           /* vectors of a row that are summed at once */
    BATCH_FLOATS = 4096, /* in the rows of a batch of entries */
};

/* Adds neighbouring lanes until n vectors are one, whose lanes hold the sums of consecutive runs of n. */
INLINE vf sum_runs(vf *v, int n)
{
    UNROLL for (int half = n / 2; half; half /= 2)
        UNROLL for (int i = 0; i < half; i++) v[i] = evens(v[2 * i], v[2 * i + 1]) + odds(v[2 * i], v[2 * i + 1]);
    return v[0];
}

/* n / p for the LANES entries from `at`, of which those from `end` on count for nothing. */
INLINE vf count_ratios(const pf_counts *m, ptrdiff_t at, ptrdiff_t end, vf p, vf *likelihood)
{
    const vf n = keep(lane_numbers() < (int32_t)MIN(end - at, LANES), load(m->counts + at));
    p = larger(splat(LEAST_PROBABILITY), p);
    if (likelihood) *likelihood = multiply_add(n, logarithm(p), *likelihood);
    return n / p;
}

/* own · other[index[j]] in lane j. */
INLINE vf dot_rows(const float *own, const float *other, const int32_t *index, ptrdiff_t width)
{
    enum { N = MIN(LANES, 8) };
    vf parts[LANES / N];
    UNROLL for (int part = 0; part < LANES / N; part++, index += N) {
        vf dots[N];
        UNROLL for (int j = 0; j < N; j++) dots[j] = load(own) * load(other + index[j] * width);
        for (ptrdiff_t z = LANES; z < width; z += LANES)
            UNROLL for (int j = 0; j < N; j++)
                dots[j] = multiply_add(load(own + z), load(other + index[j] * width + z), dots[j]);
        parts[part] = sum_runs(dots, N);
    }
    return sum_runs(parts, LANES / N);
}

/* Adds Σ_j ratios[j] other[index[j]] to n vectors of `sums`, and fetches the same part of the rows `ahead`. */
INLINE void add_rows(float *sums, int n, const float *other, const int32_t *index, const float *ratios, ptrdiff_t count,
                     ptrdiff_t width, const int32_t *ahead)
{
    vf even[STRIP], odd[STRIP];
    UNROLL for (int i = 0; i < n; i++) even[i] = load(sums + i * LANES);
    for (ptrdiff_t at = 0; at < count; at += LANES) {
        UNROLL for (int i = 0; i < n; i++) odd[i] = splat(0);
        UNROLL for (int j = 0; j < LANES; j++) {
            const float *row = other + index[at + j] * width;
            vf *chain = j % 2 ? odd : even;
            UNROLL for (int i = 0; i < n; i++) {
                if (width > 16 && i * LANES % 16 == 0) /* such rows mostly come from beyond the core's own cache */
                    __builtin_prefetch(other + ahead[at + j] * width + i * LANES);
                chain[i] = multiply_add(splat(ratios[at + j]), load(row + i * LANES), chain[i]);
            }
        }
        UNROLL for (int i = 0; i < n; i++) even[i] += odd[i];
    }
    UNROLL for (int i = 0; i < n; i++) store(sums + i * LANES, even[i]);
}

/* own[z] becomes own[z] Σ_j n_j other[j][z] / (own · other[j]). `sums` is scratch.
 *
 * A ratio comes at the end of a long chain of instructions. So those of a batch of entries, whose rows stay in the
 * first cache, are all found before any is used. */
INLINE void expect_wide(const pf_counts *m, ptrdiff_t row, const float *other, ptrdiff_t width, float *restrict own,
                        float *restrict sums, vf *likelihood)
{
    const ptrdiff_t batch = MIN(MAX(BATCH_FLOATS / width / LANES, 1) * LANES, PF_OVERRUN);
    float ratios[PF_OVERRUN] ALIGNED;
    for (ptrdiff_t z = 0; z < width; z += LANES) store(sums + z, splat(0));
    for (ptrdiff_t at = m->indptr[row], end = m->indptr[row + 1]; at < end; at += batch) {
        const int32_t *index = m->indices + at;
        const ptrdiff_t count = MIN(end - at, batch);
        for (ptrdiff_t j = 0; j < count; j += LANES)
            store(ratios + j, count_ratios(m, at + j, end, dot_rows(own, other, index + j, width), likelihood));
        ptrdiff_t z = 0;
        UNROLL for (int n = STRIP; n; n /= 2)
            for (; z + n * LANES <= width; z += n * LANES)
                add_rows(sums + z, n, other + z, index, ratios, count, width, index + count);
    }
    for (ptrdiff_t z = 0; z < width; z += LANES) store(own + z, load(own + z) * load(sums + z));
}

/* The same for rows of half a vector, two at a time. The result is in both halves. */
INLINE vf expect_narrow(const pf_counts *m, ptrdiff_t row, const float *other, vf own, vf *likelihood)
{
    enum { HALF = LANES / 2 };
    vf chains[2] = {splat(0), splat(0)};
    for (ptrdiff_t at = m->indptr[row], end = m->indptr[row + 1]; at < end; at += LANES) {
        const int32_t *index = m->indices + at;
        vf rows[HALF], v[HALF];
        UNROLL for (int j = 0; j < HALF; j++) {
            rows[j] = load_halves(other + (ptrdiff_t)index[2 * j] * HALF, other + (ptrdiff_t)index[2 * j + 1] * HALF);
            v[j] = own * rows[j];
        }
        const vf ratios = count_ratios(m, at, end, sum_runs(v, HALF), likelihood);
        UNROLL for (int j = 0; j < HALF; j++)
            chains[j % 2] = multiply_add(spread_pair(ratios, j), rows[j], chains[j % 2]);
    }
    const vf sums = chains[0] + chains[1];
    return own * (sums + swap_halves(sums));
}

/* A row narrower than a vector is held twice over. */
INLINE vf load_row(const float *p, ptrdiff_t width) { return width < LANES ? load_halves(p, p) : load(p); }
INLINE void store_row(float *p, vf x, ptrdiff_t width) { memcpy(p, &x, sizeof(float) * (size_t)MIN(width, LANES)); }

/* counts[z] = the expected count of topic z in a row whose parameters are `own`. */
INLINE void expect(const pf_counts *m, ptrdiff_t row, const float *own, const float *other, const float *scale,
                   ptrdiff_t width, float *counts, vf *likelihood)
{
    for (ptrdiff_t z = 0; z < width; z += LANES)
        store(counts + z, load_row(own + z, width) * load_row(scale + z, width));
    if (width < LANES) store(counts, expect_narrow(m, row, other, load(counts), likelihood));
    else expect_wide(m, row, other, width, counts, counts + width, likelihood);
}

INLINE float sum_lanes(vf x)
{
    UNROLL for (int n = LANES; n > 1; n /= 2) x = evens(x, x) + odds(x, x);
    return x[0];
}

typedef struct {
    const pf_aspects *model;
    const pf_counts *counts;
    ptrdiff_t first_task, n_steps;
    float tolerance;
    double *out;
} em_job;

INLINE void update_documents(const em_job *job, ptrdiff_t task, float *counts, ptrdiff_t width)
{
    const pf_aspects *a = job->model;
    const pf_counts m = *job->counts;
    for (ptrdiff_t d = m.bounds[task]; d < m.bounds[task + 1]; d++) {
        float *mixture = a->mixtures + d * width;
        for (ptrdiff_t step = 0; step < MAX(job->n_steps, 1); step++) {
            vf likelihood = splat(0), total = splat(0), moved = splat(0);
            expect(&m, d, mixture, a->table, a->scale, width, counts, &likelihood);
            job->out[d] = sum_lanes(likelihood);
            if (!job->n_steps) break;
            for (ptrdiff_t z = 0; z < width; z += LANES) {
                const vi used = load_row(a->scale + z, width) > 0;
                store(counts + z, keep(used, load(counts + z) + (a->mixture_prior + LEAST_COUNT)));
                total += load(counts + z);
            }
            const float copies = width < LANES ? 2 : 1, inverse = copies / sum_lanes(total);
            for (ptrdiff_t z = 0; z < width; z += LANES) {
                const vf share = load(counts + z) * inverse;
                moved += absolute(share - load_row(mixture + z, width));
                store_row(mixture + z, share, width);
            }
            if (job->n_steps > 1 && sum_lanes(moved) < copies * job->tolerance) break;
        }
    }
}

INLINE void update_terms(const em_job *job, ptrdiff_t task, float *counts, ptrdiff_t width)
{
    const pf_aspects a = *job->model;
    const pf_counts m = *job->counts;
    const ptrdiff_t first = m.bounds[task], end = m.bounds[task + 1];
    double *totals = job->out + task * width;
    for (ptrdiff_t t = first; t < end; t++) {
        const float *prior = a.term_prior + (a.prior_stride ? t / a.n_bins * a.prior_stride : 0);
        expect(&m, t, a.table + t * width, a.mixtures, a.scale, width, counts, NULL);
        for (ptrdiff_t z = 0; z < width; z += LANES)
            store_row(a.table + t * width + z, load(counts + z) + load_row(prior + z, width) + LEAST_COUNT, width);
    }
    for (ptrdiff_t z = 0; z < width; z += LANES) {
        vf total = splat(0);
        for (float *p = a.table + first * width + z; p < a.table + end * width; p += width) {
            const vf count = load_row(p, width);
            total += count;
            if (a.power != 1) store_row(p, exponential(a.power * logarithm(count)), width);
        }
        for (int i = 0; i < MIN(width, LANES); i++) totals[z + i] = total[i];
    }
}

/* Common widths are compiled as constants, which keeps a row in registers. */
#define FOR_ANY_WIDTH(update)                                                                        \
    static void update##_task(const void *context, ptrdiff_t task, int worker)                       \
    {                                                                                                \
        const em_job *job = context;                                                                 \
        const ptrdiff_t width = job->model->width;                                                   \
        float local[128] ALIGNED;                                                                    \
        task += job->first_task;                                                                     \
        if (width == 8) update(job, task, local, 8);                                                 \
        else if (width == 16) update(job, task, local, 16);                                          \
        else if (width == 32) update(job, task, local, 32);                                          \
        else if (width == 48) update(job, task, local, 48);                                          \
        else if (width == 64) update(job, task, local, 64);                                          \
        else update(job, task, job->model->scratch + worker * 2 * width, MAX(width, 16));            \
    }
FOR_ANY_WIDTH(update_documents)
FOR_ANY_WIDTH(update_terms)

static void em_documents(const pf_aspects *model, const pf_counts *counts, ptrdiff_t first_task, ptrdiff_t n_tasks,
                         ptrdiff_t n_steps, float tolerance, double *likelihoods, int n_threads)
{
    const em_job job = {model, counts, first_task, n_steps, tolerance, likelihoods};
    run_tasks(update_documents_task, &job, n_tasks, n_threads);
}

static void em_terms(const pf_aspects *model, const pf_counts *counts, ptrdiff_t first_task, ptrdiff_t n_tasks,
                     double *totals, int n_threads)
{
    run_tasks(update_terms_task, &(em_job){model, counts, first_task, .out = totals}, n_tasks, n_threads);
}

#endif
