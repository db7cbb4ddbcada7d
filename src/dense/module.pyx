"""The dense layers of pretrained networks, in 16-bit integers."""

cimport dense.kernels as c
from libc.stdint cimport int32_t

import numpy as np

include "common.pxi"


cdef tuple rounded(const c.pf_kernels *kernels, const float[:, ::1] rows):
    """Return the pairs and the steps of at least one row, as kernels.h says."""
    cdef Py_ssize_t n = rows.shape[0], length = rows.shape[1]
    pairs, steps = np.empty((n, ceil_div(length, 2)), np.int32), np.empty(n, np.float32)
    cdef int32_t[:, ::1] pairs_view = pairs
    cdef float[::1] steps_view = steps
    cdef c.pf_rounded to = c.pf_rounded(n, pairs_view.shape[1], &pairs_view[0, 0], &steps_view[0])
    with nogil:
        kernels.round_rows(&rows[0, 0], length, &to)
    return pairs, steps


cdef class Layer:
    """The map from inputs to ``inputs @ weights.T + bias``. Several threads may call it at once."""

    cdef const c.pf_kernels *kernels
    cdef Py_ssize_t n_inputs, n_outputs
    cdef const int32_t[:, :, ::1] weights
    cdef const float[::1] steps, bias

    def __cinit__(self, instruction_set, const float[:, ::1] weights not None, const float[::1] bias not None):
        self.kernels, self.n_outputs, self.n_inputs = kernels_for(instruction_set), weights.shape[0], weights.shape[1]
        if not (self.n_outputs and self.n_inputs) or bias.shape[0] != self.n_outputs:
            raise ValueError("The weights are empty, or do not fit the bias.")
        pairs, steps = rounded(self.kernels, weights)
        padding = (0, ceil_div(self.n_outputs, c.PF_OUTPUTS) * c.PF_OUTPUTS - self.n_outputs)
        panels = np.pad(pairs, (padding, (0, 0))).reshape(-1, c.PF_PANEL, pairs.shape[1]).transpose(0, 2, 1)
        aligned = zeros(panels.shape, np.int32)
        aligned[:] = panels
        self.weights, self.steps, self.bias = aligned, np.pad(steps, padding), np.pad(bias, padding)

    def __call__(self, const float[:, ::1] inputs not None, float[:, ::1] outputs not None):
        cdef Py_ssize_t n = inputs.shape[0]
        if inputs.shape[1] != self.n_inputs or outputs.shape[0] != n or outputs.shape[1] != self.n_outputs:
            raise ValueError("The inputs or the outputs do not fit the layer.")
        if not n:
            return
        cdef int32_t[:, ::1] pairs
        cdef float[::1] steps
        pairs, steps = rounded(self.kernels, inputs)
        cdef c.pf_rounded rows = c.pf_rounded(n, pairs.shape[1], &pairs[0, 0], &steps[0])
        cdef c.pf_layer layer = c.pf_layer(self.n_outputs, &self.weights[0, 0, 0], &self.steps[0], &self.bias[0])
        with nogil:
            self.kernels.apply(&layer, &rows, &outputs[0, 0])
