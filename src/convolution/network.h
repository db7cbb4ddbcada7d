/* Layers as tasks, and the way of images in and out of a network. */
#ifndef PF_CONVOLUTION_NETWORK_H
#define PF_CONVOLUTION_NETWORK_H

#include "gradient.h"
#include "pool.h"
#include "shorts.h"
#include "../simd/tasks.h"

static ptrdiff_t scratch_size(const pf_network *net)
{
    ptrdiff_t most = 0;
    for (const pf_layer *layer = net->layers; layer < net->layers + net->n_layers; layer++) {
        if (layer->kind == PF_POOL) continue;
        for (int backwards = 0; backwards < 2 && layer->packed[backwards]; backwards++) {
            const pass p = plan_pass(net, layer, backwards);
            most = MAX(most, pass_scratch(&p));
        }
        if (layer->gradients) {
            const weighing w = plan_weighing(net, layer);
            most = MAX(most, weighing_scratch(&w));
        }
    }
    return staggered(most);
}

static void pack_layer(const pf_network *net, const pf_layer *layer)
{
    for (int backwards = 0; backwards < 2 && layer->packed[backwards]; backwards++) {
        const pass p = plan_pass(net, layer, backwards);
        for (ptrdiff_t tile = 0; tile * PF_OUTPUTS < p.to->channels; tile++) {
            pack_tile(&p, net->parameters, tile);
            if (HAS_SHORTS && p.in_shorts) shorten_tile(&p, tile);
        }
    }
}

static void pack(const pf_network *net)
{
    for (ptrdiff_t i = 0; i < net->n_layers; i++) pack_layer(net, net->layers + i);
}

/* The same tasks for each of some shards, whose jobs lie `size` bytes apart. */
typedef struct {
    task_function *run;
    const void *jobs;
    size_t size;
    ptrdiff_t n_tasks;
} sharded;

static void sharded_task(const void *shared, ptrdiff_t task, int worker)
{
    const sharded *all = shared;
    all->run((const char *)all->jobs + task / all->n_tasks * all->size, task % all->n_tasks, worker);
}

#define RUN_SHARDS(run, jobs, n_tasks, nets, n_shards) \
    run_tasks(sharded_task, &(sharded){run, jobs, sizeof *(jobs), n_tasks}, (n_shards) * (n_tasks), \
              (n_shards) * (nets)->n_threads)

typedef struct {
    const pf_network *net;
    const pf_layer *layer;
    int backwards;
    pass p;
    weighing w;
    ptrdiff_t n_weighings; /* these tasks come first */
} layer_job;

static void pool_task(const void *shared, ptrdiff_t task, int worker)
{
    const layer_job *job = shared;
    const pf_maps *out = job->layer->out;
    const ending end = ending_of(job->net, job->layer, 1);
    const int n = job->net->n_threads;
    for (ptrdiff_t channel = 0; channel < out->channels; channel++)
        for (ptrdiff_t y = share(out->height, task, n); y < share(out->height, task + 1, n); y++)
            if (job->backwards)
                route_row(job->layer, &end, channel, y);
            else
                pool_row(job->layer, job->net->batch, channel, y);
}

static void layer_task(const void *shared, ptrdiff_t task, int worker)
{
    const layer_job *job = shared;
    float *scratch = job->net->scratch + worker * job->net->n_scratch;
    if (task < job->n_weighings)
        weigh(&job->w, task, scratch);
    else if (HAS_SHORTS && job->p.in_shorts)
        convolve_shorts(job->net, &job->p, task - job->n_weighings, scratch);
    else
        convolve(job->net, &job->p, task - job->n_weighings, scratch);
}

static void steps_task(const void *job, ptrdiff_t task, int worker) { choose_steps(&((layer_job *)job)->p); }

