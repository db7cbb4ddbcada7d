/* The parameter update, from the chains on the data and the chains on the model.
 *
 * With Δ the mean on the data less the mean on the model, the log-likelihood's gradient is
 *
 *     weights: Δ(s s_above')    bias: Δs    log σ²: σ² Δ(s²) / 2  -  bias Δs  -  Σ_above W Δ(s s_above) / 2.
 *
 * The last holds W / σ fixed. That ratio sets how strongly the layers feed back on each other, to which the
 * likelihood is far more sensitive than to anything else; so σ can move fast without upsetting the chains.
 *
 * A task takes one block of units. Gradient, decay, optimiser and repacking are one pass over its weights.
 */
#ifndef PF_GRADIENT_H
#define PF_GRADIENT_H

#include "narrow.h"
#include "rows.h"

typedef struct {
    panels sides[2]; /* data, model */
    const pf_trainer *trainer;
    ptrdiff_t n_rows;
    float per_row, rate;
    int layer;
} gradient_job;

/* Where the optimiser heads, for the parameters at `at`. Adam's bias correction is in the rate. */
INLINE vf heading(pf_moments moments, ptrdiff_t at)
{
    const vf first = load(moments.first + at);
    return moments.second ? first / (square_root(load(moments.second + at)) + 1e-8f) : first;
}

/* Takes in a gradient, and returns the new heading. Momentum gets the gradient times σ²: that is the natural step for
 * what sets a Gaussian's mean, and stays stable as σ² shrinks. */
INLINE vf steer(pf_moments moments, ptrdiff_t at, vf gradient, vf variance, float momentum)
{
    const vf weight = moments.second ? splat(1 - momentum) : variance;
    if (moments.second) {
        const vf second = load(moments.second + at) * PF_ADAM_DECAY;
        store(moments.second + at, multiply_add(gradient * (1 - PF_ADAM_DECAY), gradient, second));
    }
    store(moments.first + at, multiply_add(gradient, weight, load(moments.first + at) * momentum));
    return heading(moments, at);
}

/* The factor by which each unit's σ, and with it the unit's weights, will change. The gradient for σ comes out of the
 * pass over the weights, so this step follows the gradients up to the last. */
static void plan_stretch(const gradient_job *job, ptrdiff_t block, float *stretch)
{
    const pf_trainer *trainer = job->trainer;
    const pf_layer *layer = job->sides->machine->layers + job->layer;
    const pf_moments moments = trainer->moments[job->layer].variance;
    EACH_VECTOR(lane) {
        const ptrdiff_t at = block * PF_SIDE + lane;
        vf ratio = splat(1);
        if (moments.first) {
            const vf sd = load(layer->sd + at), step = job->rate * trainer->variance_pace * heading(moments, at);
            const vf moved = sd * exponential(larger(splat(-0.05f), smaller(splat(0.05f), step / 2)));
            const vf least = load(trainer->moments[job->layer].floor + at);
            const vf bounded = larger(least, smaller(splat(trainer->max_sd), moved));
            ratio = choose((sd > 0) & (load(layer->gain + at) > 0), bounded / sd, ratio);
        }
        store(stretch + lane, ratio);
    }
}

/* Panel q of the data's panels followed by the model's: its block of s, with zeros for rows past the batch's end. */
INLINE const float *batch_block(const gradient_job *job, int l, ptrdiff_t q, ptrdiff_t block, float *room)
{
    const ptrdiff_t count = job->sides->count, panel = q % count;
    const float *values = whole_block(job->sides + q / count, l, panel, block, room);
    const uint32_t live = rows_in(job->n_rows, panel);
    if (live == UINT32_MAX) return values;
    for (int i = 0; i < PF_BLOCK; i += PF_SIDE)
        EACH_VECTOR(lane) store(room + i + lane, keep(bits_to_mask(live >> lane), load(values + i + lane)));
    return room;
}

INLINE ptrdiff_t batch_floats(const gradient_job *job) { return 2 * job->sides->count * PF_BLOCK; }

INLINE float *scratch_of(const gradient_job *job, int worker)
{
    return job->trainer->scratch + worker * 2 * batch_floats(job);
}

/* Block j of the layer above, as the product's vector operand. In bytes, its units' scales come first. */
INLINE float *operand_above(const gradient_job *job, ptrdiff_t j)
{
    const ptrdiff_t count = job->sides->count;
    const ptrdiff_t as_bytes = HAS_SHORTS ? 2 * PF_SIDE + count * NARROW_GROUP : pf_bytes_size(2 * count);
    return job->trainer->transposed + j * (HAS_BYTES && job->trainer->in_bytes ? as_bytes : batch_floats(job));
}

