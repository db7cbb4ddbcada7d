/* Histograms of oriented gradients: the two ways to normalise cells, and the tasks.
 *
 * The bins lie along the vectors. A run of them seldom fills whole vectors, so loads reach past it and are masked,
 * and stores reach past it and are overwritten by the next run.
 */
#ifndef PF_FEATURES_HOG_H
#define PF_FEATURES_HOG_H

#include "../simd/tasks.h"
#include "cells.h"

#define CLIP 0.2f
#define BLOCK_EPSILON 1e-5f /* scikit-image's */
#define ENERGY_EPSILON 1e-4f

/* A block is `runs` runs of `length` floats. The next run is `down` floats on, and the next block `across`. */
typedef struct {
    ptrdiff_t runs, length, down, across;
} block_shape;

/* For LANES blocks side by side, the sum of min(value, ceiling), or of its square. */
INLINE vf block_sums(const float *cells, const block_shape *shape, const float *ceilings, const int squared)
{
    vf sums[LANES] = {0};
    for (ptrdiff_t j = 0; j < shape->length; j += LANES) {
        const vi inside = first_lanes(shape->length - j);
        for (ptrdiff_t run = 0; run < shape->runs; run++) {
            const float *from = cells + run * shape->down + j;
            UNROLL for (int k = 0; k < LANES; k++, from += shape->across) {
                vf value = keep(inside, load(from));
                if (ceilings) value = smaller(value, splat(ceilings[k]));
                sums[k] = squared ? multiply_add(value, value, sums[k]) : sums[k] + value;
            }
        }
    }
    return sum_runs(sums, LANES);
}

/* One row of blocks. Each norm comes to min(value, ceiling) × scale, with a ceiling and a scale for each block. */
INLINE void normalise_blocks_as(float *out, const float *end, const float *cells, const block_shape shape,
                                ptrdiff_t columns, const int norm)
{
    for (ptrdiff_t first = 0; first < columns; first += LANES) {
        float ceilings[LANES] ALIGNED, scales[LANES] ALIGNED;
        vf scale = splat(1);
        if (norm == PF_L1 || norm == PF_L1_SQRT) scale = 1 / (block_sums(cells, &shape, NULL, 0) + BLOCK_EPSILON);
        if (norm == PF_L2 || norm == PF_L2_HYS) {
            const vf length = square_root(block_sums(cells, &shape, NULL, 1) + BLOCK_EPSILON * BLOCK_EPSILON);
            scale = 1 / length;
            store(ceilings, CLIP * length);
        }
        if (norm == PF_L2_HYS) {
            const vf clipped = block_sums(cells, &shape, ceilings, 1) * scale * scale;
            scale /= square_root(clipped + BLOCK_EPSILON * BLOCK_EPSILON);
        }
        store(scales, scale);
        for (ptrdiff_t k = 0; k < MIN(LANES, columns - first); k++, cells += shape.across) {
            const vf factor = splat(scales[k]), ceiling = splat(norm == PF_L2_HYS ? ceilings[k] : 0);
            for (ptrdiff_t run = 0; run < shape.runs; run++, out += shape.length)
                for (ptrdiff_t j = 0; j < shape.length; j += LANES) {
                    vf value = load(cells + run * shape.down + j);
                    value = (norm == PF_L2_HYS ? smaller(value, ceiling) : value) * factor;
                    store_before(out + j, norm == PF_L1_SQRT ? square_root(value) : value, end);
                }
        }
    }
}

