/* Prints the multiply-adds a second that one core reaches in each number format, with all operands in registers. */
#include <stdio.h>
#include <time.h>

#include "../../src/simd/vector.h"

enum { SUMS = 12, TURNS = 1 << 22 };

static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

#if defined(__aarch64__)
#define OPAQUE(x) __asm__ volatile("" : "+w"(x))
#else
#define OPAQUE(x) __asm__ volatile("" : "+v"(x))
#endif

#define MEASURE(name, terms, step)                                                                                     \
    if (terms) {                                                                                                       \
        double best = 1e9;                                                                                             \
        for (int run = 0; run < 20; run++) {                                                                           \
            vf a = {0}, b = {0}, sum[SUMS] = {0};                                                                      \
            const double start = now();                                                                                \
            for (int turn = 0; turn < TURNS; turn++)                                                                   \
                UNROLL for (int i = 0; i < SUMS; i++) {                                                                \
                    OPAQUE(a);                                                                                         \
                    OPAQUE(b);                                                                                         \
                    sum[i] = step;                                                                                     \
                    OPAQUE(sum[i]);                                                                                    \
                }                                                                                                      \
            const double time = now() - start;                                                                         \
            best = MIN(best, time);                                                                                    \
        }                                                                                                              \
        printf("%s %g\n", name, (double)TURNS * SUMS * LANES * (terms) / best);                                        \
    }

int main(void)
{
    MEASURE("float32", 1, multiply_add(a, b, sum[i]))
#if defined(__AVX2__) && !defined(__AVX512F__)
    MEASURE("16-bit", 2, (vf)((vu)sum[i] + (vu)_mm256_madd_epi16((__m256i)a, (__m256i)b)))
#else
    MEASURE("16-bit", 2 * HAS_PAIRS, pair_dot(a, b, sum[i]))
#endif
    MEASURE("8-bit", 4 * HAS_BYTES, byte_dot(a, b, sum[i]))
    MEASURE("look-up", 2 * LOOKUP_BITS, (vf)((vw)sum[i] + look_up((vw)a, (vw)b)))
    return 0;
}