/* Lays out a block of the layer above by rows. */
static void transpose_task(const void *context, ptrdiff_t j, int worker)
{
    const gradient_job *job = context;
    const ptrdiff_t n_panels = 2 * job->sides->count;
    const int in_bytes = HAS_BYTES && job->trainer->in_bytes;
    float room[PF_BLOCK] ALIGNED, *to = operand_above(job, j), *by_row = in_bytes ? scratch_of(job, worker) : to;
    for (ptrdiff_t q = 0; q < n_panels; q++)
        transpose(by_row + q * PF_BLOCK, batch_block(job, job->layer + 1, q, j, room));
    if (HAS_SHORTS && in_bytes)
        narrow_lanes(to + 2 * PF_SIDE, to, by_row, n_panels);
    else if (in_bytes) {
        scale_lanes(to, by_row, n_panels);
        round_lanes(to + 2 * PF_SIDE, to, by_row, n_panels);
    }
}

/* Updates the weights above a block, whose values are `below`, with the model's negated. The lanes of
 * coupling[unit] are set to add up to Σ W × gradient. */
INLINE void update_weights_as(const gradient_job *job, ptrdiff_t block, float *below, const float *stretch,
                              vf *restrict coupling, const int in_bytes, const int adam)
{
    const pf_trainer *trainer = job->trainer;
    const pf_layer *layer = job->sides->machine->layers + job->layer;
    const pf_moments kept = trainer->moments[job->layer].weights, moments = {kept.first, adam ? kept.second : NULL};
    const ptrdiff_t n_panels = 2 * job->sides->count;
    const int n_units = lines_in(layer->n, block);
    const float rate = job->rate, momentum = trainer->momentum;
    const float decay = trainer->weight_decay * (float)job->n_rows * job->per_row;
    float *weights = layer->weights, *bytes = below + batch_floats(job);
    float sums[PF_BLOCK] ALIGNED, lines[2 * PF_SIDE], per_row[PF_SIDE], variances[PF_SIDE];
    vf largest[PF_SIDE / LANES] = {0};

    for (int i = n_units; i < PF_SIDE; i++) coupling[i] = splat(0);
    if (HAS_SHORTS && in_bytes)
        narrow_lines(bytes, lines, below, n_panels);
    else if (in_bytes)
        round_lines(bytes, lines, below, n_panels, NULL);
    EACH_VECTOR(lane) {
        const vf sd = load(layer->sd + block * PF_SIDE + lane);
        store(variances + lane, choose(sd > 0, sd * sd, splat(1)));
        store(per_row + lane, (in_bytes ? load(lines + lane) : splat(1)) * job->per_row);
    }
    for (ptrdiff_t j = 0; j < layer[1].n_blocks; j++) {
        const ptrdiff_t position = weights_position(layer, block, j);
        const float *above = operand_above(job, j);
        lookahead ahead;
        ahead.n = 0;
        if (j < n_panels && !layer->down) { /* a panel of the next block's values, if there is room on the list */
            const pf_state *state = job->sides[j >= n_panels / 2].chains->states + job->layer;
            fetch_ahead(&ahead, state->value + block_position(layer, j % (n_panels / 2), block + 1), PF_BLOCK);
        }
        if (layer->up) fetch_ahead(&ahead, up_block(layer, block, j), PF_BLOCK / 2);
        if (layer->down) fetch_ahead(&ahead, down_block(layer, block, j), PF_BLOCK / 2);
        if (adam) fetch_ahead(&ahead, moments.second + position, PF_BLOCK);
        fetch_ahead(&ahead, moments.first + position, PF_BLOCK);
        fetch_ahead(&ahead, weights + position, PF_BLOCK);
        if (HAS_SHORTS && in_bytes)
            multiply_narrow(sums, n_units, bytes, above + 2 * PF_SIDE, n_panels, &ahead);
        else if (in_bytes)
            multiply_bytes(sums, n_units, bytes, lines, above + 2 * PF_SIDE, n_panels, &ahead);
        else
            multiply(sums, n_units, &(factor){below, PF_BLOCK, 1, .replaces = 1}, above, 0, n_panels * PF_SIDE, &ahead);
        for (int i = 0; i < n_units; i++) {
            const vf scale = splat(per_row[i]), variance = splat(variances[i]), ratio = splat(stretch[i]);
            if (HAS_SHORTS && layer->shorts) fetch_copies(layer, block, j, i);
            vf product = j ? coupling[i] : splat(0);
            EACH_VECTOR(lane) {
                const int at = i * PF_SIDE + lane;
                const vf sum = in_bytes ? to_float((vi)load(sums + at)) * load(above + lane) : load(sums + at);
                const vf w = load(weights + position + at), gradient = sum * scale;
                const vf decayed = multiply_add(w, splat(-decay), gradient);
                const vf step = steer(moments, position + at, decayed, variance, momentum);
                product = multiply_add(w, gradient, product);
                const vf moved = multiply_add(step, splat(rate), w) * ratio;
                store(weights + position + at, moved);
                largest[lane / LANES] = larger(largest[lane / LANES], absolute(moved));
            }
            coupling[i] = product;
        }
        pair_weights(layer, block, j);
    }
    round_weights(layer, block);
    EACH_VECTOR(lane) largest[0] = larger(largest[0], largest[lane / LANES]);
    trainer->moments[job->layer].largest[block] = largest_lane(largest[0]);
}

