/* Compiled once for each instruction set. Only the table leaves this file. */
#include "kernels.h"

#include "respond.h"

const pf_kernels PF_TABLE = {
    .respond = respond,
    .pool = pool,
};
