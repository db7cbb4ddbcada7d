/* EM for pLSA, with no stored posterior.
 *
 * The expected counts of a document are θ_z Σ_t n_t φ_tz / (θ · φ_t), and those of a term are the same with θ and φ
 * exchanged. So one routine serves both, over the matrix by documents and by terms. Each half is a whole EM step
 * for its own parameters, and writes only its own row.
 *
 * Most rows are short, and a loop over each would end in a mispredicted branch. So the entries come in bundles of one
 * length, each of which knows its row, and a loop runs over the bundles of many rows.
 */
#ifndef PF_TOPICS_EM_H
#define PF_TOPICS_EM_H

#include "../simd/functions.h"
#include "../simd/lanes.h"
#include "../simd/tasks.h"
#include "layout.h"

#define LEAST_COUNT 1e-12f /* keeps every probability positive, so that none is stuck at zero */
#define LEAST_PROBABILITY 1e-30f
enum {
    BATCH_FLOATS = 2048, /* in the rows of a batch of entries, which stay in the first cache */
    LONGEST_BATCH = BATCH_FLOATS / PF_TOPIC_GROUP,
    AHEAD = PF_OVERRUN / 2,  /* entries between a request for a row and its use */
    LINE = 16,               /* floats in a cache line */
    CACHED_FLOATS = 1 << 21, /* that any last cache holds */
};

INLINE float sum_lanes(vf x)
{
    UNROLL for (int n = LANES; n > 1; n /= 2) x = evens(x, x) + odds(x, x);
    return x[0];
}

/* A row narrower than a vector is held twice over. */
INLINE vf load_row(const float *p, ptrdiff_t width) { return width < LANES ? load_halves(p, p) : load(p); }
INLINE void store_row(float *p, vf x, ptrdiff_t width) { memcpy(p, &x, sizeof(float) * (size_t)MIN(width, LANES)); }

/* The rows of a bundle's entries. */
typedef struct {
    const float *rows[PF_BUNDLE];
} bundle;

INLINE bundle bundle_at(const float *other, const int32_t *index, ptrdiff_t width)
{
    bundle b;
    UNROLL for (int j = 0; j < PF_BUNDLE; j++) b.rows[j] = other + index[j] * width;
    return b;
}

/* The j-th vector of a bundle from topic z on: that of entry j, or of two entries if the rows are narrow. */
INLINE int vectors_in_bundle(ptrdiff_t width) { return width < LANES ? PF_BUNDLE / 2 : PF_BUNDLE; }
INLINE vf bundle_vector(const bundle *b, int j, ptrdiff_t z, ptrdiff_t width)
{
    return width < LANES ? load_halves(b->rows[2 * j], b->rows[2 * j + 1]) : load(b->rows[j] + z);
}

/* dots[j] = (own × scale) · other[index[j]], for a bundle. It may write a whole vector. */
INLINE void dot_bundle(float *restrict dots, const float *own, const float *scale, const bundle b, ptrdiff_t width)
{
    const int n = vectors_in_bundle(width), at_once = MIN(n, LANES);
    vf sums[PF_BUNDLE], weights = load_row(own, width) * load_row(scale, width);
    UNROLL for (int j = 0; j < n; j++) sums[j] = weights * bundle_vector(&b, j, 0, width);
    for (ptrdiff_t z = LANES; z < width; z += LANES) {
        weights = load(own + z) * load(scale + z);
        UNROLL for (int j = 0; j < n; j++)
            sums[j] = multiply_add(weights, bundle_vector(&b, j, z, width), sums[j]);
    }
    UNROLL for (int j = 0; j < n; j += at_once) {
        const vf runs = sum_runs(sums + j, at_once);
        store(dots + j, (int)LANES > PF_BUNDLE ? evens(runs, runs) + odds(runs, runs) : runs);
    }
}

/* sums += Σ_j ratios[j] other[index[j]], for a bundle. */
INLINE void add_bundle(float *restrict sums, const float *ratios, const bundle b, ptrdiff_t width)
{
    const int n = vectors_in_bundle(width);
    vf weights[PF_BUNDLE];
    UNROLL for (int j = 0; j < n; j++) weights[j] = width < LANES ? spread_pair(load(ratios), j) : splat(ratios[j]);
    for (ptrdiff_t z = 0; z < width; z += LANES) {
        vf chains[2];
        UNROLL for (int j = 0; j < n; j++) {
            const vf row = bundle_vector(&b, j, z, width);
            chains[j % 2] = j < 2 ? weights[j] * row : multiply_add(weights[j], row, chains[j % 2]);
        }
        vf sum = chains[0] + chains[1];
        if (width < LANES) sum += swap_halves(sum);
        store_row(sums + z, load_row(sums + z, width) + sum, width);
    }
}