static void update_weights(const gradient_job *job, ptrdiff_t block, float *below, const float *stretch,
                           vf *coupling)
{
    const int adam = job->trainer->moments[job->layer].weights.second != NULL;
    if (HAS_BYTES && job->trainer->in_bytes)
        adam ? update_weights_as(job, block, below, stretch, coupling, 1, 1)
             : update_weights_as(job, block, below, stretch, coupling, 1, 0);
    else
        adam ? update_weights_as(job, block, below, stretch, coupling, 0, 1)
             : update_weights_as(job, block, below, stretch, coupling, 0, 0);
}

/* The sums that an update of biases and variances needs. Each unit has a vector of each, whose lanes add up to it. */
enum { ON_DATA, DIFFERENCE, SQUARES, COUPLING, N_STATISTICS };

/* Takes in a panel's DIFFERENCE and one other statistic: hidden units learn no variance, and visible offsets stay. */
INLINE void tally(vf statistics[restrict][PF_SIDE], const float *data, const float *model, int resume, const int other)
{
    for (int i = 0; i < PF_SIDE; i++) {
        vf difference = resume ? statistics[DIFFERENCE][i] : splat(0), sum = resume ? statistics[other][i] : splat(0);
        EACH_VECTOR(lane) {
            const vf d = load(data + i * PF_SIDE + lane), m = load(model + i * PF_SIDE + lane);
            difference += d - m;
            sum = other == ON_DATA ? sum + d : multiply_add(d - m, d + m, sum);
        }
        statistics[DIFFERENCE][i] = difference, statistics[other][i] = sum;
    }
}

static void update_units(const gradient_job *job, ptrdiff_t block, const float *stretch, vf statistics[][PF_SIDE])
{
    const pf_trainer *trainer = job->trainer;
    const pf_layer *layer = job->sides->machine->layers + job->layer;
    const pf_layer_moments *moments = trainer->moments + job->layer;
    EACH_VECTOR(lane) {
        const ptrdiff_t at = block * PF_SIDE + lane;
        const vf bias = load(layer->bias + at), sd = load(layer->sd + at), gain = load(layer->gain + at);
        const vf variance = choose(sd > 0, sd * sd, splat(1));
        const vf difference = sum_each(statistics[DIFFERENCE] + lane) * job->per_row;
        store(layer->bias + at, bias + job->rate * steer(moments->bias, at, difference, variance, trainer->momentum));
        if (job->layer) {
            const vf activity = load(moments->activity + at);
            const vf mean = sum_each(statistics[ON_DATA] + lane) / (float)job->n_rows;
            store(moments->activity + at, activity + (mean - activity) * ((float)job->n_rows * job->per_row * 0.1f));
        }
        if (moments->variance.first) {
            const vf own = variance * sum_each(statistics[SQUARES] + lane) * (job->per_row / 2) - bias * difference;
            const vf new_sd = sd * load(stretch + lane);
            steer(moments->variance, at, own - sum_each(statistics[COUPLING] + lane) / 2, splat(1), trainer->momentum);
            store(layer->sd + at, new_sd);
            store(layer->gain + at, choose((sd > 0) & (gain > 0), 1.0f / (new_sd * new_sd), gain));
        }
    }
}

static void gradient_task(const void *context, ptrdiff_t block, int worker)
{
    const gradient_job *job = context;
    const pf_machine *machine = job->sides->machine;
    const ptrdiff_t count = job->sides->count;
    const int has_weights = job->layer + 1 < machine->n_layers;
    float *below = scratch_of(job, worker);
    vf statistics[N_STATISTICS][PF_SIDE];
    float rooms[2][PF_BLOCK] ALIGNED, stretch[PF_SIDE];

    plan_stretch(job, block, stretch);
    for (ptrdiff_t panel = 0; panel < count; panel++) {
        const float *data = batch_block(job, job->layer, panel, block, rooms[0]);
        const float *model = batch_block(job, job->layer, count + panel, block, rooms[1]);
        if (job->layer)
            tally(statistics, data, model, panel > 0, ON_DATA);
        else
            tally(statistics, data, model, panel > 0, SQUARES);
        for (int at = 0; has_weights && at < PF_BLOCK; at += LANES) {
            store(below + panel * PF_BLOCK + at, load(data + at));
            store(below + (count + panel) * PF_BLOCK + at, -load(model + at));
        }
    }
    if (has_weights) update_weights(job, block, below, stretch, statistics[COUPLING]);
    update_units(job, block, stretch, statistics);
}

/* Every row counts 1 / batch_size, in a short batch too. */
static void apply_gradient(const panels *data, const panels *model, const pf_trainer *trainer, ptrdiff_t n_rows,
                           ptrdiff_t batch_size, float rate)
{
    const pf_machine *machine = data->machine;
    for (int l = 0; l < machine->n_layers; l++) {
        const gradient_job job = {{*data, *model}, trainer, n_rows, 1.0f / (float)batch_size, rate, l};
        if (l + 1 < machine->n_layers)
            run_tasks(transpose_task, &job, machine->layers[l + 1].n_blocks, data->n_threads);
        run_tasks(gradient_task, &job, machine->layers[l].n_blocks, data->n_threads);
    }
}

#endif
