/* The settings of a histogram of oriented gradients, and how its input and scratch lie in memory. */
#ifndef PF_FEATURES_HOG_LAYOUT_H
#define PF_FEATURES_HOG_LAYOUT_H

#include "layout.h"

#ifdef __linux__
#include <sys/mman.h>
#endif

enum { PF_UINT8, PF_FLOAT32, PF_FLOAT64 };
enum { PF_RAW, PF_L1, PF_L1_SQRT, PF_L2, PF_L2_HYS, PF_FELZENSZWALB };
enum {
    PF_STRIP = 128, /* columns of pixels whose histograms are gathered at a time, so that they stay in L1 */
    PF_WIDEST = 16, /* lanes of the widest vector */
};

/* Images of one size. Either pixel_step is 1, or channels adjoin and pixel_step <= max(4, channels). */
typedef struct {
    const char **starts; /* of each image */
    int type;
    ptrdiff_t n, height, width, channels;
    ptrdiff_t row_bytes, channel_bytes; /* strides */
    ptrdiff_t pixel_step;               /* in numbers, not bytes */
    float unit;                         /* what a difference of 1 counts for */
} pf_pixels;

typedef struct {
    int norm;
    ptrdiff_t bins; /* in half a turn */
    ptrdiff_t cell_height, cell_width;
    ptrdiff_t block_rows, block_columns; /* 1 for PF_FELZENSZWALB */
    const float *edges;                  /* the cotangents of the bins - 1 angles at which two bins meet */
    /* For 45°, 90°, … 360°: how many radians short of it a direction in doubles may fall, and be rounded to it. */
    double slack[8];
} pf_hog;

/* The sizes that follow. A task makes `task_rows` rows of one image's output. */
typedef struct {
    ptrdiff_t cell_rows, cell_columns, cell_bins;
    ptrdiff_t rows, columns, values; /* of the output */
    ptrdiff_t task_rows, tasks_an_image;
    ptrdiff_t slots; /* floats in the histogram of a column of pixels, and of a cell in a band */
    /* Where each part of a worker's scratch starts, in floats. Its first float becomes 1 after a bad gradient. */
    ptrdiff_t differences, strip, shares, bands, cells, energies, norms, scratch;
} pf_hog_plan;

static inline ptrdiff_t pf_whole_vectors(ptrdiff_t n) { return (n + PF_WIDEST - 1) / PF_WIDEST * PF_WIDEST; }

/* Asks for the pages of a new output in one system call, since a fault for each costs as much as the features.
 * Small outputs gain nothing, and NumPy gives large ones huge pages. A system that refuses loses only the gain. */
static inline void pf_expect_writes(void *start, ptrdiff_t n_bytes)
{
#ifdef __linux__
    enum { PAGE = 4096, POPULATE_WRITE = 23 }; /* older headers lack its name */
    if (n_bytes < 8 * PAGE || n_bytes >= 1 << 22) return;
    const ptrdiff_t skip = -(uintptr_t)start % PAGE, length = (n_bytes - skip) / PAGE * PAGE;
    char *first = (char *)start + skip;
    unsigned char present;
    if (!mincore(first + length - PAGE, 1, &present) && !(present & 1)) madvise(first, length, POPULATE_WRITE);
#endif
}

/* The image must hold a block. Each is shared among at least `parts` tasks, if it has the rows. */
static inline pf_hog_plan pf_plan_hog(const pf_hog *hog, const pf_pixels *pixels, ptrdiff_t parts)
{
    const int soft = hog->norm == PF_FELZENSZWALB;
    const ptrdiff_t extra_rows = soft ? 2 : hog->block_rows - 1; /* of cells, which neighbouring tasks both find */
    pf_hog_plan plan = {pixels->height / hog->cell_height, pixels->width / hog->cell_width, hog->bins << soft};
    plan.rows = plan.cell_rows - hog->block_rows + 1;
    plan.columns = plan.cell_columns - hog->block_columns + 1;
    plan.values = soft ? 3 * hog->bins + 4 : hog->block_rows * hog->block_columns * hog->bins;
    const ptrdiff_t most_rows = 32 + 8 * extra_rows, rounds = (plan.rows - 1) / (parts * most_rows) + 1;
    plan.task_rows = (plan.rows - 1) / (parts * rounds) + 1;
    plan.tasks_an_image = (plan.rows - 1) / plan.task_rows + 1;
    plan.slots = pf_whole_vectors(soft ? 2 * (plan.cell_bins + 1) : hog->bins);

    const ptrdiff_t held_rows = plan.task_rows + extra_rows, line = pf_whole_vectors(plan.cell_columns + 2) + PF_WIDEST;
    plan.differences = PF_WIDEST;
    /* dx and dy, as they come and in planes, as doubles. */
    plan.strip = plan.differences + 8 * PF_STRIP * (pixels->channels > 4 ? pixels->channels : 4);
    plan.shares = plan.strip + PF_STRIP * plan.slots;
    plan.bands = plan.shares + soft * 2 * pf_whole_vectors(pixels->width);
    plan.cells = plan.bands + (1 + soft) * (plan.cell_columns + 2) * plan.slots;
    const ptrdiff_t held_cells = held_rows * plan.cell_columns + PF_WIDEST; /* vectors read past the last */
    plan.energies = plan.cells + pf_whole_vectors(held_cells * plan.cell_bins + PF_WIDEST);
    plan.norms = plan.energies + soft * held_rows * line;
    plan.scratch = plan.norms + soft * 2 * line;
    return plan;
}

#endif
