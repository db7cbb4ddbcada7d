/* The cells' histograms of gradient directions.
 *
 * Vectors find each pixel's bin and vote, and each column of pixels gets a histogram. After a band of rows, the columns
 * are summed into cells, with the bins along the vectors. A few bins fit in registers, and each then takes its part of
 * every vote. With more, the votes are added one by one, so that the cost does not grow with the bins.
 */
#ifndef PF_FEATURES_CELLS_H
#define PF_FEATURES_CELLS_H

#include "channels.h"

enum {
    FEW_BINS = 9, /* the most that fit in sixteen registers */
    TALL = 8,     /* rows whose gradients are held at a time */
};

typedef struct {
    gradient_run rows[TALL];
    pixel_run run;
    gradient_function *gradients;
    const pf_hog_plan *plan;
    float *scratch;
} cell_job;

/* Mean gradients are kept below this, so that sums of their squares are finite. */
#define LARGEST_MEAN 1e15f

static void start_cells(cell_job *job, const pf_hog *hog, const pf_pixels *pixels, const pf_hog_plan *plan,
                        ptrdiff_t image, float *scratch)
{
    /* The margin keeps rounding from deciding between channels that tie as bytes. scikit-image has none. */
    const float margin = hog->norm == PF_FELZENSZWALB ? 1.0001f : 1;
    memset(job->rows, 0, sizeof job->rows);
    memset(scratch + plan->strip, 0, MIN(PF_STRIP, pixels->width) * plan->slots * sizeof(float));
    job->run = (pixel_run){pixels, pixels->starts[image], scratch + plan->differences, margin, hog};
    job->gradients = gradients_for(pixels), job->plan = plan, job->scratch = scratch;
}

INLINE float cell_scale(const cell_job *job)
{
    return job->run.pixels->unit / ((float)job->run.hog->cell_height * (float)job->run.hog->cell_width);
}

INLINE void note_faults(const cell_job *job, vi fine)
{
    if (mask_to_bits(~fine)) job->scratch[0] = 1;
}

/* A direction's bin is the number of edges that its cotangent does not exceed. A level one gives NaN, and so bin 0. */
INLINE vf cotangent(vf dx, vf dy) { return (vf)((vi)(dx / dy) | (dy == 0)); }

/* strip[x][bin] += the magnitude. */
static void vote_singly(float *restrict strip, const gradient_run *row, ptrdiff_t n, const pf_hog *hog, ptrdiff_t slots)
{
    float votes[PF_STRIP] ALIGNED;
    uint32_t places[PF_STRIP] ALIGNED;
    vi starts = lane_numbers() * (int32_t)slots;
    for (ptrdiff_t x = 0; x < n; x += LANES, starts += LANES * (int32_t)slots) {
        const vf dx = load(row->dx + x), dy = load(row->dy + x), direction = cotangent(dx, dy);
        vi place = starts;
        for (ptrdiff_t edge = 0; edge < hog->bins - 1; edge++)
            place = count_if_at_most(place, direction, splat(hog->edges[edge]));
        AT(vi, places + x) = place;
        store(votes + x, magnitude(dx, dy));
    }
    _Pragma("GCC unroll 8") for (ptrdiff_t x = 0; x < n; x++) strip[places[x]] += votes[x];
}

/* Adds columns left <= x < right of such a strip to a cell, and clears them. */
INLINE void gather_singles(float *cell, float *strip, ptrdiff_t left, ptrdiff_t right, ptrdiff_t bins, ptrdiff_t slots)
{
    for (ptrdiff_t j = 0; j < bins; j += LANES) {
        vf sum = load(cell + j);
        for (ptrdiff_t x = left; x < right; x++) {
            sum += load(strip + x * slots + j);
            store(strip + x * slots + j, splat(0));
        }
        store(cell + j, sum);
    }
}

