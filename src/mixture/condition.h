/* A row's gaps and hidden state given its observed cells, under one Gaussian mixture.
 *
 * With d = v - μ, observed cells o, gaps m and P_mm = L L', each state has
 *
 *     y = L⁻¹ P_mo d_o,     log weight = c - ½ (d_o' P_oo d_o - y'y) - log det L,     d_m ~ N(-L⁻ᵀ y, P_mm⁻¹).
 */
#ifndef PF_MIXTURE_CONDITION_H
#define PF_MIXTURE_CONDITION_H

#include "triangles.h"

/* One member, the pattern of gaps that it last saw, and a group of rows. */
typedef struct {
    ptrdiff_t n_columns;
    const states *mean, *precision;
    states bias;
    const pf_nominals *nominals;
    const states *offsets;

    const float *pattern; /* a row that has it, or NULL */
    ptrdiff_t n_gaps;
    int32_t *gaps;
    states *factor, pattern_bias;

    int stride;          /* GROUP if that many rows have the same gaps and are solved together; otherwise 1 */
    int32_t *lacking;    /* [column]: how many of the rows lack it */
    int32_t *used;       /* the columns that some row has, then n_columns */
    int32_t *every;      /* 0 to n_columns, for callers */
    states *d;           /* [PF_MIXTURE_BLOCK][column], for callers */
    states *pulls, *y;   /* [GROUP][column]: P d; and [gap][GROUP] */
    states energies[GROUP], shares[GROUP];

    states *spare; /* the scratch that is left */
} conditioner;

INLINE conditioner conditioner_of(const pf_mixture *mixtures, ptrdiff_t member, const pf_mixture_rows *rows, int worker)
{
    const ptrdiff_t p = mixtures->n_columns, triangle = pf_triangle(p);
    states *room = (states *)(rows->scratch + worker * pf_mixture_scratch(p));
    return (conditioner){
        .n_columns = p,
        .mean = (const states *)mixtures->means + member * p,
        .precision = (const states *)mixtures->precisions + member * triangle,
        .bias = ((const states *)mixtures->biases)[member],
        .nominals = &mixtures->nominals,
        .offsets = (const states *)mixtures->nominals.offsets + member * pf_n_categories(&mixtures->nominals),
        .gaps = (int32_t *)room,
        .lacking = (int32_t *)room + p,
        .used = (int32_t *)room + 2 * p,
        .every = (int32_t *)room + 4 * p,
        .pulls = room + p,
        .y = room + (1 + GROUP) * p,
        .d = room + (1 + 2 * GROUP) * p,
        .factor = room + (1 + 2 * GROUP + PF_MIXTURE_BLOCK) * p,
        .spare = room + (1 + 2 * GROUP + PF_MIXTURE_BLOCK) * p + triangle,
    };
}

static int same_gaps(const float *a, const float *b, ptrdiff_t n)
{
    if (n < LANES) {
        int differ = 0;
        for (ptrdiff_t j = 0; j < n; j++) differ |= (a[j] != a[j]) ^ (b[j] != b[j]);
        return !differ;
    }
    vi differ = {0};
    for (ptrdiff_t j = 0; j < n; j += LANES) {
        const vf x = load(a + MIN(j, n - LANES)), y = load(b + MIN(j, n - LANES));
        differ |= (x != x) ^ (y != y);
    }
    return !mask_to_bits(differ);
}

INLINE int has_pattern(const conditioner *c, const float *row)
{
    return c->pattern && same_gaps(row, c->pattern, c->n_columns);
}

static void set_pattern(conditioner *c, const float *row)
{
    ptrdiff_t m = 0;
    for (ptrdiff_t j = 0; j < c->n_columns; j++) {
        c->gaps[m] = (int32_t)j;
        m += row[j] != row[j];
    }
    states *entry = c->factor;
    for (ptrdiff_t i = 0; i < m; i++)
        for (ptrdiff_t j = 0; j <= i; j++) *entry++ = c->precision[pf_triangle(c->gaps[i]) + c->gaps[j]];
    c->pattern = row;
    c->n_gaps = m;
    c->pattern_bias = plus(c->bias, factorise(c->factor, m, 0, m));
}

