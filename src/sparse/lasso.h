/* The lasso, min ½ |x - a D|² + λ |a|₁, by an active set.
 *
 * The active atoms' coefficients are always optimal among themselves. A pass over the whole dictionary finds atoms
 * that break the optimality condition, and each is then let in: its coefficient grows while the others make way, and
 * any that reaches zero leaves (Goldfarb and Idnani's step). That needs only the inverse of the active atoms' Gram
 * matrix, which is kept in doubles. Following the path of solutions would take a pass for every atom.
 */

#ifndef PF_SPARSE_ACTIVE_SET
#define PF_SPARSE_ACTIVE_SET

enum { CANDIDATES = 32, SPAN = 2 * DOUBLE_LANES };

typedef struct {
    int n;
    ptrdiff_t stride;
    int32_t *chosen;
    double *values, *signs, *inverse;
    double *overlaps, *way; /* a newcomer's products with the active atoms, and inverse × overlaps */
    double *column;
} active_set;

/* Makes a list safe to read in whole spans. */
INLINE void clear_tail(double *list, int n) { AT(vd, list + n) = AT(vd, list + n + DOUBLE_LANES) = (vd){0}; }

/* to += weight × from. */
INLINE void add_list(double *to, double weight, const double *from, int n)
{
    for (int k = 0; k < n; k += SPAN)
        UNROLL for (int v = k; v < k + SPAN; v += DOUBLE_LANES)
            AT(vd, to + v) = multiply_add_doubles(weight - (vd){0}, AT(vd, from + v), AT(vd, to + v));
}

static void find_way(active_set *set)
{
    const int n = set->n;
    for (int k = 0; k < n; k += SPAN) {
        vd sum[2][2] = {0};
        const double *line = set->inverse + k;
        int i = 0;
        for (; i + 2 <= n; i += 2)
            UNROLL for (int u = 0; u < 2; u++)
                UNROLL for (int v = 0; v < 2; v++) {
                    const vd entries = AT(vd, line + (i + u) * set->stride + v * DOUBLE_LANES);
                    sum[u][v] = multiply_add_doubles(set->overlaps[i + u] - (vd){0}, entries, sum[u][v]);
                }
        UNROLL for (int v = 0; v < 2; v++) {
            if (i < n) sum[0][v] += set->overlaps[i] * AT(vd, line + i * set->stride + v * DOUBLE_LANES);
            AT(vd, set->way + k + v * DOUBLE_LANES) = sum[0][v] + sum[1][v];
        }
    }
    clear_tail(set->way, n);
}

/* Returns how much the newcomer's squared distance from the span of the active atoms grows. */
static double remove_atom(active_set *set, int gone)
{
    const int n = set->n, last = --set->n;
    double *column = set->column, *inverse = set->inverse;
    memcpy(column, inverse + gone * set->stride, n * sizeof(double));
    clear_tail(column, n);
    const double scale = -1 / column[gone], way = set->way[gone];
    for (int i = 0; i < n; i++) add_list(inverse + i * set->stride, column[i] * scale, column, n);
    add_list(set->way, way * scale, column, n);
    memmove(inverse + gone * set->stride, inverse + last * set->stride, n * sizeof(double));
    for (int i = 0; i < last; i++) inverse[i * set->stride + gone] = inverse[i * set->stride + last];
    set->chosen[gone] = set->chosen[last], set->values[gone] = set->values[last];
    set->signs[gone] = set->signs[last], set->way[gone] = set->way[last];
    clear_tail(set->way, last);
    return -way * way * scale;
}

static void append_atom(active_set *set, int32_t atom, double value, double sign, double outside)
{
    const int n = set->n++;
    const double scale = 1 / outside;
    double *line = set->inverse + n * set->stride;
    for (int i = 0; i < n; i++) {
        line[i] = -set->way[i] * scale;
        add_list(set->inverse + i * set->stride, -line[i], set->way, n);
    }
    for (int i = 0; i < n; i++) set->inverse[i * set->stride + n] = line[i];
    line[n] = scale;
    set->chosen[n] = atom, set->values[n] = value, set->signs[n] = sign;
}

/* Lets in an atom whose gradient passes λ by `excess`, and whose overlaps are in place. Returns whether it could.
 * An atom in the span of the others counts as `least` away from it, and so pushes one of them out. */
static int admit(active_set *set, int32_t atom, double sign, double excess, double square, double least, int capacity)
{
    find_way(set);
    double outside = square, value = 0;
    for (int i = 0; i < set->n; i++) outside -= set->overlaps[i] * set->way[i];
    for (;;) {
        const double distance = MAX(outside, least);
        double step = excess / distance;
        int blocker = -1;
        for (int i = 0; i < set->n; i++) {
            const double room = set->signs[i] * set->values[i], rate = set->signs[i] * sign * set->way[i];
            if (__builtin_expect(room < step * rate, 0) && rate > 0) step = MAX(room, 0) / rate, blocker = i;
        }
        if (blocker < 0 && set->n == capacity) return 0;
        add_list(set->values, -sign * step, set->way, set->n);
        value += sign * step;
        if (blocker < 0) {
            append_atom(set, atom, value, sign, distance);
            return 1;
        }
        excess = MAX(0, excess - step * distance);
        outside += remove_atom(set, blocker);
    }
}

#endif

/* For each remainder of an atom's number by CANDIDATES, the atom whose gradient passes λ by most, for its norm. */
static void TYPED(find_candidates)(real *scores, int32_t *candidates, const pf_atoms *atoms, const real *correlations,
                                   const real *const *rows, const real *weights, int n, const pf_coder *coder)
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
                const vr score = ((vr)((vu)run[v] & kept_bits) - penalty) * AT(vr, (const real *)atoms->scales + at);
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

static void TYPED(solve_lasso)(const pf_atoms *atoms, const pf_batch *batch, const pf_coder *coder, ptrdiff_t signal,
                               const real *correlations, double energy, char *scratch)
{
    const ptrdiff_t length = pf_lasso_length(batch->capacity);
    double *lists = (double *)scratch;
    active_set set = {0, length, (int32_t *)lists, lists + length, lists + 2 * length, lists + 8 * length,
                      lists + 3 * length, lists + 4 * length, lists + 5 * length};
    const real **rows = (const real **)(lists + 6 * length), *scales = atoms->scales, *squares = atoms->squares;
    real *weights = (real *)(lists + 7 * length);
    const double noise = 8 * EPSILON * sqrt(energy);
    for (ptrdiff_t pass = 0, changed = 1; changed && pass < 100 + 10 * batch->capacity; pass++) {
        real scores[CANDIDATES];
        int32_t candidates[CANDIDATES], order[CANDIDATES] = {0};
        for (int i = 0; i < set.n; i++) rows[i] = GRAM_ROW(atoms, set.chosen[i]), weights[i] = -set.values[i];
        TYPED(find_candidates)(scores, candidates, atoms, correlations, rows, weights, set.n, coder);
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
            const double excess = sign * gradient - coder->level, least = MAX(16 * EPSILON, 1e-11) * squares[atom];
            if (is_new && excess * scales[atom] > bar &&
                admit(&set, atom, sign, excess, squares[atom], least, (int)batch->capacity) && !changed++)
                bar = MAX(noise, 0.2 * excess * scales[atom]);
        }
    }
    int n = 0;
    for (int i = 0; i < set.n; i++)
        if (set.signs[i] * set.values[i] > 0) set.chosen[n] = set.chosen[i], weights[n++] = set.values[i];
    TYPED(write_code)(batch, signal, set.chosen, weights, n);
}
