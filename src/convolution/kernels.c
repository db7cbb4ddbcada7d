/* Compiled once for each instruction set. Only the table leaves this file. */
#include "kernels.h"

#include "learn.h"
#include "resample.h"

const pf_kernels PF_TABLE = {
    .scratch_size = scratch_size,
    .pack = pack,
    .put = put,
    .forward = forward,
    .get = get,
    .differentiate = differentiate,
    .update = update,
    .resample = resample,
};
