/* Finds what the processor can run. Compiled with baseline flags only. */
#include "kernels.h"

#ifdef _OPENMP
#include <omp.h>
#endif

extern const pf_kernels pf_baseline, pf_avx2, pf_avx512, pf_avx512bf16, pf_neon;

const pf_kernels *pf_available(int index)
{
#if defined(__x86_64__)
    static const pf_kernels *const tables[] = {&pf_baseline, &pf_avx2, &pf_avx512, &pf_avx512bf16};
    __builtin_cpu_init(); /* these checks include the operating system's support */
    const int avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
    const int avx512 = avx2 && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
                       __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl");
    const int bfloat16 = avx512 && __builtin_cpu_supports("avx512bf16");
    return index <= avx2 + avx512 + bfloat16 ? tables[index] : NULL;
#else
    return index == 0 ? &pf_neon : NULL;
#endif
}

int pf_max_threads(void)
{
#ifdef _OPENMP
    return omp_get_max_threads();
#else
    return 0;
#endif
}
