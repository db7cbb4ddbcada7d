/* One gradient for each pixel of an image of any type and layout: that of its strongest channel. */
#ifndef PF_FEATURES_CHANNELS_H
#define PF_FEATURES_CHANNELS_H

#include "gradient.h"

/* The steps that are the same for floats and for doubles. */
#define DEFINE_STEPS(real, vector, length, close)                                                                      \
    /* planes[channel][x] = mixed[x][channel]. Compilers make shuffles of this where the sizes are constants. */       \
    INLINE void planes_of_##real(real *restrict planes, const real *restrict mixed, ptrdiff_t n,                       \
                                 const ptrdiff_t channels, const ptrdiff_t step)                                       \
    {                                                                                                                  \
        if (__builtin_constant_p(step))                                                                                \
            for (ptrdiff_t x = 0; x < n; x++)                                                                          \
                UNROLL for (ptrdiff_t c = 0; c < step; c++) planes[c * PF_STRIP + x] = mixed[x * step + c];            \
        else                                                                                                           \
            for (ptrdiff_t c = 0; c < channels; c++)                                                                   \
                for (ptrdiff_t x = 0; x < n; x++) planes[c * PF_STRIP + x] = mixed[x * step + c];                      \
    }                                                                                                                  \
    /* The offset of one pixel's strongest plane, with ties as NumPy's hypot and argmax break them. */                 \
    static ptrdiff_t settle_##real(const real *across, const real *down, ptrdiff_t channels)                           \
    {                                                                                                                  \
        ptrdiff_t found = 0;                                                                                           \
        real best = length(*across, *down);                                                                            \
        for (ptrdiff_t at = PF_STRIP; at < channels * PF_STRIP; at += PF_STRIP) {                                      \
            const real other = length(across[at], down[at]);                                                           \
            found = other > best ? at : found, best = other > best ? other : best;                                     \
        }                                                                                                              \
        return found;                                                                                                  \
    }                                                                                                                  \
    /* One vector of the strongest plane. A later one must win by the factor `margin`, and any NaN is passed on.       \
     * If `careful`, gradients of nearly one length are settled one by one, if they could fall in different bins. */   \
    INLINE void strongest_##real(vector *dx, vector *dy, const real *across, const real *down,                         \
                                 const ptrdiff_t channels, real margin, const int careful, int has_diagonals)          \
    {                                                                                                                  \
        vector a = AT(vector, across), d = AT(vector, down), best = a * a + d * d, total = best;                       \
        vi doubts = {0};                                                                                               \
        for (ptrdiff_t at = PF_STRIP; at < channels * PF_STRIP; at += PF_STRIP) {                                      \
            const vector other_a = AT(vector, across + at), other_d = AT(vector, down + at);                           \
            const vector strength = other_a * other_a + other_d * other_d;                                             \
            const vi wins = (vi)(strength > best * margin);                                                            \
            if (careful) {                                                                                             \
                vi apart = (vi)(other_a * a + other_d * d < best * (1 - 4 * close));                                   \
                if (has_diagonals)                                                                                     \
                    apart |= (vi)(a * a > 0.499f * best) & (vi)(d * d > 0.499f * best) &                               \
                             ((vi)(other_a != a) | (vi)(other_d != d));                                                \
                doubts |= (vi)(strength > best * (1 - close)) & (vi)(strength < best * (1 + close)) & apart;           \
            }                                                                                                          \
            a = (vector)choose(wins, (vf)other_a, (vf)a);                                                              \
            d = (vector)choose(wins, (vf)other_d, (vf)d);                                                              \
            best = (vector)choose(wins, (vf)strength, (vf)best);                                                       \
            total += strength;                                                                                         \
        }                                                                                                              \
        for (uint32_t bits = mask_to_bits(doubts) & (sizeof(real) == 8 ? 0x5555 : 0xffff); bits; bits &= bits - 1) {   \
            const int lane = __builtin_ctz(bits) / (sizeof(real) / 4);                                                 \
            const ptrdiff_t at = lane + settle_##real(across + lane, down + lane, channels);                           \
            const vi here = lane_numbers() >> (sizeof(real) / 8) == lane;                                              \
            a = (vector)choose(here, (vf)(across[at] - (vector){0}), (vf)a);                                           \
            d = (vector)choose(here, (vf)(down[at] - (vector){0}), (vf)d);                                             \
        }                                                                                                              \
        *dx = channels > 1 ? a + (total - total) : a, *dy = d;                                                         \
    }
DEFINE_STEPS(float, vf, hypotf, 0x1p-21f)
DEFINE_STEPS(double, vd, hypot, 0x1p-50)

/* Each lane's slack, of two that are half a turn apart. */
INLINE vd slack_for(vd down, const double *slack)
{
    return (vd)choose((vi)(down > 0), (vf)(slack[0] - (vd){0}), (vf)(slack[4] - (vd){0}));
}

/* Rounds a gradient to floats that fall in the bin where the doubles do for scikit-image; see pf_hog's `slack`.
 * A tie belongs to the later bin, so only a direction that falls short of an axis or a diagonal needs care. */
