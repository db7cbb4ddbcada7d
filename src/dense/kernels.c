/* Compiled once for each instruction set. Only the table leaves this file. */
#include "kernels.h"

#include "layer.h"

const pf_kernels PF_TABLE = {.round_rows = round_rows, .apply = apply};
