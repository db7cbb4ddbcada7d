/* Compiled once for each instruction set. */
#include "kernels.h"

#include "../simd/vector.h"

const pf_kernels PF_TABLE = {.has_pairs = HAS_PAIRS, .lookup_bits = LOOKUP_BITS};
