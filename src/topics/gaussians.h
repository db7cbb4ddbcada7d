/* Boxes proposed by Gaussian mixtures, fitted to where each plain pLSA topic's regions lie.
 *
 * A region is weighted by P(topic | word, image). A box has the mean and the variance of its Gaussian, whose axes are
 * the image's. The lanes hold regions.
 */
#ifndef PF_TOPICS_GAUSSIANS_H
#define PF_TOPICS_GAUSSIANS_H

#include "em.h"

enum { GAUSSIAN_STEPS = 8 };
#define LEAST_VARIANCE (0.02f * 0.02f)

typedef struct {
    vf mass, first[2], second[2];
} moments;

typedef struct {
    float mass, mean[2], variance[2];
} gaussian;

/* An image's regions, padded to whole vectors with regions of no weight. */
typedef struct {
    ptrdiff_t n;
    float *places[2], *weights;
} cloud;

INLINE void add_moments(moments *m, const cloud *c, ptrdiff_t at, vf share)
{
    m->mass += share;
    UNROLL for (int axis = 0; axis < 2; axis++) {
        const vf place = load(c->places[axis] + at), weighted = share * place;
        m->first[axis] += weighted;
        m->second[axis] = multiply_add(weighted, place, m->second[axis]);
    }
}

INLINE gaussian gaussian_of(const moments *m)
{
    gaussian g = {.mass = sum_lanes(m->mass) + LEAST_PROBABILITY};
    UNROLL for (int axis = 0; axis < 2; axis++) {
        g.mean[axis] = sum_lanes(m->first[axis]) / g.mass;
        g.variance[axis] = MAX(sum_lanes(m->second[axis]) / g.mass - g.mean[axis] * g.mean[axis], LEAST_VARIANCE);
    }
    return g;
}

/* One EM step for a mixture of two. */
INLINE void refit_pair(const cloud *c, gaussian pair[2])
{
    const float *a = pair[0].variance, *b = pair[1].variance;
    const float bias = logf(pair[0].mass) - logf(pair[1].mass) - 0.5f * logf(a[0] * a[1] / (b[0] * b[1]));
    moments sums[2] = {0};
    for (ptrdiff_t at = 0; at < c->n; at += LANES) {
        vf logit = splat(bias);
        UNROLL for (int axis = 0; axis < 2; axis++) {
            const vf place = load(c->places[axis] + at), u = place - pair[0].mean[axis], v = place - pair[1].mean[axis];
            logit += v * v * (0.5f / b[axis]) - u * u * (0.5f / a[axis]);
        }
        const vf weight = load(c->weights + at), share = weight * sigmoid(logit);
        add_moments(sums, c, at, share);
        add_moments(sums + 1, c, at, weight - share);
    }
    pair[0] = gaussian_of(sums), pair[1] = gaussian_of(sums + 1);
}

/* fits[0] is one Gaussian, and the others are a mixture of two, started either side of it along its longer axis. */
INLINE void fit_gaussians(const cloud *c, gaussian fits[3])
{
    moments sums = {0};
    for (ptrdiff_t at = 0; at < c->n; at += LANES) add_moments(&sums, c, at, load(c->weights + at));
    fits[0] = fits[1] = fits[2] = gaussian_of(&sums);
    for (int axis = 0; axis < 2; axis++) {
        const float *variance = fits[0].variance, step = variance[axis] >= variance[!axis] ? sqrtf(variance[axis]) : 0;
        fits[1].mean[axis] -= step, fits[2].mean[axis] += step;
    }
    for (int step = 0; step < GAUSSIAN_STEPS; step++) refit_pair(c, fits + 1);
}

typedef struct {
    const pf_scenes *scenes;
    const pf_proposer *proposer;
    ptrdiff_t first_image;
    float *boxes;
} gaussian_job;

static void propose_task(const void *context, ptrdiff_t task, int worker)
{
    const gaussian_job *job = context;
    const pf_proposer p = *job->proposer;
    const pf_scenes s = *job->scenes;
    const ptrdiff_t image = job->first_image + task, start = s.indptr[image], n = s.indptr[image + 1] - start;
    const int32_t *words = s.words + start;
    const float *mixture = p.mixtures + image * p.n_topics;
    float *inverses = p.scratch + worker * 4 * p.room;
    const cloud c = {n, {inverses + p.room, inverses + 2 * p.room}, inverses + 3 * p.room};
    if (!n) return;
    for (ptrdiff_t r = 0; r < n; r++) {
        float total = LEAST_PROBABILITY;
        for (ptrdiff_t z = 0; z < p.n_topics; z++) total += mixture[z] * p.topics[z * p.n_words + words[r]];
        inverses[r] = 1 / total, c.places[0][r] = s.x[start + r], c.places[1][r] = s.y[start + r];
    }
    store(c.weights + n, splat(0));
    for (ptrdiff_t z = 0; z < p.n_topics; z++) {
        for (ptrdiff_t r = 0; r < n; r++) c.weights[r] = mixture[z] * p.topics[z * p.n_words + words[r]] * inverses[r];
        gaussian fits[3];
        fit_gaussians(&c, fits);
        for (int i = 0; i < 3; i++)
            for (int axis = 0; axis < 2; axis++) {
                float *side = job->boxes + 4 * ((3 * image + i) * p.n_topics + z) + axis;
                const float reach = sqrtf(3 * fits[i].variance[axis]);
                side[0] = fits[i].mean[axis] - reach, side[2] = fits[i].mean[axis] + reach;
            }
    }
}

static void propose_boxes(const pf_scenes *scenes, const pf_proposer *proposer, ptrdiff_t first_image,
                          ptrdiff_t n_images, float *boxes, int n_threads)
{
    run_tasks(propose_task, &(gaussian_job){scenes, proposer, first_image, boxes}, n_images, n_threads);
}

#endif
