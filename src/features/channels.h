/* One gradient for each pixel of an image of any type and layout: that of its strongest channel. */
#ifndef PF_FEATURES_CHANNELS_H
#define PF_FEATURES_CHANNELS_H

#include "gradient.h"

/* Plain loops, which compilers turn into vectors and shuffles where the steps are constants. A later channel must be
 * stronger by the factor `margin`, and a NaN or infinity in any makes the result NaN.
 *
 * Rounding doubles to floats could make a tie at 45° of what is none, so the last factor pulls the two apart. */
#define DEFINE_STRONGEST(name, real, size)                                                                             \
    INLINE void name(float *restrict dx, float *restrict dy, const real *restrict across, const real *restrict down,   \
                     ptrdiff_t n, const ptrdiff_t channels, const ptrdiff_t pixel_step, const ptrdiff_t channel_step,  \
                     real margin)                                                                                      \
    {                                                                                                                  \
        for (ptrdiff_t x = 0; x < n; x++) {                                                                            \
            real a = across[x * pixel_step], d = down[x * pixel_step], best = a * a + d * d, total = best;             \
            for (ptrdiff_t c = 1; c < channels; c++) {                                                                 \
                const real other_a = across[x * pixel_step + c * channel_step];                                        \
                const real other_d = down[x * pixel_step + c * channel_step];                                          \
                const real strength = other_a * other_a + other_d * other_d;                                           \
                const int wins = strength > best * margin;                                                             \
                a = wins ? other_a : a, d = wins ? other_d : d, best = wins ? strength : best;                         \
                total += strength;                                                                                     \
            }                                                                                                          \
            if (channels > 1) a += total - total;                                                                      \
            if (sizeof(real) > sizeof(float))                                                                          \
                a *= (size(a) > size(d) ? 1 + 0x1p-23 : 1) - (size(a) < size(d) ? 0x1p-23 : 0);                        \
            dx[x] = (float)a, dy[x] = (float)d;                                                                        \
        }                                                                                                              \
    }
DEFINE_STRONGEST(strongest_floats, float, fabsf)
DEFINE_STRONGEST(strongest_doubles, double, fabs)

/* A run of at most PF_STRIP pixels in a row, and their gradients. Lanes past the run hold any numbers. */
typedef struct {
    float dx[PF_STRIP] ALIGNED, dy[PF_STRIP];
    const pf_pixels *pixels;
    const char *image;
    float *differences; /* scratch */
    float margin;
    ptrdiff_t first, end;
} pixel_run;

INLINE void gradients_as(pixel_run *run, ptrdiff_t y, const ptrdiff_t channels, const ptrdiff_t step, const int type)
{
    const pf_pixels *pixels = run->pixels;
    const char *row = run->image + y * pixels->row_bytes;
    const ptrdiff_t next = 0 < y && y < pixels->height - 1 ? pixels->row_bytes : 0, width = pixels->width;
    const ptrdiff_t first = run->first, end = run->end, plane = PF_STRIP * difference_size(type);
    if (channels == 1 && step == 1 && type != PF_FLOAT64) {
        differences((char *)run->dx, (char *)run->dy, row, next, first, end, width, 1, 1, type);
        return;
    }
    char *across = (char *)run->differences, *down = across + MAX(channels, step) * plane;
    if (step == 1)
        for (ptrdiff_t c = 0; c < channels; c++)
            differences(across + c * plane, down + c * plane, row + c * pixels->channel_bytes, next, first, end, width,
                        1, 1, type);
    else
        differences(across, down, row, next, first, end, width, step, channels, type);
    const ptrdiff_t n = pf_whole_vectors(end - first), channel_step = step == 1 ? PF_STRIP : 1;
    if (type == PF_FLOAT64)
        strongest_doubles(run->dx, run->dy, (double *)across, (double *)down, n, channels, step, channel_step,
                          run->margin);
    else
        strongest_floats(run->dx, run->dy, (float *)across, (float *)down, n, channels, step, channel_step,
                         run->margin);
}

typedef void gradient_function(pixel_run *, ptrdiff_t y);

#define DEFINE_GRADIENTS(name, channels, step)                                                                         \
    static void name##_bytes(pixel_run *run, ptrdiff_t y) { gradients_as(run, y, channels, step, PF_UINT8); }          \
    static void name##_floats(pixel_run *run, ptrdiff_t y) { gradients_as(run, y, channels, step, PF_FLOAT32); }       \
    static void name##_doubles(pixel_run *run, ptrdiff_t y) { gradients_as(run, y, channels, step, PF_FLOAT64); }      \
    static gradient_function *const name[] = {name##_bytes, name##_floats, name##_doubles};
DEFINE_GRADIENTS(of_grey, 1, 1)
DEFINE_GRADIENTS(of_planes, 3, 1)
DEFINE_GRADIENTS(of_rgb, 3, 3)
DEFINE_GRADIENTS(of_rgba, 3, 4)
DEFINE_GRADIENTS(of_any, run->pixels->channels, run->pixels->pixel_step)

/* The function that fills a run's dx and dy from row y. */
static gradient_function *gradients_for(const pf_pixels *pixels)
{
    const ptrdiff_t step = pixels->pixel_step;
    if (pixels->channels == 1 && step == 1) return of_grey[pixels->type];
    if (pixels->channels != 3) return of_any[pixels->type];
    return (step == 1 ? of_planes : step == 3 ? of_rgb : of_rgba)[pixels->type];
}

#endif
