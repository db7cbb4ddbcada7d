/* What one unit does given its input I = Σ W s, on a vector of rows. */
#ifndef PF_UNITS_H
#define PF_UNITS_H

#include "../simd/block.h"
#include "../simd/random.h"
#include "layout.h"

typedef struct {
    float bias, offset, gain, sd;
} unit;

INLINE unit unit_of(const pf_layer *layer, ptrdiff_t i)
{
    return (unit){layer->bias[i], layer->offset[i], layer->gain[i], layer->sd[i]};
}

/* E[s | I]. A Gaussian unit has no offset. */
INLINE vf unit_mean(unit u, vf input)
{
    return (u.sd > 0 ? input + u.bias : sigmoid(input + u.bias) - u.offset) * u.gain;
}

/* A draw of s, given E[s]. */
INLINE vf unit_draw(unit u, vf mean, vu bits)
{
    if (u.sd > 0) return multiply_add(normal(bits), splat(u.sd * u.gain), mean);
    return choose(uniform(bits) < mean + u.offset, splat((1 - u.offset) * u.gain), splat(-u.offset * u.gain));
}

/* log Σ_x exp(-own energy + s I), less ½ log 2πσ² for a Gaussian unit. */
INLINE vf unit_log_sum(unit u, vf input)
{
    if (u.sd > 0) return multiply_add(input, splat(0.5f), splat(u.bias)) * input * u.gain;
    return (softplus(input + u.bias) - input * u.offset) * u.gain;
}

INLINE vu bits_for(const uint32_t *panel_keys, int lane, uint64_t unit_key)
{
    return random_bits(AT(vu, panel_keys + lane), AT(vu, panel_keys + PF_SIDE + lane), unit_key);
}

#endif
