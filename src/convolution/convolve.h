/* The sums of a pass, with the bias, skip and ReLU (or their gradients) applied before each is stored. */
#ifndef PF_CONVOLUTION_CONVOLVE_H
#define PF_CONVOLUTION_CONVOLVE_H

#include "pass.h"

enum { MOST_VECTORS = 8 };

/* How sums become outputs. All but `biases` are laid out like `to`, and all but `to` may be NULL. */
typedef struct {
    float *to;
    const float *biases;
    const float *extra; /* added */
    const float *gate;  /* the output is 0 where this is not positive */
    int relu;
} ending;

static ending ending_of(const pf_network *net, const pf_layer *layer, int backwards)
{
    if (backwards)
        return (ending){.to = layer->in->gradient,
                        .extra = layer->fork ? layer->fork->gradient : NULL,
                        .gate = layer->in_relu ? layer->in->value : NULL};
    return (ending){.to = layer->out->value,
                    .biases = net->parameters + layer->first + layer->n_weights,
                    .extra = layer->skip ? layer->skip->value : NULL,
                    .relu = layer->relu};
}

INLINE void finish(const ending *end, ptrdiff_t at, vf sum)
{
    if (end->extra) sum += load(end->extra + at);
    if (end->relu) sum = larger(splat(0), sum);
    if (end->gate) sum = keep(load(end->gate + at) > 0, sum);
    store(end->to + at, sum);
}

/* For one image, a row may end within a vector, and a phase's places are not neighbours. */
static void finish_lanes(const ending *end, ptrdiff_t at, const float *sums, int n, int step)
{
    for (int i = 0; i < n; i++, at += step) {
        const float sum = end->extra ? sums[i] + end->extra[at] : sums[i];
        end->to[at] = end->relu && sum < 0 ? 0 : sum;
    }
}

/* Copies the input of the rows top to bottom - 1 with a border of zeros, as bfloat16 pairs of channels if asked. */
static void copy_band(float *copy, const pass *p, const float *from, ptrdiff_t top, ptrdiff_t bottom)
{
    const ptrdiff_t length = p->from->width * p->batch, left = -p->low * p->batch, plane = p->from->plane;
    const ptrdiff_t first = p->from_stride * top + p->low, end = p->from_stride * (bottom - 1) + p->low + p->reach;
    const ptrdiff_t pitch = p->pitch, used = MIN(length, pitch - left), batch = p->batch;
    for (ptrdiff_t d = 0; d < p->depth; d++) {
        const int twin = 2 * d + 1 < p->from->channels;
        float *to = copy + d * p->plane;
        for (ptrdiff_t y = first; y < end; y++, to += pitch) {
            ptrdiff_t i = 0;
            if (y >= 0 && y < p->from->height) {
                const float *row = from + (d << p->paired) * plane + y * length;
                for (; i < left; i += LANES) store(to + i, splat(0));
                if (HAS_PAIRS && p->paired)
                    for (i = 0; i < used; i += LANES)
                        store(to + left + i, pair_up(load(row + i), twin ? load(row + plane + i) : splat(0)));
                else
                    for (i = 0; i < used; i += LANES) store(to + left + i, load(row + i));
                i = left + used;
                if (batch == 1) store(to + i, splat(0));
            }
            for (; i < pitch; i += LANES) store(to + i, splat(0));
        }
    }
}

/* One phase of a band. Term k of a sum is weights[k][output] × (the copy at the place's position + offsets[k]). */
typedef struct {
    const pass *p;
    ending end;
    const float *copy, *weights;
    const ptrdiff_t *offsets;
    ptrdiff_t top, bottom, width; /* coarse rows, and columns, that have an output in this phase */
    ptrdiff_t band_end, first_output, end_output;
    int row, column;
} phase_job;

/* What a task's phases share. */
static phase_job band_of(const pf_network *net, const pass *p, ptrdiff_t task, const float *copy)
{
    const ptrdiff_t band = task / p->n_groups, group = task % p->n_groups;
    const ptrdiff_t n_tiles = CEIL_DIV(p->to->channels, PF_OUTPUTS);
    return (phase_job){
        .p = p,
        .end = ending_of(net, p->layer, p->backwards),
        .copy = copy,
        .weights = p->layer->packed[p->backwards],
        .top = share(p->height, band, p->n_bands),
        .band_end = share(p->height, band + 1, p->n_bands),
        .first_output = share(n_tiles, group, p->n_groups) * PF_OUTPUTS,
        .end_output = MIN(p->to->channels, share(n_tiles, group + 1, p->n_groups) * PF_OUTPUTS),
    };
}

/* Moves on to a phase from the one before it. */
static void enter_phase(phase_job *job, int phase)
{
    const pass *p = job->p;
    if (phase) job->weights += p->phases[job->row].n * p->phases[job->column].n * p->depth * PF_OUTPUTS;
    job->row = phase / p->to_stride, job->column = phase % p->to_stride;
    job->bottom = MIN(job->band_end, CEIL_DIV(p->to->height - job->row, p->to_stride));
    job->width = CEIL_DIV(p->to->width - job->column, p->to_stride);
}

