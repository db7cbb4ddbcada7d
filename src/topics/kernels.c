/* Compiled once for each instruction set. Only the table leaves this file. */
#include "kernels.h"

#include "boxes.h"
#include "em.h"
#include "gaussians.h"

const pf_kernels PF_TABLE = {
    .lanes = LANES,
    .em = em_pass,
    .count = count_in_boxes,
    .tabulate = tabulate,
    .propose = propose_boxes,
    .score = score_boxes,
    .search = search_boxes,
};
