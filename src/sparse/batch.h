/* Coding a batch of signals: each by itself from the Gram matrix, or a few in step with Gram rows made as needed. */

typedef struct {
    const pf_atoms *atoms;
    const pf_batch *batch;
    const pf_coder *coder;
    ptrdiff_t n; /* signals in a task, or rows in the lists */
    int is_first;
    const real *rows[PF_GROUP];
    real *outs[PF_GROUP];
    TYPED(walk) *walks[PF_GROUP];
} TYPED(coding_job);

/* A signal as a contiguous row: itself, or a copy. */
static const real *TYPED(signal_row)(const pf_batch *batch, ptrdiff_t signal, ptrdiff_t size, real *copy)
{
    const real *row = (const real *)batch->cells + signal * batch->row_step;
    if (batch->column_step == 1) return row;
    for (ptrdiff_t k = 0; k < size; k++) copy[k] = row[k * batch->column_step];
    return copy;
}

/* Marks a signal that cannot be coded. */
INLINE int TYPED(is_fit)(const pf_batch *batch, ptrdiff_t signal, double energy)
{
    batch->counts[signal] = energy < LARGEST_NORM * LARGEST_NORM ? 0 : PF_UNFIT;
    return !batch->counts[signal];
}

static void TYPED(code_group)(const void *untyped, ptrdiff_t task, int worker)
{
    const TYPED(coding_job) *job = untyped;
    const pf_atoms *atoms = job->atoms;
    const pf_batch *batch = job->batch;
    const pf_coder *coder = job->coder;
    const ptrdiff_t first = task * job->n, n = MIN(job->n, batch->n_signals - first), stride = STRIDE(atoms->size);
    const ptrdiff_t n_bytes = pf_coder_bytes(atoms, coder->method, batch->capacity, sizeof(real));
    real *copies = (real *)(coder->scratch + worker * n_bytes);
    real *products = copies + PF_GROUP * stride, *outs[PF_GROUP];
    char *scratch = (char *)(products + PF_GROUP * STRIDE(atoms->n_atoms));
    const real *rows[PF_GROUP];
    double energies[PF_GROUP];
    const int by_columns = batch->row_step == 1 && batch->column_step != 1;
    if (by_columns)
        TYPED(transpose_rows)(copies, stride, (const real *)batch->cells + first, batch->column_step, atoms->size, n);
    for (int i = 0; i < n; i++) {
        real *copy = copies + i * stride;
        rows[i] = by_columns ? copy : TYPED(signal_row)(batch, first + i, atoms->size, copy);
        outs[i] = products + i * STRIDE(atoms->n_atoms);
        energies[i] = TYPED(energy)(rows[i], atoms->size);
    }
    for (ptrdiff_t column = 0; column < PADDED(atoms->n_atoms); column += PANEL)
        TYPED(multiply)(outs, column, rows, n, PANEL_OF(atoms, column), PANEL, atoms->size);
    TYPED(walk) *walk = coder->method == PF_PURSUIT ? TYPED(new_walk)(scratch, atoms, batch) : NULL;
    for (int i = 0; i < n; i++) {
        if (!TYPED(is_fit)(batch, first + i, energies[i])) continue;
        if (!walk) {
            TYPED(solve_lasso)(atoms, batch, coder, first + i, outs[i], energies[i], scratch);
            continue;
        }
        walk->correlations = outs[i];
        TYPED(start_walk)(walk, first + i, energies[i], coder->level);
        while (walk->goes_on) TYPED(continue_walk)(walk, GRAM_ROW(atoms, walk->chosen[walk->n - 1]));
    }
}

static void TYPED(code)(const pf_atoms *atoms, const pf_batch *batch, const pf_coder *coder, int n_threads)
{
    const ptrdiff_t share = TILE_ROWS * CEIL_DIV(batch->n_signals, TILE_ROWS * (n_threads > 1 ? 8 * n_threads : 1));
    const TYPED(coding_job) job = {.atoms = atoms, .batch = batch, .coder = coder, .n = MIN(PF_GROUP, share)};
    run_tasks(TYPED(code_group), &job, CEIL_DIV(batch->n_signals, job.n), n_threads);
}

static void TYPED(step_panel)(const void *untyped, ptrdiff_t task, int worker)
{
    const TYPED(coding_job) *job = untyped;
    const ptrdiff_t column = task * PANEL;
    TYPED(multiply)(job->outs, column, job->rows, job->n, PANEL_OF(job->atoms, column), PANEL, job->atoms->size);
}

static void TYPED(step_walk)(const void *untyped, ptrdiff_t task, int worker)
{
    const TYPED(coding_job) *job = untyped;
    if (!job->is_first) {
        TYPED(continue_walk)(job->walks[task], job->outs[task]);
        return;
    }
    const double energy = TYPED(energy)(job->rows[task], job->atoms->size);
    if (TYPED(is_fit)(job->batch, task, energy)) TYPED(start_walk)(job->walks[task], task, energy, job->coder->level);
}

static ptrdiff_t TYPED(step)(const pf_atoms *atoms, const pf_batch *batch, const pf_coder *coder, int is_first,
                             int n_threads)
{
    TYPED(coding_job) job = {.atoms = atoms, .batch = batch, .coder = coder, .is_first = is_first};
    for (ptrdiff_t signal = 0; signal < batch->n_signals; signal++) {
        char *scratch = coder->scratch + signal * pf_walk_bytes(atoms, batch->capacity, sizeof(real));
        TYPED(walk) *walk = is_first ? TYPED(new_walk)(scratch, atoms, batch) : (void *)scratch;
        if (is_first) {
            job.rows[job.n] = TYPED(signal_row)(batch, signal, atoms->size, walk->copy);
            job.outs[job.n] = walk->correlations;
        } else if (walk->goes_on) {
            job.rows[job.n] = ROW_OF(atoms, walk->chosen[walk->n - 1]);
            job.outs[job.n] = walk->basis[walk->n - 1];
        } else
            continue;
        job.walks[job.n++] = walk;
    }
    run_tasks(TYPED(step_panel), &job, PADDED(atoms->n_atoms) / PANEL, n_threads);
    run_tasks(TYPED(step_walk), &job, job.n, n_threads);
    ptrdiff_t n_going = 0;
    for (int i = 0; i < job.n; i++) n_going += job.walks[i]->goes_on;
    return n_going;
}
