/* The gradient of a layer's parameters.
 *
 * A weight's gradient is a dot product, over places and images, of one coarse channel with one shifted fine channel.
 * A tile of them shares its loads, and its lanes are summed once, at the end of a band of rows.
 */
#ifndef PF_CONVOLUTION_GRADIENT_H
#define PF_CONVOLUTION_GRADIENT_H

#include "../simd/lanes.h"
#include "pass.h"

enum { TILE_COARSE = 4, TILE_FINE = REGISTERS == 32 ? 4 : 3, TILE_SUMS = 16, BAND_PLACES = 64 };

typedef struct {
    const pf_layer *layer;
    const pf_maps *coarse, *fine;
    const float *coarse_cells, *fine_cells;
    int stride, paired;
    ptrdiff_t rows, n_groups; /* rows in a band; a task is one part of the rows, for a group of fine channels */
    ptrdiff_t place;          /* floats in one place of a copy */
    ptrdiff_t columns, fine_columns, coarse_plane, fine_plane; /* of the copies; pairs need even widths */
} weighing;

static weighing plan_weighing(const pf_network *net, const pf_layer *layer)
{
    const int up = layer->kind == PF_UNPOOL;
    weighing w = {.layer = layer, .stride = stride_of(layer), .paired = HAS_PAIRS && net->paired};
    w.coarse = up ? layer->in : layer->out;
    w.fine = up ? layer->out : layer->in;
    w.coarse_cells = up ? w.coarse->value : w.coarse->gradient;
    w.fine_cells = up ? w.fine->gradient : w.fine->value;
    w.rows = MIN(w.coarse->height, MAX(2, (BAND_PLACES << w.paired) / w.coarse->width));
    w.n_groups = MIN(CEIL_DIV(net->n_threads, layer->n_parts), CEIL_DIV(w.fine->channels, TILE_FINE));
    w.place = PF_BATCH >> w.paired;
    w.columns = (w.coarse->width + w.paired) & ~(ptrdiff_t)w.paired;
    w.fine_columns = (w.columns + (layer->size - 1) / w.stride + w.paired) & ~(ptrdiff_t)w.paired;
    w.coarse_plane = w.paired ? staggered(w.rows * w.columns * w.place) : 0;
    w.fine_plane = staggered((w.stride * (w.rows - 1) + layer->size) * w.stride * w.fine_columns * w.place);
    return w;
}

INLINE ptrdiff_t weighing_scratch(const weighing *w)
{
    return w->coarse->channels * w->coarse_plane + TILE_FINE * w->fine_plane;
}

/* Copies n places of a row, x, x + step and so on, with 0 for those outside it. */
INLINE void copy_places(float *to, const float *row, ptrdiff_t width, ptrdiff_t x, int step, ptrdiff_t n, int paired)
{
#define PLACE(x, lane) ((size_t)(x) < (size_t)width ? load(row + (x) * PF_BATCH + (lane)) : splat(0))
    if (HAS_PAIRS && paired)
        for (; n > 0; n -= 2, x += 2 * step, to += PF_BATCH)
            store(to, pair_neighbours(PLACE(x, 0), PLACE(x + step, 0)));
    else
        for (; n > 0; n--, x += step, to += PF_BATCH)
            UNROLL for (int lane = 0; lane < PF_BATCH; lane += LANES) store(to + lane, PLACE(x, lane));
#undef PLACE
}

/* Copies a band of one fine channel with a border of zeros, as [row][column mod stride][column / stride]. */
static void copy_fine(float *to, const weighing *w, ptrdiff_t channel, ptrdiff_t top, ptrdiff_t rows)
{
    const int size = w->layer->size, pad = (size - 1) / 2, stride = w->stride;
    const ptrdiff_t width = w->fine->width, n = w->fine_columns;
    for (ptrdiff_t y = stride * top - pad; y < stride * (top + rows - 1) - pad + size; y++)
        for (int phase = 0; phase < stride; phase++, to += n * w->place)
            if (y < 0 || y >= w->fine->height)
                memset(to, 0, n * w->place * sizeof(float));
            else
                copy_places(to, w->fine_cells + channel * w->fine->plane + y * width * PF_BATCH, width, phase - pad,
                            stride, n, w->paired);
}