/* strip[bin][x] = the magnitudes of some rows. A vote is passed on from bin to bin until it reaches its own. */
static void vote_few(float *restrict strip, const gradient_run *rows, ptrdiff_t n_rows, ptrdiff_t n, const pf_hog *hog)
{
    vf edges[FEW_BINS - 1];
    UNROLL for (int i = 0; i < FEW_BINS - 1; i++) edges[i] = splat(i < hog->bins - 1 ? hog->edges[i] : NAN);
    /* A division and a root take long, so those of each vector start a turn early. */
    vf next_direction = cotangent(load(rows->dx), load(rows->dy));
    vf next_vote = magnitude(load(rows->dx), load(rows->dy));
    for (ptrdiff_t x = 0; x < n; x += LANES) {
        vf sums[FEW_BINS] = {0};
        for (ptrdiff_t i = 1; i <= n_rows; i++) {
            const vf direction = next_direction;
            vf vote = next_vote;
            const ptrdiff_t row = i < n_rows ? i : 0, at = i < n_rows ? x : (x + LANES) % PF_STRIP;
            const vf dx = load(rows[row].dx + at), dy = load(rows[row].dy + at);
            next_direction = cotangent(dx, dy), next_vote = magnitude(dx, dy);
            UNROLL for (int bin = 0; bin < FEW_BINS - 1; bin++) {
                const vf passed_on = keep(direction <= edges[bin], vote);
                sums[bin] += vote - passed_on;
                vote = passed_on;
            }
            sums[FEW_BINS - 1] += vote;
        }
        UNROLL for (int bin = 0; bin < FEW_BINS; bin++) store(strip + bin * PF_STRIP + x, sums[bin]);
    }
}

/* Adds columns left <= x < right of such a strip to a cell. */
INLINE void gather_few(float *cell, const float *strip, ptrdiff_t left, ptrdiff_t right)
{
    for (ptrdiff_t x = left; x < right; x += LANES) {
        const vi inside = first_lanes(right - x);
        UNROLL for (int j = 0; j < FEW_BINS; j += LANES) {
            vf sums[LANES] = {0};
            UNROLL for (int k = 0; k < MIN(LANES, FEW_BINS - j); k++)
                sums[k] = keep(inside, load(strip + (j + k) * PF_STRIP + x));
            AT(vf, cell + j) += sum_runs(sums, LANES);
        }
    }
}

/* cells[column][bin] = the mean votes of one row of cells. Writes up to a vector past them. */
static void hard_cells(float *cells, cell_job *job, ptrdiff_t row)
{
    const pf_hog *hog = job->run.hog;
    const ptrdiff_t slots = job->plan->slots, columns = job->plan->cell_columns, cell = hog->cell_width;
    const ptrdiff_t bins = hog->bins, width = columns * cell, bottom = (row + 1) * hog->cell_height;
    float *strip = job->scratch + job->plan->strip, *band = job->scratch + job->plan->bands;
    memset(band, 0, columns * slots * sizeof(float));
    for (ptrdiff_t first = 0; first < width; first += PF_STRIP) {
        const ptrdiff_t n = MIN(width - first, PF_STRIP);
        job->run.first = first, job->run.end = first + n;
        for (ptrdiff_t y = row * hog->cell_height; y < bottom; y += TALL) {
            const ptrdiff_t n_rows = MIN(TALL, bottom - y);
            job->gradients(job->rows, &job->run, y, y + n_rows);
            if (bins <= FEW_BINS) vote_few(strip, job->rows, n_rows, n, hog);
            else for (ptrdiff_t i = 0; i < n_rows; i++) vote_singly(strip, job->rows + i, n, hog, slots);
            float *sums = band + first / cell * slots;
            for (ptrdiff_t left = -(first % cell); left < n; left += cell, sums += slots)
                if (bins <= FEW_BINS) gather_few(sums, strip, MAX(left, 0), MIN(left + cell, n));
                else gather_singles(sums, strip, MAX(left, 0), MIN(left + cell, n), bins, slots);
        }
    }
    const float scale = cell_scale(job);
    vi fine = ~(vi){0};
    for (ptrdiff_t column = 0; column < columns; column++)
        for (ptrdiff_t j = 0; j < bins; j += LANES) {
            const vf mean = load(band + column * slots + j) * scale;
            fine &= mean < LARGEST_MEAN;
            store(cells + column * bins + j, mean);
        }
    note_faults(job, fine);
}

