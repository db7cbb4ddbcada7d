"""The convolution kernels against a NumPy reference and finite differences."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.signal import correlate2d

from percepfuse._kernels import _convolution
from percepfuse.inversion.networks.layers import Layer, count_parameters, described, map_sizes, run, split_parameters

BATCH = _convolution.STEP
WIDE = (8, 9, 14)  # numbers of channels with which AVX2 trains in 16-bit integers
SQUARE, MIXED = (0.0, 1.0, False), (1.0, 0.3, True)


def shifted(fine, size, stride):
    """Each tap's view of padded maps, one place for each coarse place."""
    rows, columns = (-(-(side - size) // stride) for side in fine.shape[1:3])
    for i, j in np.ndindex(size, size):
        yield i, j, fine[:, i::stride, j::stride][:, :rows, :columns]


def padded(maps, size):
    sides = ((size - 1) // 2, size - (size - 1) // 2)
    return np.pad(maps, ((0, 0), sides, sides, (0, 0)))


def gather(fine, weights, stride):
    size = weights.shape[1]
    return sum(view @ weights[:, i, j] for i, j, view in shifted(padded(fine, size), size, stride))


def scatter(coarse, weights, stride, shape):
    size = weights.shape[1]
    fine = padded(np.zeros((len(coarse), *shape)), size)
    for i, j, view in shifted(fine, size, stride):
        view += coarse @ weights[:, i, j].T
    return fine[:, (size - 1) // 2 :, (size - 1) // 2 :][:, : shape[0], : shape[1]]


def blocks(maps):
    """(4, n, rows, columns, channels): the corners of the 2 × 2 blocks."""
    even = np.pad(maps, ((0, 0), (0, maps.shape[1] % 2), (0, maps.shape[2] % 2), (0, 0)), constant_values=-np.inf)
    return np.stack([even[:, i::2, j::2] for i, j in np.ndindex(2, 2)])


def reference_forward(layers, flat, inputs):
    maps, sizes = [inputs.astype(float)], map_sizes(layers, inputs.shape[1:])
    parts = iter(split_parameters(layers, inputs.shape[3], flat.astype(float)))
    for layer, size in zip(layers, sizes[1:], strict=True):
        if layer.kind == "pool":
            maps.append(blocks(maps[-1]).max(axis=0))
            continue
        weights, biases = next(parts)
        out = gather(maps[-1], weights, 1) if layer.kind == "convolve" else scatter(maps[-1], weights, 2, size)
        out = out + biases + (0 if layer.skip is None else maps[layer.skip])
        maps.append(np.maximum(out, 0) if layer.relu else out)
    return maps


def reference_loss(output, targets, loss):
    """The loss, and its gradient by the output."""
    correlation, square, standardise = loss
    y, t = output.reshape(BATCH, -1), targets.reshape(BATCH, -1).astype(float)
    yc, tc = y - y.mean(axis=1, keepdims=True), t - t.mean(axis=1, keepdims=True)
    y_sd, t_sd = np.sqrt(y.var(axis=1, keepdims=True) + 1e-2), np.sqrt(t.var(axis=1, keepdims=True) + 1e-4)
    r = (yc * tc).mean(axis=1, keepdims=True) / (y_sd * t_sd)
    error = yc - tc / t_sd if standardise else y - t
    gradient = correlation * (r * yc / y_sd**2 - tc / (y_sd * t_sd)) + 2 * square * error
    return correlation * (1 - r.mean()) + square * np.mean(error**2), gradient.reshape(output.shape) / y.size


def reference_gradient(layers, flat, inputs, targets, loss):
    maps, result = reference_forward(layers, flat, inputs), np.zeros(len(flat))
    gradients = [np.zeros_like(values) for values in maps]
    value, gradients[-1] = reference_loss(maps[-1], targets, loss)
    parts, found = (split_parameters(layers, inputs.shape[3], array) for array in (flat, result))
    for k, layer in reversed(list(enumerate(layers))):
        above = gradients[k + 1] * (maps[k + 1] > 0 if layer.relu else 1)
        if layer.kind == "pool":
            winners = blocks(maps[k]).argmax(axis=0)
            for corner, (i, j) in enumerate(np.ndindex(2, 2)):
                view = gradients[k][:, i::2, j::2]
                view += (above * (winners == corner))[:, : view.shape[1], : view.shape[2]]
            continue
        (weights, _), (by_weights, by_biases) = parts.pop(), found.pop()
        by_biases[:] = above.sum(axis=(0, 1, 2))
        if layer.skip is not None:
            gradients[layer.skip] += above
        up = layer.kind == "unpool"
        gradients[k] += gather(above, weights, 2) if up else scatter(above, weights, 1, maps[k].shape[1:])
        fine, coarse = (above, maps[k]) if up else (maps[k], above)
        for i, j, view in shifted(padded(fine, layer.size), layer.size, 1 + up):
            by_weights[:, i, j] = np.tensordot(view, coarse, ((0, 1, 2), (0, 1, 2)))
    return value, result


def problem(seed, *, relu=True, size=None, widths=(1, 2, 3, 4, 5, 8, 13, 18)):
    """A random network with every kind of layer and link, with weights, inputs and targets."""
    rng = np.random.default_rng(seed)
    n_inputs, a, b, c = map(int, rng.choice(widths, 4))
    k = [int(side) for side in rng.integers([1, 1, 1, 2, 2, 1], [6, 4, 10, 10, 7, 4])]
    layers = [
        Layer("convolve", a, k[0], relu),
        Layer("convolve", a, k[1], relu, skip=1),
        Layer("pool"),
        Layer("convolve", b, k[2], relu),
        Layer("unpool", a, k[3], relu, skip=2),
        Layer("unpool", c, k[4], relu),
        Layer("convolve", 1, k[5]),
    ]
    height, width = size or map(int, rng.integers(1, 12, 2))
    flat = rng.standard_normal(count_parameters(layers, n_inputs), np.float32)
    for weights, biases in split_parameters(layers, n_inputs, flat):
        weights *= np.sqrt(len(biases) / weights.size)
        biases[:] = 0.1 + 0.1 * biases
    inputs = rng.standard_normal((BATCH, height, width, n_inputs), np.float32)
    return layers, flat, inputs, rng.random((BATCH, 2 * height, 2 * width), np.float32)


def trainer(instruction_set, layers, flat, inputs, loss=SQUARE, *, paired=False, n_threads=1, decay=0.0):
    sizes = map_sizes(layers, inputs.shape[1:])
    return _convolution.Trainer(
        instruction_set, described(layers), sizes, flat, loss, (0.9, 0.99), decay, paired, n_threads
    )


def test_a_convolution_is_scipys_correlation(instruction_set):
    rng = np.random.default_rng(0)
    image, flat = rng.integers(-9, 9, (7, 21)), rng.integers(-9, 9, 26).astype(np.float32)
    found = run([Layer("convolve", 1, 5)], flat, image[None, :, :, None], 1)
    assert_array_equal(found[0, :, :, 0], correlate2d(image, flat[:25].reshape(5, 5), "same") + flat[25])


def test_pooling_and_unpooling_by_hand(instruction_set):
    image = np.array([[1, 5, 2], [3, 4, -1], [-2, -7, 6]], np.float32)[None, :, :, None]
    found = run([Layer("pool"), Layer("convolve", 1, 1)], np.float32([1, 0]), image, 1)
    assert_array_equal(found[0, :, :, 0], [[5, 2], [-2, 6]])
    found = run([Layer("pool"), Layer("unpool", 1, 2, relu=True)], np.float32([1, 0, 0, 0, 0]), image, 1)
    assert_array_equal(found[0, :, :, 0], [[5, 0, 2, 0], [0, 0, 0, 0], [0, 0, 6, 0], [0, 0, 0, 0]])


@pytest.mark.parametrize("seed", range(12))
def test_outputs_match_the_reference_whatever_the_batch_and_threads(instruction_set, seed):
    layers, flat, inputs, _ = problem(seed, size=(3, 30 + seed) if seed % 3 == 0 else None)
    sizes = map_sizes(layers, inputs.shape[1:])
    inputs = inputs[:19]
    found = np.empty((4, len(inputs), *sizes[-1]), np.float32)
    for outputs, (batch, n_threads) in zip(found, [(16, 1), (1, 1), (16, 2), (1, 2)], strict=True):
        _convolution.Network(instruction_set, described(layers), sizes, flat, batch, n_threads).run(inputs, outputs)
    assert_allclose(found[0], reference_forward(layers, flat, inputs)[-1], atol=2e-5)
    assert (found == found[0]).all()


@pytest.mark.parametrize("seed", range(12))
def test_gradients_match_the_reference(instruction_set, seed):
    layers, flat, inputs, targets = problem(seed, size=(19, 14) if seed == 0 else None)
    loss = (SQUARE, MIXED)[seed % 2]
    value, gradient = reference_gradient(layers, flat, inputs, targets, loss)
    found = trainer(instruction_set, layers, flat, inputs, loss).gradient(inputs, targets)
    assert_allclose(found[0], value, rtol=1e-4)
    assert_allclose(found[1], gradient, atol=1e-4 * np.abs(gradient).max())


@pytest.mark.parametrize("seed", range(12))
def test_16_bit_gradients_are_close(instruction_set, seed):
    options = {"widths": WIDE} if seed % 3 == 1 else {}
    layers, flat, inputs, targets = problem(seed, relu=False, size=(19, 14) if seed == 0 else None, **options)
    exact, rounded = (
        trainer(instruction_set, layers, flat, inputs, paired=paired).gradient(inputs, targets)[1]
        for paired in (False, True)
    )
    for a, b in zip(*(split_parameters(layers, inputs.shape[3], g) for g in (exact, rounded)), strict=True):
        assert np.linalg.norm(a[0] - b[0]) < (0.08 if instruction_set == "avx512bf16" else 0.01) * np.linalg.norm(a[0])


@pytest.mark.parametrize("n_inputs", [8, 33, 700])
def test_16_bit_sums_hold_the_largest_terms(instruction_set, n_inputs):
    """All weights are equal and so are each image's values, so that no sum could be larger."""
    layers = [Layer("convolve", 9, 3), Layer("convolve", 1, 1)]
    flat = np.ones(count_parameters(layers, n_inputs), np.float32)
    levels = (-2.0) ** np.arange(-BATCH // 2, BATCH // 2)
    inputs = np.ones((BATCH, 3, 4, n_inputs), np.float32) * levels[:, None, None, None].astype(np.float32)
    targets = np.zeros((BATCH, 3, 4), np.float32)
    found = trainer(instruction_set, layers, flat, inputs, paired=True).gradient(inputs, targets)[0]
    assert_allclose(found, reference_gradient(layers, flat, inputs, targets, SQUARE)[0], rtol=0.01)


@pytest.mark.parametrize("loss", [SQUARE, MIXED])
def test_gradients_match_finite_differences(instruction_set, loss):
    layers, flat, inputs, targets = problem(5, size=(5, 4))
    gradient = trainer(instruction_set, layers, flat, inputs, loss).gradient(inputs, targets)[1]
    rng = np.random.default_rng(0)
    for part in range(12):  # each layer's weights, and its biases
        direction = np.zeros(len(flat))
        view = split_parameters(layers, inputs.shape[3], direction)[part // 2][part % 2]
        view[...] = rng.standard_normal(view.shape)
        ends = [
            reference_loss(reference_forward(layers, flat + h * direction, inputs)[-1], targets, loss)[0]
            for h in (1e-7, -1e-7)
        ]
        assert_allclose(gradient @ direction, (ends[0] - ends[1]) / 2e-7, rtol=2e-3, atol=1e-6)


def test_steps_are_adams(instruction_set):
    layers, flat, inputs, targets = problem(1, size=(17, 16))
    expected, first, second = flat.copy(), 0.0, 0.0
    for step, rate in enumerate([0.002, 0.001], 1):
        gradient = trainer(instruction_set, layers, expected, inputs).gradient(inputs, targets)[1]
        first, second = 0.9 * first + 0.1 * gradient, 0.99 * second + 0.01 * gradient**2
        move = first / (1 - 0.9**step) / (np.sqrt(second / (1 - 0.99**step)) + 1e-8)
        expected = (expected * (1 - rate * 0.5) - rate * move).astype(np.float32)
    twice = [array[np.r_[0:16, 0:16, 16:32, 16:32]] for array in (inputs, targets)]
    trainer(instruction_set, layers, flat, inputs, decay=0.5).learn(*twice, np.array([0.002, 0.001]))
    assert_allclose(flat, expected, atol=2e-5)


@pytest.mark.parametrize("paired", [False, True])
def test_training_does_not_depend_on_threads(instruction_set, paired):
    for layers, flat, inputs, targets in (problem(2, size=(18, 15)), problem(3, size=(2, 3)), problem(4, widths=WIDE)):
        copies = [flat.copy() for _ in range(3)]
        for copy, n_threads in zip(copies, (1, 2, 6), strict=True):
            learner = trainer(instruction_set, layers, copy, inputs, MIXED, paired=paired, n_threads=n_threads)
            for _ in range(2):
                learner.learn(inputs, targets, np.array([0.01]))
        assert not np.array_equal(copies[0], flat)
        assert_array_equal(copies[0], copies[1])
        assert_array_equal(copies[0], copies[2])


def test_misfits_never_reach_the_kernels(instruction_set):
    layers, flat, inputs, targets = problem(0, size=(4, 4))
    sizes = map_sizes(layers, inputs.shape[1:])
    for bad in [
        (described(layers), sizes, flat[:-1], 1),
        (described(layers), sizes, flat, 3),
        (described(layers), [*sizes[:-1], (9, 8, 1)], flat, 1),
        (described([*layers[:-1], Layer("convolve", 1, 11)]), sizes, flat, 1),
        (described([*layers[:-1], layers[-1]._replace(skip=0)]), sizes, flat, 1),
    ]:
        with pytest.raises(ValueError, match=r"fit|Expected|cannot add"):
            _convolution.Network(instruction_set, *bad, 1)
    learner = trainer(instruction_set, layers, flat, inputs)
    for bad in [(inputs[:, 1:], targets), (inputs, targets[:, 1:]), (inputs[1:], targets[1:])]:
        with pytest.raises(ValueError, match=r"fit|Expected"):
            learner.learn(*bad, np.array([0.01]))


def reference_resampling(n_from, n_to, start, step):
    matrix = np.zeros((n_to, n_from))
    source = np.pad(np.arange(n_from), 200, "symmetric")
    for i, position in enumerate(start + step * np.arange(n_to)):
        for j in range(int(np.floor(position)) - 1, int(np.floor(position)) + 3):
            d = abs(position - j)
            matrix[i, source[j + 200]] += 1.5 * d**3 - 2.5 * d**2 + 1 if d < 1 else -0.5 * (d - 1) * (d - 2) ** 2
    return matrix


@pytest.mark.parametrize("seed", range(8))
def test_resampling_matches_the_reference(instruction_set, seed):
    rng = np.random.default_rng(seed)
    height, width, *shape = map(int, rng.integers(1, 45, 4))
    images, chosen = rng.random((3, height, width), np.float32), np.array([2, 0, 2, 1])
    views = np.float32(rng.uniform(-1, 1, (4, 7)) * [30, 30, 2, 2, 1, 1, 1])
    found = _convolution.resample(instruction_set, images, chosen, views, shape, 2)
    for picture, image, (top, left, down, across, *tone) in zip(found, images[chosen], views.tolist(), strict=True):
        plain = (
            reference_resampling(height, shape[0], top, down)
            @ image
            @ reference_resampling(width, shape[1], left, across).T
        )
        assert_allclose(picture, np.polyval(tone[::-1], plain.clip(0, 1)), atol=1e-5)
    with pytest.raises(IndexError):
        _convolution.resample(instruction_set, images, chosen + 1, views, shape, 1)
