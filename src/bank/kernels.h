/* The entry points, as one table for each instruction set. None touches Python or allocates. */
#ifndef PF_BANK_KERNELS_H
#define PF_BANK_KERNELS_H

#include <stddef.h>

enum {
    PF_STEP = 16,           /* the widest vector; the channels of responses are a multiple of it */
    PF_GROUP = 3 * PF_STEP, /* detectors whose weights lie side by side */
};

/* values[row][column][channel] */
typedef struct {
    float *values;
    ptrdiff_t rows, columns, channels;
} pf_map;

typedef struct {
    const float *weights; /* [group][row][column][channel][detector of the group], with zeros past the last detector */
    ptrdiff_t side;
} pf_detectors;

typedef struct {
    /* Each detector's response wherever its window fits in the cells. */
    void (*respond)(const pf_map *responses, const pf_map *cells, const pf_detectors *);
    /* The greatest response in each bin. Bins that do not end on a whole position share that position. */
    void (*pool)(const pf_map *bins, const pf_map *responses);
} pf_kernels;

#endif
