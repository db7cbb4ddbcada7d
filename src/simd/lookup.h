/* The product of fixed weights with 0/1 inputs, as an integer dot product by table look-up.
 *
 * Inputs are taken in groups of LOOKUP_BITS. For each output and group, a table holds the sums of all subsets of the
 * group's weights as int16; a row's bits index it. One shuffle and one add then do LOOKUP_BITS multiply-adds in every
 * 16-bit lane. Sums wrap around, so only the total has to fit.
 */
#ifndef PF_LOOKUP_H
#define PF_LOOKUP_H

#include "product.h"
#include "shorts.h"

enum {
    GROUP = LOOKUP_BITS ? LOOKUP_BITS : 1,
    ENTRIES = 1 << GROUP,
    LOOKUP_OUTPUTS = 4,
    LOOKUP_VECTORS = REGISTERS / 8,
    STRIP = LOOKUP_VECTORS * 2 * LANES, /* rows in a register tile */
    /* A strip's indices for a chunk stay in L1 while a tile's tables pass through it. AVX2 often has only 32 KB. */
    CHUNK_GROUPS = (LANES == 8 ? 8192 : 16384) / (2 * STRIP),
    TABLE_FETCH = 2 * ENTRIES,                          /* so that four strips fetch the next chunk's tables */
    INDEX_FETCH = 2 * STRIP * LOOKUP_OUTPUTS / PF_SIDE, /* so that a strip's tiles fetch the next strip */
    GROUPS_AT_ONCE = 64 / TABLE_FETCH,
};

/* Tables lie in the order in which they are read: by chunk of groups, tile of outputs, group, then output. */
INLINE ptrdiff_t table_position(ptrdiff_t n_groups, ptrdiff_t group, int output)
{
    const ptrdiff_t first = group - group % CHUNK_GROUPS, length = MIN(CHUNK_GROUPS, n_groups - first);
    const int within = output % LOOKUP_OUTPUTS;
    return (first * PF_SIDE + (output - within) * length + (group - first) * LOOKUP_OUTPUTS + within) * ENTRIES;
}

/* Builds one block of outputs' tables, for inputs that are bit - offset: the product is scale × total + shift. */
static void build_tables(int16_t *tables, float *scale, float *shift, const factor *w, const float *offset,
                         ptrdiff_t n_inputs)
{
    const ptrdiff_t n_groups = CEIL_DIV(n_inputs, GROUP);
    const ptrdiff_t w_step = w->by_lines ? 1 : PF_SIDE, w_output = w->by_lines ? PF_SIDE : 1;
#define WEIGHT(u, k) w->blocks[(k) / PF_SIDE * w->stride + (k) % PF_SIDE * w_step + (u) * w_output]
    for (int u = 0; u < PF_SIDE; u++) {
        double size = 0, middle = 0;
        for (ptrdiff_t k = 0; k < n_inputs; k++) {
            size += fabsf(WEIGHT(u, k));
            middle += WEIGHT(u, k) * (0.5 - offset[k]);
        }
        /* Entries are sums of ±w/2. Their total stays within size/2, plus half a step for each rounding. */
        scale[u] = (float)MAX(size / (double)(65530 - n_groups), 1e-30);
        shift[u] = (float)middle;
        for (ptrdiff_t group = 0; group < n_groups; group++) {
            float sums[ENTRIES] = {0};
            UNROLL for (int bit = 0; bit < GROUP; bit++) {
                const ptrdiff_t k = group * GROUP + bit;
                const float half = k < n_inputs ? WEIGHT(u, k) * 0.5f / scale[u] : 0;
                for (int e = 0; e < ENTRIES; e++) sums[e] += half * (float)(2 * (e >> bit & 1) - 1);
            }
            int16_t *table = tables + table_position(n_groups, group, u);
            for (int e = 0; e < ENTRIES; e++) table[e] = (int16_t)(int32_t)(sums[e] + copysignf(0.5f, sums[e]));
        }
    }
#undef WEIGHT
}

