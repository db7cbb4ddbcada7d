"""The topic models."""

cimport cython
cimport topics.kernels as c
from cpython.exc cimport PyErr_CheckSignals
from libc.math cimport pow
from libc.stdint cimport int32_t, int64_t
from libc.string cimport memcpy, memset

import numpy as np

include "common.pxi"

cdef enum:
    TASK_ENTRIES = 4096  # of a sparse matrix, in one task
    TRANSPOSED_FLOATS = 8192  # at a time, so that they stay in the first cache
    SPANS = 256  # into which the columns are cut, to put a task's bundles in order
    CALL_WORK = 1 << 28  # multiply-adds between two looks at Ctrl-C


cdef void *address(array) except NULL:
    """Where a contiguous array starts, even if it is empty or read-only."""
    return <void *><uintptr_t>array.__array_interface__["data"][0]


cdef check_rows(indptr, Py_ssize_t n_entries):
    if len(indptr) < 1 or indptr[0] != 0 or indptr[-1] != n_entries or (indptr[1:] < indptr[:-1]).any():
        raise ValueError("The row pointers do not fit the entries.")


cdef check_indices(indices, Py_ssize_t limit):
    if len(indices) and not 0 <= indices.min() <= indices.max() < min(limit, 2**31):
        raise IndexError(f"An index is not between 0 and {min(limit, 2**31) - 1}.")