/* Wide rows mostly come from beyond the core's own cache. */
INLINE int is_wide(ptrdiff_t width) { return width > 2 * LINE; }

/* Asks for half a bundle's rows. Short vectors keep a core busy loading, so then it is only for each row's start. */
INLINE void fetch_rows(const float *other, const int32_t *index, ptrdiff_t width)
{
    for (ptrdiff_t z = 0; is_wide(width) && z < ((int)LANES < LINE ? 1 : width); z += LINE)
        UNROLL for (int j = 0; j < PF_BUNDLE / 2; j++) __builtin_prefetch(other + index[j] * width + z);
}

/* Rows first <= row < end of a matrix, whose parameters are own[row], and those of its columns. */
typedef struct {
    pf_counts counts;
    ptrdiff_t first, end;
    const float *own, *other, *scale;
    float *sums;
    int is_scored;
    int claims_rows; /* whether to get its rows ready for writing, which pays where they are many and short */
} row_run;

/* A ratio comes at the end of a long chain of instructions. So those of a batch are all found before any is used. */
INLINE double sum_ratios_as(const row_run run, const ptrdiff_t width)
{
    const pf_counts m = run.counts;
    const ptrdiff_t batch = MAX(BATCH_FLOATS / width / 16, 1) * 16, end = m.indptr[run.end];
    float ratios[LONGEST_BATCH + LANES] ALIGNED;
    vf likelihood = splat(0);
    memset(run.sums, 0, (size_t)((run.end - run.first) * width) * sizeof(float));
    for (ptrdiff_t at = m.indptr[run.first]; at < end; at += batch) {
        const int32_t *index = m.indices + at, *owners = m.owners + at / PF_BUNDLE;
        const size_t n = (size_t)MIN(end - at, batch);
        for (size_t j = 0; j < n; j += PF_BUNDLE) {
            fetch_rows(run.other, index + j + AHEAD, width);
            const float *own = run.own + owners[j / PF_BUNDLE] * width;
            for (ptrdiff_t z = 0; run.claims_rows && is_wide(width) && z < width; z += LINE)
                claim_line(own + 2 * width + z);
            dot_bundle(ratios + j, own, run.scale, bundle_at(run.other, index + j, width), width);
        }
        vf logarithms = splat(0);
        for (size_t j = 0; j < n; j += LANES) {
            const vf p = larger(splat(LEAST_PROBABILITY), load(ratios + j));
            vf counts = load(m.counts + at + j);
            if ((int)LANES > PF_BUNDLE) counts = keep(first_lanes((ptrdiff_t)(n - j)), counts);
            if (run.is_scored) logarithms = multiply_add(counts, logarithm(p), logarithms);
            store(ratios + j, counts / p);
        }
        likelihood += logarithms;
        for (size_t j = 0; j < n; j += PF_BUNDLE) {
            fetch_rows(run.other, index + j + AHEAD + PF_BUNDLE / 2, width);
            float *sums = run.sums + (owners[j / PF_BUNDLE] - run.first) * width;
            add_bundle(sums, ratios + j, bundle_at(run.other, index + j, width), width);
        }
    }
    return sum_lanes(likelihood);
}

/* sums[row - first][z] = Σ_j n_j other[j][z] / p_j, where p_j = (own[row] × scale) · other[j]. Times own × scale, these
 * are the expected counts. Returns Σ n_j log p_j over all the rows, if they are scored. */
static double sum_ratios(const row_run *run, ptrdiff_t width)
{
    if (width == 8) return sum_ratios_as(*run, 8); /* common widths are compiled as constants */
    if (width == 16) return sum_ratios_as(*run, 16);
    if (width == 24 && 24 % LANES == 0) return sum_ratios_as(*run, 24);
    if (width == 32) return sum_ratios_as(*run, 32);
    if (width == 48) return sum_ratios_as(*run, 48);
    if (width == 64) return sum_ratios_as(*run, 64);
    return sum_ratios_as(*run, MAX(width, LANES));
}

/* Updates a document's mixture from its sums, which are overwritten. Returns how far it moved in all. */
INLINE float update_mixture(const pf_aspects *a, float *restrict mixture, float *restrict sums, const ptrdiff_t width)
{
    vf total = splat(0), moved = splat(0);
    for (ptrdiff_t z = 0; z < width; z += LANES) {
        const vf scale = load_row(a->scale + z, width);
        const vf expected = load_row(mixture + z, width) * scale * load_row(sums + z, width);
        const vf count = keep(scale > 0, expected + (a->mixture_prior + LEAST_COUNT));
        store_row(sums + z, count, width);
        total += count;
    }
    const float copies = width < LANES ? 2 : 1, inverse = copies / sum_lanes(total);
    for (ptrdiff_t z = 0; z < width; z += LANES) {
        const vf share = load_row(sums + z, width) * inverse;
        moved += absolute(share - load_row(mixture + z, width));
        store_row(mixture + z, share, width);
    }
    return sum_lanes(moved) / copies;
}

