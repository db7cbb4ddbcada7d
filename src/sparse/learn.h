/* The two halves of a step of online dictionary learning (Mairal, Bach, Ponce and Sapiro). */

#define USES_OF(job, atom) ((real *)(job)->moments->uses + (atom) * STRIDE((job)->atoms->n_atoms))
#define TARGET_OF(job, atom) ((real *)(job)->moments->targets + (atom) * STRIDE((job)->atoms->size))
#define BAND 64 /* atoms in a task of accumulation */

typedef struct {
    const pf_atoms *atoms;
    const pf_moments *moments;
    const pf_batch *batch;
    real kept;
    ptrdiff_t n_rows;
    const real *rows[PF_SWEEP];
    real *outs[PF_SWEEP];
} TYPED(learning_job);

static void TYPED(scale_row)(real *row, real factor, ptrdiff_t n)
{
    for (ptrdiff_t k = 0; k < n; k += WIDTH) AT(vr, row + k) *= factor;
}

static void TYPED(accumulate_band)(const void *untyped, ptrdiff_t task, int worker)
{
    const TYPED(learning_job) *job = untyped;
    const pf_batch *batch = job->batch;
    const ptrdiff_t first = task * BAND, end = MIN(job->atoms->n_atoms, first + BAND), size = job->atoms->size;
    for (ptrdiff_t atom = first; atom < end && job->kept != 1; atom++) {
        TYPED(scale_row)(USES_OF(job, atom), job->kept, job->atoms->n_atoms);
        TYPED(scale_row)(TARGET_OF(job, atom), job->kept, size);
    }
    for (ptrdiff_t signal = 0; signal < batch->n_signals; signal++) {
        const int32_t *chosen = batch->chosen + signal * batch->capacity, n = batch->counts[signal];
        const real *values = (const real *)batch->values + signal * batch->capacity;
        const real *x = (const real *)batch->cells + signal * batch->row_step;
        int i = 0;
        for (int j = 0; j < n; j++) i += chosen[j] < first;
        for (; i < n && chosen[i] < end; i++) {
            real *uses = USES_OF(job, chosen[i]), *target = TARGET_OF(job, chosen[i]);
            const real value = values[i];
            for (int j = 0; j < n; j++) uses[chosen[j]] += value * values[j];
            ptrdiff_t k = 0;
            for (; k + WIDTH <= size; k += WIDTH)
                AT(vr, target + k) = PRIMITIVE(multiply_add)(SPLAT(value), AT(vr, x + k), AT(vr, target + k));
            for (; k < size; k++) target[k] += value * x[k];
        }
    }
}

static void TYPED(accumulate)(const pf_atoms *atoms, const pf_moments *moments, const pf_batch *batch, double kept,
                              int n_threads)
{
    const TYPED(learning_job) job = {.atoms = atoms, .moments = moments, .batch = batch, .kept = kept};
    run_tasks(TYPED(accumulate_band), &job, CEIL_DIV(atoms->n_atoms, BAND), n_threads);
}

static void TYPED(explain_panel)(const void *untyped, ptrdiff_t task, int worker)
{
    const TYPED(learning_job) *job = untyped;
    const pf_atoms *atoms = job->atoms;
    TYPED(multiply)(job->outs, task * PANEL, job->rows, job->n_rows, ROW_OF(atoms, 0) + task * PANEL, atoms->stride,
                    atoms->n_atoms);
}

/* Block coordinate descent: d_j += (B_j - A_j D) / A_jj, and then back into the unit ball. The products A_j D of a
 * few atoms are taken together, and each is then corrected for the changes of those before it. */
static void TYPED(improve_sweep)(const TYPED(learning_job) *job, ptrdiff_t first)
{
    const ptrdiff_t padded = PADDED(job->atoms->size);
    for (ptrdiff_t j = 0; j < job->n_rows; j++) {
        const real *uses = job->rows[j] + first, *target = TARGET_OF(job, first + j);
        real *atom = ROW_OF(job->atoms, first + j), *change = job->outs[j];
        const real rate = uses[j] > FLT_MIN ? 1 / uses[j] : 0;
        for (ptrdiff_t column = 0; column < padded; column += RUN) {
            vr run[RUN_SPAN];
            TYPED(add_rows)(run, change, (const real *const *)job->outs, uses, j, column);
            EACH_OF_RUN(v) {
                const ptrdiff_t at = column + v * WIDTH;
                AT(vr, change + at) = AT(vr, atom + at) + (AT(vr, target + at) - run[v]) * rate;
            }
        }
        const real shrink = 1 / sqrt(MAX(1, TYPED(energy)(change, padded)));
        for (ptrdiff_t at = 0; at < padded; at += WIDTH) {
            const vr better = AT(vr, change + at) * shrink;
            AT(vr, change + at) = better - AT(vr, atom + at);
            AT(vr, atom + at) = better;
        }
    }
}

static void TYPED(improve)(const pf_atoms *atoms, const pf_moments *moments, ptrdiff_t first, ptrdiff_t end,
                           void *scratch, int n_threads)
{
    TYPED(learning_job) job = {.atoms = atoms, .moments = moments};
    const uint64_t mode = get_float_mode();
    set_float_mode(mode | FLUSH_SUBNORMALS); /* for the part between the tasks */
    for (; first < end; first += PF_SWEEP) {
        job.n_rows = MIN(PF_SWEEP, end - first);
        for (int j = 0; j < job.n_rows; j++)
            job.rows[j] = USES_OF(&job, first + j), job.outs[j] = (real *)scratch + j * atoms->stride;
        run_tasks(TYPED(explain_panel), &job, PADDED(atoms->size) / PANEL, n_threads);
        TYPED(improve_sweep)(&job, first);
    }
    set_float_mode(mode);
}
