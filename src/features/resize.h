/* Resizing with the bell (1 - t²)⁴ over ±2 pixels of the coarser image: nearly a Gaussian of deviation 0.6. */
#ifndef PF_FEATURES_RESIZE_H
#define PF_FEATURES_RESIZE_H

#include "../simd/block.h"
#include "../simd/tasks.h"
#include "hog_layout.h"

typedef struct {
    ptrdiff_t first, n;
    const float *weights;
} filter;

/* The filter for pixel i of `to`, over the pixels of `from`. */
static filter filter_at(float *weights, ptrdiff_t i, ptrdiff_t from, ptrdiff_t to)
{
    const double ratio = (double)from / (double)to, reach = 2 * MAX(ratio, 1), centre = ((double)i + 0.5) * ratio - 0.5;
    const ptrdiff_t first = MAX(0, (ptrdiff_t)(centre - reach + 1));
    const ptrdiff_t n = MIN(from - 1, (ptrdiff_t)(centre + reach)) - first + 1;
    const float start = (float)(((double)first - centre) / reach), step = (float)(1 / reach);
    float total = 0;
    for (ptrdiff_t k = 0; k < n; k++) {
        const float t = start + (float)k * step, bump = (1 - t * t) * (1 - t * t);
        total += weights[k] = bump * bump;
    }
    for (ptrdiff_t k = 0; k < n; k++) weights[k] /= total;
    return (filter){first, n, weights};
}

/* line[0..PF_SIDE - 1] = the filtered rows, from column x on. An image narrower than that is padded with 0.
 * The sums are of differences from the first row, so that rounding puts no gradients into a flat region. */
INLINE void filter_rows(float *restrict line, const pf_image *image, const filter *f, ptrdiff_t x)
{
    const float *row = image->pixels + f->first * image->width + x;
    vf sums[PF_SIDE / LANES] = {0}, firsts[PF_SIDE / LANES];
    float narrow[PF_SIDE] ALIGNED;
    if (image->width < PF_SIDE) memset(narrow, 0, sizeof narrow);
    const float *source = image->width < PF_SIDE ? memcpy(narrow, row, image->width * sizeof(float)) : row;
    EACH_VECTOR(j) firsts[j / LANES] = load(source + j);
    for (ptrdiff_t k = 1; k < f->n; k++) {
        row += image->width;
        source = image->width < PF_SIDE ? memcpy(narrow, row, image->width * sizeof(float)) : row;
        const vf weight = splat(f->weights[k]);
        EACH_VECTOR(j) sums[j / LANES] = multiply_add(weight, load(source + j) - firsts[j / LANES], sums[j / LANES]);
    }
    EACH_VECTOR(j) store(line + j, firsts[j / LANES] + sums[j / LANES]);
}

/* Changes the number of rows and transposes, so that two calls resize both axes and both run along vectors. */
static void resize_rows(const pf_image *to, const pf_image *from, float *weights)
{
    const ptrdiff_t taps = pf_taps(from->height, to->width);
    float block[PF_BLOCK] ALIGNED = {0}, turned[PF_BLOCK] ALIGNED;
    filter filters[PF_SIDE];
    for (ptrdiff_t y = 0; y < to->width; y += PF_SIDE) {
        const int n_lines = lines_in(to->width, y / PF_SIDE);
        for (int i = 0; i < n_lines; i++) filters[i] = filter_at(weights + i * taps, y + i, from->height, to->width);
        for (ptrdiff_t next = 0; next < from->width; next += PF_SIDE) {
            const ptrdiff_t x = MAX(0, MIN(next, from->width - PF_SIDE)); /* the last block overlaps the one before */
            for (int i = 0; i < n_lines; i++) filter_rows(block + i * PF_SIDE, from, filters + i, x);
            transpose(turned, block);
            for (int j = 0; j < MIN(PF_SIDE, from->width); j++) {
                float *out = to->pixels + (x + j) * to->width + y;
                if (n_lines == PF_SIDE)
                    memcpy(out, turned + j * PF_SIDE, PF_SIDE * sizeof(float));
                else
                    memcpy(out, turned + j * PF_SIDE, n_lines * sizeof(float));
            }
        }
    }
}

static void resize(const pf_image *to, const pf_image *from, float *scratch)
{
    const pf_image turned = {scratch, to->height, from->width};
    float *weights = scratch + turned.width * turned.height;
    resize_rows(&turned, from, weights);
    resize_rows(to, &turned, weights);
}

/* Compilers vectorise this where the step is a constant. */
INLINE void read_row(float *restrict to, const char *from, ptrdiff_t n, float unit, const ptrdiff_t step,
                     const int type)
{
    for (ptrdiff_t x = 0; x < n; x++)
        to[x] = unit * (type == PF_UINT8     ? (float)(uint8_t)from[x * step]
                        : type == PF_FLOAT32 ? AT(float, from + 4 * x * step)
                                             : (float)AT(double, from + 8 * x * step));
}

INLINE void read_plane(float *to, const pf_pixels *pixels, ptrdiff_t channel, const int type)
{
    const ptrdiff_t step = pixels->pixel_step, width = pixels->width;
    for (ptrdiff_t y = 0; y < pixels->height; y++, to += width) {
        const char *row = pixels->starts[0] + y * pixels->row_bytes + channel * pixels->channel_bytes;
        if (step == 1)
            read_row(to, row, width, pixels->unit, 1, type);
        else if (step == 3)
            read_row(to, row, width, pixels->unit, 3, type);
        else
            read_row(to, row, width, pixels->unit, step, type);
    }
}

typedef struct {
    const pf_image *to;
    const pf_pixels *images;
    float *scratch;
    ptrdiff_t each;
} resize_job;

static void resize_task(const void *context, ptrdiff_t task, int worker)
{
    const resize_job *job = context;
    const ptrdiff_t channel = task % job->images->channels, width = job->to->width, height = job->to->height;
    const pf_pixels *pixels = job->images + task / job->images->channels;
    const pf_image plane = {job->scratch + worker * job->each, pixels->width, pixels->height};
    if (pixels->type == PF_UINT8)
        read_plane(plane.pixels, pixels, channel, PF_UINT8);
    else if (pixels->type == PF_FLOAT32)
        read_plane(plane.pixels, pixels, channel, PF_FLOAT32);
    else
        read_plane(plane.pixels, pixels, channel, PF_FLOAT64);
    const pf_image to = {job->to->pixels + task * width * height, width, height};
    resize(&to, &plane, plane.pixels + plane.width * plane.height);
}

static void resize_each(const pf_image *to, const pf_pixels *images, ptrdiff_t n, float *scratch, ptrdiff_t each,
                        int n_threads)
{
    run_tasks(resize_task, &(resize_job){to, images, scratch, each}, n * images->channels, n_threads);
}

#endif
