/* The one OpenMP loop. Tasks write to separate memory and sum nothing across, so results never depend on threads. */
#ifndef PF_TASKS_H
#define PF_TASKS_H

#include "vector.h"

#ifdef _OPENMP
#include <omp.h>
#endif

/* Starts to take a cache line from the other cores that have read it, so that a later store need not wait. Without a
 * flag for it, compilers for x86 would fetch only for reading; processors that lack the instruction skip it. */
INLINE void claim_line(const void *p)
{
#if defined(__x86_64__)
    __asm__ volatile("prefetchw (%0)" : : "r"(p));
#else
    __builtin_prefetch(p, 1);
#endif
}

typedef void task_function(const void *job, ptrdiff_t task, int worker);

/* Runs tasks 0 to n - 1. Each thread starts on its own range, so that from one call to the next it finds the same data
 * in its cache, and then helps with what is left of the others'. */
static void run_tasks(task_function *run, const void *job, ptrdiff_t n, int n_threads)
{
#ifdef _OPENMP
    if (n_threads > 1 && n > 1) {
        const ptrdiff_t chunk = MAX(1, n / (32 * n_threads));
        struct {
            ptrdiff_t next ALIGNED, end;
        } ranges[n_threads];
        for (int i = 0; i < n_threads; i++) ranges[i].next = n * i / n_threads, ranges[i].end = n * (i + 1) / n_threads;
#pragma omp parallel num_threads(n_threads)
        {
            const int worker = omp_get_thread_num();
            const uint64_t mode = get_float_mode();
            set_float_mode(mode | FLUSH_SUBNORMALS);
            for (int i = worker; i < worker + n_threads; i++) {
                ptrdiff_t *next = &ranges[i % n_threads].next, end = ranges[i % n_threads].end, first;
                while (__atomic_load_n(next, __ATOMIC_RELAXED) < end &&
                       (first = __atomic_fetch_add(next, chunk, __ATOMIC_RELAXED)) < end)
                    for (ptrdiff_t task = first; task < MIN(first + chunk, end); task++) run(job, task, worker);
            }
            set_float_mode(mode);
        }
        return;
    }
#endif
    (void)n_threads;
    const uint64_t mode = get_float_mode();
    if (~mode & FLUSH_SUBNORMALS) set_float_mode(mode | FLUSH_SUBNORMALS);
    for (ptrdiff_t task = 0; task < n; task++) run(job, task, 0);
    if (~mode & FLUSH_SUBNORMALS) set_float_mode(mode);
}

#endif