/* Along one axis with n cells, gap k lies between the centres of cells k - 1 and k. This is its first pixel. */
INLINE ptrdiff_t gap_start(ptrdiff_t k, ptrdiff_t cell, ptrdiff_t n)
{
    return MAX(0, MIN(n * cell, k * cell - (cell + 1) / 2));
}

/* The share of pixel i, in gap k, that goes to cell k. Outside the outer centres, the nearest cell has it all. */
INLINE float later_share(ptrdiff_t i, ptrdiff_t k, ptrdiff_t cell, ptrdiff_t n)
{
    return k == 0 ? 1 : k == n ? 0 : (float)(2 * (i - k * cell) + 1 + cell) / (float)(2 * cell);
}

/* shares[x][earlier, later]. */
static void share_columns(const cell_job *job)
{
    const ptrdiff_t cell = job->run.hog->cell_width, n = job->plan->cell_columns;
    float *shares = job->scratch + job->plan->shares;
    for (ptrdiff_t k = 0; k <= n; k++)
        for (ptrdiff_t x = gap_start(k, cell, n); x < gap_start(k + 1, cell, n); x++) {
            shares[2 * x + 1] = later_share(x, k, cell, n);
            shares[2 * x] = 1 - shares[2 * x + 1];
        }
}

/* strip[x][bin][upper cell, lower cell] += the magnitude, shared between two bins. Bin `bins` stands for bin 0. */
static void vote_soft(float *restrict strip, const gradient_run *run, ptrdiff_t n, ptrdiff_t bins, ptrdiff_t slots,
                      float lower)
{
    float votes[4 * PF_STRIP] ALIGNED;
    uint32_t places[PF_STRIP] ALIGNED;
    const vf rows = zip_lower(splat(1 - lower), splat(lower));
    vi starts = lane_numbers() * (int32_t)slots;
    for (ptrdiff_t x = 0; x < n; x += LANES, starts += LANES * (int32_t)slots) {
        const vf dx = load(run->dx + x), dy = load(run->dy + x), size = magnitude(dx, dy);
        vf place = turns_of(dx, dy) * (float)bins;
        place = keep((place >= 0) & (place < (float)bins), place); /* a whole turn is 0, and so is NaN */
        const vi bin = __builtin_convertvector(place, vi);
        const vf second = size * (place - to_float(bin)), first = size - second;
        AT(vi, places + x) = starts + bin + bin;
        const vf low = zip_lower(first, second), high = zip_upper(first, second);
        store(votes + 4 * x, zip_lower(low, low) * rows);
        store(votes + 4 * x + LANES, zip_upper(low, low) * rows);
        store(votes + 4 * x + 2 * LANES, zip_lower(high, high) * rows);
        store(votes + 4 * x + 3 * LANES, zip_upper(high, high) * rows);
    }
    _Pragma("GCC unroll 8") for (ptrdiff_t x = 0; x < n; x++) add_four(strip + places[x], votes + 4 * x);
}

/* Shares columns left <= x < right between two cells, `vectors` vectors of slots at a time, and clears them. */
INLINE void share_out(float *restrict pair, float *restrict strip, const float *shares, ptrdiff_t n, ptrdiff_t slots,
                      const int vectors)
{
    vf sums[2][3];
    UNROLL for (int side = 0; side < 2; side++)
        UNROLL for (int v = 0; v < vectors; v++) sums[side][v] = splat(0);
    for (ptrdiff_t x = 0; x < n; x++)
        UNROLL for (int v = 0; v < vectors; v++) {
            const vf votes = load(strip + x * slots + v * LANES);
            store(strip + x * slots + v * LANES, splat(0));
            UNROLL for (int side = 0; side < 2; side++)
                sums[side][v] = multiply_add(splat(shares[2 * x + side]), votes, sums[side][v]);
        }
    UNROLL for (int side = 0; side < 2; side++)
        UNROLL for (int v = 0; v < vectors; v++) AT(vf, pair + side * slots + v * LANES) += sums[side][v];
}

