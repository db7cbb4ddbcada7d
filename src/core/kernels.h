/* What an instruction set offers. */
#ifndef PF_CORE_KERNELS_H
#define PF_CORE_KERNELS_H

typedef struct {
    int has_pairs, lookup_bits;
} pf_kernels;

#endif
