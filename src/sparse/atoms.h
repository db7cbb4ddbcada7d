/* Packing a dictionary, and its Gram matrix. */

#define PANEL_OF(atoms, column) ((real *)(atoms)->panels + (column) * (atoms)->size)
#define ROW_OF(atoms, atom) ((real *)(atoms)->rows + (atom) * (atoms)->stride)
#define GRAM_ROW(atoms, atom) ((real *)(atoms)->gram + (atom) * STRIDE((atoms)->n_atoms))

/* Transposes a square of WIDTH reals a side, by log2(WIDTH) perfect shuffles. */
INLINE void TYPED(transpose)(real *to, ptrdiff_t to_stride, const real *from, ptrdiff_t from_stride)
{
    vr x[WIDTH], y[WIDTH];
    UNROLL for (int k = 0; k < WIDTH; k++) x[k] = AT(vr, from + k * from_stride);
    UNROLL for (int n = WIDTH; n > 1; n /= 2) {
        UNROLL for (int k = 0; k < WIDTH / 2; k++) {
            y[2 * k] = PRIMITIVE(zip_lower)(x[k], x[k + WIDTH / 2]);
            y[2 * k + 1] = PRIMITIVE(zip_upper)(x[k], x[k + WIDTH / 2]);
        }
        UNROLL for (int k = 0; k < WIDTH; k++) x[k] = y[k];
    }
    UNROLL for (int k = 0; k < WIDTH; k++) AT(vr, to + k * to_stride) = x[k];
}

/* to[j][i] = from[i][j]. */
static void TYPED(transpose_rows)(real *to, ptrdiff_t to_stride, const real *from, ptrdiff_t from_stride,
                                  ptrdiff_t n_rows, ptrdiff_t n_columns)
{
    for (ptrdiff_t i = 0; i < n_rows; i += WIDTH) {
        ptrdiff_t j = 0;
        for (; i + WIDTH <= n_rows && j + WIDTH <= n_columns; j += WIDTH)
            TYPED(transpose)(to + j * to_stride + i, to_stride, from + i * from_stride + j, from_stride);
        for (; j < n_columns; j++)
            for (ptrdiff_t k = i; k < MIN(n_rows, i + WIDTH); k++) to[j * to_stride + k] = from[k * from_stride + j];
    }
}

static void TYPED(pack_panel)(const void *job, ptrdiff_t task, int worker)
{
    const pf_atoms *atoms = job;
    const ptrdiff_t column = task * PANEL, n = MIN(PANEL, atoms->n_atoms - column);
    real *panel = PANEL_OF(atoms, column), *squares = (real *)atoms->squares + column;
    if (n < PANEL) memset(panel, 0, atoms->size * PANEL * sizeof(real));
    vr sum[TILE_SPAN] = {0};
    /* A few lines at a time, so that they are written whole and summed while they are in the first cache. */
    for (ptrdiff_t first = 0; n > 0 && first < atoms->size; first += 16) {
        const ptrdiff_t end = MIN(atoms->size, first + 16);
        const real *rows = ROW_OF(atoms, column) + first;
        TYPED(transpose_rows)(panel + first * PANEL, PANEL, rows, atoms->stride, n, end - first);
        for (ptrdiff_t k = first; k < end; k++)
            UNROLL for (int v = 0; v < TILE_SPAN; v++) {
                const vr x = AT(vr, panel + k * PANEL + v * WIDTH);
                sum[v] = PRIMITIVE(multiply_add)(x, x, sum[v]);
            }
    }
    UNROLL for (int v = 0; v < TILE_SPAN; v++) AT(vr, squares + v * WIDTH) = sum[v];
    for (int i = 0; i < PANEL; i++) ((real *)atoms->scales)[column + i] = squares[i] > 0 ? 1 / sqrt(squares[i]) : 0;
}

static void TYPED(pack)(const pf_atoms *atoms, int n_threads)
{
    run_tasks(TYPED(pack_panel), atoms, PADDED(atoms->n_atoms) / PANEL, n_threads);
}

typedef struct {
    const pf_atoms *atoms;
    ptrdiff_t end;
} TYPED(gram_job);

/* A panel's columns down to the diagonal, and their mirror image. The tallest panels go first. */
static void TYPED(relate_panel)(const void *job, ptrdiff_t task, int worker)
{
    const pf_atoms *atoms = ((const TYPED(gram_job) *)job)->atoms;
    const ptrdiff_t column = ((const TYPED(gram_job) *)job)->end - (task + 1) * PANEL, stride = STRIDE(atoms->n_atoms);
    const ptrdiff_t height = MIN(atoms->n_atoms, column + PANEL);
    for (ptrdiff_t first = 0; first < height; first += PF_GROUP) {
        const ptrdiff_t n = MIN(PF_GROUP, height - first);
        const real *rows[PF_GROUP];
        real *outs[PF_GROUP];
        for (int i = 0; i < n; i++) rows[i] = ROW_OF(atoms, first + i), outs[i] = GRAM_ROW(atoms, first + i);
        TYPED(multiply)(outs, column, rows, n, PANEL_OF(atoms, column), PANEL, atoms->size);
        if (first < column && column < height)
            TYPED(transpose_rows)(GRAM_ROW(atoms, column) + first, stride, outs[0] + column, stride,
                                  MIN(n, column - first), height - column);
    }
}

static void TYPED(relate)(const pf_atoms *atoms, ptrdiff_t first, ptrdiff_t end, int n_threads)
{
    const TYPED(gram_job) job = {atoms, PADDED(end)};
    run_tasks(TYPED(relate_panel), &job, (job.end - first) / PANEL, n_threads);
}
