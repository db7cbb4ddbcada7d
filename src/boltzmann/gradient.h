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

/* Lays out the layer above as the product's vector operand, with the model's rows negated. */
static void transpose_task(const void *context, ptrdiff_t task, int worker)
{
    const gradient_job *job = context;
    const ptrdiff_t count = job->sides->count, q = task % (2 * count);
    const int paired = HAS_PAIRS && job->sides->machine->layers->up;
    float room[PF_BLOCK] ALIGNED, by_row[PF_BLOCK] ALIGNED;
    float *to = job->trainer->transposed + (task * PF_BLOCK >> paired), *plain = paired ? by_row : to;
    transpose(plain, batch_block(job, job->layer + 1, q, task / (2 * count), room));
    if (q >= count)
        for (int at = 0; at < PF_BLOCK; at += LANES) store(plain + at, -load(plain + at));
    if (paired) pair_lines(to, plain);
}

/* Updates the weights above a block. coupling[unit][lane] gains W × gradient, to be summed over the lanes. */
static void update_weights(const gradient_job *job, ptrdiff_t block, const factor *below, const float *stretch,
                           float *coupling)
{
    const pf_trainer *trainer = job->trainer;
    const pf_layer *layer = job->sides->machine->layers + job->layer;
    const pf_moments moments = trainer->moments[job->layer].weights;
    const ptrdiff_t depth = 2 * job->sides->count * PF_SIDE;
    const int n_units = lines_in(layer->n, block);
    const float per_row = job->per_row, rate = job->rate, momentum = trainer->momentum;
    const float decay = trainer->weight_decay * (float)job->n_rows * per_row;
    float *weights = layer->weights, sums[PF_BLOCK] ALIGNED;

    for (ptrdiff_t j = 0; j < layer[1].n_blocks; j++) {
        const ptrdiff_t position = weights_position(layer, block, j);
        lookahead ahead;
        ahead.n = 0;
        if (below->paired) {
            fetch_ahead(&ahead, up_block(layer, block, j), PF_BLOCK / 2);
            fetch_ahead(&ahead, down_block(layer, block, j), PF_BLOCK / 2);
        }
        if (moments.second) fetch_ahead(&ahead, moments.second + position, PF_BLOCK);
        fetch_ahead(&ahead, moments.first + position, PF_BLOCK);
        fetch_ahead(&ahead, weights + position, PF_BLOCK);
        memset(sums, 0, sizeof sums);
        multiply(sums, n_units, below, trainer->transposed + (j * depth * PF_SIDE >> below->paired), 0, depth, &ahead);
        for (int i = 0; i < n_units; i++) {
            const float sd = layer->sd[block * PF_SIDE + i];
            const vf variance = splat(sd > 0 ? sd * sd : 1);
            EACH_VECTOR(lane) {
                const int at = i * PF_SIDE + lane;
                const vf w = load(weights + position + at), gradient = load(sums + at) * per_row;
                const vf decayed = multiply_add(w, splat(-decay), gradient);
                const vf step = steer(moments, position + at, decayed, variance, momentum);
                store(coupling + at, multiply_add(w, gradient, load(coupling + at)));
                store(weights + position + at, multiply_add(step, splat(rate), w) * stretch[i]);
            }
        }
        pair_weights(layer, block, j);
    }
}

/* Line sums of the blocks that an update of biases and variances needs. */
enum { ON_DATA, DIFFERENCE, SQUARES, COUPLING, N_STATISTICS };

static void update_units(const gradient_job *job, ptrdiff_t block, const float *stretch, float statistics[][PF_BLOCK])
{
    const pf_trainer *trainer = job->trainer;
    const pf_layer *layer = job->sides->machine->layers + job->layer;
    const pf_layer_moments *moments = trainer->moments + job->layer;
    float sums[N_STATISTICS][PF_SIDE] ALIGNED;
    for (int k = moments->variance.first ? COUPLING : DIFFERENCE; k >= (job->layer ? ON_DATA : DIFFERENCE); k--)
        sum_lines(sums[k], statistics[k]);

    EACH_VECTOR(lane) {
        const ptrdiff_t at = block * PF_SIDE + lane;
        const vf bias = load(layer->bias + at), sd = load(layer->sd + at), gain = load(layer->gain + at);
        const vf variance = choose(sd > 0, sd * sd, splat(1));
        const vf difference = load(sums[DIFFERENCE] + lane) * job->per_row;
        store(layer->bias + at, bias + job->rate * steer(moments->bias, at, difference, variance, trainer->momentum));
        if (job->layer) {
            const vf activity = load(moments->activity + at), mean = load(sums[ON_DATA] + lane) / (float)job->n_rows;
            store(moments->activity + at, activity + (mean - activity) * ((float)job->n_rows * job->per_row * 0.1f));
        }
        if (moments->variance.first) {
            const vf own = variance * load(sums[SQUARES] + lane) * (job->per_row / 2) - bias * difference;
            const vf new_sd = sd * load(stretch + lane);
            steer(moments->variance, at, own - load(sums[COUPLING] + lane) / 2, splat(1), trainer->momentum);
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
    const int has_weights = job->layer + 1 < machine->n_layers, paired = HAS_PAIRS && machine->layers->up;
    float *below = job->trainer->scratch + worker * 2 * count * PF_BLOCK;
    float statistics[N_STATISTICS][PF_BLOCK] ALIGNED, rooms[2][PF_BLOCK] ALIGNED, stretch[PF_SIDE];

    plan_stretch(job, block, stretch);
    for (ptrdiff_t panel = 0; panel < count; panel++) {
        const float *data = batch_block(job, job->layer, panel, block, rooms[0]);
        const float *model = batch_block(job, job->layer, count + panel, block, rooms[1]);
        for (int at = 0; at < PF_BLOCK; at += LANES) {
            const vf d = load(data + at), m = load(model + at);
            const vf terms[] = {[ON_DATA] = d, [DIFFERENCE] = d - m, [SQUARES] = (d - m) * (d + m)};
            UNROLL for (int k = 0; k < COUPLING; k++)
                store(statistics[k] + at, panel ? load(statistics[k] + at) + terms[k] : terms[k]);
        }
        for (int side = 0; side < 2 && has_weights; side++) {
            float *to = below + ((side * count + panel) * PF_BLOCK >> paired);
            if (paired)
                pair_lanes(to, side ? model : data);
            else
                memcpy(to, side ? model : data, PF_BLOCK * sizeof(float));
        }
    }
    if (has_weights) {
        memset(statistics[COUPLING], 0, sizeof statistics[COUPLING]);
        update_weights(job, block, &(factor){below, PF_BLOCK >> paired, 1, paired}, stretch, statistics[COUPLING]);
    }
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
            run_tasks(transpose_task, &job, machine->layers[l + 1].n_blocks * 2 * data->count, data->n_threads);
        run_tasks(gradient_task, &job, machine->layers[l].n_blocks, data->n_threads);
    }
}

#endif
