/* The loss, its gradient, and Adam. */
#ifndef PF_CONVOLUTION_LEARN_H
#define PF_CONVOLUTION_LEARN_H

#include "network.h"

enum { UPDATE_CHUNK = 1024 };

/* Added to variances, so that flat outputs and targets have gentle gradients. */
static const float OUTPUT_FLOOR = 1e-2f, TARGET_FLOOR = 1e-4f;

/* Returns one shard's share of the mean loss, and sets the gradient of its output, which has one channel. */
static float compare(const pf_maps *output, const pf_maps *target, const pf_loss *loss)
{
    const ptrdiff_t end = output->height * output->width * PF_BATCH;
    const float each = (float)PF_BATCH / (float)end, count = (float)(PF_SHARDS * end);
    float total = 0;
    for (int lane = 0; lane < PF_BATCH; lane += LANES) {
        const float *ys = output->value + lane, *ts = target->value + lane;
        float *gradients = output->gradient + lane;
        /* Moments are taken about the first place, which is near enough to the mean to keep their digits. */
        const vf y0 = load(ys), t0 = load(ts);
        vf y_mean = {0}, t_mean = {0}, yy = {0}, tt = {0}, yt = {0};
        for (ptrdiff_t i = 0; i < end; i += PF_BATCH) {
            const vf y = load(ys + i) - y0, t = load(ts + i) - t0;
            y_mean += y, t_mean += t;
            yy += y * y, tt += t * t, yt += y * t;
        }
        y_mean *= each, t_mean *= each;
        yy = larger(splat(0), yy * each - y_mean * y_mean);
        tt = larger(splat(0), tt * each - t_mean * t_mean);
        yt = yt * each - y_mean * t_mean;
        y_mean += y0, t_mean += t0;

        const vf y_scale = 1.0f / square_root(yy + OUTPUT_FLOOR), t_scale = 1.0f / square_root(tt + TARGET_FLOOR);
        const vf r = yt * y_scale * t_scale;
        const vf gain = loss->standardise ? t_scale : splat(1), gap = loss->standardise ? splat(0) : y_mean - t_mean;
        const vf error = yy + gain * (gain * tt - 2.0f * yt) + gap * gap;
        const vf losses = loss->correlation * (1.0f - r) + loss->square * error;
        for (int i = 0; i < LANES; i++) total += losses[i] / (PF_SHARDS * PF_BATCH);

        const vf by_y = (loss->correlation * r * y_scale * y_scale + 2 * loss->square) / count;
        const vf by_t = (loss->correlation * y_scale * t_scale + 2 * loss->square * gain) / count;
        const vf rest = 2 * loss->square * gap / count;
        for (ptrdiff_t i = 0; i < end; i += PF_BATCH)
            store(gradients + i, by_y * (load(ys + i) - y_mean) - by_t * (load(ts + i) - t_mean) + rest);
    }
    return total;
}

typedef struct {
    const pf_network *net;
    const float *const *inputs, *const *targets; /* this shard's, and then those of the next */
    const pf_loss *loss;
    float *value;
} lesson;

static void compare_task(const void *shared, ptrdiff_t task, int worker)
{
    const lesson *job = shared;
    const pf_maps *output = job->net->maps + job->net->n_layers;
    *job->value = compare(output, output + 1, job->loss);
}

/* Takes some shards forwards and backwards in step, with all their threads on each layer. */
static void teach(const lesson *lessons, int n_shards)
{
    const pf_network *nets = lessons->net;
    run_transfer(nets, n_shards, 0, lessons->inputs, PF_BATCH, 1);
    for (ptrdiff_t i = 0; i < nets->n_layers; i++) run_layer(nets, n_shards, i, 0);
    run_transfer(nets, n_shards, nets->n_layers + 1, lessons->targets, PF_BATCH, 1);
    RUN_SHARDS(compare_task, lessons, 1, nets, n_shards);
    for (ptrdiff_t i = nets->n_layers - 1; i >= 0; i--) run_layer(nets, n_shards, i, 1);
}

static void teach_task(const void *lessons, ptrdiff_t task, int worker) { teach((const lesson *)lessons + task, 1); }

/* A thread that has a shard to itself waits for no other, and keeps the maps in its own cache. */
static float differentiate(const pf_network *shards, const float *const *inputs, const float *const *targets,
                           const pf_loss *loss, int n_threads)
{
    float values[PF_SHARDS], total = 0;
    lesson lessons[PF_SHARDS];
    for (int k = 0; k < PF_SHARDS; k++) lessons[k] = (lesson){shards + k, inputs + k, targets + k, loss, values + k};
    if (shards->n_threads == 1)
        run_tasks(teach_task, lessons, PF_SHARDS, n_threads);
    else
        teach(lessons, PF_SHARDS);
    for (int k = 0; k < PF_SHARDS; k++) total += values[k];
    return total;
}

typedef struct {
    const pf_network *shards;
    pf_adam adam;
} update_job;

static void adam_step(float *restrict w, float *restrict first, float *restrict second, const float *restrict gradient,
                      ptrdiff_t n, const pf_adam adam)
{
    for (ptrdiff_t i = 0; i < n; i++) {
        first[i] = adam.first_decay * first[i] + (1 - adam.first_decay) * gradient[i];
        second[i] = adam.second_decay * second[i] + (1 - adam.second_decay) * gradient[i] * gradient[i];
        w[i] = adam.shrink * w[i] - adam.rate * first[i] / (sqrtf(second[i]) + adam.floor);
    }
}

/* A layer's parameters and moments are touched by one thread only. */
static void update_task(const void *shared, ptrdiff_t number, int worker)
{
    const update_job *job = shared;
    const pf_network *net = job->shards;
    const pf_layer *layer = net->layers + number;
    for (ptrdiff_t i = 0; i < layer->n_parameters; i += UPDATE_CHUNK) {
        const ptrdiff_t n = MIN(UPDATE_CHUNK, layer->n_parameters - i), at = layer->first + i;
        float gradient[UPDATE_CHUNK] ALIGNED;
        for (ptrdiff_t part = 0; part < layer->n_parts; part++) {
            const float *parts[PF_SHARDS];
            for (int k = 0; k < PF_SHARDS; k++)
                parts[k] = net[k].layers[number].gradients + part * layer->n_parameters + i;
            for (ptrdiff_t j = 0; j < n; j++) {
                float sum = part ? gradient[j] : 0;
                UNROLL for (int k = 0; k < PF_SHARDS; k++) sum += parts[k][j];
                gradient[j] = sum;
            }
        }
        adam_step(net->parameters + at, job->adam.first + at, job->adam.second + at, gradient, n, job->adam);
    }
    pack_layer(net, layer);
}

static void update(const pf_network *shards, const pf_adam *adam, int n_threads)
{
    run_tasks(update_task, &(update_job){shards, *adam}, shards->n_layers, n_threads);
}

#endif
