/* Max-pooling over 2 × 2 blocks. A last odd row or column is a block of its own. */
#ifndef PF_CONVOLUTION_POOL_H
#define PF_CONVOLUTION_POOL_H

#include "convolve.h"

static void pool_row(const pf_layer *layer, ptrdiff_t batch, ptrdiff_t channel, ptrdiff_t y)
{
    const pf_maps *in = layer->in, *out = layer->out;
    const ptrdiff_t width = in->width, length = width * batch;
    const float *upper = in->value + channel * in->plane + 2 * y * length;
    const float *lower = upper + (2 * y + 1 < in->height ? length : 0);
    float *to = out->value + channel * out->plane + y * out->width * batch;
#define COLUMNS(i) larger(load(upper + (i)), load(lower + (i)))
    ptrdiff_t x = 0;
    if (batch == 1) {
        for (; x + 2 * LANES <= width; x += 2 * LANES) {
            const vf a = COLUMNS(x), b = COLUMNS(x + LANES);
            store(to + x / 2, larger(evens(a, b), odds(a, b)));
        }
        for (; x < width; x += 2) {
            const ptrdiff_t next = MIN(x + 1, width - 1);
            to[x / 2] = MAX(MAX(upper[x], lower[x]), MAX(upper[next], lower[next]));
        }
    } else
        for (; x < width; x += 2)
            UNROLL for (int lane = 0; lane < PF_BATCH; lane += LANES)
                store(to + x / 2 * PF_BATCH + lane,
                      larger(COLUMNS(x * PF_BATCH + lane), COLUMNS(MIN(x + 1, width - 1) * PF_BATCH + lane)));
#undef COLUMNS
}

/* Each block's gradient goes to the first of its largest values. */
static void route_row(const pf_layer *layer, const ending *shared, ptrdiff_t channel, ptrdiff_t y)
{
    const pf_maps in = *layer->in, out = *layer->out;
    const ending end = *shared;
    for (ptrdiff_t x = 0; x < out.width; x++)
        for (int lane = 0; lane < PF_BATCH; lane += LANES) {
            const ptrdiff_t pooled = channel * out.plane + (y * out.width + x) * PF_BATCH + lane;
            const vf largest = load(out.value + pooled);
            vf gradient = load(out.gradient + pooled);
            UNROLL for (int corner = 0; corner < 4; corner++) {
                const ptrdiff_t row = 2 * y + corner / 2, column = 2 * x + corner % 2;
                if (row >= in.height || column >= in.width) continue;
                const ptrdiff_t at = channel * in.plane + (row * in.width + column) * PF_BATCH + lane;
                const vi won = load(in.value + at) == largest;
                finish(&end, at, keep(won, gradient));
                gradient = keep(~won, gradient);
            }
        }
}

#endif