/* Updates the table's rows from their sums, and gives the totals of the new counts. */
INLINE void update_table(const pf_aspects *model, const row_run *run, double *totals, const ptrdiff_t width)
{
    const pf_aspects a = *model;
    const float *prior = a.term_prior + run->first / a.n_bins * a.prior_stride;
    float *sums = run->sums, *row = a.table + run->first * width;
    for (ptrdiff_t t = run->first, end = run->end, bin = t % a.n_bins; t < end; t++, row += width, sums += width) {
        for (ptrdiff_t z = 0; z < width; z += LANES) {
            const vf expected = load_row(row + z, width) * load_row(a.scale + z, width) * load_row(sums + z, width);
            const vf count = expected + load_row(prior + z, width) + LEAST_COUNT;
            store_row(sums + z, count, width);
            store_row(row + z, a.power == 1 ? count : exponential(a.power * logarithm(count)), width);
        }
        if (++bin == a.n_bins) bin = 0, prior += a.prior_stride;
    }
    for (ptrdiff_t z = 0; z < width; z += LANES) {
        vf total = splat(0);
        for (const float *count = run->sums + z; count < sums; count += width) total += load_row(count, width);
        for (int i = 0; i < MIN(width, LANES); i++) totals[z + i] = total[i];
    }
}

typedef struct {
    const pf_aspects *model;
    const pf_counts *counts;
    const pf_pass *pass;
    ptrdiff_t first_task;
} em_job;

INLINE void em_task_as(const em_job *job, ptrdiff_t task, int worker, const ptrdiff_t width)
{
    const pf_aspects *a = job->model;
    const pf_pass *pass = job->pass;
    const ptrdiff_t first = job->counts->bounds[task], end = job->counts->bounds[task + 1];
    float *sums = a->scratch + worker * PF_TASK_ROWS * width;
    row_run run = {*job->counts, first, end, a->mixtures, a->table, a->scale, sums};
    if (pass->kind == PF_UPDATE_TERMS) {
        run.own = a->table, run.other = a->mixtures, run.claims_rows = 1;
        sum_ratios(&run, width);
        update_table(a, &run, pass->out + task * width, width);
    } else if (pass->kind == PF_UPDATE_DOCUMENTS) {
        run.is_scored = 1;
        pass->out[task] = sum_ratios(&run, width);
        for (ptrdiff_t d = first; d < end; d++)
            update_mixture(a, a->mixtures + d * width, sums + (d - first) * width, width);
    } else
        for (ptrdiff_t d = first; d < end; d++) {
            run.first = d, run.end = d + 1, run.is_scored = pass->kind == PF_SCORE;
            if (run.is_scored) pass->out[d] = sum_ratios(&run, width);
            for (ptrdiff_t step = 0; step < pass->n_steps; step++) {
                sum_ratios(&run, width);
                if (update_mixture(a, a->mixtures + d * width, sums, width) < pass->tolerance) break;
            }
        }
}

static void em_task(const void *context, ptrdiff_t task, int worker)
{
    const em_job *job = context;
    if (job->model->width == 8) em_task_as(job, job->first_task + task, worker, 8);
    else em_task_as(job, job->first_task + task, worker, MAX(job->model->width, LANES));
}

/* Reads each line of the columns' parameters, most of which other cores have just written. In order, they come over
 * several times as fast as when the entries ask for them. */
static void read_through(const void *context, ptrdiff_t task, int worker)
{
    const em_job *job = context;
    const volatile float *other = job->pass->kind == PF_UPDATE_TERMS ? job->model->mixtures : job->model->table;
    for (ptrdiff_t at = 0, end = job->counts->n_columns * job->model->width; at < end; at += LINE) (void)other[at];
}

static void em_pass(const pf_aspects *model, const pf_counts *counts, const pf_pass *pass, ptrdiff_t first_task,
                    ptrdiff_t n_tasks, int n_threads)
{
    const em_job job = {model, counts, pass, first_task};
    const int64_t *bounds = counts->bounds + first_task;
    const ptrdiff_t share = (counts->indptr[bounds[n_tasks]] - counts->indptr[bounds[0]]) / n_threads;
    const int is_reused = share > 8 * counts->n_columns && counts->n_columns * model->width < CACHED_FLOATS;
    if (n_threads > 1 && !first_task && is_reused) run_tasks(read_through, &job, n_threads, n_threads);
    run_tasks(em_task, &job, n_tasks, n_threads);
}

#endif
