/* Sliding linear detectors over a map of cells, and pooling their responses.
 *
 * Detectors lie in the lanes and the cells' values are broadcast. A row of a window is one run of the map, so no
 * window is ever copied, and pooling needs no step across a vector.
 */
#ifndef PF_BANK_RESPOND_H
#define PF_BANK_RESPOND_H

#include "../simd/tasks.h"
#include "kernels.h"

enum { TILE_WINDOWS = REGISTERS / 4, TILE_VECTORS = 3, TILE_DETECTORS = TILE_VECTORS * LANES };

typedef struct {
    const pf_map *responses, *cells;
    const pf_detectors *detectors;
} respond_job;

/* One tile of detectors at every position, so that its weights stay in the cache. */
INLINE void respond_tile(const respond_job *job, ptrdiff_t detector, const int n_vectors)
{
    const pf_map *out = job->responses, *cells = job->cells;
    const ptrdiff_t side = job->detectors->side, run = side * cells->channels, pitch = cells->columns * cells->channels;
    const ptrdiff_t n = out->rows * out->columns, lane = detector % PF_GROUP;
    const float *weights = job->detectors->weights + (detector - lane) * side * run + lane;
    for (ptrdiff_t first = 0; first < n; first += TILE_WINDOWS) {
        const float *windows[TILE_WINDOWS], *w = weights;
        UNROLL for (int i = 0; i < TILE_WINDOWS; i++) {
            const ptrdiff_t position = MIN(first + i, n - 1);
            windows[i] = cells->values + position / out->columns * pitch + position % out->columns * cells->channels;
        }
        vf sums[TILE_WINDOWS][TILE_VECTORS];
        UNROLL for (int i = 0; i < TILE_WINDOWS; i++)
            UNROLL for (int v = 0; v < n_vectors; v++) sums[i][v] = splat(0);
        for (ptrdiff_t row = 0; row < side; row++)
            for (ptrdiff_t k = row * pitch; k < row * pitch + run; k++, w += PF_GROUP)
                UNROLL for (int i = 0; i < TILE_WINDOWS; i++) {
                    const vf value = splat(windows[i][k]);
                    UNROLL for (int v = 0; v < n_vectors; v++)
                        sums[i][v] = multiply_add(value, load(w + v * LANES), sums[i][v]);
                }
        UNROLL for (int i = 0; i < TILE_WINDOWS; i++) {
            float *to = out->values + MIN(first + i, n - 1) * out->channels + detector;
            UNROLL for (int v = 0; v < n_vectors; v++) store(to + v * LANES, sums[i][v]);
        }
    }
}

static void respond_task(const void *context, ptrdiff_t tile, int worker)
{
    const respond_job *job = context;
    const ptrdiff_t detector = tile * TILE_DETECTORS, left = (job->responses->channels - detector) / LANES;
    if (left == 1)
        respond_tile(job, detector, 1);
    else if (left == 2)
        respond_tile(job, detector, 2);
    else
        respond_tile(job, detector, TILE_VECTORS);
}

static void respond(const pf_map *responses, const pf_map *cells, const pf_detectors *detectors)
{
    const respond_job job = {responses, cells, detectors};
    run_tasks(respond_task, &job, CEIL_DIV(responses->channels, TILE_DETECTORS), 1);
}

static void pool(const pf_map *bins, const pf_map *responses)
{
    const ptrdiff_t rows = responses->rows, columns = responses->columns, channels = responses->channels;
    float *to = bins->values;
    for (ptrdiff_t i = 0; i < bins->rows; i++)
        for (ptrdiff_t j = 0; j < bins->columns; j++) {
            const ptrdiff_t top = i * rows / bins->rows, bottom = CEIL_DIV((i + 1) * rows, bins->rows);
            const ptrdiff_t left = j * columns / bins->columns, right = CEIL_DIV((j + 1) * columns, bins->columns);
            for (ptrdiff_t detector = 0; detector < channels; detector += PF_STEP, to += PF_STEP) {
                vf best[PF_STEP / LANES];
                UNROLL for (int v = 0; v < PF_STEP / LANES; v++) best[v] = splat(-INFINITY);
                for (ptrdiff_t y = top; y < bottom; y++)
                    for (ptrdiff_t x = left; x < right; x++) {
                        const float *from = responses->values + (y * columns + x) * channels + detector;
                        UNROLL for (int v = 0; v < PF_STEP / LANES; v++)
                            best[v] = larger(best[v], load(from + v * LANES));
                    }
                UNROLL for (int v = 0; v < PF_STEP / LANES; v++) store(to + v * LANES, best[v]);
            }
        }
}

#endif
