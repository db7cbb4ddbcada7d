/* Finds what the processor can run. Compiled with baseline flags only. */
#include "dispatch.h"

#include <string.h>

#ifdef _OPENMP
#include <omp.h>
#endif
#if defined(__aarch64__) && defined(__APPLE__)
#include <sys/sysctl.h>
#elif defined(__aarch64__)
#include <sys/auxv.h>
#endif

extern const struct table pf_baseline, pf_avx2, pf_avx512, pf_avx512bf16, pf_neon, pf_neondot;

#define SET(name) {#name, &pf_##name}
static const struct {
    const char *name;
    const void *table;
} sets[] = {
#if defined(__x86_64__)
    SET(baseline), SET(avx2), SET(avx512), SET(avx512bf16),
#else
    SET(neon), SET(neondot),
#endif
};

static int n_available(void)
{
#if defined(__x86_64__)
    __builtin_cpu_init(); /* these checks include the operating system's support */
    const int avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
    const int avx512 = avx2 && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
                       __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl");
    const int bfloat16 = avx512 && __builtin_cpu_supports("avx512bf16") && __builtin_cpu_supports("avx512vnni");
    return 1 + avx2 + avx512 + bfloat16;
#elif defined(__APPLE__)
    int dots = 1; /* macOS 11 does not know the name, but ran only on processors that have the instructions */
    size_t size = sizeof dots;
    sysctlbyname("hw.optional.arm.FEAT_DotProd", &dots, &size, NULL, 0);
    return 1 + (dots != 0);
#else
    enum { DOTS = 1 << 20 }; /* HWCAP_ASIMDDP, which older C libraries lack */
    return 1 + ((getauxval(AT_HWCAP) & DOTS) != 0);
#endif
}

const char *pf_instruction_set(int index) { return index < n_available() ? sets[index].name : NULL; }

const void *pf_table_named(const char *name)
{
    for (int index = n_available() - 1; index >= 0; index--)
        if (!strcmp(name, sets[index].name)) return sets[index].table;
    return NULL;
}

int pf_max_threads(void)
{
#ifdef _OPENMP
    return omp_get_max_threads();
#else
    return 0;
#endif
}