/* Puts the offsets of the rows' observed categories into their energies. */
INLINE void add_offsets(conditioner *c, const float *const *rows)
{
    const int32_t *edges = c->nominals->edges;
    for (ptrdiff_t j = 0; j < c->nominals->count; j++)
        EACH(r) if (!isnan(rows[r][edges[j]])) {
            ptrdiff_t at = edges[j];
            while (at < edges[j + 1] && rows[r][at] <= 0) at++;
            c->energies[r] = minus_product(c->energies[r], c->offsets[at - edges[0] + j], all(2));
        }
}

/* Starts on up to GROUP rows: sets d[row][column] to v - μ, with 0 in the gaps, and multiplies it by the precision. */
static void start_group(conditioner *c, const float *const *rows, ptrdiff_t n_rows, states *d)
{
    const ptrdiff_t p = c->n_columns;
    const float *cells[GROUP];
    EACH(r) cells[r] = rows[MIN(r, n_rows - 1)];
    ptrdiff_t n_used = 0;
    int mixed = n_rows < GROUP;
    for (ptrdiff_t j = 0; j < p; j++) {
        const states mean = c->mean[j];
        int lacking = 0;
        EACH(r) {
            const vf cell = splat(cells[r][j]);
            EACH_PART(i) d[r * p + j].part[i] = keep(cell == cell, cell - mean.part[i]);
            lacking += cells[r][j] != cells[r][j];
        }
        c->lacking[j] = lacking;
        c->used[n_used] = (int32_t)j;
        n_used += lacking < GROUP;
        mixed |= lacking > 0 && lacking < GROUP;
    }
    c->used[n_used] = (int32_t)p;
    c->stride = mixed ? 1 : GROUP;
    multiply(c->precision, p, d, c->used, c->lacking, c->energies, c->pulls);
    add_offsets(c, cells);
}

INLINE void condition_rows(conditioner *c, int first, const int count, states *d, const float *noise)
{
    const ptrdiff_t p = c->n_columns, m = c->n_gaps;
    states *y = c->y, energies[GROUP];
    for (ptrdiff_t i = 0; i < m; i++) EACH(r) if (r < count) y[i * count + r] = c->pulls[(first + r) * p + c->gaps[i]];
    solve_lower(c->factor, 0, m, y, count, count);
    EACH(r) if (r < count) energies[r] = c->energies[first + r];
    for (ptrdiff_t i = 0; i < m; i++)
        EACH(r) if (r < count) energies[r] = minus_product(energies[r], y[i * count + r], y[i * count + r]);
    EACH(r) if (r < count) c->shares[first + r] = softmax(minus_product(c->pattern_bias, energies[r], all(0.5f)));

    for (ptrdiff_t i = 0; i < m && noise; i++)
        EACH(r) if (r < count) y[i * count + r] = minus(y[i * count + r], all(noise[(first + r) * p + c->gaps[i]]));
    solve_upper(c->factor, 0, m, y, count, count);
    for (ptrdiff_t i = 0; i < m; i++)
        EACH(r) if (r < count) d[(first + r) * p + c->gaps[i]] = minus(all(0), y[i * count + r]);
}

/* For `stride` rows of the group from `first` on, whose pattern is set: finds the states' shares, and puts the gaps'
 * means in d. With `noise`, a standard normal for each cell of the group, the gaps are drawn. */
static void condition(conditioner *c, int first, states *d, const float *noise)
{
    if (c->stride == 1)
        condition_rows(c, first, 1, d, noise);
    else
        condition_rows(c, 0, GROUP, d, noise);
}

#endif
