# Histograms of oriented gradients. Part of module.pyx.

from cpython.buffer cimport PyBUF_RECORDS_RO, PyBUF_WRITABLE, PyBuffer_Release, PyObject_GetBuffer
from cpython.exc cimport PyErr_CheckSignals
from cpython.mem cimport PyMem_RawFree, PyMem_RawMalloc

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
cdef object empty = np.empty, FLOAT32 = np.dtype(np.float32)


cdef bint read_in_place(c.pf_pixels *pixels, const Py_buffer *view) noexcept:
    """Describe a buffer of shape (n, height, width, channels), and return whether the kernel can read its layout."""
    cdef Py_ssize_t size = view.itemsize
    pixels.first = <const char *>view.buf
    pixels.n, pixels.height, pixels.width, pixels.channels = view.shape[0], view.shape[1], view.shape[2], view.shape[3]
    pixels.image_bytes, pixels.row_bytes, pixels.channel_bytes = view.strides[0], view.strides[1], view.strides[3]
    pixels.pixel_step = view.strides[2] // size if pixels.width > 1 else 1
    if pixels.width > 1 and view.strides[2] % size:
        return False
    return pixels.pixel_step == 1 or (
        (pixels.channel_bytes == size or pixels.channels == 1)
        and pixels.channels <= pixels.pixel_step <= max(4, pixels.channels)
    )


cdef class Hog(Owner):
    """The settings of a histogram of oriented gradients. Several threads may share it."""

    cdef c.pf_hog settings

    def __init__(self, norm, edges, cell, block):
        """`edges` has a float32 cotangent for each bin: that of the angle at which it ends."""
        if not 0 < len(edges) <= MOST_BINS or min(*cell, *block) < 1 or (norm == "felzenszwalb" and max(block) > 1):
            raise ValueError("The bins, cells or blocks are out of range.")
        self.settings = c.pf_hog(
            NORMS[norm], len(edges), cell[0], cell[1], block[0], block[1], self.borrow(edges, (len(edges),))
        )

    def __call__(self, str instruction_set, images, float unit, int n_threads):
        """Return (n, rows, columns, values) for (n, height, width, channels), or None if a gradient is out of range."""
        cdef const c.pf_kernels *kernels = kernels_for(instruction_set)
        cdef c.pf_pixels pixels
        cdef Py_buffer view
        if not self.settings.bins or n_threads < 1:
            raise ValueError("There are no settings, or no threads.")
        pixels.type, pixels.unit = PIXEL_TYPES[images.dtype], unit
        PyObject_GetBuffer(images, &view, PyBUF_RECORDS_RO)
        try:
            if view.ndim != 4 or not view.shape[3]:
                raise ValueError("Expected images of shape (n, height, width, channels).")
            if not read_in_place(&pixels, &view):
                return self(instruction_set, images.copy(), unit, n_threads)
            return self.run(kernels, &pixels, n_threads)
        finally:
            PyBuffer_Release(&view)

    cdef run(self, const c.pf_kernels *kernels, const c.pf_pixels *pixels, int n_threads):
        cdef const c.pf_hog *hog = &self.settings
        if pixels.height // hog.cell_height < hog.block_rows or pixels.width // hog.cell_width < hog.block_columns:
            raise ValueError("The image is smaller than a block.")
        cdef c.pf_hog_plan plan = c.pf_plan_hog(hog, pixels, 1 if pixels.n >= 4 * n_threads else n_threads)
        out = empty((pixels.n, plan.rows, plan.columns, plan.values), FLOAT32)
        cdef Py_ssize_t first = 0, end, n_tasks = pixels.n * plan.tasks_an_image
        cdef Py_ssize_t row = hog.cell_height * pixels.width * pixels.channels + plan.columns * plan.values
        cdef Py_ssize_t step = n_threads * max(1, NUMBERS_A_CALL // (plan.task_rows * row))
        cdef Py_buffer view
        PyObject_GetBuffer(out, &view, PyBUF_WRITABLE)
        cdef char *memory = <char *>PyMem_RawMalloc(n_threads * plan.scratch * sizeof(float) + 64)
        cdef float *scratch
        cdef int worker
        try:
            if not memory:
                raise MemoryError
            scratch = <float *>(memory + -<uintptr_t>memory % 64)
            for worker in range(n_threads):
                scratch[worker * plan.scratch] = 0
            while first < n_tasks:
                end = min(first + step, n_tasks)
                with nogil:
                    if not first and n_threads == 1:
                        c.pf_expect_writes(view.buf, view.len)
                    kernels.hog(<float *>view.buf, hog, pixels, &plan, first, end, scratch, n_threads)
                first = end
                PyErr_CheckSignals()
                for worker in range(n_threads):
                    if scratch[worker * plan.scratch]:
                        return None
            return out
        finally:
            PyMem_RawFree(memory)
            PyBuffer_Release(&view)
