/* The choice among a family's tables of entry points. Every module links its own copy of dispatch.c. */
#ifndef PF_DISPATCH_H
#define PF_DISPATCH_H

#include <stddef.h>

/* The instruction sets that this processor runs, the slowest first; NULL past the last. */
const char *pf_instruction_set(int index);
/* The family's table for an instruction set, or NULL if this processor does not run it. */
const void *pf_table_named(const char *name);
/* OpenMP's limit for the calling thread, or 0 in a build without OpenMP. */
int pf_max_threads(void);

/* A buffer is given PF_PADDING more bytes, so that it can start on a cache line. AddressSanitizer is told to guard
 * them; the buffer must then be too large for NumPy's cache of small blocks, which would hand them out again. */
#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
enum { PF_PADDING = 1024 };
#else
#define ASAN_POISON_MEMORY_REGION(start, size) ((void)0)
enum { PF_PADDING = 64 };
#endif

/* Where n bytes start in a padded buffer. */
static inline ptrdiff_t pf_aligned_start(const unsigned char *buffer, ptrdiff_t n)
{
    const ptrdiff_t start = -(size_t)buffer % 64;
    ASAN_POISON_MEMORY_REGION(buffer, start);
    ASAN_POISON_MEMORY_REGION(buffer + start + n, PF_PADDING - start);
    return start;
}

#endif
