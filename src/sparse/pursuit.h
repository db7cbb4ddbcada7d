/* Orthogonal matching pursuit, as a pivoted Cholesky factorisation of the Gram matrix.
 *
 * Let q_s be the chosen atoms made orthonormal. Row s of `basis` holds every atom's product with q_s, and follows from
 * the Gram row of the atom chosen at step s. The correlations with the residual then lose z_s times that row, where
 * z_s is the signal's product with q_s. No system is solved until the end.
 */

typedef struct {
    const pf_atoms *atoms;
    const pf_batch *batch;
    ptrdiff_t signal;
    double excess; /* of the squared residual over the tolerance */
    real noise;    /* a correlation below this is rounding error */
    real top;      /* the score of the last atom taken */
    int n, goes_on;
    int is_frail; /* whether some atom has come near the span of the earlier ones */
    int32_t *chosen;
    real *z, *inverse_pivots, *weights, *way, *copy, *correlations, **basis;
} TYPED(walk);

/* Lays a pursuit out in pf_walk_bytes of scratch. */
static TYPED(walk) *TYPED(new_walk)(char *scratch, const pf_atoms *atoms, const pf_batch *batch)
{
    TYPED(walk) *walk = (void *)scratch;
    double *lists = (double *)(scratch + PF_STRIP);
    const ptrdiff_t length = pf_stride(batch->capacity, 8);
    *walk = (TYPED(walk)){
        .atoms = atoms,
        .batch = batch,
        .chosen = (int32_t *)lists,
        .z = (real *)(lists + length),
        .inverse_pivots = (real *)(lists + 2 * length),
        .weights = (real *)(lists + 3 * length),
        .basis = (real **)(lists + 4 * length),
        .way = (real *)(lists + 5 * length),
        .copy = (real *)(lists + 6 * length),
    };
    walk->correlations = walk->copy + STRIDE(atoms->size);
    for (ptrdiff_t s = 0; s < batch->capacity - 1; s++)
        walk->basis[s] = walk->correlations + (s + 1) * STRIDE(atoms->n_atoms);
    return walk;
}

/* Turns coefficients of the q_s into those of the chosen atoms. */
static void TYPED(substitute)(const TYPED(walk) *walk, real *values)
{
    for (int t = walk->n - 1; t >= 0; t--) {
        const real value = values[t] *= walk->inverse_pivots[t];
        for (int s = 0; s < t; s++) values[s] -= walk->basis[s][walk->chosen[t]] * value;
    }
}

/* Whether the squared distance of an atom from the span, whose weights are in place, is more than rounding error.
 * That error grows with the terms of the atom's projection, which are large only once the atoms are frail. */
static int TYPED(is_outside)(TYPED(walk) *walk, double outside, double square)
{
    if (!(walk->is_frail |= outside < sqrt(sqrt(EPSILON)) * square)) return 1;
    const real *squares = walk->atoms->squares;
    memcpy(walk->way, walk->weights, walk->n * sizeof(real));
    TYPED(substitute)(walk, walk->way);
    for (int s = 0; s < walk->n; s++) square += (double)walk->way[s] * walk->way[s] * squares[walk->chosen[s]];
    return outside > 8 * EPSILON * square;
}

INLINE vr TYPED(scores)(const TYPED(walk) *walk, ptrdiff_t column)
{
    return TYPED(magnitude)(AT(vr, walk->correlations + column)) * AT(vr, (const real *)walk->atoms->scales + column);
}

/* The first atom with this score from the run at `column` on, or a number past the last. */
INLINE ptrdiff_t TYPED(atom_scoring)(const TYPED(walk) *walk, real score, ptrdiff_t column)
{
    for (; column < walk->atoms->n_atoms; column += RUN) {
        uint64_t bits = 0;
        EACH_OF_RUN(v)
            bits |= (uint64_t)mask_to_bits((vi)(TYPED(scores)(walk, column + v * WIDTH) == score)) << v * LANES;
        if (bits) return column + __builtin_ctzll(bits) / (LANES / WIDTH);
    }
    return column;
}

/* The largest score below `bound`, or 0. */
static real TYPED(score_below)(const TYPED(walk) *walk, real bound)
{
    vr best = {0};
    for (ptrdiff_t column = 0; column < walk->atoms->n_atoms; column += WIDTH) {
        const vr scores = TYPED(scores)(walk, column);
        best = PRIMITIVE(larger)((vr)((vi)(scores < bound) & (vi)scores), best);
    }
    return TYPED(largest_lane)(best);
}

