/* Gibbs sweeps for a machine whose columns are coupled to each other, so that a row's gaps are drawn as one block.
 *
 * The visible layer then holds linear combinations x of the columns, with unit variance given the hidden units. A row's
 * observed cells confine x to a plane, x = anchor + Σ_j t_j direction_j, with one coordinate t_j for each gap. The
 * caller scales the directions so that, given the hidden units, the t_j are independent with unit variance. The mean of
 * t_j is then the product of its direction with the mean that x would have if it were free.
 */
#ifndef PF_PLANES_H
#define PF_PLANES_H

#include "infer.h"

typedef struct {
    panels on;
    const pf_planes *planes;
    uint64_t key;
    float *trace; /* this sweep's part, or NULL */
} plane_job;

/* A panel's anchor, followed by its directions. */
INLINE const float *vectors_of(const plane_job *job, ptrdiff_t panel)
{
    return job->planes->vectors + panel * (1 + job->planes->n) * job->on.machine->layers->n * PF_SIDE;
}

/* products[j][row] = direction j times the visible layer's values. */
static void project(float *products, const plane_job *job, ptrdiff_t panel)
{
    const pf_layer *layer = job->on.machine->layers;
    const float *values = job->on.chains->states->value + block_position(layer, panel, 0);
    for (ptrdiff_t j = 0; j < job->planes->n; j++) {
        const float *direction = vectors_of(job, panel) + (1 + j) * layer->n * PF_SIDE;
        vf sums[ROW_VECTORS] = {0};
        for (ptrdiff_t at = 0; at < layer->n * PF_SIDE; at += PF_SIDE)
            EACH_VECTOR(lane)
                sums[lane / LANES] =
                    multiply_add(load(direction + at + lane), load(values + at + lane), sums[lane / LANES]);
        EACH_VECTOR(lane) store(products + j * PF_SIDE + lane, sums[lane / LANES]);
    }
}

static void trace_task(const void *context, ptrdiff_t task, int worker)
{
    const plane_job *job = context;
    const ptrdiff_t panel = job->on.first + task, size = job->planes->n * PF_SIDE;
    float *trace = job->trace + 2 * panel * size;
    memcpy(trace, job->planes->coordinates + panel * size, (size_t)size * sizeof(float));
    project(trace + size, job, panel);
}

/* Takes the visible layer's free means, and leaves a draw on the plane in their place. */
static void plane_task(const void *context, ptrdiff_t task, int worker)
{
    const plane_job *job = context;
    const pf_layer *layer = job->on.machine->layers;
    const pf_state *state = job->on.chains->states;
    const ptrdiff_t panel = job->on.first + task, n = job->planes->n, size = layer->n * PF_SIDE;
    const uint32_t *keys = job->on.chains->keys + panel * 2 * PF_SIDE;
    const float *vectors = vectors_of(job, panel);
    float *t = job->planes->coordinates + panel * n * PF_SIDE;
    float *values = state->value + block_position(layer, panel, 0);

    project(t, job, panel);
    for (ptrdiff_t j = 0; j < n; j++) {
        const uint64_t key = derive_key(job->key, j);
        EACH_VECTOR(lane)
            store(t + j * PF_SIDE + lane, load(t + j * PF_SIDE + lane) + normal(bits_for(keys, lane, key)));
    }
    for (ptrdiff_t at = 0; at < size; at += PF_SIDE) {
        vf sums[ROW_VECTORS];
        EACH_VECTOR(lane) sums[lane / LANES] = load(vectors + at + lane);
        for (ptrdiff_t j = 0; j < n; j++)
            EACH_VECTOR(lane)
                sums[lane / LANES] = multiply_add(load(vectors + (1 + j) * size + at + lane),
                                                  load(t + j * PF_SIDE + lane), sums[lane / LANES]);
        EACH_VECTOR(lane) store(values + at + lane, sums[lane / LANES]);
    }
    for (ptrdiff_t block = 0; block < layer->n_blocks; block++) pair_state(state, block_position(layer, panel, block));
}

typedef struct {
    const pf_planes *planes;
    const float *betas;
    ptrdiff_t n;
    double *log_weights;
    float *trace;
} plane_arguments;

static void plane_range(const panels *on, const void *arguments)
{
    const plane_arguments *a = arguments;
    for (ptrdiff_t k = 0; k < a->n; k++) {
        const float beta = a->betas[k + 1];
        const uint64_t step = on->chains->step + k;
        const update free_means = {.layer = 0, .mode = MEAN, .beta = beta};
        plane_job job = {*on, a->planes, derive_key(step_key(on->chains->seed, step), 0), NULL};
        update odd = {.layer = 1, .mode = SAMPLE, .beta = beta, .step = step};
        if (a->trace) {
            job.trace = a->trace + k * on->chains->n_panels * 2 * a->planes->n * PF_SIDE;
            update_alternate(on, (update){.layer = 1, .mode = MEAN, .beta = beta});
            update_layer(on, free_means);
            run_tasks(trace_task, &job, on->count, on->n_threads);
            odd.mode = DRAW;
            update_alternate(on, odd);
        } else if (a->log_weights) {
            odd.mode |= LOG_SUM | ANNEAL;
            odd.previous_beta = a->betas[k];
            tally_alternate(on, odd, a->log_weights);
        } else
            update_alternate(on, odd);
        update_layer(on, free_means);
        run_tasks(plane_task, &job, on->count, on->n_threads);
        update_alternate(on, (update){.layer = 2, .mode = SAMPLE, .beta = beta, .step = step});
    }
}

static void sweep_planes(const pf_machine *machine, pf_chains *chains, const pf_planes *planes, const float *betas,
                         ptrdiff_t n, double *log_weights, float *trace, int n_threads)
{
    run_ranges(machine, chains, plane_range, &(plane_arguments){planes, betas, n, log_weights, trace}, n_threads);
    chains->step += n;
}

#endif
