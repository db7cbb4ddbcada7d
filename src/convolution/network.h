/* Layers as tasks, and the way of images in and out of a network. */
#ifndef PF_CONVOLUTION_NETWORK_H
#define PF_CONVOLUTION_NETWORK_H

#include "gradient.h"
#include "pool.h"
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

/* A thread packs its share of the tiles of every pass. */
static void pack_task(const void *job, ptrdiff_t task, int worker)
{
    const pf_network *net = job;
    for (const pf_layer *layer = net->layers; layer < net->layers + net->n_layers; layer++)
        for (int backwards = 0; backwards < 2 && layer->packed[backwards]; backwards++) {
            const pass p = plan_pass(net, layer, backwards);
            const ptrdiff_t n = CEIL_DIV(p.to->channels, PF_OUTPUTS);
            for (ptrdiff_t tile = share(n, task, net->n_threads); tile < share(n, task + 1, net->n_threads); tile++)
                pack_tile(&p, net->parameters, tile);
        }
}

static void pack(const pf_network *net) { run_tasks(pack_task, net, net->n_threads, net->n_threads); }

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
    else
        convolve(job->net, &job->p, task - job->n_weighings, scratch);
}

static void run_layer(const pf_network *net, const pf_layer *layer, int backwards)
{
    layer_job job = {net, layer, backwards};
    const int has_pass = !backwards || layer->in->gradient;
    if (layer->kind == PF_POOL) {
        run_tasks(pool_task, &job, has_pass ? net->n_threads : 0, net->n_threads);
        return;
    }
    if (backwards) {
        job.w = plan_weighing(net, layer);
        job.n_weighings = layer->n_parts * job.w.n_groups;
    }
    if (has_pass) job.p = plan_pass(net, layer, backwards);
    run_tasks(layer_task, &job, job.n_weighings + job.p.n_bands * job.p.n_groups, net->n_threads);
}

static void forward(const pf_network *net, const pf_layer *layer) { run_layer(net, layer, 0); }
static void backward(const pf_network *net, const pf_layer *layer) { run_layer(net, layer, 1); }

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

static void put(const pf_network *net, const pf_maps *maps, const float *images, ptrdiff_t n)
{
    run_tasks(transfer_task, &(transfer){net, maps, (float *)images, n, 1}, net->n_threads, net->n_threads);
}

static void get(const pf_network *net, const pf_maps *maps, float *images, ptrdiff_t n)
{
    run_tasks(transfer_task, &(transfer){net, maps, images, n, 0}, net->n_threads, net->n_threads);
}

#endif
