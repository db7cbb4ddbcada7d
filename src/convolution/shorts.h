/* Training's passes on AVX2, in 16-bit integers: they have nearly twice the speed of its floats.
 *
 * A word holds two neighbouring channels. Each image's values are scaled to at most `value_steps`, and each output's
 * weights so that their sizes add up to under 2^31 / value_steps. No sum can then pass 32 bits. Both factors keep more
 * digits than bfloat16 would.
 */
#ifndef PF_CONVOLUTION_SHORTS_H
#define PF_CONVOLUTION_SHORTS_H

#include "../simd/shorts.h"
#include "convolve.h"

enum { IMAGE_VECTORS = PF_BATCH / LANES, SHORT_OUTPUTS = 4 };
#define EACH_IMAGE_VECTOR(v) UNROLL for (int v = 0; v < IMAGE_VECTORS; v++)

/* This shares the bits so that the two factors lose about as much to rounding. */
INLINE float value_steps(const pass *p) { return floorf(sqrtf(0x1p34f / (float)MAX(n_terms(p), 64))); }

/* Turns a tile of packed floats into [tap][pair of channels][output], and ends it with each output's step. */
static void shorten_tile(const pass *p, ptrdiff_t tile)
{
    const ptrdiff_t n = n_terms(p), n_in = p->from->channels;
    const float most = 0x1.ffp30f / value_steps(p) - (float)n / 2;
    for (int lane = 0; lane < PF_OUTPUTS; lane += LANES) {
        float *weights = p->layer->packed[p->backwards] + tile * n * PF_OUTPUTS + lane, *to = weights;
        vf total = {0}, largest = {0};
        for (ptrdiff_t k = 0; k < n; k++) {
            total += absolute(load(weights + k * PF_OUTPUTS));
            largest = larger(largest, absolute(load(weights + k * PF_OUTPUTS)));
        }
        const vf step = larger(largest / (float)INT16_MAX, total / most) + 1e-30f, scale = 1.0f / step;
        for (const float *tap = weights; tap < weights + n * PF_OUTPUTS; tap += n_in * PF_OUTPUTS)
            for (ptrdiff_t c = 0; c < n_in; c += 2, to += PF_OUTPUTS) {
                const vf second = c + 1 < n_in ? load(tap + (c + 1) * PF_OUTPUTS) : splat(0);
                store(to, to_shorts(load(tap + c * PF_OUTPUTS), scale, second, scale));
            }
        store(weights + (n - 1) * PF_OUTPUTS, step);
    }
}

/* Sets each image's step. It comes from the whole maps, since the bands depend on the number of threads. */
static void choose_steps(pass *p)
{
    enum { WAYS = 2 }; /* channels that are read side by side */
    const ptrdiff_t n = p->from->channels, size = p->from->height * p->from->width * PF_BATCH;
    vf largest[WAYS][IMAGE_VECTORS] = {0};
    for (ptrdiff_t c = 0; c < n; c += WAYS)
        for (ptrdiff_t at = 0; at < size; at += PF_BATCH)
            UNROLL for (int i = 0; i < WAYS; i++) {
                const float *place = input_of(p) + MIN(c + i, n - 1) * p->from->plane + at;
                EACH_IMAGE_VECTOR(v) largest[i][v] = larger(largest[i][v], absolute(load(place + v * LANES)));
            }
    EACH_IMAGE_VECTOR(v) store(p->steps + v * LANES, larger(largest[0][v], largest[1][v]) / value_steps(p) + 1e-30f);
}

