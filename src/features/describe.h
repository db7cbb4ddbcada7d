/* Upright RootSIFT-like descriptors on a grid.
 *
 * A pixel's weight in a cell, a tent times the region's Gaussian window, is a product of one factor for each axis.
 * So a row of regions shares its sums down the columns. Those are PF_CELLS × PF_BINS = PF_SIDE lines, and once they
 * are transposed, the sums across run along vectors too.
 */
#ifndef PF_FEATURES_DESCRIBE_H
#define PF_FEATURES_DESCRIBE_H

#include "../simd/block.h"
#include "gradient.h"

enum { TENT = 2 * PF_CELL };

/* The pixels of a cell along one axis, within an image: first <= i < end, with weight[i - start]. */
typedef struct {
    ptrdiff_t start, first, end;
} tent;

INLINE tent tent_of(ptrdiff_t region, int cell, ptrdiff_t length)
{
    const ptrdiff_t start = region + cell * PF_CELL - PF_CELL / 2;
    return (tent){start, MAX(start, 0), MIN(start + TENT, length)};
}

/* The weights sum to 1, so a histogram sums to the region's mean gradient. */
static void cell_weights(float weights[PF_CELLS][TENT])
{
    float total = 0;
    for (int cell = 0; cell < PF_CELLS; cell++)
        for (int i = 0; i < TENT; i++) {
            const float offset = (float)i + 0.5f - PF_CELL;
            const float z = (offset + ((float)cell + 0.5f) * PF_CELL) / (PF_REGION / 2) - 1;
            total += weights[cell][i] = (PF_CELL - fabsf(offset)) * expf(-0.5f * z * z);
        }
    for (int cell = 0; cell < PF_CELLS; cell++)
        for (int i = 0; i < TENT; i++) weights[cell][i] /= total;
}

/* columns[x][cell row][bin] = the weighted sums down a row of regions, from ring[y % PF_RING][bin][x]. */
INLINE void sum_down(float *restrict columns, const float *ring, const pf_image *image, ptrdiff_t top,
                     float weights[PF_CELLS][TENT])
{
    const ptrdiff_t length = pf_padded(image->width);
    float block[PF_BLOCK] ALIGNED;
    for (ptrdiff_t x = 0; x < length; x += PF_SIDE) {
        for (int cell = 0; cell < PF_CELLS; cell++) {
            const tent t = tent_of(top, cell, image->height);
            for (int lane = 0; lane < PF_SIDE; lane += LANES) {
                vf sums[PF_BINS] = {0};
                for (ptrdiff_t y = t.first; y < t.end; y++) {
                    const float *votes = ring + y % PF_RING * PF_BINS * length + x + lane;
                    const vf weight = splat(weights[cell][y - t.start]);
                    UNROLL for (int b = 0; b < PF_BINS; b++)
                        sums[b] = multiply_add(weight, load(votes + b * length), sums[b]);
                }
                UNROLL for (int b = 0; b < PF_BINS; b++) store(block + (cell * PF_BINS + b) * PF_SIDE + lane, sums[b]);
            }
        }
        transpose(columns + x * PF_SIDE, block);
    }
}

/* One region's histogram h, as sqrt(h / (Σh + faint)). */
INLINE void sum_across(float *restrict descriptor, const float *columns, ptrdiff_t width, ptrdiff_t left,
                       float weights[PF_CELLS][TENT], float faint)
{
    vf totals = {0};
    for (int cell = 0; cell < PF_CELLS; cell++) {
        const tent t = tent_of(left, cell, width);
        vf sums[PF_SIDE / LANES] = {0};
        for (ptrdiff_t x = t.first; x < t.end; x++) {
            const vf weight = splat(weights[cell][x - t.start]);
            EACH_VECTOR(j) sums[j / LANES] = multiply_add(weight, load(columns + x * PF_SIDE + j), sums[j / LANES]);
        }
        EACH_VECTOR(j) {
            store(descriptor + cell * PF_SIDE + j, sums[j / LANES]);
            totals += sums[j / LANES];
        }
    }
    float total = faint;
    UNROLL for (int i = 0; i < LANES; i++) total += totals[i];
    const float scale = 1 / total;
    for (int j = 0; j < PF_DESCRIPTOR; j += LANES) store(descriptor + j, square_root(load(descriptor + j) * scale));
}

static void describe(float *descriptors, const pf_image *image, const pf_corners *corners, float faint, float *scratch)
{
    const ptrdiff_t length = pf_padded(image->width);
    float *dx = scratch, *dy = dx + length, *columns = dy + length, *ring = columns + PF_SIDE * length;
    float weights[PF_CELLS][TENT];
    cell_weights(weights);
    ptrdiff_t y = 0;
    for (ptrdiff_t i = 0; i < corners->n_tops; i++) {
        const ptrdiff_t top = corners->tops[i], end = tent_of(top, PF_CELLS - 1, image->height).end;
        for (y = MAX(y, tent_of(top, 0, image->height).first); y < end; y++) {
            gradient_row(dx, dy, image, y);
            vote_row(ring + y % PF_RING * PF_BINS * length, dx, dy, length, PF_BINS);
        }
        sum_down(columns, ring, image, top, weights);
        for (ptrdiff_t j = 0; j < corners->n_lefts; j++, descriptors += PF_DESCRIPTOR)
            sum_across(descriptors, columns, image->width, corners->lefts[j], weights, faint);
    }
}

#endif