/* Some taps of some fine channels, and the part of the band outside which they are all 0. */
typedef struct {
    const float *cells[TILE_FINE];
    float *gradients[TILE_FINE];
    ptrdiff_t top, bottom, left, right; /* the last two in floats */
} fine_tile;

/* Deals the taps of n copied channels into as many tiles as that takes, the same tap of each channel together. */
static int deal_taps(fine_tile *tiles, const weighing *w, const float *copy, float *gradients, int n, ptrdiff_t top,
                     ptrdiff_t rows)
{
    const int size = w->layer->size, pad = (size - 1) / 2, shift = w->stride - 1;
    int count = 0;
    for (int i = 0; i < size; i++)
        for (int j = 0; j < size; j++) {
            const ptrdiff_t offset = (((i << shift) + (j & shift)) * w->fine_columns + (j >> shift)) * w->place;
            const ptrdiff_t first = (MAX(0, pad - i + shift) >> shift) - top;
            const ptrdiff_t end = (MAX(0, w->fine->height + pad - i + shift) >> shift) - top;
            const ptrdiff_t left = (MAX(0, pad - j + shift) >> shift) & ~w->paired;
            const ptrdiff_t right = MIN(w->columns, MAX(0, w->fine->width + pad - j + shift) >> shift);
            for (int c = 0; c < n; c++, count++) {
                fine_tile *tile = tiles + count / TILE_FINE;
                if (count % TILE_FINE == 0) {
                    *tile = (fine_tile){.top = rows, .left = w->columns * w->place};
                    for (int f = 0; f < TILE_FINE; f++) tile->cells[f] = copy;
                }
                tile->cells[count % TILE_FINE] = copy + c * w->fine_plane + offset;
                tile->gradients[count % TILE_FINE] = gradients + ((c * size + i) * size + j) * w->coarse->channels;
                tile->top = MIN(tile->top, MAX(0, first));
                tile->bottom = MAX(tile->bottom, MIN(rows, end));
                tile->left = MIN(tile->left, left * w->place);
                tile->right = MAX(tile->right, right * w->place);
            }
        }
    return CEIL_DIV(count, TILE_FINE);
}

INLINE void weigh_tiles(const weighing *w, const fine_tile *tiles, int n_tiles, const float *band, ptrdiff_t plane,
                        int resume, const int C, const int paired)
{
    typedef float __attribute__((vector_size(4 * TILE_COARSE))) line;
    const ptrdiff_t n_coarse = w->coarse->channels, pitch = w->columns * w->place;
    const ptrdiff_t fine_pitch = w->stride * w->stride * w->fine_columns * w->place;
    for (ptrdiff_t a = 0; a < n_coarse; a += C) {
        const float *coarse[TILE_COARSE];
        UNROLL for (int c = 0; c < C; c++) coarse[c] = band + MIN(a + c, n_coarse - 1) * plane;
        for (const fine_tile *tile = tiles; tile < tiles + n_tiles; tile++) {
            vf sum[TILE_SUMS];
            UNROLL for (int s = 0; s < TILE_SUMS; s++) sum[s] = splat(0);
            ptrdiff_t i = tile->top * pitch + tile->left, j = tile->top * fine_pitch + tile->left;
            const ptrdiff_t length = MAX(0, CEIL_DIV(tile->right - tile->left, LANES) * LANES);
            ptrdiff_t stop = i + length;
            for (ptrdiff_t n = (tile->bottom - tile->top) * length; n > 0; n -= LANES) {
                vf x[TILE_FINE];
                UNROLL for (int f = 0; f < TILE_FINE; f++) x[f] = load(tile->cells[f] + j);
                UNROLL for (int c = 0; c < C; c++) {
                    const vf z = load(coarse[c] + i);
                    UNROLL for (int f = 0; f < TILE_FINE; f++) {
                        vf *s = sum + f * TILE_COARSE + c;
                        *s = paired ? pair_dot(z, x[f], *s) : multiply_add(z, x[f], *s);
                    }
                }
                i += LANES, j += LANES;
                if (i == stop) i += pitch - length, j += fine_pitch - length, stop += pitch;
            }
            float totals[TILE_SUMS] ALIGNED;
            UNROLL for (int s = 0; s < TILE_SUMS; s += LANES) store(totals + s, sum_each(sum + s));
            UNROLL for (int f = 0; f < TILE_FINE; f++) {
                if (!tile->gradients[f]) break;
                float *to = tile->gradients[f] + a;
                const float *from = totals + f * TILE_COARSE;
                if (a + TILE_COARSE <= n_coarse)
                    AT(line, to) = resume ? AT(line, to) + AT(line, from) : AT(line, from);
                else
                    for (ptrdiff_t c = 0; c < n_coarse - a; c++) to[c] = resume ? to[c] + from[c] : from[c];
            }
        }
    }
}

