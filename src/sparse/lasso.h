/* The lasso, min ½ |x - a D|² + λ |a|₁, by an active set.
 *
 * A pass over the whole dictionary finds several atoms that break the optimality condition, and each is then let in.
 * Following the path of solutions would take a pass for every atom.
 */
#include "active.h"

#define CANDIDATES 32

/* For each remainder of an atom's number by CANDIDATES, the atom whose gradient passes λ by most, for its norm. */
static void TYPED(find_candidates)(real *scores, int32_t *candidates, const pf_atoms *atoms, const real *correlations,
                                   const real *const *rows, const real *weights, int n, const pf_coder *coder,
                                   double least)
{
    enum { N = CANDIDATES / WIDTH };
    const vr penalty = SPLAT(coder->level);
    const vu kept_bits = coder->method == PF_POSITIVE_LASSO ? ~(vu){0} : ~(vu)SPLAT(-0.0);
    vr best[N] = {0};
    vi where[N] = {0};
    for (ptrdiff_t first = 0; first < atoms->n_atoms; first += MAX(RUN, CANDIDATES))
        UNROLL for (int part = 0; part < MAX(RUN, CANDIDATES); part += RUN) {
            vr run[RUN_SPAN];
            TYPED(add_rows)(run, correlations, rows, weights, n, first + part);
            EACH_OF_RUN(v) {
                const int32_t at = (int32_t)first + part + v * WIDTH, slot = (part / WIDTH + v) % N;
                const vr scale = AT(vr, (const real *)atoms->scales + at);
                const vr gradient = (vr)((vu)run[v] & kept_bits);
                const vr score = gradient * scale - PRIMITIVE(larger)(penalty * scale, SPLAT(least));
                const vi better = (vi)(score > best[slot]);
                where[slot] = (better & at) | (~better & where[slot]);
                best[slot] = PRIMITIVE(larger)(score, best[slot]);
            }
        }
    int32_t starts[N * LANES];
    memcpy(scores, best, sizeof best);
    memcpy(starts, where, sizeof where);
    for (int k = 0; k < CANDIDATES; k++) candidates[k] = starts[k * (LANES / WIDTH)] + k % WIDTH;
}

/* Goes on with the desk's lasso, until it is solved or the turn is over. */
static void TYPED(continue_lasso)(const pf_atoms *atoms, const pf_batch *batch, const pf_coder *coder, pf_desk *desk,
                                  char *scratch)
{
    const real *correlations = desk->correlations;
    const double energy = desk->energy;
    const ptrdiff_t length = pf_lasso_length(batch->capacity);
    double *lists = (double *)scratch;
    active_set set = {
        .n = desk->n,
        .capacity = (int)batch->capacity,
        .stride = length,
        .rounding = MAX(4 * EPSILON, 1e-9),
        .chosen = (int32_t *)lists,
        .values = lists + length,
        .signs = lists + 2 * length,
        .squares = lists + 3 * length,
        .overlaps = lists + 4 * length,
        .way = lists + 5 * length,
        .mix = lists + 6 * length,
        .sum = lists + 7 * length,
        .basis = lists + 10 * length,
    };
    const real **rows = (const real **)(lists + 8 * length), *scales = atoms->scales, *squares = atoms->squares;
    real *weights = (real *)(lists + 9 * length);
    /* The least λ for an atom of unit norm. With none, nearly dependent atoms would get vast, cancelling values. */
    const double least = MAX(32 * EPSILON, 3e-8) * sqrt(energy);
    for (int changed = 1; changed && desk->pass < 100 + 10 * batch->capacity; desk->pass++) {
        desk->n = set.n;
        if (desk->work <= 0) return;
        real scores[CANDIDATES];
        int32_t candidates[CANDIDATES], order[CANDIDATES] = {0};
        double terms = energy;
        for (int i = 0; i < set.n; i++) {
            rows[i] = GRAM_ROW(atoms, set.chosen[i]), weights[i] = -set.values[i];
            terms += set.values[i] * set.values[i] * set.squares[i];
        }
        const double noise = 8 * EPSILON * sqrt(terms); /* in a gradient */
        TYPED(find_candidates)(scores, candidates, atoms, correlations, rows, weights, set.n, coder, least);
        for (int k = 0; k < CANDIDATES; k++) {
            int rank = 0;
            for (int j = 0; j < CANDIDATES; j++) rank += (scores[j] > scores[k]) | ((scores[j] == scores[k]) & (j < k));
            order[rank] = k;
        }
        double bar = noise; /* An atom far weaker than the first one in would mostly be pushed out again. */
        changed = 0;
        for (int k = 0; k < CANDIDATES && scores[order[k]] > bar; k++) {
            const int32_t atom = candidates[order[k]];
            if (atom >= atoms->n_atoms) continue; /* padding, whose score only NaN can raise */
            double gradient = correlations[atom];
            int is_new = 1;
            for (int i = 0; i < set.n; i++) {
                set.overlaps[i] = GRAM_ROW(atoms, set.chosen[i])[atom];
                gradient -= set.overlaps[i] * set.values[i];
                is_new &= set.chosen[i] != atom;
            }
            const double sign = gradient < 0 && coder->method == PF_LASSO ? -1 : 1;
            const double excess = sign * gradient - MAX(coder->level, least * scales[atom] * squares[atom]);
            const double score = excess * scales[atom];
            if (is_new && score > bar && admit(&set, atom, sign, excess, squares[atom]) && !changed++)
                bar = MAX(noise, 0.2 * score);
        }
        desk->work -= (set.n + 4.0) * (4.0 * atoms->n_atoms + 16.0 * (changed + 1) * (set.n + 64));
    }
    int n = 0;
    for (int i = 0; i < set.n; i++)
        if (set.signs[i] * set.values[i] > 0) set.chosen[n] = set.chosen[i], weights[n++] = set.values[i];
    TYPED(write_code)(batch, desk->signal, set.chosen, weights, n);
    desk->is_busy = 0;
}
