/* The parameter update, from the chains on the data and the chains on the model.
 *
 * With Δ the mean on the data less the mean on the model, the log-likelihood's gradient is
 *
 *     weights: Δ(s s_above')      bias: Δs      log σ²: σ² Δ(s²) / 2  -  bias Δs  -  Σ_above W Δ(s s_above).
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

/* The optimiser's direction for the parameters at `at`. Adam's bias correction is in the rate. Momentum gets the
 * gradient times σ², the natural step for what sets a Gaussian's mean, which stays stable as σ² shrinks. */
INLINE vf direction(pf_moments moments, ptrdiff_t at, vf gradient, vf variance, float momentum)
{
    vf first = load(moments.first + at) * momentum;
    if (!moments.second) {
        store(moments.first + at, first = multiply_add(gradient, variance, first));
        return first;
    }
    const vf second = multiply_add(gradient * (1 - PF_ADAM_DECAY), gradient, load(moments.second + at) * PF_ADAM_DECAY);
    store(moments.first + at, first = multiply_add(gradient, splat(1 - momentum), first));
    store(moments.second + at, second);
    return first / (square_root(second) + 1e-8f);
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

INLINE void prefetch_lines(const float *from, int n_floats)
{
    for (int at = 0; at < n_floats; at += 16) __builtin_prefetch(from + at, 1, 2);
}

/* Updates the weights above a block. coupling[unit][lane] gains W × gradient, to be summed over the lanes. */
static void update_weights(const gradient_job *job, ptrdiff_t block, const factor *below, float *coupling)
{
    const pf_trainer *trainer = job->trainer;
    const pf_layer *layer = job->sides->machine->layers + job->layer;
    const pf_moments moments = trainer->moments[job->layer].weights;
    const ptrdiff_t depth = 2 * job->sides->count * PF_SIDE;
    const int n_units = lines_in(layer->n, block);
    const float per_row = job->per_row, rate = job->rate, decay = trainer->weight_decay, momentum = trainer->momentum;
    float *weights = layer->weights, sums[PF_BLOCK] ALIGNED;

    for (ptrdiff_t j = 0; j < layer[1].n_blocks; j++) {
        const ptrdiff_t position = weights_position(layer, block, j);
        lookahead ahead = {(const char *)(weights + position + PF_BLOCK), (const char *)(weights + position + 2 * PF_BLOCK)};
        memset(sums, 0, sizeof sums);
        multiply(sums, n_units, below, trainer->transposed + (j * depth * PF_SIDE >> below->paired), 0, depth, &ahead);
        for (int i = 0; i < n_units; i++) {
            const float sd = layer->sd[block * PF_SIDE + i];
            const vf variance = splat(sd > 0 ? sd * sd : 1);
            prefetch_lines(moments.first + position + PF_BLOCK + i * PF_SIDE, PF_SIDE);
            EACH_VECTOR(lane) {
                const int at = i * PF_SIDE + lane;
                const vf w = load(weights + position + at), gradient = load(sums + at) * per_row;
                const vf step = direction(moments, position + at, multiply_add(w, splat(-decay), gradient), variance, momentum);
                store(coupling + at, multiply_add(w, gradient, load(coupling + at)));
                store(weights + position + at, multiply_add(step, splat(rate), w));
            }
        }
        pair_weights(layer, block, j);
    }
}

/* Line sums of the blocks that an update of biases and variances needs. */
enum { ON_DATA, DIFFERENCE, SQUARES, COUPLING, N_STATISTICS };

static void update_units(const gradient_job *job, ptrdiff_t block, float statistics[][PF_BLOCK])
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
        const vf variance = choose(sd > 0, sd * sd, splat(1)), difference = load(sums[DIFFERENCE] + lane) * job->per_row;
        store(layer->bias + at, bias + job->rate * direction(moments->bias, at, difference, variance, trainer->momentum));
        if (job->layer) {
            const vf activity = load(moments->activity + at), mean = load(sums[ON_DATA] + lane) / (float)job->n_rows;
            store(moments->activity + at, activity + (mean - activity) * ((float)job->n_rows * job->per_row * 0.1f));
        }
        if (moments->variance.first) {
            const vi learns = (sd > 0) & (gain > 0);
            const vf gradient = variance * load(sums[SQUARES] + lane) * (job->per_row / 2) - bias * difference -
                                load(sums[COUPLING] + lane);
            const vf step = job->rate * trainer->variance_pace * direction(moments->variance, at, gradient, splat(1), trainer->momentum);
            const vf moved = variance * exponential(larger(splat(-0.1f), smaller(splat(0.1f), step)));
            const vf bounded = larger(splat(trainer->min_variance), smaller(splat(trainer->max_variance), moved));
            store(layer->sd + at, choose(learns, square_root(bounded), sd));
            store(layer->gain + at, choose(learns, 1.0f / bounded, gain));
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
    float statistics[N_STATISTICS][PF_BLOCK] ALIGNED, rooms[2][PF_BLOCK] ALIGNED;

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
        update_weights(job, block, &(factor){below, PF_BLOCK >> paired, 1, paired}, statistics[COUPLING]);
    }
    update_units(job, block, statistics);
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
