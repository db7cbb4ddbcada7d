"""Histograms of gradients, image descriptors and their vocabulary."""

cimport features.kernels as c
from libc.stdint cimport int32_t, int64_t, uintptr_t

import numpy as np

include "common.pxi"
include "hog.pxi"

REGION = c.PF_REGION
DESCRIPTOR = c.PF_DESCRIPTOR


cdef c.pf_image image_of(const float[:, ::1] pixels) except *:
    if not pixels.shape[0] or not pixels.shape[1]:
        raise ValueError("The image is empty.")
    return c.pf_image(<float *>&pixels[0, 0], pixels.shape[1], pixels.shape[0])


cdef const int64_t *region_starts(const int64_t[::1] starts, Py_ssize_t length) except NULL:
    cdef Py_ssize_t i
    for i in range(starts.shape[0]):
        if not (starts[i - 1] if i else 0) <= starts[i] <= length - c.PF_REGION:
            raise ValueError("The regions must be in order, and inside the image.")
    return &starts[0]


def resize(instruction_set, image, Py_ssize_t height, Py_ssize_t width):
    """Return a float32 image, smoothed and resampled to this size."""
    cdef const c.pf_kernels *kernels = kernels_for(instruction_set)
    resized = np.empty((height, width), np.float32)
    cdef c.pf_image source = image_of(image), target = image_of(resized)
    cdef float[::1] view = np.empty(c.pf_resize_scratch(&source, &target), np.float32)
    cdef float *scratch = &view[0]
    with nogil:
        kernels.resize(&target, &source, scratch)
    return resized


def describe(instruction_set, image, const int64_t[::1] lefts, const int64_t[::1] tops, float faint, float[:, ::1] out):
    """Fill `out` with the descriptors of the regions that start at these columns and rows, row by row."""
    cdef const c.pf_kernels *kernels = kernels_for(instruction_set)
    cdef c.pf_image source = image_of(image)
    cdef c.pf_corners corners = c.pf_corners(
        region_starts(lefts, source.width), region_starts(tops, source.height), lefts.shape[0], tops.shape[0]
    )
    if out.shape[0] != corners.n_lefts * corners.n_tops or out.shape[1] != c.PF_DESCRIPTOR:
        raise ValueError("The output does not fit the regions.")
    cdef float[::1] view = np.empty(c.pf_describe_scratch(source.width) + 16, np.float32)
    cdef float *scratch = &view[-<uintptr_t>&view[0] % 64 // sizeof(float)]
    cdef float *descriptors = &out[0, 0]
    with nogil:
        kernels.describe(descriptors, &source, &corners, faint, scratch)


cdef class Vocabulary(Owner):
    """Words, packed for the search. Several threads may share it."""

    cdef c.pf_vocabulary packed
    cdef const c.pf_kernels *kernels

    def __init__(self, instruction_set, words):
        n = len(words)
        if not n or words.shape != (n, c.PF_DESCRIPTOR):
            raise ValueError(f"Expected words of {c.PF_DESCRIPTOR} values, not an array of shape {words.shape}.")
        padded = np.pad(words, [(0, c.pf_padded(n) - n), (0, 0)]).reshape(-1, c.PF_SIDE, c.PF_DESCRIPTOR)
        blocks = np.ascontiguousarray(padded.transpose(0, 2, 1))
        self.kernels = kernels_for(instruction_set)
        self.packed = c.pf_vocabulary(
            self.borrow(blocks, blocks.shape), self.borrow(-0.5 * np.square(words).sum(axis=1), (n,)), n
        )

    def nearest(self, const float[:, ::1] descriptors, int n_threads=1):
        """Return the number of each descriptor's nearest word."""
        if descriptors.shape[1] != c.PF_DESCRIPTOR:
            raise ValueError("The descriptors do not fit the words.")
        words = np.empty(descriptors.shape[0], np.int32)
        cdef int32_t[::1] view = words
        cdef int32_t *out = &view[0]
        cdef const float *first = &descriptors[0, 0]
        with nogil:
            self.kernels.nearest_words(out, &self.packed, first, descriptors.shape[0], n_threads)
        return words
