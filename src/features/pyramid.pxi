# An image as maps of cells that hold HOG and colour. Part of module.pyx.
#
# One call makes all levels. With a call for each step, threads would spend their time handing each other the GIL.

ctypedef struct level_plan:
    c.pf_image image, cells  # the sizes in pixels and in cells; `cells` also points to the output
    c.pf_pixels pixels
    c.pf_hog_plan plan


cdef void mix(float *out, const float *planes, Py_ssize_t area, const float *weights) noexcept nogil:
    cdef float red = weights[0], green = weights[1], blue = weights[2]
    cdef Py_ssize_t i
    for i in range(area):
        out[i] = red * planes[i] + green * planes[area + i] + blue * planes[2 * area + i]


cdef inline Py_ssize_t area_of(const c.pf_image *image) noexcept nogil:
    return image.width * image.height


def cell_pyramid(instruction_set, Hog hog not None, const float[:, :, ::1] planes, const float[:, ::1] colours, shapes):
    """Return an array (rows, columns, HOG's values + 3) for each of the `shapes`, of which the first is the finest.

    `planes` holds one grey plane, or three that each row of `colours` (3, 3) mixes. HOG sees the first mix. Pixels
    run from 0 to 1.
    """
    cdef const c.pf_kernels *kernels = kernels_for(instruction_set)
    cdef const c.pf_hog *settings = &hog.settings
    cdef Py_ssize_t i, j, k, n = len(shapes), n_planes = planes.shape[0], need = 0
    if n_planes not in (1, 3) or (colours.shape[0], colours.shape[1]) != (3, 3) or not n:
        raise ValueError("Expected one or three planes, three mixes of them, and some shapes.")
    if not settings.bins or settings.norm != c.PF_FELZENSZWALB:
        raise ValueError("The cells must be Felzenszwalb's.")
    cdef c.pf_image source = image_of(planes[0]), grey = source, finest, part
    cdef Owner room = Owner()
    cdef level_plan *levels = <level_plan *>room.allocate(n * sizeof(level_plan))
    cdef level_plan *level
    cdef float[:, :, ::1] view
    cdef const char *start
    maps = []
    for i, (rows, columns) in enumerate(shapes):
        if not (0 < rows <= shapes[0][0] and 0 < columns <= shapes[0][1]):
            raise ValueError("A level is empty, or finer than the first.")
        level = levels + i
        level.image = c.pf_image(NULL, columns * settings.cell_width, rows * settings.cell_height)
        level.pixels = c.pf_pixels(
            &start, c.PF_FLOAT32, 1, level.image.height, level.image.width, 1, 4 * level.image.width, 4, 1, 1
        )
        level.plan = c.pf_plan_hog(settings, &level.pixels, 1)
        maps.append(empty((rows, columns, level.plan.values + 3), FLOAT32))
        view = maps[i]
        level.cells = c.pf_image(&view[0, 0, 0], columns, rows)
        need = max(need, level.plan.scratch, c.pf_resize_scratch(&source, &level.image))
        need = max(need, c.pf_resize_scratch(&levels.image, &level.image), c.pf_resize_scratch(&source, &level.cells))
        need = max(need, c.pf_resize_scratch(&levels.cells, &level.cells))

    cdef Py_ssize_t values = levels.plan.values, n_cells = area_of(&levels.cells), area = area_of(&source)
    cdef Py_ssize_t n_pixels = c.pf_padded(area_of(&levels.image))
    cdef float[::1] memory = empty(
        16 + c.pf_padded(need) + 2 * n_pixels + (values + 6) * n_cells + (area if n_planes == 3 else 0), FLOAT32
    )
    cdef float *scratch = &memory[-<uintptr_t>&memory[0] % 64 // sizeof(float)]
    cdef float *images = scratch + c.pf_padded(need)  # the first level's, and the current one's
    cdef float *histograms = images + 2 * n_pixels
    cdef float *spare = histograms + values * n_cells
    cdef float *mixed = spare + 3 * n_cells
    cdef const float *weights = &colours[0, 0]
    cdef float *cell
    finest = levels.cells
    with nogil:
        for k in range(n_planes):
            part = c.pf_image(source.pixels + k * area, source.width, source.height)
            finest.pixels = (spare if n_planes == 3 else mixed) + k * n_cells
            kernels.resize(&finest, &part, scratch)
        if n_planes == 3:
            for k in range(3):
                mix(mixed + k * n_cells, spare, n_cells, weights + 3 * k)
            grey.pixels = mixed + 3 * n_cells
            mix(grey.pixels, source.pixels, area, weights)
        for i in range(n):
            level = levels + i
            level.image.pixels = images + (n_pixels if i else 0)
            kernels.resize(&level.image, &grey, scratch)
            if not i and 2 * area_of(&level.image) < area:
                grey = level.image  # so a large image is read once
            start, scratch[0] = <const char *>level.image.pixels, 0
            kernels.hog(histograms, settings, &level.pixels, &level.plan, 0, level.plan.tasks_an_image, scratch, 1)
            for k in range(n_planes if i else 0):
                finest.pixels = mixed + k * n_cells
                part = c.pf_image(spare + k * n_cells, level.cells.width, level.cells.height)
                kernels.resize(&part, &finest, scratch)
            for j in range(area_of(&level.cells)):
                cell = level.cells.pixels + j * (values + 3)
                memcpy(cell, histograms + j * values, values * sizeof(float))
                for k in range(3):
                    cell[values + k] = (spare if i else mixed)[k * n_cells + j] if k < n_planes else 0
    return maps
