/* The one OpenMP loop. Tasks write to separate memory and sum nothing across, so results never depend on threads. */
#ifndef PF_TASKS_H
#define PF_TASKS_H

#include "vector.h"

#ifdef _OPENMP
#include <omp.h>
#endif

typedef void task_function(const void *job, ptrdiff_t task, int worker);

/* Runs tasks 0 to n - 1. Neighbours mostly share a thread, and so its cache. */
static void run_tasks(task_function *run, const void *job, ptrdiff_t n, int n_threads)
{
#ifdef _OPENMP
    if (n_threads > 1 && n > 1) {
        const ptrdiff_t chunk = MAX(1, n / (16 * n_threads));
#pragma omp parallel num_threads(n_threads)
        {
            const uint64_t mode = get_float_mode();
            set_float_mode(mode | FLUSH_SUBNORMALS);
#pragma omp for schedule(dynamic, chunk) nowait
            for (ptrdiff_t task = 0; task < n; task++) run(job, task, omp_get_thread_num());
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
