/* Compiled once for each instruction set. Only the table leaves this file. */
#include "kernels.h"

#include "summarise.h"

const pf_kernels PF_TABLE = {.summarise = summarise};