static void normalise_blocks(float *out, const float *end, const float *cells, const pf_hog *hog,
                             const pf_hog_plan *plan)
{
    const ptrdiff_t down = plan->cell_columns * hog->bins;
    const block_shape shape = {hog->block_rows, hog->block_columns * hog->bins, down, hog->bins};
    if (hog->norm != PF_L2_HYS)
        normalise_blocks_as(out, end, cells, shape, plan->columns, hog->norm);
    else if (hog->bins == 9 && hog->block_rows == 2 && hog->block_columns == 2) /* the usual blocks, unrolled */
        normalise_blocks_as(out, end, cells, (block_shape){2, 18, down, 9}, plan->columns, PF_L2_HYS);
    else if (hog->bins == 9 && hog->block_rows == 3 && hog->block_columns == 3)
        normalise_blocks_as(out, end, cells, (block_shape){3, 27, down, 9}, plan->columns, PF_L2_HYS);
    else
        normalise_blocks_as(out, end, cells, shape, plan->columns, PF_L2_HYS);
}

static void dalal_rows(float *out, cell_job *job, ptrdiff_t first, ptrdiff_t end)
{
    const pf_hog_plan *plan = job->plan;
    const ptrdiff_t down = plan->cell_columns * plan->cell_bins, out_down = plan->columns * plan->values;
    float *cells = job->scratch + plan->cells;
    for (ptrdiff_t row = first; row < end + job->run.hog->block_rows - 1; row++)
        hard_cells(cells + (row - first) * down, job, row);
    for (ptrdiff_t i = 0; i < end - first; i++)
        normalise_blocks(out + i * out_down, out + (end - first) * out_down, cells + i * down, job->run.hog, plan);
}

/* energies[1 + column] = the squared length of a cell's unsigned histogram, and the outer two once more. */
static void cell_energies(float *energies, const float *cells, ptrdiff_t columns, ptrdiff_t bins)
{
    for (ptrdiff_t first = 0; first < columns; first += LANES) {
        vf sums[LANES] = {0};
        for (ptrdiff_t j = 0; j < bins; j += LANES) {
            const vi inside = first_lanes(bins - j);
            const float *from = cells + first * 2 * bins + j;
            UNROLL for (int k = 0; k < LANES; k++, from += 2 * bins) {
                const vf value = keep(inside, load(from) + load(from + bins));
                sums[k] = multiply_add(value, value, sums[k]);
            }
        }
        store(energies + 1 + first, sum_runs(sums, LANES));
    }
    energies[0] = energies[1], energies[columns + 1] = energies[columns];
}

/* norms[k] = 1 / the length of the 2 × 2 cells that meet where column k starts, between two rows. */
static void corner_norms(float *norms, const float *above, const float *below, ptrdiff_t columns)
{
    for (ptrdiff_t k = 0; k <= columns; k += LANES) {
        const vf energy = (load(above + k) + load(below + k)) + (load(above + k + 1) + load(below + k + 1));
        store(norms + k, 1 / square_root(energy + ENERGY_EPSILON * ENERGY_EPSILON));
    }
}

/* Half the sum of a histogram as each corner normalises and clips it. `sums`, if given, gains those four. */
INLINE vf clipped_sum(vf values, const vf norms[4], vf *sums)
{
    vf clipped[4];
    UNROLL for (int i = 0; i < 4; i++) {
        clipped[i] = smaller(values * norms[i], splat(CLIP));
        if (sums) sums[i] += clipped[i];
    }
    return 0.5f * ((clipped[0] + clipped[1]) + (clipped[2] + clipped[3]));
}