INLINE void store_rounded(float *dx, float *dy, vd across, vd down, const double *slack, int has_diagonals)
{
    const vd a = absolute_doubles(across), d = absolute_doubles(down), product = across * down;
    const vi rising = (vi)(product > 0), falling = (vi)(product < 0);
    if (__builtin_expect(mask_to_bits((rising | falling) & (vi)(a * d < (a + d) * (a + d) * 0x1p-50)) != 0, 0)) {
        const vi upright = rising & (vi)(a <= slack_for(down, slack + 1) * d);
        const vi level = falling & (vi)(d <= slack_for(down, slack + 3) * a);
        across = keep_doubles(~(upright | (level & (vi)(down < 0))), across); /* 180° is in no bin */
        down = keep_doubles(~level, down);
    }
    if (has_diagonals) { /* What is no tie moves away by a float's last place, or rounding would make one of it. */
        const vi apart = (rising & (vi)(a - d > slack_for(down, slack) * (a + d))) |
                         (falling & (vi)(d - a > slack_for(down, slack + 2) * (a + d)));
        across += keep_doubles(apart, (vd)((vu)across ^ (vu)product ^ (vu)absolute_doubles(product)) * 0x1p-23);
    }
    AT(half_vf, dx) = __builtin_convertvector(across, half_vf);
    AT(half_vf, dy) = __builtin_convertvector(down, half_vf);
}

/* The gradients of a run of pixels. Lanes past the run hold any numbers. */
typedef struct {
    float dx[PF_STRIP] ALIGNED, dy[PF_STRIP];
} gradient_run;

/* A run of at most PF_STRIP pixels in a row. */
typedef struct {
    const pf_pixels *pixels;
    const char *image;
    float *differences; /* scratch */
    float margin;
    const pf_hog *hog;
    ptrdiff_t first, end;
} pixel_run;

INLINE void gradients_as(gradient_run *out, const pixel_run *run, ptrdiff_t y, const ptrdiff_t channels,
                         const ptrdiff_t step, const int type)
{
    const pf_pixels *pixels = run->pixels;
    const char *row = run->image + y * pixels->row_bytes;
    const ptrdiff_t next = 0 < y && y < pixels->height - 1 ? pixels->row_bytes : 0, width = pixels->width;
    const ptrdiff_t first = run->first, end = run->end, plane = PF_STRIP * difference_size(type);
    const float margin = run->margin;
    const int careful = type != PF_UINT8 && margin == 1; /* the squares of bytes are exact */
    if (channels == 1 && step == 1 && type != PF_FLOAT64) {
        differences((char *)out->dx, (char *)out->dy, row, next, first, end, width, 1, 1, type);
        return;
    }
    const int has_diagonals = run->hog->norm != PF_FELZENSZWALB && run->hog->bins % 4 == 0;
    const ptrdiff_t n = pf_whole_vectors(end - first), size = MAX(channels, step) * plane;
    char *across = (char *)run->differences, *down = across + size, *mixed = down + size;
    if (step == 1)
        for (ptrdiff_t c = 0; c < channels; c++)
            differences(across + c * plane, down + c * plane, row + c * pixels->channel_bytes, next, first, end, width,
                        1, 1, type);
    else {
        differences(mixed, mixed + size, row, next, first, end, width, step, channels, type);
        for (ptrdiff_t at = 0; at <= size; at += size)
            if (type == PF_FLOAT64)
                planes_of_double((double *)(across + at), (double *)(mixed + at), n, channels, step);
            else
                planes_of_float((float *)(across + at), (float *)(mixed + at), n, channels, step);
    }
    for (ptrdiff_t x = 0; x < n; x += type == PF_FLOAT64 ? LANES / 2 : LANES)
        if (type == PF_FLOAT64) {
            vd dx, dy;
            strongest_double(&dx, &dy, (double *)across + x, (double *)down + x, channels, margin, careful,
                             has_diagonals);
            store_rounded(out->dx + x, out->dy + x, dx, dy, run->hog->slack, has_diagonals);
        } else {
            vf dx, dy;
            strongest_float(&dx, &dy, (float *)across + x, (float *)down + x, channels, margin, careful, has_diagonals);
            store(out->dx + x, dx);
            store(out->dy + x, dy);
        }
}

/* Fills out[i] from row top + i, for the rows before `bottom`. */
typedef void gradient_function(gradient_run *out, const pixel_run *, ptrdiff_t top, ptrdiff_t bottom);

#define DEFINE_TYPED(name, channels, step, type)                                                                       \
    static void name(gradient_run *restrict out, const pixel_run *run, ptrdiff_t top, ptrdiff_t bottom)                \
    {                                                                                                                  \
        for (ptrdiff_t y = top; y < bottom; y++) gradients_as(out + (y - top), run, y, channels, step, type);          \
    }
#define DEFINE_GRADIENTS(name, channels, step)                                                                         \
    DEFINE_TYPED(name##_bytes, channels, step, PF_UINT8)                                                               \
    DEFINE_TYPED(name##_floats, channels, step, PF_FLOAT32)                                                            \
    DEFINE_TYPED(name##_doubles, channels, step, PF_FLOAT64)                                                           \
    static gradient_function *const name[] = {name##_bytes, name##_floats, name##_doubles};
DEFINE_GRADIENTS(of_grey, 1, 1)
DEFINE_GRADIENTS(of_planes, 3, 1)
DEFINE_GRADIENTS(of_rgb, 3, 3)
DEFINE_GRADIENTS(of_rgba, 3, 4)
DEFINE_GRADIENTS(of_any, run->pixels->channels, run->pixels->pixel_step)

static gradient_function *gradients_for(const pf_pixels *pixels)
{
    const ptrdiff_t step = pixels->pixel_step;
    if (pixels->channels == 1 && step == 1) return of_grey[pixels->type];
    if (pixels->channels != 3) return of_any[pixels->type];
    return (step == 1 ? of_planes : step == 3 ? of_rgb : of_rgba)[pixels->type];
}

#endif
