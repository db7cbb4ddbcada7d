/* Arithmetic on rows of reals: products of many rows with a panel, and sums of a few rows. */

#define WIDTH ((int)(sizeof(vr) / sizeof(real))) /* reals in a vector */
#define SPLAT(x) ((real)(x) - (vr){0})
#define STRIDE(n) pf_stride(n, sizeof(real))
#define PADDED(n) pf_padded(n, sizeof(real))

#define TILE_ROWS 6
#define TILE_SPAN (REGISTERS / 8) /* vectors */
#define PANEL (TILE_SPAN * WIDTH)
#define DEPTH 1024 /* lines of a panel that stay in the second-level cache */

#define RUN_SPAN (LANES == 16 ? 4 : 8) /* vectors that a sum of rows keeps in registers */
#define RUN (RUN_SPAN * WIDTH)
#define AHEAD 4 /* runs between a request for memory and its use */
#define EACH_OF_RUN(v) UNROLL for (int v = 0; v < RUN_SPAN; v++)

INLINE vr TYPED(magnitude)(vr x) { return (vr)((vu)x & ~(vu)SPLAT(-0.0)); }

INLINE real TYPED(largest_lane)(vr x)
{
    UNROLL for (int n = WIDTH; n > 1; n /= 2)
        x = PRIMITIVE(larger)(PRIMITIVE(zip_lower)(x, x), PRIMITIVE(zip_upper)(x, x));
    return x[0];
}

INLINE void TYPED(fetch_run)(const real *start)
{
    UNROLL for (size_t at = 0; at < RUN * sizeof(real); at += 64) __builtin_prefetch((const char *)start + at);
}

INLINE void TYPED(multiply_tile)(real *const *outs, ptrdiff_t column, const real *const *rows, const real *line,
                                 ptrdiff_t stride, ptrdiff_t first, ptrdiff_t end, const int n_rows)
{
    vr sum[TILE_ROWS][TILE_SPAN];
    UNROLL for (int i = 0; i < n_rows; i++)
        UNROLL for (int v = 0; v < TILE_SPAN; v++) sum[i][v] = first ? AT(vr, outs[i] + column + v * WIDTH) : (vr){0};
    _Pragma("GCC unroll 2") for (ptrdiff_t k = first; k < end; k++) {
        vr lanes[TILE_SPAN];
        UNROLL for (int v = 0; v < TILE_SPAN; v++) lanes[v] = AT(vr, line + k * stride + v * WIDTH);
        UNROLL for (int i = 0; i < n_rows; i++) {
            const vr weight = SPLAT(rows[i][k]);
            UNROLL for (int v = 0; v < TILE_SPAN; v++) sum[i][v] = PRIMITIVE(multiply_add)(weight, lanes[v], sum[i][v]);
        }
    }
    UNROLL for (int i = 0; i < n_rows; i++)
        UNROLL for (int v = 0; v < TILE_SPAN; v++) AT(vr, outs[i] + column + v * WIDTH) = sum[i][v];
}

/* outs[i][column + lane] = Σ_k rows[i][k] panel[k stride + lane], for PANEL lanes. */
static void TYPED(multiply)(real *const *outs, ptrdiff_t column, const real *const *rows, ptrdiff_t n_rows,
                            const real *panel, ptrdiff_t stride, ptrdiff_t depth)
{
    for (ptrdiff_t k = 0; k < depth; k += DEPTH)
        for (ptrdiff_t i = 0, end = MIN(depth, k + DEPTH); i < n_rows;) {
            const int n = n_rows - i >= TILE_ROWS ? TILE_ROWS : n_rows - i >= 4 ? 4 : n_rows - i >= 2 ? 2 : 1;
            if (n == TILE_ROWS)
                TYPED(multiply_tile)(outs + i, column, rows + i, panel, stride, k, end, TILE_ROWS);
            else if (n == 4)
                TYPED(multiply_tile)(outs + i, column, rows + i, panel, stride, k, end, 4);
            else if (n == 2)
                TYPED(multiply_tile)(outs + i, column, rows + i, panel, stride, k, end, 2);
            else
                TYPED(multiply_tile)(outs + i, column, rows + i, panel, stride, k, end, 1);
            i += n;
        }
}

/* run = start + Σ_i weights[i] rows[i], over the RUN reals from `column`. */
INLINE void TYPED(add_rows)(vr *run, const real *start, const real *const *rows, const real *weights, ptrdiff_t n_rows,
                            ptrdiff_t column)
{
    EACH_OF_RUN(v) run[v] = AT(vr, start + column + v * WIDTH);
    for (ptrdiff_t i = 0; i < n_rows; i++) {
        const vr weight = SPLAT(weights[i]);
        EACH_OF_RUN(v) run[v] = PRIMITIVE(multiply_add)(weight, AT(vr, rows[i] + column + v * WIDTH), run[v]);
    }
}

/* Σ x², in doubles. */
static double TYPED(energy)(const real *x, ptrdiff_t n)
{
    typedef real __attribute__((vector_size(DOUBLE_LANES * sizeof(real)))) narrow;
    vd sums[2] = {0};
    ptrdiff_t k = 0;
    for (; k + 2 * DOUBLE_LANES <= n; k += 2 * DOUBLE_LANES)
        UNROLL for (int v = 0; v < 2; v++) {
            const vd wide = __builtin_convertvector(AT(narrow, x + k + v * DOUBLE_LANES), vd);
            sums[v] = multiply_add_doubles(wide, wide, sums[v]);
        }
    double sum = 0;
    for (; k < n; k++) sum += (double)x[k] * x[k];
    sums[0] += sums[1];
    UNROLL for (int lane = 0; lane < DOUBLE_LANES; lane++) sum += sums[0][lane];
    return sum;
}

/* Writes a signal's code, in the order of its atoms. Counting ranks takes no branch. */
static void TYPED(write_code)(const pf_batch *batch, ptrdiff_t signal, const int32_t *chosen, const real *values, int n)
{
    batch->counts[signal] = n;
    for (int i = 0; i < n; i++) {
        int rank = 0;
        for (int j = 0; j < n; j++) rank += chosen[j] < chosen[i];
        batch->chosen[signal * batch->capacity + rank] = chosen[i];
        ((real *)batch->values)[signal * batch->capacity + rank] = values[i];
    }
}
