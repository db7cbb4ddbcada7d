"""What this processor and this build offer."""

cdef extern from "core/kernels.h":
    ctypedef struct pf_kernels:
        bint has_pairs
        int lookup_bits

cdef extern from "dispatch.h":
    const char *pf_instruction_set(int)
    const void *pf_table_named(const char *)
    int pf_max_threads()


def instruction_sets():
    """Map each instruction set that this processor runs, slowest first, to (has bfloat16, bits of a look-up)."""
    cdef const char *name
    cdef const pf_kernels *table
    found = {}
    while pf_instruction_set(len(found)):
        name = pf_instruction_set(len(found))
        table = <const pf_kernels *>pf_table_named(name)
        found[name.decode()] = (table.has_pairs, table.lookup_bits)
    return found


def max_threads():
    """OpenMP's limit for this thread, or 0 in a build without OpenMP."""
    return pf_max_threads()
