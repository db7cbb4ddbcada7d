"""Linear detectors over maps of cells, and the pooling of their responses."""

cimport bank.kernels as c

import numpy as np

include "common.pxi"

STEP = c.PF_STEP
GROUP = c.PF_GROUP


cdef c.pf_map map_of(const float[:, :, ::1] values) except *:
    if not (values.shape[0] and values.shape[1] and values.shape[2]):
        raise ValueError("The map is empty.")
    return c.pf_map(<float *>&values[0, 0, 0], values.shape[0], values.shape[1], values.shape[2])


def respond(instruction_set, cells, const float[:, :, :, :, ::1] weights, float[:, :, ::1] out):
    """Fill `out` with the responses to weights of shape (groups, side, side, channels, GROUP), where they fit."""
    cdef const c.pf_kernels *kernels = kernels_for(instruction_set)
    cdef c.pf_map source = map_of(cells), target = map_of(out)
    cdef Py_ssize_t side = weights.shape[1]
    if not side or (weights.shape[2], weights.shape[3], weights.shape[4]) != (side, source.channels, c.PF_GROUP):
        raise ValueError("The detectors do not fit the cells.")
    if (target.rows, target.columns) != (source.rows - side + 1, source.columns - side + 1):
        raise ValueError("The output does not fit the cells.")
    if target.channels % c.PF_STEP or target.channels > weights.shape[0] * c.PF_GROUP:
        raise ValueError("The output does not fit the detectors.")
    cdef c.pf_detectors detectors = c.pf_detectors(&weights[0, 0, 0, 0, 0], side)
    with nogil:
        kernels.respond(&target, &source, &detectors)


def pool(instruction_set, responses, const Py_ssize_t[::1] grids):
    """Return the greatest responses, of shape (bins, channels), in the bins of each square grid, row by row."""
    cdef const c.pf_kernels *kernels = kernels_for(instruction_set)
    cdef c.pf_map source = map_of(responses), bins
    if source.channels % c.PF_STEP or not grids.shape[0] or min(grids) < 1:
        raise ValueError("The responses must be whole vectors, and every grid must have a bin.")
    pooled = np.empty((sum([side * side for side in np.asarray(grids).tolist()]), source.channels), np.float32)
    cdef float[:, ::1] view = pooled
    cdef float *next_bin = &view[0, 0]
    cdef const Py_ssize_t *sides = &grids[0]
    cdef Py_ssize_t i
    with nogil:
        for i in range(grids.shape[0]):
            bins = c.pf_map(next_bin, sides[i], sides[i], source.channels)
            kernels.pool(&bins, &source)
            next_bin += sides[i] * sides[i] * source.channels
    return pooled