/* Packs panel number `panel`, whose positive values are the set bits, into indices[strip][group][row]. */
static void index_panel(uint16_t *indices, ptrdiff_t panel, const float *values, ptrdiff_t n_inputs)
{
    const ptrdiff_t n_groups = CEIL_DIV(n_inputs, GROUP), row = panel * PF_SIDE;
    uint16_t *to = indices + row / STRIP * n_groups * STRIP + row % STRIP;
    for (ptrdiff_t k = 0; k < n_inputs; k += GROUP, to += STRIP)
        EACH_VECTOR(lane) {
            vi index = INDEX_ZERO + (vi){0};
            UNROLL for (int bit = 0; bit < GROUP; bit++)
                if (k + bit < n_inputs) index += (load(values + (k + bit) * PF_SIDE + lane) > 0) & (INDEX_STEP << bit);
            AT(half_vw, to + lane) = __builtin_convertvector(index, half_vw);
        }
}

/* Each group fetches TABLE_FETCH bytes from next_tables on, and INDEX_FETCH from next_indices on. */
INLINE void look_up_tile(int16_t *totals, const int16_t *tables, const uint16_t *indices, ptrdiff_t n_groups,
                         const char *next_tables, const char *next_indices, int resume)
{
    enum { ROWS = PF_REACH * PF_SIDE, WORDS = 2 * LANES };
    vw sum[LOOKUP_OUTPUTS][LOOKUP_VECTORS];
    UNROLL for (int u = 0; u < LOOKUP_OUTPUTS; u++)
        UNROLL for (int v = 0; v < LOOKUP_VECTORS; v++)
            sum[u][v] = resume ? AT(vw, totals + u * ROWS + v * WORDS) : (vw){0};
    for (ptrdiff_t g = 0; g < n_groups; g += GROUPS_AT_ONCE) {
        __builtin_prefetch(next_tables + g * TABLE_FETCH, 0, 2);
        __builtin_prefetch(next_indices + g * INDEX_FETCH, 0, 2);
        UNROLL for (int i = 0; i < GROUPS_AT_ONCE; i++, tables += LOOKUP_OUTPUTS * ENTRIES, indices += STRIP) {
            if (i && g + i == n_groups) break;
            UNROLL for (int u = 0; u < LOOKUP_OUTPUTS; u++) {
                const vw table = load_table(tables + u * ENTRIES);
                UNROLL for (int v = 0; v < LOOKUP_VECTORS; v++) {
                    sum[u][v] += look_up(table, AT(vw, indices + v * WORDS));
                    PIN(sum[u][v]);
                }
            }
        }
    }
    UNROLL for (int u = 0; u < LOOKUP_OUTPUTS; u++)
        UNROLL for (int v = 0; v < LOOKUP_VECTORS; v++) AT(vw, totals + u * ROWS + v * WORDS) = sum[u][v];
}

/* totals[u][row] for one block of outputs and up to PF_REACH panels, of which the first begins a strip. */
static void look_up_totals(int16_t *totals, int n_outputs, const int16_t *tables, const uint16_t *indices,
                           ptrdiff_t n_inputs, ptrdiff_t first_panel, ptrdiff_t n_panels)
{
    const ptrdiff_t n_groups = CEIL_DIV(n_inputs, GROUP);
    indices += first_panel * PF_SIDE * n_groups;
    for (ptrdiff_t g = 0; g < n_groups; g += CHUNK_GROUPS) {
        const ptrdiff_t length = MIN(CHUNK_GROUPS, n_groups - g);
        const char *ahead = (const char *)(tables + (g + length) * PF_SIDE * ENTRIES); /* the next chunk */
        for (ptrdiff_t row = 0; row < n_panels * PF_SIDE; row += STRIP) {
            const uint16_t *strip = indices + row * n_groups + g * STRIP;
            const char *next_strip = (const char *)(strip + STRIP * n_groups);
            for (int u = 0; u < n_outputs; u += LOOKUP_OUTPUTS, next_strip += length * INDEX_FETCH) {
                look_up_tile(totals + u * PF_REACH * PF_SIDE + row, tables + table_position(n_groups, g, u), strip,
                             length, ahead, next_strip, g > 0);
                if (row < LOOKUP_OUTPUTS * STRIP) ahead += length * TABLE_FETCH;
            }
        }
    }
}

/* out[u][lane] += the product for the panel whose totals these are. */
static void add_totals(float *out, int n_outputs, const int16_t *totals, const float *scale, const float *shift)
{
    for (int u = 0; u < n_outputs; u++, out += PF_SIDE, totals += PF_REACH * PF_SIDE)
        EACH_VECTOR(lane)
            store(out + lane, multiply_add(widen(totals + lane), splat(scale[u]), load(out + lane) + shift[u]));
}

#endif
