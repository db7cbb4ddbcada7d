/* Sizes that are the same for every instruction set. */
#ifndef PF_SIZES_H
#define PF_SIZES_H

enum {
    PF_SIDE = 32, /* lines and lanes of a block; rows of a panel */
    PF_BLOCK = PF_SIDE * PF_SIDE,
    PF_REACH = 32, /* panels that share one pass over a look-up table */
    PF_ALIGN = 4,  /* a range of panels starts at a multiple of this */
};

#endif
