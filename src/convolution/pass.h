/* A pass through a layer's weights, forwards or backwards: its geometry, its tasks and its packed weights.
 *
 * A pass walks over the coarse places. A scatter with stride 2 is four small convolutions, its phases: one for each
 * parity of the output's row and column.
 */
#ifndef PF_CONVOLUTION_PASS_H
#define PF_CONVOLUTION_PASS_H

#include "layout.h"
#include "../simd/shorts.h"

enum { BAND_FLOATS = 1 << 16 }; /* a task's copy of its input stays in L2 */

/* Along one axis, tap t of a phase reads the input at offset + t, with the weight number index + t step. */
typedef struct {
    int n, offset, index, step;
} taps;

typedef struct {
    const pf_layer *layer;
    const pf_maps *from, *to;
    int backwards, gather;
    int paired, in_shorts;      /* whether it multiplies in bfloat16, or in 16-bit integers */
    int from_stride, to_stride; /* the second is also the number of phases along an axis */
    taps phases[2];
    int low, reach;          /* the taps of all phases lie in low to low + reach - 1 */
    ptrdiff_t height, width; /* of the coarse maps */
    ptrdiff_t batch, depth;  /* depth: the input's channels, or pairs of them */
    ptrdiff_t pitch, plane;  /* floats in a row, and a channel, of a task's copy of its input */
    ptrdiff_t rows, n_bands, n_groups; /* a task is a band of rows, for a group of tiles of outputs */
    float steps[PF_BATCH];             /* in shorts, what the integer 1 stands for in each image's input */
} pass;

INLINE const float *input_of(const pass *p) { return p->backwards ? p->from->gradient : p->from->value; }

/* The weights of one output, over all phases. */
INLINE ptrdiff_t n_terms(const pass *p) { return p->layer->size * p->layer->size * p->from->channels; }

INLINE int stride_of(const pf_layer *layer) { return layer->kind == PF_UNPOOL ? 2 : 1; }

/* Where share number i of n starts. */
INLINE ptrdiff_t share(ptrdiff_t total, ptrdiff_t i, ptrdiff_t n) { return total * i / n; }

/* An odd number of cache lines, so that one place of all channels does not fall in one set of the cache. */
INLINE ptrdiff_t staggered(ptrdiff_t n_floats) { return (CEIL_DIV(n_floats, 16) | 1) * 16; }

static pass plan_pass(const pf_network *net, const pf_layer *layer, int backwards)
{
    const int size = layer->size, stride = stride_of(layer), pad = (size - 1) / 2;
    pass p = {.layer = layer, .backwards = backwards, .batch = net->batch};
    p.from = backwards ? layer->out : layer->in;
    p.to = backwards ? layer->in : layer->out;
    p.gather = (layer->kind == PF_CONVOLVE) != backwards;
    p.paired = HAS_PAIRS && net->paired && p.from->channels > 1;
    /* With few channels the rounding costs more than it saves, and with a great many it is too coarse. */
    p.in_shorts = HAS_SHORTS && net->paired && MIN(p.from->channels, p.to->channels) >= 8 && n_terms(&p) <= 1 << 14;
    p.from_stride = p.gather ? stride : 1;
    p.to_stride = p.gather ? 1 : stride;
    int high = 0;
    for (int phase = 0; phase < p.to_stride; phase++) {
        const int last = size - 1 - (size - 1 + phase + pad) % stride;
        const taps scatter = {last / stride + 1, (phase + pad - last) / stride, last, -stride};
        p.phases[phase] = p.gather ? (taps){size, -pad, 0, 1} : scatter;
        p.low = MIN(p.low, p.phases[phase].offset);
        high = MAX(high, p.phases[phase].offset + p.phases[phase].n);
    }
    p.reach = high - p.low;
    p.height = (p.gather ? p.to : p.from)->height;
    p.width = (p.gather ? p.to : p.from)->width;
    p.depth = p.paired || p.in_shorts ? CEIL_DIV(p.from->channels, 2) : p.from->channels;
    p.pitch = (p.from_stride * (p.width - 1) + p.reach) * p.batch;

    const ptrdiff_t most_rows = MAX(4, BAND_FLOATS / (p.depth * p.pitch * p.from_stride));
    p.n_bands = MIN(p.height, CEIL_DIV(p.height, most_rows * net->n_threads) * net->n_threads);
    p.rows = CEIL_DIV(p.height, p.n_bands);
    p.n_groups = MIN(CEIL_DIV(net->n_threads, p.n_bands), CEIL_DIV(p.to->channels, PF_OUTPUTS));
    p.plane = staggered((p.from_stride * (p.rows - 1) + p.reach) * p.pitch + LANES);
    return p;
}

/* The copy of the input, and then the offset of each term of a sum. */
INLINE ptrdiff_t pass_scratch(const pass *p) { return p->depth * (p->plane + 2 * p->reach * p->reach); }

INLINE half_vw lower_half(vf x) { return AT(half_vw, &x); }

/* Packs one tile of outputs as [phase][tap][depth][output]. Shorts start as floats. */
static void pack_tile(const pass *p, const float *parameters, ptrdiff_t tile)
{
    const int size = p->layer->size;
    const ptrdiff_t n_in = p->from->channels, n_out = p->to->channels, n_coarse = p->gather ? n_out : n_in;
    const ptrdiff_t in_step = p->gather ? size * size * n_coarse : 1, out_step = p->gather ? 1 : size * size * n_coarse;
    const int n_outputs = (int)MIN(PF_OUTPUTS, n_out - tile * PF_OUTPUTS);
    const ptrdiff_t depth = p->paired ? p->depth : n_in;
    float *to = p->layer->packed[p->backwards] + tile * size * size * depth * PF_OUTPUTS;
    for (int phase = 0; phase < p->to_stride * p->to_stride; phase++) {
        const taps down = p->phases[phase / p->to_stride], across = p->phases[phase % p->to_stride];
        for (int t = 0; t < down.n * across.n; t++, to += depth * PF_OUTPUTS) {
            const int tap = (down.index + t / across.n * down.step) * size + across.index + t % across.n * across.step;
            const float *w = parameters + p->layer->first + tap * n_coarse + tile * PF_OUTPUTS * out_step;
            if (HAS_PAIRS && p->paired)
                for (ptrdiff_t c = 0; c < n_in; c += 2) {
                    vf pairs = {0};
                    if (n_outputs == PF_OUTPUTS && c + 1 < n_in) {
                        UNROLL for (int i = 0; i < LANES; i++) pairs[i] = w[(c + i % 2) * in_step + i / 2 * out_step];
                    } else
                        for (int i = 0; i < 2 * n_outputs; i++)
                            if (c + i % 2 < n_in) pairs[i % LANES] = w[(c + i % 2) * in_step + i / 2 * out_step];
                    AT(half_vw, to + c / 2 * PF_OUTPUTS) = lower_half(pair_neighbours(pairs, pairs));
                }
            else if (n_outputs == PF_OUTPUTS)
                for (ptrdiff_t c = 0; c < n_in; c++)
                    UNROLL for (int u = 0; u < PF_OUTPUTS; u++) to[c * PF_OUTPUTS + u] = w[c * in_step + u * out_step];
            else
                for (ptrdiff_t c = 0; c < n_in; c++)
                    for (int u = 0; u < n_outputs; u++) to[c * PF_OUTPUTS + u] = w[c * in_step + u * out_step];
        }
    }
}

#endif