static void weigh_biases(const weighing *w, float *gradients, ptrdiff_t group, ptrdiff_t top, ptrdiff_t bottom)
{
    const pf_maps *out = w->layer->out;
    const ptrdiff_t length = out->width * PF_BATCH, end = MIN(out->height, w->stride * bottom) * length;
    const ptrdiff_t end_channel = share(out->channels, group + 1, w->n_groups);
    for (ptrdiff_t c = share(out->channels, group, w->n_groups); c < end_channel; c++) {
        const float *cells = out->gradient + c * out->plane;
        vf sum[PF_BATCH / LANES] = {0};
        for (ptrdiff_t i = w->stride * top * length; i < end; i += PF_BATCH)
            UNROLL for (int v = 0; v < PF_BATCH / LANES; v++) sum[v] += load(cells + i + v * LANES);
        float total = 0;
        UNROLL for (int i = 0; i < PF_BATCH; i++) total += sum[i / LANES][i % LANES];
        gradients[c] = total;
    }
}

static void weigh(const weighing *w, ptrdiff_t task, float *scratch)
{
    const pf_layer *layer = w->layer;
    const pf_maps *coarse = w->coarse;
    const ptrdiff_t part = task / w->n_groups, group = task % w->n_groups;
    const ptrdiff_t n_tiles = CEIL_DIV(w->fine->channels, TILE_FINE), length = coarse->width * PF_BATCH;
    const ptrdiff_t first = share(coarse->height, part, layer->n_parts);
    const ptrdiff_t end = share(coarse->height, part + 1, layer->n_parts);
    float *gradients = layer->gradients + part * layer->n_parameters;
    float *copy = scratch + coarse->channels * w->coarse_plane;
    fine_tile tiles[PF_LARGEST_FILTER * PF_LARGEST_FILTER];
    for (ptrdiff_t top = first; top < end; top += w->rows) {
        const ptrdiff_t rows = MIN(w->rows, end - top);
        const float *band = w->coarse_cells + top * length;
        if (HAS_PAIRS && w->paired)
            for (ptrdiff_t a = 0; a < coarse->channels; a++)
                for (ptrdiff_t y = 0; y < rows; y++)
                    copy_places(scratch + a * w->coarse_plane + y * w->columns * w->place,
                                band + a * coarse->plane + y * length, coarse->width, 0, 1, w->columns, 1);
        for (ptrdiff_t t = share(n_tiles, group, w->n_groups); t < share(n_tiles, group + 1, w->n_groups); t++) {
            const int n = (int)MIN(TILE_FINE, w->fine->channels - t * TILE_FINE), resume = top > first;
            for (int c = 0; c < n; c++) copy_fine(copy + c * w->fine_plane, w, t * TILE_FINE + c, top, rows);
            float *to = gradients + t * TILE_FINE * layer->size * layer->size * coarse->channels;
            const int count = deal_taps(tiles, w, copy, to, n, top, rows);
            if (HAS_PAIRS && w->paired && coarse->channels > 2)
                weigh_tiles(w, tiles, count, scratch, w->coarse_plane, resume, TILE_COARSE, 1);
            else if (HAS_PAIRS && w->paired)
                weigh_tiles(w, tiles, count, scratch, w->coarse_plane, resume, 2, 1);
            else if (coarse->channels > 2)
                weigh_tiles(w, tiles, count, band, coarse->plane, resume, TILE_COARSE, 0);
            else
                weigh_tiles(w, tiles, count, band, coarse->plane, resume, 2, 0);
        }
    }
    weigh_biases(w, gradients + layer->n_weights, group, first, end);
}

#endif
