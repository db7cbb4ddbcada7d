/* How the topic models' data and tables lie in memory. */
#ifndef PF_TOPICS_LAYOUT_H
#define PF_TOPICS_LAYOUT_H

#include <stddef.h>
#include <stdint.h>

enum {
    PF_TOPIC_GROUP = 8, /* topics that lie side by side in the narrowest table */
    PF_OVERRUN = 32,    /* valid entries that must follow a sparse matrix's last */
    PF_BUNDLE = 8,      /* entries of a sparse matrix that are taken together */
    PF_TASK_ROWS = 256, /* the most rows of a sparse matrix in one task */
    PF_PHASES = 2,      /* positions that a search tries across one bin */
};

/* A compressed sparse matrix of counts, by documents or by terms. A term is word × n_bins + bin.
 * Each row is padded with zero counts to whole bundles. For an update, a task's bundles may lie in any order. */
typedef struct {
    const int64_t *indptr;
    const int32_t *indices;
    const float *counts;
    const int32_t *owners; /* [bundle]: its row */
    const int64_t *bounds; /* task t has rows bounds[t] to bounds[t + 1] - 1 */
    ptrdiff_t n_columns;
} pf_counts;

/* P(z | d) is mixtures[d][z], and P(term | z)^power is table[term][z] scale[z]. A row has `width` floats: 8 or a
 * multiple of `lanes` in kernels.h. The scale is 0 past the last topic. */
typedef struct {
    ptrdiff_t n_topics, width, n_bins;
    float *mixtures, *table, *scale;
    float power;
    float mixture_prior;     /* pseudo-counts for each topic of a document */
    const float *term_prior; /* [word][z], with rows prior_stride apart: pseudo-counts for each bin of the word */
    ptrdiff_t prior_stride;
    float *scratch; /* [thread][PF_TASK_ROWS][width] */
} pf_aspects;

/* One pass over a matrix of counts. All but the first kind take it by documents. */
typedef struct {
    enum {
        PF_UPDATE_TERMS,     /* The caller sets the scale from out[task][z], the sums of the new counts. */
        PF_UPDATE_DOCUMENTS, /* out[task] is the log-likelihood before the update. */
        PF_FOLD_IN,          /* Up to n_steps updates of each mixture, until it moves by less than `tolerance`. */
        PF_SCORE,            /* out[document] is its log-likelihood. */
    } kind;
    double *out;
    ptrdiff_t n_steps;
    float tolerance;
} pf_pass;

/* The regions of images, in units of each image's longer side. */
typedef struct {
    const int64_t *indptr;
    const int32_t *words;
    const float *x, *y, *octaves; /* octaves: log2 of the diameter */
    const float *weights;         /* how much each region counts */
    const float *sizes;           /* [image][width, height] */
} pf_scenes;

/* A box is cut into grid × grid bins, and into n_levels levels by the size of a region relative to the box's.
 * Level l starts at first_level + l level_step octaves; the first and the last take all that lies beyond them. */
typedef struct {
    ptrdiff_t n_topics, n_words, n_levels, grid;
    float first_level, level_step;
} pf_template;

/* The boxes that a search tries: every position of each shape, up to `overhang` of its side beyond the image. */
typedef struct {
    const float *shapes; /* [shape][width, height] */
    ptrdiff_t n_shapes;
    float overhang;
    float *scratch; /* [thread][pf_search_scratch] */
    ptrdiff_t max_cells; /* bins of the smallest shape along an image's longer side */
} pf_lattice;

/* What weights the regions for Gaussian mixtures: P(z | image) is mixtures[image][z], P(word | z) topics[z][word]. */
typedef struct {
    ptrdiff_t n_topics, n_words;
    const float *mixtures, *topics;
    float *scratch; /* [thread][4][room] */
    ptrdiff_t room; /* at least PF_OVERRUN more than any image's regions */
} pf_proposer;

/* Bins in a line of a template's table, which is [group][level][word][grid][line][topic of the group]. */
static inline ptrdiff_t pf_template_line(ptrdiff_t grid) { return grid + grid % 2; }

static inline ptrdiff_t pf_search_scratch(ptrdiff_t grid, ptrdiff_t max_cells)
{
    const ptrdiff_t side = (max_cells > grid ? max_cells : grid) + grid + 4;
    return PF_PHASES * PF_PHASES * side * side * PF_TOPIC_GROUP + 16;
}

#endif
