"""Histograms of gradients, image descriptors and their vocabulary."""

cimport features.kernels as c
from libc.stdint cimport int32_t, int64_t, uintptr_t
from libc.string cimport memcpy

import numpy as np

include "common.pxi"
include "hog.pxi"
include "pyramid.pxi"

REGION = c.PF_REGION
DESCRIPTOR = c.PF_DESCRIPTOR


cdef c.pf_image image_of(const float[:, ::1] pixels) except *:
    if not pixels.shape[0] or not pixels.shape[1]:
        raise ValueError("The image is empty.")
    return c.pf_image(<float *>&pixels[0, 0], pixels.shape[1], pixels.shape[0])


def resize(instruction_set, image, Py_ssize_t height, Py_ssize_t width):
    """Return a grey float32 image, smoothed and resampled to this size."""
    cdef const c.pf_kernels *kernels = kernels_for(instruction_set)
    resized = np.empty((height, width), np.float32)
    cdef c.pf_image source = image_of(image), target = image_of(resized)
    cdef float[::1] view = np.empty(c.pf_resize_scratch(&source, &target), np.float32)
    cdef float *scratch = &view[0]
    with nogil:
        kernels.resize(&target, &source, scratch)
    return resized


def resize_each(instruction_set, images, Py_ssize_t height, Py_ssize_t width, int n_threads):
    """The same for arrays of shape (any, any, channels), as (n, channels, height, width). uint8 is divided by 255."""
    cdef const c.pf_kernels *kernels = kernels_for(instruction_set)
    cdef list held = list(images)
    if not held or held[0].ndim != 3 or not held[0].size or height < 1 or width < 1:
        raise ValueError("There are no images with channels, or the size is empty.")
    cdef Py_ssize_t i, each = 0, n = len(held), channels = held[0].shape[2]
    resized = np.empty((n, channels, height, width), np.float32)
    cdef c.pf_image source, target = image_of(resized[0, 0])
    cdef Owner room = Owner()
    cdef c.pf_pixels *pixels = <c.pf_pixels *>room.allocate(n * sizeof(c.pf_pixels))
    cdef const char **starts = <const char **>room.allocate(n * sizeof(char *))
    for i in range(n):
        pixels[i].starts = starts + i
        while not read_single(&pixels[i], held[i], channels):
            held[i] = held[i].copy()
        source = c.pf_image(NULL, pixels[i].width, pixels[i].height)
        each = max(each, c.pf_padded(source.width * source.height + c.pf_resize_scratch(&source, &target)))
    n_threads = max(1, min(n_threads, n * channels))
    cdef float[::1] view = np.empty(n_threads * each, np.float32)
    cdef float *scratch = &view[0]
    with nogil:
        kernels.resize_each(&target, pixels, n, scratch, each, n_threads)
    return resized


cdef bint read_single(c.pf_pixels *pixels, image, Py_ssize_t channels) except -1:
    """Describe one image, and return whether the kernel can read its layout."""
    cdef Py_buffer view
    pixels.n, pixels.type = 1, PIXEL_TYPES[image.dtype]
    pixels.unit = 1.0 / 255 if pixels.type == c.PF_UINT8 else 1
    PyObject_GetBuffer(image, &view, PyBUF_STRIDES)
    try:
        if view.ndim != 3 or not view.len or view.shape[2] != channels:
            raise ValueError(f"An image is empty, or has not {channels} channels.")
        pixels.starts[0] = <const char *>view.buf
        return read_in_place(pixels, &view, 0)
    finally:
        PyBuffer_Release(&view)


cdef class Levels(Owner):
    """Sizes of an image, finest first, and the regions at each. Several threads may share it."""

    cdef c.pf_image *sizes
    cdef c.pf_corners *corners
    cdef Py_ssize_t n, n_regions

    def __init__(self, levels):
        """Each level is a height, a width, and the first columns and the first rows of its regions."""
        self.n = self.n_regions = 0
        self.sizes = <c.pf_image *>self.allocate(len(levels) * sizeof(c.pf_image))
        self.corners = <c.pf_corners *>self.allocate(len(levels) * sizeof(c.pf_corners))
        for height, width, lefts, tops in levels:
            self.sizes[self.n] = c.pf_image(NULL, width, height)
            self.corners[self.n] = c.pf_corners(
                self.starts(lefts, width), self.starts(tops, height), len(lefts), len(tops)
            )
            self.n_regions += len(lefts) * len(tops)
            self.n += 1

    cdef const int64_t *starts(self, given, Py_ssize_t length) except NULL:
        cdef const int64_t[::1] starts = np.array(given, np.int64)
        if not starts.shape[0] or np.diff(starts, prepend=0, append=length - c.PF_REGION).min() < 0:
            raise ValueError("The regions must be in order, and inside the image.")
        self.arrays.append(starts)
        return &starts[0]

    def describe(self, instruction_set, image, float faint):
        """Return the descriptors of a float32 image's regions, level by level and row by row."""
        cdef const c.pf_kernels *kernels = kernels_for(instruction_set)
        if not self.n:
            raise ValueError("There are no levels.")
        cdef c.pf_image source = image_of(image), level
        cdef Py_ssize_t i, area = 0, need = 0
        for i in range(self.n):
            area = max(area, c.pf_padded(self.sizes[i].width * self.sizes[i].height))
            need = max(need, c.pf_resize_scratch(&self.sizes[0] if i else &source, &self.sizes[i]))
            need = max(need, c.pf_describe_scratch(self.sizes[i].width))
        descriptors = np.empty((self.n_regions, c.PF_DESCRIPTOR), np.float32)
        cdef float[:, ::1] rows = descriptors
        cdef float[::1] view = np.empty(2 * area + need + 16, np.float32)
        cdef float *pixels = &view[-<uintptr_t>&view[0] % 64 // sizeof(float)]
        cdef float *out = &rows[0, 0]
        with nogil:
            for i in range(self.n):
                level = c.pf_image(pixels + (area if i else 0), self.sizes[i].width, self.sizes[i].height)
                kernels.resize(&level, &source, pixels + 2 * area)
                if not i:
                    source = level  # so a large image is read once
                kernels.describe(out, &level, &self.corners[i], faint, pixels + 2 * area)
                out += self.corners[i].n_lefts * self.corners[i].n_tops * c.PF_DESCRIPTOR
        return descriptors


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