/* band[1 + column][bin][upper cell, lower cell] = the votes of the rows of pixels in gap `gap`. */
static void soft_band(float *band, cell_job *job, ptrdiff_t gap)
{
    const pf_hog_plan *plan = job->plan;
    const ptrdiff_t slots = plan->slots, columns = plan->cell_columns, rows = plan->cell_rows;
    const ptrdiff_t cell = job->run.hog->cell_width, tall = job->run.hog->cell_height, width = columns * cell;
    const ptrdiff_t top = gap_start(gap, tall, rows), bottom = gap_start(gap + 1, tall, rows);
    const ptrdiff_t used = 2 * plan->cell_bins + 2;
    float *strip = job->scratch + plan->strip, *shares = job->scratch + plan->shares;
    memset(band, 0, (columns + 2) * slots * sizeof(float));
    for (ptrdiff_t first = 0, k = 0; first < width; first += PF_STRIP) {
        const ptrdiff_t end = MIN(width, first + PF_STRIP);
        job->run.first = first, job->run.end = end;
        for (ptrdiff_t y = top; y < bottom; y++) {
            job->gradients(job->rows, &job->run, y, y + 1);
            vote_soft(strip, job->rows, end - first, plan->cell_bins, slots, later_share(y, gap, tall, rows));
        }
        for (ptrdiff_t left = first, right; left < end; left = right) {
            const ptrdiff_t next = gap_start(k + 1, cell, columns);
            float *pair = band + k * slots, *from = strip + (left - first) * slots;
            right = MIN(end, next);
            ptrdiff_t j = 0;
            for (; j + 2 * LANES < used; j += 3 * LANES)
                share_out(pair + j, from + j, shares + 2 * left, right - left, slots, 3);
            if (j + LANES < used)
                share_out(pair + j, from + j, shares + 2 * left, right - left, slots, 2);
            else if (j < used)
                share_out(pair + j, from + j, shares + 2 * left, right - left, slots, 1);
            k += right == next;
        }
    }
}

/* cells[row - first][column][bin] = the mean signed votes of rows first <= row < end. Writes up to a vector more. */
static void soft_cells(float *cells, cell_job *job, ptrdiff_t first, ptrdiff_t end)
{
    const ptrdiff_t slots = job->plan->slots, columns = job->plan->cell_columns, bins = job->plan->cell_bins;
    float *above = job->scratch + job->plan->bands, *below = above + (columns + 2) * slots;
    const float scale = cell_scale(job);
    vi fine = ~(vi){0};
    share_columns(job);
    soft_band(above, job, first);
    for (ptrdiff_t row = first; row < end; row++) {
        soft_band(below, job, row + 1);
        for (ptrdiff_t column = 1; column <= columns; column++, cells += bins) {
            const float *a = above + column * slots, *b = below + column * slots;
            vf wrapped = keep(first_lanes(1), splat(a[2 * bins + 1] + b[2 * bins]));
            for (ptrdiff_t j = 0; j < bins; j += LANES, wrapped = splat(0)) {
                const vf upper = odds(load(a + 2 * j), load(a + 2 * j + LANES));
                const vf mean = (upper + evens(load(b + 2 * j), load(b + 2 * j + LANES)) + wrapped) * scale;
                fine &= (mean < LARGEST_MEAN) | ~first_lanes(bins - j);
                store(cells + j, mean);
            }
        }
        float *done = above;
        above = below, below = done;
    }
    note_faults(job, fine);
}

#endif
