/* Compiled once for each instruction set. Only the table leaves this file. */
#include "kernels.h"

#include "project.h"

const pf_kernels PF_TABLE = {.project = project};
