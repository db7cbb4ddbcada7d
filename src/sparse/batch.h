/* Coding a batch of signals: each by itself from the Gram matrix, or a few in step with Gram rows made as needed. */

typedef struct {
    const pf_atoms *atoms;
    const pf_batch *batch;
    const pf_coder *coder;
    ptrdiff_t n; /* signals in a task */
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

INLINE pf_desk *TYPED(desk_of)(const TYPED(coding_job) *job, ptrdiff_t worker)
{
    const ptrdiff_t n_bytes = pf_coder_bytes(job->atoms, job->coder->method, job->batch->capacity, sizeof(real));
    return (pf_desk *)(job->coder->scratch + worker * n_bytes);
}

INLINE real *TYPED(copies_at)(pf_desk *desk) { return (real *)((char *)desk + PF_STRIP); }

/* The room for one pursuit or lasso. */
INLINE char *TYPED(solver_at)(pf_desk *desk, const pf_atoms *atoms)
{
    return (char *)(TYPED(copies_at)(desk) + PF_GROUP * (STRIDE(atoms->size) + STRIDE(atoms->n_atoms)));
}

/* Goes on with a desk's code, until it is written or the turn is over. */
static void TYPED(continue_code)(const TYPED(coding_job) *job, pf_desk *desk)
{
    const pf_atoms *atoms = job->atoms;
    char *solver = TYPED(solver_at)(desk, atoms);
    if (job->coder->method != PF_PURSUIT) {
        TYPED(continue_lasso)(atoms, job->batch, job->coder, desk, solver);
        return;
    }
    TYPED(walk) *walk = (void *)solver;
    while (walk->goes_on && desk->work > 0) {
        desk->work -= 4.0 * walk->n * (atoms->n_atoms + 256);
        TYPED(continue_walk)(walk, GRAM_ROW(atoms, walk->chosen[walk->n - 1]));
    }
    desk->is_busy = walk->goes_on;
}

static void TYPED(resume_desk)(const void *job, ptrdiff_t task, int worker)
{
    pf_desk *desk = TYPED(desk_of)(job, task);
    if (desk->is_busy) TYPED(continue_code)(job, desk);
}

static void TYPED(code_group)(const void *untyped, ptrdiff_t task, int worker)
{
    const TYPED(coding_job) *job = untyped;
    const pf_atoms *atoms = job->atoms;
    const pf_batch *batch = job->batch;
    const pf_coder *coder = job->coder;
    pf_desk *desk = TYPED(desk_of)(job, worker);
    const ptrdiff_t end = MIN((task + 1) * job->n, batch->n_signals), stride = STRIDE(atoms->size);
    if (desk->work <= 0 || batch->counts[end - 1] != PF_WAITING) return;
    ptrdiff_t first = task * job->n;
    while (batch->counts[first] != PF_WAITING) first++;
    const ptrdiff_t n = end - first;
    real *copies = TYPED(copies_at)(desk), *products = copies + PF_GROUP * stride, *outs[PF_GROUP];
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
    char *solver = TYPED(solver_at)(desk, atoms);
    TYPED(walk) *walk = coder->method == PF_PURSUIT ? TYPED(new_walk)(solver, atoms, batch) : NULL;
    for (int i = 0; i < n && desk->work > 0; i++) {
        if (!TYPED(is_fit)(batch, first + i, energies[i])) continue;
        *desk = (pf_desk){desk->work, 1, .signal = first + i, .energy = energies[i], .correlations = outs[i]};
        if (walk) {
            walk->correlations = outs[i];
            TYPED(start_walk)(walk, first + i, energies[i], coder->level);
        }
        TYPED(continue_code)(job, desk);
    }
    desk->work -= (double)n * (atoms->n_atoms + 256) * atoms->size; /* last, so that the products are not wasted */
}

static int TYPED(code)(const pf_atoms *atoms, const pf_batch *batch, const pf_coder *coder, ptrdiff_t turn,
                       int n_threads)
{
    const ptrdiff_t share = TILE_ROWS * CEIL_DIV(batch->n_signals, TILE_ROWS * (n_threads > 1 ? 8 * n_threads : 1));
    const TYPED(coding_job) job = {atoms, batch, coder, MIN(PF_GROUP, share)};
    for (int worker = 0; worker < n_threads; worker++) {
        pf_desk *desk = TYPED(desk_of)(&job, worker);
        desk->work = coder->work, desk->is_busy = turn && desk->is_busy;
    }
    if (turn) run_tasks(TYPED(resume_desk), &job, n_threads, n_threads);
    for (ptrdiff_t signal = 0; !turn && signal < batch->n_signals; signal++) batch->counts[signal] = PF_WAITING;
    run_tasks(TYPED(code_group), &job, CEIL_DIV(batch->n_signals, job.n), n_threads);
    int goes_on = 0;
    for (int worker = 0; worker < n_threads; worker++) goes_on |= TYPED(desk_of)(&job, worker)->work <= 0;
    return goes_on;
}

typedef struct {
    const pf_atoms *atoms;
    const pf_batch *batch;
    double tolerance;
    ptrdiff_t turn, n_walks, n_rows, n_tasks;
    TYPED(walk) *walks[PF_GROUP];
    const real *rows[PF_GROUP]; /* one for each walk, and then any spare ones */
    real *outs[PF_GROUP];
    pf_spares *spares;
} TYPED(step_job);

/* An atom's spare Gram row, or NULL. */
static real *TYPED(spare_row)(const TYPED(step_job) *job, ptrdiff_t atom)
{
    for (ptrdiff_t i = 0; i < PF_SPARE; i++)
        if (job->spares->atoms[i] == atom)
            return (real *)((char *)job->spares + PF_STRIP) + i * STRIDE(job->atoms->n_atoms);
    return NULL;
}

static void TYPED(step_panels)(const void *untyped, ptrdiff_t task, int worker)
{
    const TYPED(step_job) *job = untyped;
    const pf_atoms *atoms = job->atoms;
    const ptrdiff_t n_panels = PADDED(atoms->n_atoms) / PANEL;
    const ptrdiff_t first = task * n_panels / job->n_tasks, end = (task + 1) * n_panels / job->n_tasks;
    for (ptrdiff_t k = first; k < end; k++) {
        const ptrdiff_t column = (job->turn & 1 ? k : first + end - 1 - k) * PANEL; /* to and fro, for the cache */
        TYPED(multiply)(job->outs, column, job->rows, job->n_rows, PANEL_OF(atoms, column), PANEL, atoms->size);
    }
}

static void TYPED(step_walk)(const void *untyped, ptrdiff_t task, int worker)
{
    const TYPED(step_job) *job = untyped;
    TYPED(walk) *walk = job->walks[task];
    if (!job->turn) {
        const double energy = TYPED(energy)(job->rows[task], job->atoms->size);
        if (TYPED(is_fit)(job->batch, task, energy)) TYPED(start_walk)(walk, task, energy, job->tolerance);
        return;
    }
    for (const real *row = job->outs[task]; row; row = TYPED(spare_row)(job, walk->chosen[walk->n - 1])) {
        TYPED(continue_walk)(walk, row);
        if (!walk->goes_on) return;
    }
}

/* A pass for a few rows waits on memory, so the Gram rows of the runners-up come nearly free, and often save passes. */
static void TYPED(guess_rows)(TYPED(step_job) *job)
{
    for (ptrdiff_t i = 0; i < job->n_walks; i++) {
        const TYPED(walk) *walk = job->walks[i];
        real score = walk->top;
        for (ptrdiff_t k = MIN(TILE_ROWS / job->n_walks, job->batch->capacity - walk->n); k > 1;) {
            const ptrdiff_t atom = TYPED(atom_scoring)(walk, score = TYPED(score_below)(walk, score), 0);
            if (!(score > 0) || atom >= job->atoms->n_atoms) break;
            if (TYPED(spare_row)(job, atom)) continue;
            job->spares->atoms[job->spares->oldest++ % PF_SPARE] = atom;
            job->rows[job->n_rows] = ROW_OF(job->atoms, atom);
            job->outs[job->n_rows++] = TYPED(spare_row)(job, atom);
            k--;
        }
    }
}

static int TYPED(step)(const pf_atoms *atoms, const pf_batch *batch, const pf_coder *coder, ptrdiff_t turn,
                       int n_threads)
{
    TYPED(step_job) job = {.atoms = atoms, .batch = batch, .tolerance = coder->level, .turn = turn};
    char *scratch = coder->scratch;
    for (ptrdiff_t signal = 0; signal < batch->n_signals; signal++) {
        TYPED(walk) *walk = turn ? (void *)scratch : TYPED(new_walk)(scratch, atoms, batch);
        scratch += pf_walk_bytes(atoms, batch->capacity, sizeof(real));
        if (turn && !walk->goes_on) continue;
        job.rows[job.n_rows] =
            turn ? ROW_OF(atoms, walk->chosen[walk->n - 1]) : TYPED(signal_row)(batch, signal, atoms->size, walk->copy);
        job.outs[job.n_rows++] = turn ? walk->basis[walk->n - 1] : walk->correlations;
        job.walks[job.n_walks++] = walk;
    }
    job.spares = (pf_spares *)scratch;
    for (ptrdiff_t i = 0; !turn && i < PF_SPARE; i++) job.spares->atoms[i] = -1, job.spares->oldest = 0;
    if (turn && atoms->size >= 64) TYPED(guess_rows)(&job); /* with fewer, a guess costs a pass */
    const int is_brief = (double)job.n_rows * atoms->n_atoms * atoms->size < 2e7 * n_threads;
    job.n_tasks = is_brief ? n_threads : 16 * n_threads;
    run_tasks(TYPED(step_panels), &job, job.n_tasks, n_threads);
    run_tasks(TYPED(step_walk), &job, job.n_walks, n_threads);
    int goes_on = 0;
    for (int i = 0; i < job.n_walks; i++) goes_on |= job.walks[i]->goes_on;
    return goes_on;
}