/* Takes the first atom with the top score, which is not before `column`. If it adds nothing, or is the last, the code
 * is written. */
static void TYPED(take_atom)(TYPED(walk) *walk, real top, ptrdiff_t column)
{
    const ptrdiff_t atom = TYPED(atom_scoring)(walk, walk->top = top, column);
    if (atom < walk->atoms->n_atoms && top > walk->noise && walk->excess > 0) {
        const int t = walk->n;
        const double square = ((const real *)walk->atoms->squares)[atom];
        double outside = square; /* the squared distance from the span of the chosen atoms */
        int is_new = 1;
        for (int s = 0; s < t; s++) {
            const double weight = walk->weights[s] = -walk->basis[s][atom];
            outside -= weight * weight;
            is_new &= walk->chosen[s] != atom;
        }
        if (is_new && TYPED(is_outside)(walk, outside, square)) {
            walk->chosen[t] = (int32_t)atom;
            walk->inverse_pivots[t] = 1 / sqrt(outside);
            walk->z[t] = walk->correlations[atom] * walk->inverse_pivots[t];
            walk->excess -= (double)walk->z[t] * walk->z[t];
            if (++walk->n < walk->batch->capacity && walk->excess > 0) return;
        }
    }
    TYPED(substitute)(walk, walk->z);
    TYPED(write_code)(walk->batch, walk->signal, walk->chosen, walk->z, walk->n);
    walk->goes_on = 0;
}

/* The first step. The correlations are in place. */
static void TYPED(start_walk)(TYPED(walk) *walk, ptrdiff_t signal, double energy, double tolerance)
{
    walk->signal = signal, walk->n = walk->is_frail = 0, walk->goes_on = 1;
    walk->excess = energy - tolerance, walk->noise = 8 * EPSILON * sqrt(energy);
    TYPED(take_atom)(walk, TYPED(score_below)(walk, INFINITY), 0);
}

/* Each later step, given the Gram row of the last atom. It may lie where the new row of the basis will. */
static void TYPED(continue_walk)(TYPED(walk) *walk, const real *gram_row)
{
    const int t = walk->n - 1;
    const ptrdiff_t n_runs = CEIL_DIV(walk->atoms->n_atoms, RUN);
    const vr inverse_pivot = SPLAT(walk->inverse_pivots[t]), minus_z = SPLAT(-walk->z[t]);
    const real *const *basis = (const real *const *)walk->basis;
    const real *weights = walk->weights, *scales = walk->atoms->scales;
    real *row = walk->basis[t], *correlations = walk->correlations;
    const ptrdiff_t step = t & 1 ? -RUN : RUN; /* to and fro, to find the last rows in cache */
    vr best = {0};
    vi where = {0}; /* the first run in which each lane had its best */
    for (ptrdiff_t k = 0, column = t & 1 ? (n_runs - 1) * RUN : 0; k < n_runs; k++, column += step) {
        if (k + AHEAD < n_runs) TYPED(fetch_run)(gram_row + column + AHEAD * step);
        vr run[RUN_SPAN], tops[2];
        TYPED(add_rows)(run, gram_row, basis, weights, t, column);
        EACH_OF_RUN(v) {
            const ptrdiff_t at = column + v * WIDTH;
            const vr product = run[v] * inverse_pivot;
            const vr rest = PRIMITIVE(multiply_add)(minus_z, product, AT(vr, correlations + at));
            AT(vr, row + at) = product;
            AT(vr, correlations + at) = rest;
            const vr score = TYPED(magnitude)(rest) * AT(vr, scales + at);
            tops[v & 1] = v < 2 ? score : PRIMITIVE(larger)(score, tops[v & 1]);
        }
        const vr top = PRIMITIVE(larger)(tops[0], tops[1]);
        const vi is_better = t & 1 ? (vi)(top >= best) : (vi)(top > best);
        where = (is_better & (int32_t)column) | (~is_better & where);
        best = PRIMITIVE(larger)(top, best);
    }
    const real top = TYPED(largest_lane)(best);
    ptrdiff_t first = n_runs * RUN;
    for (uint32_t bits = mask_to_bits((vi)(best == top)); bits; bits &= bits - 1)
        first = MIN(first, where[__builtin_ctz(bits)]);
    TYPED(take_atom)(walk, top, first);
}
