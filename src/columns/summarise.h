/* Each column's range, count, sum and sum of squares, in one pass. */
#ifndef PF_COLUMNS_SUMMARISE_H
#define PF_COLUMNS_SUMMARISE_H

#include <inttypes.h>

#include "../simd/doubles.h"
#include "../simd/tasks.h"
#include "kernels.h"

enum { TILE_ROWS = 8, STRIP = 256 /* columns in a task */ };

INLINE vd choose_doubles(vi mask, vd yes, vd no) { return (vd)choose(mask, (vf)yes, (vf)no); }

/* n cells of a row, and zeros after them. */
INLINE vd load_cells(const char *cells, ptrdiff_t stride, int n, int is_double)
{
    typedef float __attribute__((vector_size(2 * LANES))) narrow;
    if (n == DOUBLE_LANES && stride == (is_double ? 8 : 4))
        return is_double ? AT(vd, cells) : __builtin_convertvector(AT(narrow, cells), vd);
    vd x = {0};
    UNROLL for (int i = 0; i < DOUBLE_LANES; i++)
        if (i < n) x[i] = is_double ? AT(double, cells + i * stride) : AT(float, cells + i * stride);
    return x;
}

static void summarise_tile(const pf_columns *table, ptrdiff_t row, ptrdiff_t end, ptrdiff_t column)
{
    const int n = (int)MIN(DOUBLE_LANES, table->n_columns - column);
    const char *cells = table->cells + column * table->column_stride;
    vd kept[PF_SUMMARIES];
    UNROLL for (int k = 0; k < PF_SUMMARIES; k++) kept[k] = AT(vd, table->summaries + k * table->width + column);
    for (; row < end; row++) {
        __builtin_prefetch(cells + (row + TILE_ROWS) * table->row_stride);
        const vd x = load_cells(cells + row * table->row_stride, table->column_stride, n, table->is_double);
        const vi seen = (vi)(x == x), empty = (vi)(kept[PF_COUNT] == 0);
        kept[PF_ORIGIN] = choose_doubles(empty, x, kept[PF_ORIGIN]);
        kept[PF_LOW] = choose_doubles(empty | (vi)(x < kept[PF_LOW]), x, kept[PF_LOW]);
        kept[PF_HIGH] = choose_doubles(empty | (vi)(x > kept[PF_HIGH]), x, kept[PF_HIGH]);
        const vd shifted = keep_doubles(seen, x - kept[PF_ORIGIN]);
        kept[PF_COUNT] += keep_doubles(seen, 1.0 + (vd){0});
        kept[PF_SUM] += shifted;
        kept[PF_SQUARES] += shifted * shifted;
    }
    UNROLL for (int k = 0; k < PF_SUMMARIES; k++) AT(vd, table->summaries + k * table->width + column) = kept[k];
}

static void summarise_strip(const void *job, ptrdiff_t task, int worker)
{
    const pf_columns *table = job;
    const ptrdiff_t step = imaxabs(table->row_stride) < imaxabs(table->column_stride) ? table->n_rows : TILE_ROWS;
    const ptrdiff_t end = MIN((task + 1) * STRIP, table->n_columns);
    for (ptrdiff_t row = 0; row < table->n_rows; row += step)
        for (ptrdiff_t column = task * STRIP; column < end; column += DOUBLE_LANES)
            summarise_tile(table, row, MIN(row + step, table->n_rows), column);
}

static void summarise(const pf_columns *table, int n_threads)
{
    run_tasks(summarise_strip, table, CEIL_DIV(table->n_columns, STRIP), n_threads);
}

#endif