cdef class Counts:
    """A copy of a compressed sparse matrix, padded to bundles and cut into tasks of about equal work."""

    cdef c.pf_counts matrix
    cdef object indptr, indices, counts, owners, bounds
    cdef readonly Py_ssize_t n_rows, n_columns
    cdef Py_ssize_t n_tasks
    cdef bint is_interleaved

    @cython.boundscheck(False)
    def __init__(self, indptr, indices, counts, Py_ssize_t n_columns):
        check_rows(indptr, len(indices))
        check_rows(indptr, len(counts))
        check_indices(indices, n_columns)
        self.reserve(np.diff(indptr), n_columns)
        cdef const int64_t[::1] starts = np.ascontiguousarray(indptr, np.int64)
        cdef const int32_t[::1] columns = np.ascontiguousarray(indices, np.int32)
        cdef const float[::1] values = np.ascontiguousarray(counts, np.float32)
        cdef c.pf_counts m = self.matrix
        cdef Py_ssize_t row, n
        with nogil:
            for row in range(self.n_rows):
                n = starts[row + 1] - starts[row]
                if n:
                    memcpy(<int32_t *>m.indices + m.indptr[row], &columns[starts[row]], n * sizeof(int32_t))
                    memcpy(<float *>m.counts + m.indptr[row], &values[starts[row]], n * sizeof(float))

    cdef reserve(self, lengths, Py_ssize_t n_columns):
        """Make a matrix of zeros whose rows have room for so many entries."""
        self.n_rows, self.n_columns = len(lengths), n_columns
        if min(self.n_rows, n_columns) < 1:
            raise ValueError("The matrix has no rows or no columns.")
        check_indices(np.array([self.n_rows - 1]), self.n_rows)
        rows, bundles = np.arange(self.n_rows, dtype=np.int32), -(-lengths.astype(np.int64) // c.PF_BUNDLE)
        self.indptr, self.owners = np.append(0, bundles.cumsum() * c.PF_BUNDLE), rows.repeat(bundles)
        self.indices, self.counts = np.zeros((2, self.indptr[-1] + c.PF_OVERRUN), np.int32)
        self.counts = self.counts.view(np.float32)
        # Each row counts as a few more entries, which limits the rows of a task.
        work = self.indptr + TASK_ENTRIES // c.PF_TASK_ROWS * np.arange(self.n_rows + 1)
        self.bounds = np.append(np.searchsorted(work, np.arange(0, work[-1], TASK_ENTRIES)), self.n_rows)
        self.n_tasks = len(self.bounds) - 1
        self.matrix = c.pf_counts(
            <int64_t *>address(self.indptr), <int32_t *>address(self.indices), <float *>address(self.counts),
            <int32_t *>address(self.owners), <int64_t *>address(self.bounds), n_columns,
        )

    @cython.boundscheck(False)
    @cython.wraparound(False)
    def transposed(self):
        """Return the same matrix by columns."""
        cdef Counts other = Counts.__new__(Counts)
        cdef c.pf_counts m = self.matrix
        cdef int64_t[::1] lengths = np.zeros(self.n_columns, np.int64)
        cdef Py_ssize_t at, to
        with nogil:
            for at in range(m.indptr[self.n_rows]):
                lengths[m.indices[at]] += m.counts[at] != 0
        other.reserve(np.asarray(lengths), self.n_rows)
        cdef int64_t[::1] ends = other.indptr.copy()
        cdef int32_t[::1] indices = other.indices
        cdef float[::1] counts = other.counts
        with nogil:
            for at in range(m.indptr[self.n_rows]):
                if m.counts[at] != 0:
                    to = ends[m.indices[at]]
                    ends[m.indices[at]] = to + 1
                    indices[to], counts[to] = m.owners[<size_t>at // c.PF_BUNDLE], m.counts[at]
        return other

    @cython.boundscheck(False)
    @cython.wraparound(False)
    def interleave(self):
        """Put each task's bundles in the order of their columns, so that its rows share what is in the cache.

        After that, the rows can only be taken a whole task at a time.
        """
        cdef c.pf_counts m = self.matrix
        cdef const int64_t[::1] firsts = self.indptr[self.bounds] // c.PF_BUNDLE
        cdef int64_t[::1] order = np.empty(len(self.owners), np.int64)
        cdef int64_t[SPANS + 1] places
        cdef int64_t step = (<int64_t>SPANS << 32) // self.n_columns
        cdef Py_ssize_t task, b, span
        with nogil:
            for task in range(self.n_tasks):
                memset(places, 0, sizeof(places))
                places[0] = firsts[task]
                for b in range(firsts[task], firsts[task + 1]):
                    places[(m.indices[b * c.PF_BUNDLE] * step >> 32) + 1] += 1
                for span in range(SPANS):
                    places[span + 1] += places[span]
                for b in range(firsts[task], firsts[task + 1]):
                    span = m.indices[b * c.PF_BUNDLE] * step >> 32
                    order[places[span]] = b
                    places[span] += 1
        self.is_interleaved = True
        for values, n in ((self.owners, 1), (self.indices, c.PF_BUNDLE), (self.counts, c.PF_BUNDLE)):
            bundles = values[: len(order) * n].reshape(-1, n)
            bundles[:] = bundles.take(order, axis=0)


@cython.boundscheck(False)
def repeats(const int64_t[::1] indptr, const int32_t[::1] words):
    """Return how often each region's image holds its word."""
    check_rows(np.asarray(indptr), len(words))
    check_indices(np.asarray(words), 2**31)
    cdef int64_t[::1] tally = np.zeros(int(np.max(words, initial=0)) + 1, np.int64)
    cdef int64_t[::1] found = np.empty(len(words), np.int64)
    cdef Py_ssize_t image, at
    with nogil:
        for image in range(indptr.shape[0] - 1):
            for at in range(indptr[image], indptr[image + 1]):
                tally[words[at]] += 1
            for at in range(indptr[image], indptr[image + 1]):
                found[at] = tally[words[at]]
            for at in range(indptr[image], indptr[image + 1]):
                tally[words[at]] = 0
    return np.asarray(found)


cdef class Aspects(Owner):
    """A pLSA model under EM, started from `mixtures` (documents, z) and `topics` (z, terms).

    `term_prior` (words, z) holds the pseudo-counts of each bin of a word. One row serves all words.
    """

    cdef c.pf_aspects model
    cdef const c.pf_kernels *kernels
    cdef object padded_mixtures, table, scale, prior
    cdef int n_threads

    def __init__(self, instruction_set, mixtures, topics, float power, float mixture_prior, term_prior, int n_threads):
        k, n_terms = topics.shape
        if min(k, n_terms, len(mixtures), len(term_prior)) < 1 or n_terms % len(term_prior):
            raise ValueError("The topics do not fit the documents or the prior.")
        self.kernels, self.n_threads = kernels_for(instruction_set), max(n_threads, 1)
        width = c.PF_TOPIC_GROUP if k <= c.PF_TOPIC_GROUP else self.kernels.lanes * ceil_div(k, self.kernels.lanes)
        self.padded_mixtures, self.table, self.scale, self.prior = [
            zeros((n, width)) for n in (len(mixtures), n_terms, 1, len(term_prior))
        ]
        self.padded_mixtures[:, :k], self.scale[:, :k], self.prior[:, :k] = mixtures, 1, term_prior
        self.table[:, :k] = topics.T if power == 1 else topics.T**power
        self.model = c.pf_aspects(
            k, width, n_terms // len(term_prior), <float *>address(self.padded_mixtures), <float *>address(self.table),
            <float *>address(self.scale), power, mixture_prior, <float *>address(self.prior),
            width if len(term_prior) > 1 else 0, self.floats(self.n_threads * c.PF_TASK_ROWS * width),
        )

    cdef run(self, Counts counts, c.pf_pass job):
        shape = (counts.n_rows, counts.n_columns)
        if shape[:: -1 if job.kind == c.PF_UPDATE_TERMS else 1] != (len(self.padded_mixtures), len(self.table)):
            raise ValueError("The counts do not fit the model.")
        if counts.is_interleaved and job.kind in (c.PF_FOLD_IN, c.PF_SCORE):
            raise ValueError("Interleaved documents cannot be taken one by one.")
        cdef Py_ssize_t first, work = TASK_ENTRIES * self.model.width * max(job.n_steps, 1)
        cdef Py_ssize_t step = self.n_threads * max(1, CALL_WORK // work)
        for first in range(0, counts.n_tasks, step):
            with nogil:
                self.kernels.em(
                    &self.model, &counts.matrix, &job, first, min(step, counts.n_tasks - first), self.n_threads
                )
            PyErr_CheckSignals()

    def update_documents(self, Counts documents not None):
        """Update each mixture once. Return the log-likelihood of all the documents before that."""
        cdef double[::1] parts = np.empty(documents.n_tasks)
        self.run(documents, c.pf_pass(c.PF_UPDATE_DOCUMENTS, &parts[0], 1, 0))
        cdef double total = 0
        cdef Py_ssize_t task
        for task in range(documents.n_tasks):
            total += parts[task]
        return total

    def update_terms(self, Counts terms not None):
        """Update the topics once, from the counts by terms."""
        cdef double[:, ::1] totals = np.empty((terms.n_tasks, self.model.width))
        self.run(terms, c.pf_pass(c.PF_UPDATE_TERMS, &totals[0, 0], 1, 0))
        cdef Py_ssize_t task, z
        for task in range(1, terms.n_tasks):
            for z in range(self.model.n_topics):
                totals[0, z] += totals[task, z]
        for z in range(self.model.n_topics):
            self.model.scale[z] = pow(totals[0, z], -self.model.power)

    def fold_in(self, Counts documents not None, Py_ssize_t n_steps, float tolerance):
        """Update each mixture up to `n_steps` times, until it moves by less than `tolerance` in all."""
        self.run(documents, c.pf_pass(c.PF_FOLD_IN, NULL, n_steps, tolerance))

    def log_likelihoods(self, Counts documents not None):
        """Return each document's log-likelihood."""
        cdef double[::1] likelihoods = np.empty(documents.n_rows)
        self.run(documents, c.pf_pass(c.PF_SCORE, &likelihoods[0], 0, 0))
        return np.asarray(likelihoods)

    def mixtures(self):
        """Return P(z | d), of shape (documents, z)."""
        return self.padded_mixtures[:, : self.model.n_topics].copy()

    def topics(self):
        """Return P(term | z), of shape (z, terms)."""
        cdef Py_ssize_t first, k = self.model.n_topics, step = max(16, TRANSPOSED_FLOATS // self.model.width)
        topics = np.empty((k, len(self.table)), np.float32)
        for first in range(0, len(self.table), step):
            topics[:, first : first + step] = self.table[first : first + step, :k].T
        topics *= self.scale[:, :k].T
        return topics if self.model.power == 1 else topics ** (1 / self.model.power)


cdef class Scenes:
    """A copy of the regions of images. `points` has rows x, y, octave and weight, as in pf_scenes.

    A `layout` has the attributes of pf_template. `ratios` has the shape (z, level, word, line, column).
    """

    cdef c.pf_scenes scenes
    cdef const c.pf_kernels *kernels
    cdef object indptr, words, points, sizes
    cdef Py_ssize_t n_words, most_regions

    def __init__(self, instruction_set, indptr, words, points, sizes):
        self.kernels = kernels_for(instruction_set)
        check_rows(indptr, len(words))
        check_indices(words, 2**31)
        if points.shape != (4, len(words)) or sizes.shape != (len(indptr) - 1, 2):
            raise ValueError("The points or the sizes do not fit the regions.")
        self.indptr, self.words = np.array(indptr, np.int64), np.array(words, np.int32)
        self.points, self.sizes = np.array(points, np.float32, order="C"), np.array(sizes, np.float32, order="C")
        lengths, places = np.diff(self.indptr), self.points[:2]
        inside = (places >= 0) & (places <= np.repeat(self.sizes.T, lengths, axis=1))
        if not (inside.all() and np.isfinite(self.points[2:]).all() and ((self.sizes >= 0) & (self.sizes <= 1)).all()):
            raise ValueError("A region lies outside its image, or has no finite size.")
        self.n_words, self.most_regions = self.words.max(initial=0) + 1, lengths.max(initial=1)
        cdef float *first = <float *>address(self.points)
        cdef Py_ssize_t m = len(words)
        self.scenes = c.pf_scenes(
            <int64_t *>address(self.indptr), <int32_t *>address(self.words), first, first + m, first + 2 * m,
            first + 3 * m, <float *>address(self.sizes),
        )

    cdef c.pf_template template_of(self, layout, images) except *:
        check_indices(np.asarray(images), len(self.sizes))
        cdef c.pf_template t = c.pf_template(
            layout.n_topics, layout.n_words, layout.n_levels, layout.grid, layout.first_level, layout.level_step
        )
        if min(t.n_topics, t.n_levels, t.grid) < 1 or t.n_words < self.n_words or not t.level_step > 0:
            raise ValueError("The template does not fit the regions.")
        return t

    cdef table_of(self, c.pf_template t, ratios, int n_threads):
        if ratios.shape != (t.n_topics, t.n_levels, t.n_words, t.grid, t.grid):
            raise ValueError("The table does not fit the template.")
        ratios, group = np.ascontiguousarray(ratios, np.float32), c.PF_TOPIC_GROUP
        table = zeros((ceil_div(t.n_topics, group), t.n_levels, t.n_words, t.grid, c.pf_template_line(t.grid), group))
        cdef const float *source = <float *>address(ratios)
        cdef float *entries = <float *>address(table)
        with nogil:
            self.kernels.tabulate(&t, source, entries, n_threads)
        return table

    cdef Py_ssize_t images_per_call(self, Py_ssize_t region_work):
        return max(1, CALL_WORK // (max(self.most_regions, 1) * region_work))

    @cython.boundscheck(False)
    def count(self, layout, const int64_t[::1] images, boxes, const float[:, ::1] weights, int n_threads):
        """Return the weighted counts (z, level, word, line, column) inside `boxes` (images, z, 4)."""
        cdef c.pf_template t = self.template_of(layout, images)
        cdef const float[:, :, ::1] corners = checked_boxes(boxes, len(images))
        if not (corners.shape[1] == weights.shape[1] == t.n_topics and len(weights) == len(images)):
            raise ValueError("The boxes or the weights do not fit the template.")
        counts = np.zeros((t.n_topics, t.n_levels, t.n_words, t.grid, t.grid), np.float32)
        cdef float *out = <float *>address(counts)
        cdef Py_ssize_t i, n = len(images), step = self.images_per_call(32 * t.n_topics)
        for i in range(0, n, step):
            with nogil:
                self.kernels.count(
                    &self.scenes, &t, &images[i], min(step, n - i), &corners[i, 0, 0], &weights[i, 0], out, n_threads
                )
            PyErr_CheckSignals()
        return counts

    def propose(self, const float[:, ::1] mixtures, const float[:, ::1] topics, int n_threads):
        """Return boxes (images, 3 z, 4): for each topic, those of one Gaussian and of a mixture of two.

        `mixtures` (images, z) and `topics` (z, words) weight the regions. An image without any gets its own outline.
        """
        cdef Py_ssize_t i, n = len(self.sizes), k = topics.shape[0], room = self.most_regions + c.PF_OVERRUN
        if not (n and k) or (mixtures.shape[0], mixtures.shape[1]) != (n, k) or topics.shape[1] < self.n_words:
            raise ValueError("The mixtures or the topics do not fit the regions.")
        n_threads = max(n_threads, 1)
        boxes, scratch = np.zeros((n, 3 * k, 4), np.float32), zeros((n_threads, 4, room))
        boxes[..., 2:] = np.maximum(self.sizes, 0.01)[:, None]
        cdef float *out = <float *>address(boxes)
        cdef c.pf_proposer proposer = c.pf_proposer(
            k, topics.shape[1], &mixtures[0, 0], &topics[0, 0], <float *>address(scratch), room
        )
        cdef Py_ssize_t step = self.images_per_call(32 * k)
        for i in range(0, n, step):
            with nogil:
                self.kernels.propose(&self.scenes, &proposer, i, min(step, n - i), out, n_threads)
            PyErr_CheckSignals()
        return boxes

    @cython.boundscheck(False)
    def score(self, layout, ratios, const int64_t[::1] images, boxes, int n_threads):
        """Return the scores (images, boxes, z) of `boxes` (images, boxes, 4)."""
        cdef c.pf_template t = self.template_of(layout, images)
        cdef const float[:, :, ::1] corners = checked_boxes(boxes, len(images))
        table = self.table_of(t, ratios, n_threads)
        cdef const float *entries = <float *>address(table)
        cdef Py_ssize_t i, n = len(images), m = corners.shape[1], step = self.images_per_call(32 * m * len(table))
        cdef float[:, :, ::1] scores = np.empty((n, m, t.n_topics), np.float32)
        for i in range(0, n, step):
            with nogil:
                self.kernels.score(
                    &self.scenes, &t, entries, &images[i], min(step, n - i), &corners[i, 0, 0], m, &scores[i, 0, 0],
                    n_threads,
                )
            PyErr_CheckSignals()
        return np.asarray(scores)

    @cython.boundscheck(False)
    def search(
        self, layout, ratios, const int64_t[::1] images, const float[:, ::1] shapes, float overhang, int n_threads
    ):
        """Return the score (images, shapes, z) and the corners (images, shapes, z, 4) of each shape's best box."""
        cdef c.pf_template t = self.template_of(layout, images)
        if shapes.shape[1] != 2 or not (t.grid / 1024 <= np.min(shapes) <= np.max(shapes) <= 4 and 0 <= overhang < 0.5):
            raise ValueError("The shapes or the overhang are out of range.")
        table = self.table_of(t, ratios, n_threads)
        cdef const float *entries = <float *>address(table)
        cdef Py_ssize_t i, n = len(images), m = len(shapes), cells = int(t.grid / np.min(shapes)) + 1
        cdef Py_ssize_t step = self.images_per_call(m * table[:, 0, 0].size)
        n_threads = max(n_threads, 1)
        scratch = zeros((n_threads, c.pf_search_scratch(t.grid, cells)))
        cdef c.pf_lattice lattice = c.pf_lattice(&shapes[0, 0], m, overhang, <float *>address(scratch), cells)
        cdef float[:, :, ::1] scores = np.empty((n, m, t.n_topics), np.float32)
        cdef float[:, :, :, ::1] boxes = np.empty((n, m, t.n_topics, 4), np.float32)
        for i in range(0, n, step):
            with nogil:
                self.kernels.search(
                    &self.scenes, &t, entries, &images[i], min(step, n - i), &lattice, &scores[i, 0, 0],
                    &boxes[i, 0, 0, 0], n_threads,
                )
            PyErr_CheckSignals()
        return np.asarray(scores), np.asarray(boxes)


cdef checked_boxes(boxes, Py_ssize_t n_images):
    boxes = np.ascontiguousarray(boxes, np.float32)
    if boxes.ndim != 3 or boxes.shape[::2] != (n_images, 4) or not boxes.shape[1]:
        raise ValueError("The boxes do not fit the images.")
    sides = boxes[..., 2:] - boxes[..., :2]
    if not ((sides > 1e-6) & (sides < 1e6)).all():
        raise ValueError("A box is empty or not finite.")
    return boxes
