/* Compiled once for each instruction set. Only the table leaves this file. */
#include "kernels.h"

#include "learn.h"
#include "network.h"
#include "resample.h"

const pf_kernels PF_TABLE = {
    .scratch_size = scratch_size,
    .pack = pack,
    .put = put,
    .get = get,
    .forward = forward,
    .compare = compare,
    .backward = backward,
    .update = update,
    .resample = resample,
};