INLINE void sum_tiles(const phase_job *job, const int U, const int V, const int paired)
{
    const pass *p = job->p;
    const ending end = job->end;
    const taps down = p->phases[job->row];
    const ptrdiff_t batch = p->batch, length = job->width * batch, plane = p->to->plane;
    const ptrdiff_t row_terms = p->phases[job->column].n * p->depth;
    const ptrdiff_t tile_terms = p->layer->size * p->layer->size * p->depth;
    const ptrdiff_t *offsets = job->offsets;
    for (ptrdiff_t y = job->top, i = 0; y < job->bottom;) {
        const float *inputs[MOST_VECTORS];
        ptrdiff_t at[MOST_VECTORS], last = y;
        int lanes[MOST_VECTORS], whole = batch > 1 || p->to_stride == 1;
        /* Taps that fall above or below the maps for the whole tile are left out. */
        const ptrdiff_t end_k = MIN(down.n, p->from->height - p->from_stride * y - down.offset) * row_terms;
        UNROLL for (int v = 0; v < V; v++) {
            if (v && y == job->bottom) {
                inputs[v] = inputs[0], at[v] = 0, lanes[v] = whole = 0;
                continue;
            }
            const ptrdiff_t lane = i & (batch - 1), place = i - lane;
            inputs[v] = job->copy + p->from_stride * ((y - job->top) * p->pitch + place) + lane;
            at[v] = ((p->to_stride * y + job->row) * p->to->width + job->column) * batch + p->to_stride * place + lane;
            lanes[v] = (int)MIN(LANES, length - i);
            whole &= lanes[v] == LANES;
            last = y;
            if ((i += LANES) >= length) i = 0, y++;
        }
        const ptrdiff_t first_k = MAX(0, -(p->from_stride * last + down.offset)) * row_terms;

        for (ptrdiff_t o = job->first_output; o < job->end_output; o += U) {
            const int n_outputs = (int)MIN(U, job->end_output - o);
            const float *w = job->weights + (o / PF_OUTPUTS * tile_terms + first_k) * PF_OUTPUTS + o % PF_OUTPUTS;
            vf sum[PF_OUTPUTS][MOST_VECTORS];
            UNROLL for (int u = 0; u < U; u++) {
                const vf bias = splat(end.biases && u < n_outputs ? end.biases[o + u] : 0);
                UNROLL for (int v = 0; v < V; v++) sum[u][v] = bias;
            }
            for (ptrdiff_t k = first_k; k < end_k; k++, w += PF_OUTPUTS) {
                vf x[MOST_VECTORS];
                UNROLL for (int v = 0; v < V; v++) x[v] = load(inputs[v] + offsets[k]);
                UNROLL for (int u = 0; u < U; u++) {
                    const vf weight = splat(w[u]);
                    UNROLL for (int v = 0; v < V; v++)
                        sum[u][v] = paired ? pair_dot(weight, x[v], sum[u][v]) : multiply_add(weight, x[v], sum[u][v]);
                }
            }
            if (whole && n_outputs == U) {
                UNROLL for (int u = 0; u < U; u++)
                    UNROLL for (int v = 0; v < V; v++) finish(&end, (o + u) * plane + at[v], sum[u][v]);
                continue;
            }
            float sums[PF_OUTPUTS][MOST_VECTORS][LANES] ALIGNED;
            UNROLL for (int u = 0; u < U; u++)
                UNROLL for (int v = 0; v < V; v++) store(sums[u][v], sum[u][v]);
            for (int u = 0; u < n_outputs; u++)
                for (int v = 0; v < V && lanes[v]; v++)
                    if (batch > 1)
                        finish(&end, (o + u) * plane + at[v], load(sums[u][v]));
                    else
                        finish_lanes(&job->end, (o + u) * plane + at[v], sums[u][v], lanes[v], p->to_stride);
        }
    }
}

/* The fewer the outputs, the more places in a tile, so that enough sums are under way. */
INLINE void sum_phase(const phase_job *job, const int paired)
{
    const ptrdiff_t n = job->p->to->channels;
    if (REGISTERS == 32 && n > 4)
        sum_tiles(job, 8, 2, paired);
    else if (n > 2)
        sum_tiles(job, 4, REGISTERS == 32 ? 4 : 3, paired);
    else if (n == 2)
        sum_tiles(job, 2, 4, paired);
    else
        sum_tiles(job, 1, 8, paired);
}

static void convolve(const pf_network *net, const pass *p, ptrdiff_t task, float *scratch)
{
    ptrdiff_t *offsets = (ptrdiff_t *)(scratch + p->depth * p->plane);
    phase_job job = band_of(net, p, task, scratch);
    job.offsets = offsets;
    copy_band(scratch, p, input_of(p), job.top, job.band_end);
    for (int phase = 0; phase < p->to_stride * p->to_stride; phase++) {
        enter_phase(&job, phase);
        const taps down = p->phases[job.row], across = p->phases[job.column];
        ptrdiff_t k = 0;
        for (ptrdiff_t i = down.offset - p->low; i < down.offset - p->low + down.n; i++)
            for (ptrdiff_t j = across.offset - p->low; j < across.offset - p->low + across.n; j++)
                for (ptrdiff_t d = 0; d < p->depth; d++) offsets[k++] = d * p->plane + i * p->pitch + j * p->batch;
        if (job.width && HAS_PAIRS && p->paired)
            sum_phase(&job, 1);
        else if (job.width)
            sum_phase(&job, 0);
    }
}

#endif