/* Rounds the rows first to end - 1 of the input, as [row][column][pair of channels][image]. */
static void shorten_rows(float *restrict to, const pass *p, ptrdiff_t first, ptrdiff_t end)
{
    const ptrdiff_t length = p->from->width * PF_BATCH, plane = p->from->plane, depth = p->depth;
    vf scales[IMAGE_VECTORS];
    EACH_IMAGE_VECTOR(v) scales[v] = 1.0f / load(p->steps + v * LANES);
    for (ptrdiff_t y = first; y < end; y++, to += length * depth)
        for (ptrdiff_t d = 0; d < depth; d++) {
            /* A last, odd channel is its own twin, whose weights are 0. */
            const float *row = input_of(p) + 2 * d * plane + y * length;
            const float *twin = 2 * d + 1 < p->from->channels ? row + plane : row;
            for (ptrdiff_t at = 0; at < length; at += PF_BATCH)
                EACH_IMAGE_VECTOR(v) {
                    const vf a = load(row + at + v * LANES), b = load(twin + at + v * LANES);
                    store(to + at * depth + d * PF_BATCH + v * LANES, to_shorts(a, scales[v], b, scales[v]));
                }
        }
}

/* One phase of a band, for the outputs from `o` on. The copy starts at the input's row `first`. Taps that fall outside
 * the maps are left out, and those of one row are a straight run of both factors. */
static __attribute__((noinline)) void sum_shorts(const phase_job *job, ptrdiff_t first, ptrdiff_t o)
{
    const pass *p = job->p;
    const ending end = job->end;
    const taps down = p->phases[job->row], across = p->phases[job->column];
    const ptrdiff_t depth = p->depth, width = p->from->width, plane = p->to->plane;
    const ptrdiff_t start = o / PF_OUTPUTS * n_terms(p) * PF_OUTPUTS + o % PF_OUTPUTS;
    const float *weight_steps = p->layer->packed[p->backwards] + start + (n_terms(p) - 1) * PF_OUTPUTS;
    const int n_outputs = (int)MIN(SHORT_OUTPUTS, job->end_output - o);
    for (ptrdiff_t y = job->top; y < job->bottom; y++)
        for (ptrdiff_t x = 0; x < job->width; x++) {
            const ptrdiff_t top = p->from_stride * y + down.offset, left = p->from_stride * x + across.offset;
            const ptrdiff_t j = MAX(0, -left), length = (MIN(across.n, width - left) - j) * depth;
            vu sums[SHORT_OUTPUTS][IMAGE_VECTORS] = {0};
            for (ptrdiff_t i = MAX(0, -top); i < MIN(down.n, p->from->height - top); i++) {
                const float *w = job->weights + start + (i * across.n + j) * depth * PF_OUTPUTS;
                const float *inputs = job->copy + ((top + i - first) * width + left + j) * depth * PF_BATCH;
                _Pragma("GCC unroll 4") for (ptrdiff_t k = 0; k < length; k++, w += PF_OUTPUTS, inputs += PF_BATCH)
                    UNROLL for (int u = 0; u < SHORT_OUTPUTS; u++)
                        EACH_IMAGE_VECTOR(v) {
                            sums[u][v] += short_products(splat(w[u]), load(inputs + v * LANES));
                            PIN(sums[u][v]);
                        }
            }
            const ptrdiff_t place = (p->to_stride * y + job->row) * p->to->width + p->to_stride * x + job->column;
            UNROLL for (int u = 0; u < SHORT_OUTPUTS; u++) {
                if (u == n_outputs) break;
                const vf bias = splat(end.biases ? end.biases[o + u] : 0);
                EACH_IMAGE_VECTOR(v) {
                    const vf sum = to_float((vi)sums[u][v]) * weight_steps[u];
                    finish(&end, (o + u) * plane + place * PF_BATCH + v * LANES,
                           multiply_add(sum, load(p->steps + v * LANES), bias));
                }
            }
        }
}

/* The same as `convolve`. */
static void convolve_shorts(const pf_network *net, const pass *p, ptrdiff_t task, float *scratch)
{
    phase_job job = band_of(net, p, task, scratch);
    const ptrdiff_t first = MAX(0, p->from_stride * job.top + p->low);
    shorten_rows(scratch, p, first, MIN(p->from->height, p->from_stride * (job.band_end - 1) + p->low + p->reach));
    for (int phase = 0; phase < p->to_stride * p->to_stride; phase++) {
        enter_phase(&job, phase);
        for (ptrdiff_t o = job.first_output; o < job.end_output; o += SHORT_OUTPUTS) sum_shorts(&job, first, o);
    }
}

#endif
