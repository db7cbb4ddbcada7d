"""Convolutional networks, and the resampled pictures that they train on."""

cimport convolution.kernels as c
cimport cython
from cpython.exc cimport PyErr_CheckSignals
from libc.math cimport pow, sqrt
from libc.stdint cimport int64_t

import numpy as np

include "common.pxi"

BATCH = c.PF_BATCH
STEP = c.PF_BATCH * c.PF_SHARDS
KINDS = {"convolve": c.PF_CONVOLVE, "unpool": c.PF_UNPOOL, "pool": c.PF_POOL}


cdef class Network(Owner):
    """Layers over a flat array of parameters, with maps for one batch and scratch for one caller.

    Each layer is (kind, filter size, ReLU, skip), and `shapes` has (height, width, channels) for the input and each
    output. `skip` is None, or the position in `shapes` of what is added. layout.h has the rest.
    """

    cdef c.pf_network nets[c.PF_SHARDS]
    cdef const c.pf_kernels *kernels
    cdef list shapes

    def __init__(self, instruction_set, layers, shapes, parameters, Py_ssize_t batch, int n_threads):
        if batch not in (1, BATCH):
            raise ValueError(f"A batch of {batch} does not fit the kernels.")
        self.nets[0].batch, self.nets[0].n_threads = batch, max(n_threads, 1)
        self.build(self.nets, instruction_set, layers, shapes, parameters, False)
        with nogil:
            self.kernels.pack(self.nets)

    cdef build(self, c.pf_network *net, instruction_set, layers, shapes, parameters, bint learns):
        """Fill in a network whose batch, precision and threads are set."""
        cdef Py_ssize_t i, first = 0, n = len(layers)
        if len(shapes) != n + 1 or not n or min(map(min, shapes)) < 1:
            raise ValueError("The shapes do not fit the layers.")
        if max([height * width * channels for height, width, channels in shapes]) >= 2**40:
            raise MemoryError("The maps are too large.")
        self.kernels, self.shapes = kernels_for(instruction_set), [tuple(shape) for shape in shapes]
        cdef c.pf_maps *maps = <c.pf_maps *>self.allocate((n + 2) * sizeof(c.pf_maps))
        cdef c.pf_layer *layer = <c.pf_layer *>self.allocate(n * sizeof(c.pf_layer))
        net.maps, net.layers, net.n_layers = maps, layer, n
        for i in range(n + 1 + learns):
            self.make_maps(maps + i, self.shapes[min(i, n)], net.batch, learns and 0 < i <= n)
        for i, (kind, size, relu, skip) in enumerate(layers):
            layer[i].kind, layer[i].size, layer[i].relu, layer[i].first = KINDS[kind], size, relu, first
            layer[i].source, layer[i].out, layer[i].in_relu = maps + i, maps + i + 1, i and layer[i - 1].relu
            self.check_layer(layer + i)
            if skip is not None:
                if kind == "pool" or not 0 <= skip <= i or self.shapes[skip] != self.shapes[i + 1]:
                    raise ValueError(f"Layer {i} cannot add maps number {skip}.")
                if layer[<Py_ssize_t>skip].fork:
                    raise ValueError(f"Maps number {skip} are added twice.")
                layer[i].skip, layer[<Py_ssize_t>skip].fork = maps + <Py_ssize_t>skip, layer[i].out
            if kind != "pool":
                self.make_weights(layer + i, self.nets[0].layers + i, learns)
            first += layer[i].n_parameters
        net.parameters, net.n_scratch = self.borrow(parameters, (first,)), self.kernels.scratch_size(net)
        net.scratch = self.floats(net.n_threads * (c.PF_SHARDS if learns else 1) * net.n_scratch)

    cdef make_maps(self, c.pf_maps *maps, shape, Py_ssize_t batch, bint learns):
        maps.height, maps.width, maps.channels = shape
        # An odd number of cache lines, with room for a vector that starts at the last place.
        maps.plane = ((ceil_div(maps.height * maps.width * batch, 16) + 1) | 1) * 16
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

    cdef make_weights(self, c.pf_layer *layer, const c.pf_layer *in_first_shard, bint learns):
        cdef Py_ssize_t taps = layer.size * layer.size, n_in = layer.source.channels, n_out = layer.out.channels
        cdef const c.pf_maps *coarse = layer.source if layer.kind == c.PF_UNPOOL else layer.out
        layer.n_weights, layer.n_parameters = taps * n_in * n_out, taps * n_in * n_out + n_out
        if layer != in_first_shard:
            layer.packed[0], layer.packed[1] = in_first_shard.packed[0], in_first_shard.packed[1]
        else:
            layer.packed[0] = self.floats(ceil_div(n_out, c.PF_OUTPUTS) * c.PF_OUTPUTS * taps * n_in)
            if layer.source.gradient:
                layer.packed[1] = self.floats(ceil_div(n_in, c.PF_OUTPUTS) * c.PF_OUTPUTS * taps * n_out)
        if learns:
            # Large maps are shared out by rows. The shapes alone decide how, since it sets the order of sums.
            layer.n_parts = max(1, min(coarse.height // 2, coarse.height * coarse.width // 128, 8))
            layer.gradients = self.floats(layer.n_parts * layer.n_parameters)

    cdef check_inputs(self, inputs):
        if inputs.shape[1:] != self.shapes[0]:
            raise ValueError(f"Expected inputs of shape {self.shapes[0]}, not {inputs.shape[1:]}.")

    @cython.boundscheck(False)
    def run(self, inputs, outputs):
        """Write the last layer's output. Both arrays are (n, height, width, channels)."""
        self.check_inputs(inputs)
        if outputs.shape != (len(inputs), *self.shapes[-1]):
            raise ValueError("The outputs do not fit the network.")
        cdef const float[:, :, :, ::1] source = inputs
        cdef float[:, :, :, ::1] target = outputs
        cdef const c.pf_network *net = self.nets
        cdef const c.pf_layer *layer
        cdef Py_ssize_t i = 0, k, n
        cdef double work = 0
        with nogil:
            while i < source.shape[0]:
                n = min(net.batch, source.shape[0] - i)
                self.kernels.put(net, &source[i, 0, 0, 0], n)
                for k in range(net.n_layers):
                    self.kernels.forward(net, k)
                    layer = net.layers + k
                    work += <double>layer.n_weights * min(layer.source.plane, layer.out.plane)
                    if work > 1e9:  # multiply-adds
                        work = 0
                        with gil:
                            PyErr_CheckSignals()
                self.kernels.get(net, &target[i, 0, 0, 0], n)
                i += n


cdef class Trainer(Network):
    """A network of one output channel that learns, in place, from `STEP` images at a time.

    `loss` is (correlation, square, standardise), as in layout.h. `decays` are those of Adam's two moments.
    """

    cdef c.pf_loss loss
    cdef c.pf_adam adam
    cdef double weight_decay
    cdef Py_ssize_t n_steps
    cdef int n_threads, n_updaters

    def __init__(
        self, instruction_set, layers, shapes, parameters, loss, decays, double weight_decay, bint paired, int n_threads
    ):
        cdef int k, each = max(n_threads // c.PF_SHARDS, 1)
        if not parameters.flags.writeable:
            raise ValueError("The parameters are read-only.")
        for k in range(c.PF_SHARDS):
            self.nets[k].batch, self.nets[k].paired, self.nets[k].n_threads = BATCH, paired, each
            self.build(self.nets + k, instruction_set, layers, shapes, parameters, True)
        if self.shapes[-1][2] != 1 or self.nets[0].layers[self.nets[0].n_layers - 1].relu:
            raise ValueError("The last layer must have one channel and no ReLU.")
        self.n_threads = min(max(n_threads, 1), each * c.PF_SHARDS)
        self.n_updaters = self.n_threads if len(parameters) > 20000 else 1
        self.loss.correlation, self.loss.square, self.loss.standardise = loss
        self.adam.first, self.adam.second = self.floats(len(parameters)), self.floats(len(parameters))
        self.adam.first_decay, self.adam.second_decay = decays
        self.weight_decay = weight_decay
        with nogil:
            self.kernels.pack(self.nets)

    cdef check_steps(self, inputs, targets, Py_ssize_t n):
        self.check_inputs(inputs)
        if len(inputs) != n * STEP or targets.shape != (n * STEP, *self.shapes[-1][:2]):
            raise ValueError(f"The inputs and targets are not those of {n} steps that fit the network.")

    cdef float differentiate(self, const float[:, :, :, ::1] x, const float[:, :, ::1] t, Py_ssize_t step) except? -1:
        """Each shard has its own run of the images, so that one thread can both make and use them."""
        cdef const float *inputs[c.PF_SHARDS]
        cdef const float *targets[c.PF_SHARDS]
        cdef Py_ssize_t k, first
        cdef float loss
        for k in range(c.PF_SHARDS):
            first = k * (x.shape[0] // c.PF_SHARDS) + step * c.PF_BATCH
            inputs[k], targets[k] = &x[first, 0, 0, 0], &t[first, 0, 0]
        with nogil:
            loss = self.kernels.differentiate(self.nets, inputs, targets, &self.loss, self.n_threads)
        return loss

    def gradient(self, inputs, targets):
        """Return one step's loss, and its gradient by the parameters."""
        self.check_steps(inputs, targets, 1)
        cdef const c.pf_layer *layer
        cdef Py_ssize_t i, k
        loss = self.differentiate(inputs, targets, 0)
        shards = [[] for _ in range(c.PF_SHARDS)]
        for k in range(c.PF_SHARDS):
            for i in range(self.nets[k].n_layers):
                layer = self.nets[k].layers + i
                if layer.n_parameters:
                    shards[k].append(np.sum(<float[:layer.n_parts, :layer.n_parameters]>layer.gradients, axis=0))
        return loss, sum(map(np.concatenate, shards))

    def learn(self, inputs, targets, const double[::1] rates):
        """Take one step of Adam for each rate, each on its own images, and return the losses before the steps."""
        self.check_steps(inputs, targets, rates.shape[0])
        cdef const float[:, :, :, ::1] x = inputs
        cdef const float[:, :, ::1] t = targets
        cdef double rate, unbias
        cdef Py_ssize_t i
        losses = np.empty(rates.shape[0])
        for i in range(rates.shape[0]):
            losses[i], rate = self.differentiate(x, t, i), rates[i]
            self.n_steps += 1
            unbias = sqrt(1 - pow(self.adam.second_decay, self.n_steps))
            self.adam.rate = rate * unbias / (1 - pow(self.adam.first_decay, self.n_steps))
            self.adam.floor, self.adam.shrink = 1e-8 * unbias, 1 - rate * self.weight_decay
            with nogil:
                self.kernels.update(self.nets, &self.adam, self.n_updaters)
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
