"""Item features, standardised and projected onto a basis."""

cimport projection.kernels as c
from cython cimport floating

import numpy as np

include "common.pxi"

PANEL = c.PF_PANEL


def project(
    instruction_set, const floating[:, ::1] features not None, const double[::1] mean not None,
    const double[::1] gain not None, const float[:, ::1] basis not None, const float[::1] direction not None,
):
    """Return the rows' points, squared lengths and hashes, as kernels.h says."""
    cdef const c.pf_kernels *kernels = kernels_for(instruction_set)
    cdef Py_ssize_t n = features.shape[0], f = features.shape[1], width = basis.shape[1]
    if not f == mean.shape[0] == gain.shape[0] == basis.shape[0] == direction.shape[0] or width % c.PF_PANEL:
        raise ValueError("The features do not fit the projection.")
    if not (n and f and width):
        raise ValueError("There is nothing to project.")
    points, sums = zeros((n, width)), np.zeros((2, n))
    cdef float[:, ::1] points_view = points
    cdef double[:, ::1] sums_view = sums
    cdef c.pf_projection projection = c.pf_projection(f, width, &mean[0], &gain[0], &basis[0, 0], &direction[0])
    cdef c.pf_projected job
    job = c.pf_projected(&features[0, 0], floating is double, n, &points_view[0, 0], &sums_view[0, 0], &sums_view[1, 0])
    with nogil:
        kernels.project(&projection, &job)
    return points, sums[0], sums[1]
