/* Compiled once for each instruction set. Only the table leaves this file. */
#include "kernels.h"

#include "categories.h"
#include "learn.h"
#include "predict.h"

const pf_kernels PF_TABLE = {
    .learn = mixture_learn,
    .predict = mixture_predict,
    .draw = mixture_draw,
    .tabulate = mixture_tabulate,
    .classify = mixture_classify,
};
