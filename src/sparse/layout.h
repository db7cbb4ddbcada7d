/* How dictionaries, signals and sparse codes lie in memory.
 *
 * A `void *` points to reals: all floats or all doubles, of `item` bytes each. Strides count reals. The vector lanes
 * hold atoms, and every sum over features runs in one order, so a product of two rows has the same bits whichever
 * task or tile computes it, and whether or not it comes from a stored Gram matrix.
 */
#ifndef PF_SPARSE_LAYOUT_H
#define PF_SPARSE_LAYOUT_H

#include <stddef.h>
#include <stdint.h>

enum {
    PF_STRIP = 256,  /* bytes; rows are padded with zeros to whole strips */
    PF_GROUP = 48,   /* the most signals that share one pass over the atoms */
    PF_SPARE = 15,   /* Gram rows that are kept ahead of need, when too few signals fill a register tile */
    PF_SWEEP = 24,   /* atoms whose updates share one pass over the dictionary */
    PF_UNFIT = -1,   /* the count of a signal that is not finite, or too large */
    PF_WAITING = -2, /* the count of a signal whose coding has not begun */
};

typedef struct {
    ptrdiff_t n_atoms, size, stride;
    const void *rows; /* [atom][stride] */
    void *panels;     /* [atom / width][feature][atom % width], where width is that of a register tile */
    void *squares;    /* [padded atom]: squared norms */
    void *scales;     /* [padded atom]: 1 / norm, or 0 for an atom of zeros */
    void *gram;       /* [atom][pf_stride(n_atoms)], or NULL */
} pf_atoms;

/* Signals, and room for their codes. */
typedef struct {
    ptrdiff_t n_signals, row_step, column_step, capacity;
    const void *cells;
    int32_t *counts; /* [signal] */
    int32_t *chosen; /* [signal][capacity], ascending */
    void *values;    /* [signal][capacity] */
} pf_batch;

typedef struct {
    enum { PF_PURSUIT, PF_LASSO, PF_POSITIVE_LASSO } method;
    double level;  /* the squared residual at which a pursuit stops, or the lasso's penalty */
    double work;   /* multiply-adds, or their like in time, after which a thread ends its turn */
    char *scratch; /* [thread][pf_coder_bytes], or for signals in step pf_step_bytes */
} pf_coder;

/* The start of a thread's scratch. A code's length is not known beforehand, so a turn may end in the middle of one. */
typedef struct {
    double work; /* left in this turn */
    int is_busy; /* whether a code is under way; the rest is a lasso's */
    int n;       /* active atoms */
    ptrdiff_t signal, pass;
    double energy;
    const void *correlations;
} pf_desk;

/* Running sums over signals x and their codes a. */
typedef struct {
    void *uses;    /* [atom][pf_stride(n_atoms)]: Σ a a' */
    void *targets; /* [atom][pf_stride(size)]: Σ a x' */
} pf_moments;

static inline ptrdiff_t pf_padded(ptrdiff_t n, ptrdiff_t item)
{
    return (n * item + PF_STRIP - 1) / PF_STRIP * PF_STRIP / item;
}

/* An odd number of cache lines, so that the rows of a matrix spread over all the cache's sets. */
static inline ptrdiff_t pf_stride(ptrdiff_t n, ptrdiff_t item) { return pf_padded(n, item) + 64 / item; }

/* One pursuit: a header, six short lists, a copy of the signal, its correlations, and a row for each step but one. */
static inline ptrdiff_t pf_walk_bytes(const pf_atoms *atoms, ptrdiff_t capacity, ptrdiff_t item)
{
    return PF_STRIP + 6 * 8 * pf_stride(capacity, 8) +
           item * (pf_stride(atoms->size, item) + capacity * pf_stride(atoms->n_atoms, item));
}

/* The atoms whose Gram rows are spare, or -1. A new row takes the place of the oldest. */
typedef struct {
    ptrdiff_t atoms[PF_SPARE], oldest;
} pf_spares;

/* Pursuits in step, a pf_spares, and then the spare rows. */
static inline ptrdiff_t pf_step_bytes(const pf_atoms *atoms, ptrdiff_t n_signals, ptrdiff_t capacity, ptrdiff_t item)
{
    return n_signals * pf_walk_bytes(atoms, capacity, item) + PF_STRIP +
           PF_SPARE * item * pf_stride(atoms->n_atoms, item);
}

/* One lasso: ten lists of doubles with 16 to spare, and one more for each active atom. */
static inline ptrdiff_t pf_lasso_length(ptrdiff_t capacity) { return pf_stride(capacity + 8, 8); }
static inline ptrdiff_t pf_lasso_bytes(ptrdiff_t capacity) { return (10 + capacity) * 8 * pf_lasso_length(capacity); }

/* A desk, a group's signals and correlations, and then one pursuit or lasso. */
static inline ptrdiff_t pf_coder_bytes(const pf_atoms *atoms, int method, ptrdiff_t capacity, ptrdiff_t item)
{
    return PF_STRIP + PF_GROUP * item * (pf_stride(atoms->size, item) + pf_stride(atoms->n_atoms, item)) +
           (method == PF_PURSUIT ? pf_walk_bytes(atoms, capacity, item) : pf_lasso_bytes(capacity));
}

#endif