/* One row of out[column][signed bins, unsigned bins, 4 corners], from the norms along its top and bottom. */
INLINE void felzenszwalb_row(float *out, const float *end, const float *cells, const float *top, const float *bottom,
                             ptrdiff_t columns, const ptrdiff_t bins)
{
    enum { GROUP = LANES / 4 }; /* cells whose corner sums fill a vector */
    const ptrdiff_t values = 3 * bins + 4;
    const float corner_scale = 1 / sqrtf((float)(2 * bins));
    for (ptrdiff_t first = 0; first < columns; first += GROUP) {
        vf sums[LANES] = {0};
        UNROLL for (int k = 0; k < GROUP; k++) {
            const ptrdiff_t c = first + k;
            if (c >= columns) break;
            const vf norms[4] = {splat(top[c]), splat(top[c + 1]), splat(bottom[c]), splat(bottom[c + 1])};
            const float *cell = cells + c * 2 * bins;
            for (ptrdiff_t j = 0; j < 2 * bins; j += LANES) {
                const vf votes = keep(first_lanes(2 * bins - j), load(cell + j));
                store_before(out + c * values + j, clipped_sum(votes, norms, sums + 4 * k), end);
            }
            for (ptrdiff_t j = 0; j < bins; j += LANES) {
                const vf votes = load(cell + j) + load(cell + bins + j);
                store_before(out + c * values + 2 * bins + j, clipped_sum(votes, norms, NULL), end);
            }
        }
        float corners[LANES] ALIGNED;
        store(corners, sum_runs(sums, LANES) * corner_scale);
        for (ptrdiff_t k = 0; k < MIN(GROUP, columns - first); k++)
            memcpy(out + (first + k) * values + 3 * bins, corners + 4 * k, 4 * sizeof(float));
    }
}

static void felzenszwalb_rows(float *out, cell_job *job, ptrdiff_t first, ptrdiff_t end)
{
    const pf_hog_plan *plan = job->plan;
    const ptrdiff_t columns = plan->columns, bins = job->run.hog->bins, down = columns * plan->cell_bins;
    const ptrdiff_t held = MAX(0, first - 1), last = MIN(plan->rows - 1, end) - held;
    const ptrdiff_t line = (plan->scratch - plan->norms) / 2;
    float *cells = job->scratch + plan->cells, *energies = job->scratch + plan->energies;
    float *top = job->scratch + plan->norms, *bottom = top + line;
    const float *out_end = out + (end - first) * columns * plan->values;
    soft_cells(cells, job, held, held + last + 1);
    for (ptrdiff_t i = 0; i <= last; i++) cell_energies(energies + i * line, cells + i * down, columns, bins);
    corner_norms(top, energies, energies + (first - held) * line, columns);
    for (ptrdiff_t i = first - held; i < end - held; i++, out += columns * plan->values) {
        corner_norms(bottom, energies + i * line, energies + MIN(i + 1, last) * line, columns);
        if (bins == 9)
            felzenszwalb_row(out, out_end, cells + i * down, top, bottom, columns, 9);
        else
            felzenszwalb_row(out, out_end, cells + i * down, top, bottom, columns, bins);
        float *done = top;
        top = bottom, bottom = done;
    }
}

typedef struct {
    float *out;
    const pf_hog *hog;
    const pf_pixels *pixels;
    const pf_hog_plan *plan;
    ptrdiff_t first_task;
    float *scratch;
    int n_threads;
} hog_job;

static void hog_task(const void *context, ptrdiff_t task, int worker)
{
    const hog_job *job = context;
    const pf_hog_plan *plan = job->plan;
    const ptrdiff_t image = (job->first_task + task) / plan->tasks_an_image;
    const ptrdiff_t first = (job->first_task + task) % plan->tasks_an_image * plan->task_rows;
    if (!image && !first && job->n_threads <= 2) /* more threads would finish long before this */
        pf_expect_writes(job->out, job->pixels->n * plan->rows * plan->columns * plan->values * size_of(PF_FLOAT32));
    cell_job cells;
    start_cells(&cells, job->hog, job->pixels, plan, image, job->scratch + worker * plan->scratch);
    float *out = job->out + (image * plan->rows + first) * plan->columns * plan->values;
    (job->hog->norm == PF_FELZENSZWALB ? felzenszwalb_rows : dalal_rows)(out, &cells, first,
                                                                         MIN(plan->rows, first + plan->task_rows));
}

static void hog_tasks(float *out, const pf_hog *hog, const pf_pixels *pixels, const pf_hog_plan *plan, ptrdiff_t first,
                      ptrdiff_t end, float *scratch, int n_threads)
{
    const hog_job job = {out, hog, pixels, plan, first, scratch, n_threads};
    run_tasks(hog_task, &job, end - first, n_threads);
}

#endif
