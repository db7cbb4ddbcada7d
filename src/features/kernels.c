/* Compiled once for each instruction set. Only the table leaves this file. */
#include "kernels.h"

#include "describe.h"
#include "hog.h"
#include "nearest.h"
#include "resize.h"

const pf_kernels PF_TABLE = {
    .resize = resize,
    .resize_each = resize_each,
    .describe = describe,
    .nearest_words = nearest_words,
    .hog = hog_tasks,
};
