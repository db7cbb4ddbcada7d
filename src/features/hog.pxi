# Histograms of oriented gradients. Part of module.pyx.

from cpython.buffer cimport PyBUF_STRIDES, PyBUF_WRITABLE, PyBuffer_Release, PyObject_GetBuffer
from cpython.exc cimport PyErr_CheckSignals
from cpython.mem cimport PyMem_Free, PyMem_Malloc

cdef dict NORMS = {
    None: c.PF_RAW,
    "L1": c.PF_L1,
    "L1-sqrt": c.PF_L1_SQRT,
    "L2": c.PF_L2,
    "L2-Hys": c.PF_L2_HYS,
    "felzenszwalb": c.PF_FELZENSZWALB,
}
MOST_BINS = 360
cdef dict PIXEL_TYPES = {
    np.dtype(np.uint8): c.PF_UINT8, np.dtype(np.float32): c.PF_FLOAT32, np.dtype(np.float64): c.PF_FLOAT64
}
cdef Py_ssize_t NUMBERS_A_CALL = 1 << 24  # pixels read and values written: well under 100 ms
cdef object empty = np.empty, ndarray = np.ndarray, FLOAT32 = np.dtype(np.float32)


cdef bint read_in_place(c.pf_pixels *pixels, const Py_buffer *view, int axis) noexcept:
    """Describe the rows at `axis`, the columns and any channels, and return whether the kernel can read them."""
    cdef Py_ssize_t size = view.itemsize
    cdef bint is_grey = view.ndim == axis + 2
    pixels.height, pixels.width, pixels.row_bytes = view.shape[axis], view.shape[axis + 1], view.strides[axis]
    pixels.channels = 1 if is_grey else view.shape[axis + 2]
    pixels.channel_bytes = size if is_grey else view.strides[axis + 2]
    pixels.pixel_step = view.strides[axis + 1] // size if pixels.width > 1 else 1
    if pixels.width > 1 and view.strides[axis + 1] % size:
        return False
    return pixels.pixel_step == 1 or (
        (pixels.channel_bytes == size or pixels.channels == 1)
        and pixels.channels <= pixels.pixel_step <= max(4, pixels.channels)
    )


cdef bint find_start(const char **start, image, dtype, const Py_buffer *model) except -1:
    """Return whether an image is an array that lies as `model` does. Its `start` is good for as long as it lives."""
    cdef Py_buffer view
    if not isinstance(image, ndarray) or image.dtype != dtype:
        return False
    PyObject_GetBuffer(image, &view, PyBUF_STRIDES)
    cdef bint alike = view.ndim == model.ndim
    for axis in range(view.ndim * alike):
        alike &= view.shape[axis] == model.shape[axis] and view.strides[axis] == model.strides[axis]
    start[0] = <const char *>view.buf
    PyBuffer_Release(&view)
    return alike


cdef class Hog(Owner):
    """The settings of a histogram of oriented gradients. Several threads may share it."""

    cdef c.pf_hog settings

    def __init__(self, norm, edges, slack, cell, block):
        """`edges` has a float32 cotangent for each bin: that of the angle at which it ends. See hog_layout.h."""
        cdef c.pf_hog *hog = &self.settings
        if not 0 < len(edges) <= MOST_BINS or min(*cell, *block) < 1 or (norm == "felzenszwalb" and max(block) > 1):
            raise ValueError("The bins, cells or blocks are out of range.")
        hog.norm, hog.edges, hog.slack = NORMS[norm], self.borrow(edges, (len(edges),)), slack
        hog.cell_height, hog.cell_width, hog.block_rows, hog.block_columns = cell[0], cell[1], block[0], block[1]
        hog.bins = len(edges)

    def __call__(self, str instruction_set, images, float unit, int n_threads):
        """Return (n, rows, columns, values), or None if a gradient is out of range.

        `images` has shape (n, height, width, channels). Or it is a tuple of arrays, grey or with channels last, which
        gives None too unless they all have one type, shape and layout that can be read in place.
        """
        cdef const c.pf_kernels *kernels = kernels_for(instruction_set)
        cdef c.pf_pixels pixels
        cdef Py_buffer view
        cdef Py_ssize_t i
        cdef bint apart = type(images) is tuple
        if not self.settings.bins or n_threads < 1 or (apart and not images):
            raise ValueError("There are no settings, no threads or no images.")
        first = images[0] if apart else images
        dtype = first.dtype
        pixels.n, pixels.type, pixels.unit, pixels.starts = len(images), PIXEL_TYPES[dtype], unit, NULL
        PyObject_GetBuffer(first, &view, PyBUF_STRIDES)
        try:
            if not (2 <= view.ndim <= 3 if apart else view.ndim == 4) or not view.shape[view.ndim - 1]:
                raise ValueError("Expected images of shape (n, height, width, channels).")
            if not read_in_place(&pixels, &view, not apart):
                return None if apart else self(instruction_set, images.copy(), unit, n_threads)
            pixels.starts = <const char **>PyMem_Malloc(pixels.n * sizeof(char *))
            if not pixels.starts:
                raise MemoryError
            for i in range(pixels.n):
                if not apart:
                    pixels.starts[i] = <const char *>view.buf + i * view.strides[0]
                elif not find_start(&pixels.starts[i], images[i], dtype, &view):
                    return None
            return self.run(kernels, &pixels, n_threads)
        finally:
            PyMem_Free(pixels.starts)
            PyBuffer_Release(&view)

    cdef run(self, const c.pf_kernels *kernels, const c.pf_pixels *pixels, int n_threads):
        cdef const c.pf_hog *hog = &self.settings
        if pixels.height // hog.cell_height < hog.block_rows or pixels.width // hog.cell_width < hog.block_columns:
            raise ValueError("The image is smaller than a block.")
        # Two threads get four parts, so that one can do more while the other asks for the output's pages.
        cdef Py_ssize_t parts = 1 if n_threads == 1 or pixels.n >= 4 * n_threads else max(n_threads, 4)
        cdef c.pf_hog_plan plan = c.pf_plan_hog(hog, pixels, parts)
        cdef Py_ssize_t first = 0, end, n_tasks = pixels.n * plan.tasks_an_image
        cdef Py_ssize_t row = hog.cell_height * pixels.width * pixels.channels + plan.columns * plan.values
        cdef Py_ssize_t step = n_threads * max(1, NUMBERS_A_CALL // (plan.task_rows * row))
        cdef Py_buffer view
        cdef float *features
        # The scratch comes first. If the caller keeps the outputs, each call then gets the same memory for it again.
        cdef char *memory = <char *>PyMem_Malloc(n_threads * plan.scratch * sizeof(float) + 64)
        cdef float *scratch
        cdef int worker
        try:
            if not memory:
                raise MemoryError
            out = empty((pixels.n, plan.rows, plan.columns, plan.values), FLOAT32)
            PyObject_GetBuffer(out, &view, PyBUF_WRITABLE)
            features = <float *>view.buf
            PyBuffer_Release(&view)
            scratch = <float *>(memory + -<uintptr_t>memory % 64)
            for worker in range(n_threads):
                scratch[worker * plan.scratch] = 0
            while first < n_tasks:
                end = min(first + step, n_tasks)
                with nogil:
                    kernels.hog(features, hog, pixels, &plan, first, end, scratch, n_threads)
                first = end
                PyErr_CheckSignals()
                for worker in range(n_threads):
                    if scratch[worker * plan.scratch]:
                        return None
            return out
        finally:
            PyMem_Free(memory)