static void run_layer(const pf_network *nets, int n_shards, ptrdiff_t number, int backwards)
{
    const int pools = nets->layers[number].kind == PF_POOL, has_pass = !backwards || number > 0;
    layer_job jobs[PF_SHARDS];
    for (int k = 0; k < n_shards; k++) {
        layer_job *job = jobs + k;
        *job = (layer_job){nets + k, nets[k].layers + number, backwards};
        if (!pools && backwards) {
            job->w = plan_weighing(job->net, job->layer);
            job->n_weighings = job->layer->n_parts * job->w.n_groups;
        }
        if (!pools && has_pass) job->p = plan_pass(job->net, job->layer, backwards);
    }
    if (HAS_SHORTS && jobs->p.in_shorts) RUN_SHARDS(steps_task, jobs, 1, nets, n_shards);
    if (!pools)
        RUN_SHARDS(layer_task, jobs, jobs->n_weighings + jobs->p.n_bands * jobs->p.n_groups, nets, n_shards);
    else if (has_pass)
        RUN_SHARDS(pool_task, jobs, nets->n_threads, nets, n_shards);
}

static void forward(const pf_network *net, ptrdiff_t layer) { run_layer(net, 1, layer, 0); }

typedef struct {
    const pf_network *net;
    const pf_maps *maps;
    float *images;
    ptrdiff_t n;
    int inwards;
} transfer;

/* log2(LANES) perfect shuffles. */
INLINE void transpose_vectors(vf *x)
{
    UNROLL for (int round = 0; round < __builtin_ctz(LANES); round++) {
        vf y[LANES];
        UNROLL for (int k = 0; k < LANES; k++)
            y[k] = k % 2 ? zip_upper(x[k / 2], x[k / 2 + LANES / 2]) : zip_lower(x[k / 2], x[k / 2 + LANES / 2]);
        UNROLL for (int k = 0; k < LANES; k++) x[k] = y[k];
    }
}

static void transfer_task(const void *shared, ptrdiff_t task, int worker)
{
    const transfer *job = shared;
    const pf_maps maps = *job->maps;
    const ptrdiff_t n_places = maps.height * maps.width, size = n_places * maps.channels, batch = job->net->batch;
    const ptrdiff_t end = share(n_places, task + 1, job->net->n_threads) * maps.channels;
    ptrdiff_t place = share(n_places, task, job->net->n_threads), channel = 0, i = place * maps.channels;
#define CELLS (maps.value + channel * maps.plane + place * batch)
#define ADVANCE (++channel == maps.channels ? channel = 0, place++ : 0)
    if (batch == 1 && maps.channels == 1) {
        float *ends[] = {CELLS, job->images + i};
        memcpy(ends[!job->inwards], ends[job->inwards], (end - i) * sizeof(float));
        return;
    }
    for (; job->n == PF_BATCH && i + LANES <= end; i += LANES) {
        float *cells[LANES];
        UNROLL for (int k = 0; k < LANES; k++) cells[k] = CELLS, ADVANCE;
        for (int lane = 0; lane < PF_BATCH; lane += LANES) {
            float *images = job->images + lane * size + i;
            vf x[LANES];
            UNROLL for (int k = 0; k < LANES; k++) x[k] = load(job->inwards ? images + k * size : cells[k] + lane);
            transpose_vectors(x);
            UNROLL for (int k = 0; k < LANES; k++) store(job->inwards ? cells[k] + lane : images + k * size, x[k]);
        }
    }
    for (; i < end; i++, ADVANCE)
        if (job->inwards)
            for (ptrdiff_t k = 0; k < batch; k++) CELLS[k] = k < job->n ? job->images[k * size + i] : 0;
        else
            for (ptrdiff_t k = 0; k < job->n; k++) job->images[k * size + i] = CELLS[k];
#undef CELLS
#undef ADVANCE
}

/* Copies n of each shard's images to or from the maps of that number. */
static void run_transfer(const pf_network *nets, int n_shards, ptrdiff_t number, const float *const *images,
                         ptrdiff_t n, int inwards)
{
    transfer jobs[PF_SHARDS];
    for (int k = 0; k < n_shards; k++)
        jobs[k] = (transfer){nets + k, nets[k].maps + number, (float *)images[k], n, inwards};
    RUN_SHARDS(transfer_task, jobs, nets->n_threads, nets, n_shards);
}

static void put(const pf_network *net, const float *from, ptrdiff_t n) { run_transfer(net, 1, 0, &from, n, 1); }

static void get(const pf_network *net, float *to, ptrdiff_t n)
{
    run_transfer(net, 1, net->n_layers, &(const float *){to}, n, 0);
}

#endif
