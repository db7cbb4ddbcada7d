/* The loss, and Adam. */
#ifndef PF_CONVOLUTION_LEARN_H
#define PF_CONVOLUTION_LEARN_H

#include "pass.h"
#include "../simd/tasks.h"

enum { UPDATE_CHUNK = 1024 };

/* Added to variances, so that flat outputs and targets have gentle gradients. */
static const float OUTPUT_FLOOR = 1e-2f, TARGET_FLOOR = 1e-4f;

static float compare(const pf_maps *output, const pf_maps *target, const pf_loss *loss)
{
    const ptrdiff_t end = output->height * output->width * PF_BATCH;
    const float each = (float)PF_BATCH / (float)end;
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
        for (int i = 0; i < LANES; i++) total += losses[i] / PF_BATCH;

        const vf by_y = (loss->correlation * r * y_scale * y_scale + 2 * loss->square) / (float)end;
        const vf by_t = (loss->correlation * y_scale * t_scale + 2 * loss->square * gain) / (float)end;
        const vf rest = 2 * loss->square * gap / (float)end;
        for (ptrdiff_t i = 0; i < end; i += PF_BATCH)
            store(gradients + i, by_y * (load(ys + i) - y_mean) - by_t * (load(ts + i) - t_mean) + rest);
    }
    return total;
}

typedef struct {
    const pf_network *net;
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

/* A thread updates its share of every layer. */
static void update_task(const void *shared, ptrdiff_t task, int worker)
{
    const update_job *job = shared;
    const pf_network *net = job->net;
    for (const pf_layer *layer = net->layers; layer < net->layers + net->n_layers; layer++) {
        const ptrdiff_t end = share(layer->n_parameters, task + 1, net->n_threads);
        for (ptrdiff_t i = share(layer->n_parameters, task, net->n_threads); i < end; i += UPDATE_CHUNK) {
            const ptrdiff_t n = MIN(UPDATE_CHUNK, end - i), at = layer->first + i;
            float *gradient = layer->gradients + i;
            for (ptrdiff_t part = 1; part < layer->n_parts; part++)
                for (ptrdiff_t k = 0; k < n; k++) gradient[k] += gradient[part * layer->n_parameters + k];
            adam_step(net->parameters + at, job->adam.first + at, job->adam.second + at, gradient, n, job->adam);
        }
    }
}

static void update(const pf_network *net, const pf_adam *adam)
{
    run_tasks(update_task, &(update_job){net, *adam}, net->n_threads, net->n_threads);
}

#endif
