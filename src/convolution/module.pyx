"""Convolutional networks, and the resampled pictures that they train on."""

cimport convolution.kernels as c
from cpython.exc cimport PyErr_CheckSignals
from libc.math cimport pow, sqrt
from libc.stdint cimport int64_t

import numpy as np

include "common.pxi"

BATCH = c.PF_BATCH
KINDS = {"convolve": c.PF_CONVOLVE, "unpool": c.PF_UNPOOL, "pool": c.PF_POOL}


cdef class Network(Owner):
    """Layers over a flat array of parameters, with maps for one batch and scratch for one caller.

    Each layer is (kind, filter size, ReLU, skip), and `shapes` has (height, width, channels) for the input and each
    output. `skip` is None, or the position in `shapes` of what is added. layout.h has the rest.
    """

    cdef c.pf_network net
    cdef const c.pf_kernels *kernels
    cdef c.pf_maps *maps  # the input, each output, and the target
    cdef list shapes

    def __init__(self, instruction_set, layers, shapes, parameters, Py_ssize_t batch, int n_threads):
        self.build(instruction_set, layers, shapes, parameters, batch, n_threads, False, False)

    cdef build(self, instruction_set, layers, shapes, parameters, batch, n_threads, bint paired, bint learns):
        cdef Py_ssize_t i, first = 0, n = len(layers)
        cdef c.pf_layer *layer
        if batch not in (1, BATCH) or len(shapes) != n + 1 or not n or min(map(min, shapes)) < 1:
            raise ValueError("The batch or the shapes do not fit the layers.")
        if max([height * width * channels for height, width, channels in shapes]) >= 2**40:
            raise MemoryError("The maps are too large.")
        self.kernels, self.shapes = kernels_for(instruction_set), [tuple(shape) for shape in shapes]
        self.maps = <c.pf_maps *>self.allocate((n + 2) * sizeof(c.pf_maps))
        self.net.layers = layer = <c.pf_layer *>self.allocate(n * sizeof(c.pf_layer))
        self.net.n_layers, self.net.batch, self.net.paired, self.net.n_threads = n, batch, paired, max(n_threads, 1)
        for i in range(n + 1 + learns):
            self.make_maps(self.maps + i, self.shapes[min(i, n)], learns and 0 < i <= n)
        for i, (kind, size, relu, skip) in enumerate(layers):
            layer[i].kind, layer[i].size, layer[i].relu, layer[i].first = KINDS[kind], size, relu, first
            layer[i].source, layer[i].out, layer[i].in_relu = self.maps + i, self.maps + i + 1, i and layer[i - 1].relu
            self.check_layer(layer + i)
            if skip is not None:
                if kind == "pool" or not 0 <= skip <= i or self.shapes[skip] != self.shapes[i + 1]:
                    raise ValueError(f"Layer {i} cannot add maps number {skip}.")
                if layer[<Py_ssize_t>skip].fork:
                    raise ValueError(f"Maps number {skip} are added twice.")
                layer[i].skip, layer[<Py_ssize_t>skip].fork = self.maps + <Py_ssize_t>skip, layer[i].out
            if kind != "pool":
                self.make_weights(layer + i, learns)
            first += layer[i].n_parameters
        self.net.parameters = self.borrow(parameters, (first,))
        self.net.n_scratch = self.kernels.scratch_size(&self.net)
        self.net.scratch = self.floats(self.net.n_threads * self.net.n_scratch)
        with nogil:
            self.kernels.pack(&self.net)

    cdef make_maps(self, c.pf_maps *maps, shape, bint learns):
        maps.height, maps.width, maps.channels = shape
        # An odd number of cache lines, with room for a vector that starts at the last place.
        maps.plane = ((ceil_div(maps.height * maps.width * self.net.batch, 16) + 1) | 1) * 16
        maps.value = self.floats(maps.channels * maps.plane)
        if learns:
            maps.gradient = self.floats(maps.channels * maps.plane)

    cdef check_layer(self, const c.pf_layer *layer):
        cdef const c.pf_maps *fine = layer.out if layer.kind == c.PF_UNPOOL else layer.source
        cdef const c.pf_maps *coarse = layer.source if layer.kind == c.PF_UNPOOL else layer.out
        cdef Py_ssize_t stride = 1 if layer.kind == c.PF_CONVOLVE else 2
        if layer.kind == c.PF_POOL:
            valid = fine.channels == coarse.channels and not layer.relu
        else:
            valid = stride <= layer.size <= c.PF_LARGEST_FILTER
        if not valid or (coarse.height, coarse.width) != (ceil_div(fine.height, stride), ceil_div(fine.width, stride)):
            raise ValueError("A layer does not fit its maps.")

    cdef make_weights(self, c.pf_layer *layer, bint learns):
        cdef Py_ssize_t taps = layer.size * layer.size, n_in = layer.source.channels, n_out = layer.out.channels
        cdef const c.pf_maps *coarse = layer.source if layer.kind == c.PF_UNPOOL else layer.out
        layer.n_weights, layer.n_parameters = taps * n_in * n_out, taps * n_in * n_out + n_out
        layer.packed[0] = self.floats(ceil_div(n_out, c.PF_OUTPUTS) * c.PF_OUTPUTS * taps * n_in)
        if layer.source.gradient:
            layer.packed[1] = self.floats(ceil_div(n_in, c.PF_OUTPUTS) * c.PF_OUTPUTS * taps * n_out)
        if learns:
            # Large maps are shared out by rows. The shapes alone decide how, since it sets the order of sums.
            layer.n_parts = max(1, min(coarse.height // 2, coarse.height * coarse.width // 128, 16))
            layer.gradients = self.floats(layer.n_parts * layer.n_parameters)

    cdef check_inputs(self, inputs):
        if inputs.shape[1:] != self.shapes[0]:
            raise ValueError(f"Expected inputs of shape {self.shapes[0]}, not {inputs.shape[1:]}.")

    def run(self, inputs):
        """Return the last layer's output. Both it and `inputs` are (n, height, width, channels)."""
        cdef Py_ssize_t i, layer, n, depth = self.net.n_layers
        self.check_inputs(inputs)
        outputs = np.empty((len(inputs), *self.shapes[depth]), np.float32)
        cdef const float[:, :, :, ::1] source = inputs
        cdef float[:, :, :, ::1] target = outputs
        cdef const float *given
        cdef float *found
        for i in range(0, len(inputs), BATCH if self.net.batch > 1 else 1):
            n, given, found = min(self.net.batch, source.shape[0] - i), &source[i, 0, 0, 0], &target[i, 0, 0, 0]
            with nogil:
                self.kernels.put(&self.net, self.maps, given, n)
            for layer in range(depth):
                with nogil:
                    self.kernels.forward(&self.net, self.net.layers + layer)
                PyErr_CheckSignals()
            with nogil:
                self.kernels.get(&self.net, self.maps + depth, found, n)
        return outputs


cdef class Trainer(Network):
    """A network of one output channel that learns, in place, from batches of `BATCH` images.

    `loss` is (correlation, square, standardise), as in layout.h. `decays` are those of Adam's two moments.
    """

    cdef c.pf_loss loss
    cdef c.pf_adam adam
    cdef double weight_decay
    cdef Py_ssize_t n_steps

    def __init__(
        self, instruction_set, layers, shapes, parameters, loss, decays, double weight_decay, bint paired, int n_threads
    ):
        if not parameters.flags.writeable:
            raise ValueError("The parameters are read-only.")
        self.build(instruction_set, layers, shapes, parameters, BATCH, n_threads, paired, True)
        if self.maps[self.net.n_layers].channels != 1 or self.net.layers[self.net.n_layers - 1].relu:
            raise ValueError("The last layer must have one channel and no ReLU.")
        self.loss.correlation, self.loss.square, self.loss.standardise = loss
        self.adam.first, self.adam.second = self.floats(len(parameters)), self.floats(len(parameters))
        self.adam.first_decay, self.adam.second_decay = decays
        self.weight_decay = weight_decay

    cdef check_batches(self, inputs, targets, Py_ssize_t n):
        self.check_inputs(inputs)
        if len(inputs) != n * BATCH or targets.shape != (n * BATCH, *self.shapes[self.net.n_layers][:2]):
            raise ValueError(f"The inputs and targets are not {n} batches that fit the network.")

    cdef float differentiate(self, const float *inputs, const float *targets) noexcept nogil:
        cdef Py_ssize_t i, n = self.net.n_layers
        self.kernels.put(&self.net, self.maps, inputs, c.PF_BATCH)
        for i in range(n):
            self.kernels.forward(&self.net, self.net.layers + i)
        self.kernels.put(&self.net, self.maps + n + 1, targets, c.PF_BATCH)
        cdef float loss = self.kernels.compare(self.maps + n, self.maps + n + 1, &self.loss)
        for i in range(n - 1, -1, -1):
            self.kernels.backward(&self.net, self.net.layers + i)
        return loss

    def gradient(self, inputs, targets):
        """Return one batch's loss, and its gradient by the parameters."""
        self.check_batches(inputs, targets, 1)
        cdef const float[:, :, :, ::1] x = inputs
        cdef const float[:, :, ::1] t = targets
        cdef const c.pf_layer *layer
        cdef Py_ssize_t i
        loss, parts = self.differentiate(&x[0, 0, 0, 0], &t[0, 0, 0]), []
        for i in range(self.net.n_layers):
            layer = self.net.layers + i
            if layer.n_parameters:
                parts.append(np.sum(<float[:layer.n_parts, :layer.n_parameters]>layer.gradients, axis=0))
        return loss, np.concatenate(parts)

    def learn(self, inputs, targets, const double[::1] rates):
        """Take one step of Adam for each rate, each on the next batch, and return the losses before the steps."""
        self.check_batches(inputs, targets, rates.shape[0])
        cdef const float[:, :, :, ::1] x = inputs
        cdef const float[:, :, ::1] t = targets
        cdef const float *given
        cdef const float *wanted
        cdef double rate, unbias
        cdef float loss
        cdef Py_ssize_t i
        losses = np.empty(rates.shape[0])
        for i in range(rates.shape[0]):
            given, wanted, rate = &x[i * c.PF_BATCH, 0, 0, 0], &t[i * c.PF_BATCH, 0, 0], rates[i]
            self.n_steps += 1
            unbias = sqrt(1 - pow(self.adam.second_decay, self.n_steps))
            self.adam.rate = rate * unbias / (1 - pow(self.adam.first_decay, self.n_steps))
            self.adam.floor, self.adam.shrink = 1e-8 * unbias, 1 - rate * self.weight_decay
            with nogil:
                loss = self.differentiate(given, wanted)
                self.kernels.update(&self.net, &self.adam)
                self.kernels.pack(&self.net)
            losses[i] = loss
            PyErr_CheckSignals()
        return losses


def resample(
    instruction_set, const float[:, :, ::1] images, const int64_t[::1] chosen, const float[:, ::1] views, shape,
    int n_threads,
):
    """Return pictures of `shape`, the i-th being `images[chosen[i]]` as seen by `views[i]`, a pf_view of layout.h."""
    cdef const c.pf_kernels *kernels = kernels_for(instruction_set)
    if views.shape[0] != chosen.shape[0] or views.shape[1] * sizeof(float) != sizeof(c.pf_view):
        raise ValueError("The views do not fit the choice of images.")
    if not np.abs(views).max() < 2**30 or max(images.shape[2], *shape) >= 2**30:
        raise ValueError("A view or a size is too large.")
    if not 0 <= np.min(chosen) <= np.max(chosen) < images.shape[0]:
        raise IndexError("A view names an image that the stack lacks.")
    pictures = np.empty((chosen.shape[0], *shape), np.float32)
    cdef float[:, :, ::1] out = pictures
    cdef c.pf_stack target = c.pf_stack(&out[0, 0, 0], out.shape[0], out.shape[1], out.shape[2])
    cdef c.pf_stack source = c.pf_stack(<float *>&images[0, 0, 0], images.shape[0], images.shape[1], images.shape[2])
    n_threads = max(n_threads, 1)
    cdef float[::1] scratch = zeros((n_threads * c.pf_resample_scratch(source.width, target.width),))
    cdef const int64_t *numbers = &chosen[0]
    cdef const c.pf_view *first = <const c.pf_view *>&views[0, 0]
    cdef float *room = &scratch[0]
    with nogil:
        kernels.resample(&target, &source, numbers, first, room, n_threads)
    return pictures
