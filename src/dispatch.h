/* The choice among a family's tables of entry points. Every module links its own copy of dispatch.c. */
#ifndef PF_DISPATCH_H
#define PF_DISPATCH_H

/* The instruction sets that this processor runs, the slowest first; NULL past the last. */
const char *pf_instruction_set(int index);
/* The family's table for an instruction set, or NULL if this processor does not run it. */
const void *pf_table_named(const char *name);
/* OpenMP's limit for the calling thread, or 0 in a build without OpenMP. */
int pf_max_threads(void);

#endif
