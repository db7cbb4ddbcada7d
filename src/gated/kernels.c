/* Compiled once for each instruction set. Only the table leaves this file. */
#include "kernels.h"

#include "learn.h"
#include "predict.h"

const pf_kernels PF_TABLE = {
    .learn = gated_learn,
    .predict = gated_predict,
    .draw = gated_draw,
};
