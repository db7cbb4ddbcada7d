"""HOG against scikit-image, against a NumPy reference, and on the inputs that break similar tools."""

import numpy as np
import pytest
from scipy import ndimage

import percepfuse as pf
from percepfuse.features.hog.cells import extractor_for
from percepfuse.features.hog.histograms import mirror_hog

NORMS = ["L1", "L1-sqrt", "L2", "L2-Hys"]
VARIANTS = ["dalal", "felzenszwalb"]


def hog_stack(images, cell=8):
    """Felzenszwalb's features of grey images in one call of the kernel, as the inverters get them."""
    return extractor_for("felzenszwalb", 9, cell, 1, None).features(images[..., None], n_threads=None)


@pytest.fixture(scope="module")
def reference():
    return pytest.importorskip("skimage.feature").hog


def simulated(*shape, seed=0):
    """Blurred noise as uint8, whose small gradients often tie."""
    noise = np.random.default_rng(seed).standard_normal(shape)
    return (128 + 60 * ndimage.gaussian_filter(noise, (2, 2, 0)[: len(shape)])).clip(0, 255).astype(np.uint8)


def felzenszwalb_reference(image, bins=9, cell=(8, 8)):
    pixels = np.atleast_3d(image).astype(np.float64)
    dy, dx = np.zeros((2, *pixels.shape))
    dy[1:-1], dx[:, 1:-1] = pixels[2:] - pixels[:-2], pixels[:, 2:] - pixels[:, :-2]
    gradient = (dx + 1j * dy)[..., 0]
    for other in np.moveaxis(dx + 1j * dy, 2, 0):
        gradient = np.where(abs(other) ** 2 > 1.0001 * abs(gradient) ** 2, other, gradient)
    apart = abs((np.angle(gradient)[..., None] * bins / np.pi - np.arange(2 * bins) + bins) % (2 * bins) - bins)
    votes = abs(gradient)[..., None] * np.maximum(0, 1 - apart) / (255 if image.dtype == np.uint8 else 1)
    for axis, side in enumerate(cell):
        n = votes.shape[axis] // side
        place = np.clip((np.arange(n * side) + 0.5) / side - 0.5, 0, n - 1)
        tents = np.maximum(0, 1 - abs(place - np.arange(n)[:, None])) / side
        votes = np.moveaxis(np.tensordot(tents, votes.take(range(n * side), axis), (1, axis)), 0, axis)
    unsigned = votes[..., :bins] + votes[..., bins:]
    energy = np.pad(np.square(unsigned).sum(axis=2), 1, "edge")
    norms = 1 / np.sqrt(energy[:-1, :-1] + energy[:-1, 1:] + energy[1:, :-1] + energy[1:, 1:] + 1e-8)
    corners = np.stack([norms[:-1, :-1], norms[:-1, 1:], norms[1:, :-1], norms[1:, 1:]], axis=2)[..., None]
    signed, unsigned = (np.minimum(part[:, :, None] * corners, 0.2) for part in (votes, unsigned))
    return np.dstack([signed.sum(axis=2) / 2, unsigned.sum(axis=2) / 2, signed.sum(axis=3) / np.sqrt(2 * bins)])


def random_image(rng, height, width):
    """An image of a random type, number of channels and layout in memory."""
    channels = rng.choice([1, 1, 2, 3, 3, 3, 4, 7])
    dtype = rng.choice(["u1", "u1", "f4", "f8", "u2", "i2", "i8", "f2", ">f4", "?"])
    values = rng.random((height, width, channels))
    values = values < 0.5 if dtype == "?" else values * 255 - (100 if dtype[0] != "u" else 0)
    padded = np.zeros((height + 1, 2 * width + 1, channels + 1), dtype)
    layouts = [
        np.zeros(values.shape, dtype),
        np.zeros(values.shape, dtype, "F"),
        np.zeros((channels, height, width), dtype).transpose(1, 2, 0),
        np.zeros(values.shape, dtype)[::-1],
        np.zeros(values.shape, dtype)[:, ::-1, ::-1],
        padded[1:, :width, 1:],
        padded[:height, 1::2, :channels],
        np.zeros(values.size * np.dtype(dtype).itemsize + 1, np.uint8)[1:].view(dtype).reshape(values.shape),
    ]
    image = layouts[rng.integers(len(layouts))]
    image[:] = values
    image.flags.writeable = False
    return image


def test_a_ramp_votes_for_its_direction(instruction_set):
    y, x = np.mgrid[:40, :40]
    ramp = x * np.cos(np.radians(220)) + y * np.sin(np.radians(220))
    expected = np.zeros(31)
    expected[[11, 18 + 2]], expected[27:] = 0.4, 0.2 / np.sqrt(18)
    np.testing.assert_allclose(pf.hog(ramp, variant="felzenszwalb", feature_vector=False)[2, 2], expected, atol=1e-5)
    blocks = pf.hog(ramp, 6, cells_per_block=(2, 2), feature_vector=False)
    np.testing.assert_allclose(blocks[1, 1], np.tile([0, 0.5, 0, 0, 0, 0], (2, 2, 1)), atol=1e-6)


@pytest.mark.parametrize("orientations", [1, 2, 4, 8, 9, 12, 14, 18, 28, 36])
def test_ties_at_the_edges_of_bins_fall_as_in_scikit_image(reference, instruction_set, orientations):
    for image in (simulated(40, 48), simulated(40, 48, 3)):
        axis = -1 if image.ndim == 3 else None
        for pixels in (image, image / 255, image / np.float32(255)):
            expected = reference(pixels, orientations, channel_axis=axis)
            np.testing.assert_allclose(pf.hog(pixels, orientations, channel_axis=axis), expected, atol=1e-5)


@pytest.mark.parametrize("orientations", [4, 6, 8, 9, 12])
def test_gradients_within_rounding_of_an_axis_or_diagonal_fall_as_in_scikit_image(
    reference, instruction_set, orientations
):
    rng = np.random.default_rng(orientations)
    grey = rng.integers(0, 8, (40, 70)) * 31 + 5
    levels = rng.integers(0, 4, (40, 70, 1)) * 40 + rng.integers(0, 100, 3)  # The channels' gradients tie too.
    jitter = 1 + rng.integers(-2, 3, grey.shape) * 2.0**-52  # as resizing leaves
    for image in (grey / 255, (grey - 100) / 37, grey / 255 * jitter, levels / 255, levels.astype(np.float32) / 255):
        settings = {"orientations": orientations, "channel_axis": -1 if image.ndim == 3 else None}
        np.testing.assert_allclose(pf.hog(image, **settings), reference(image, **settings), atol=1e-5)


def test_any_shape_type_layout_and_setting_matches_scikit_image(reference, instruction_set):
    rng = np.random.default_rng(1)
    for _ in range(60):
        cell, block = tuple(rng.integers(1, 11, 2)), tuple(rng.integers(1, 4, 2))
        height, width = np.multiply(cell, block) + rng.integers(0, [12, rng.choice([3, 30, 280])])
        image = random_image(rng, height, width)
        root = bool(rng.random() < 0.3 and image.min() >= 0)
        settings = (int(rng.choice([3, 9, 9, 17, 40])), cell, block, str(rng.choice(NORMS)), False, root, False)
        found, expected = (f(image, *settings, channel_axis=2) for f in (pf.hog, reference))
        assert found.dtype == np.float32
        np.testing.assert_allclose(found, expected, atol=1e-5, err_msg=f"{image.dtype} {image.strides} {settings}")


def test_any_shape_type_layout_and_setting_matches_the_reference(instruction_set):
    rng = np.random.default_rng(2)
    for _ in range(60):
        cell, bins = tuple(rng.integers(1, 11, 2)), int(rng.choice([1, 4, 9, 9, 8, 20]))
        image = random_image(rng, *(cell + rng.integers(0, [rng.choice([3, 60]), rng.choice([3, 30, 280])])))
        found = pf.hog(image, bins, cell, feature_vector=False, channel_axis=2, variant="felzenszwalb")
        expected = felzenszwalb_reference(image / 65535 if image.dtype == np.uint16 else image, bins, cell)
        np.testing.assert_allclose(found, expected, atol=2e-5, err_msg=f"{image.dtype} {image.strides} {cell} {bins}")


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_channels_within_rounding_of_a_tie_fall_as_in_scikit_image(reference, instruction_set, dtype):
    image = np.random.default_rng(0).integers(0, 12, (40, 150, 3)).astype(dtype) / 255
    np.testing.assert_allclose(pf.hog(image), reference(image, channel_axis=-1), atol=1e-5)


def test_real_images_match_scikit_image(reference, data):
    for path in pf.list_images(data / "voc2005/bicycle", limit=2):
        image = (pf.read_image(path)[:128, :200] * 255).round().astype(np.uint8)
        axis = -1 if image.ndim == 3 else None
        for orientations in (8, 9):
            expected = reference(image, orientations, channel_axis=axis)
            np.testing.assert_allclose(pf.hog(image, orientations, channel_axis=axis), expected, atol=1e-5)


@pytest.mark.parametrize("cell", [(8, 8), (16, 16), (5, 9), (2, 3), (6, 6), (10, 12)])
@pytest.mark.parametrize("orientations", [1, 3, 8, 9])
def test_the_picture_is_scikit_images(reference, cell, orientations):
    image = simulated(50, 53)
    found, expected = (f(image, orientations, cell, visualize=True)[1] for f in (pf.hog, reference))
    np.testing.assert_allclose(found, expected, rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("shape", [(64, 64), (64, 64, 3)])
def test_felzenszwalbs_values_do_not_depend_on_the_type(shape):
    image = simulated(*shape)
    expected = pf.hog(image, variant="felzenszwalb", feature_vector=False)
    assert expected.shape == (8, 8, 31)
    for same in (image / 255, image / np.float32(255), image * np.uint16(257), image / 255 + 1e6):
        np.testing.assert_allclose(pf.hog(same, variant="felzenszwalb"), expected.ravel(), atol=1e-5)


@pytest.mark.parametrize("variant", VARIANTS)
def test_threads_do_not_change_the_result(instruction_set, variant):
    image = np.random.default_rng(0).integers(0, 256, (1100, 500), np.uint8)
    found = [pf.hog(image, variant=variant, n_threads=n) for n in (1, 2, 3)]
    np.testing.assert_array_equal(found[1], found[0])
    np.testing.assert_array_equal(found[2], found[0])


def test_a_stack_gives_each_images_own_features_and_mirrors(instruction_set):
    images = np.stack([simulated(27, 40, seed=seed) for seed in range(9)])
    cells = hog_stack(images, 5)
    for image, own in zip(images, cells, strict=True):
        np.testing.assert_array_equal(own, pf.hog(image, 9, 5, feature_vector=False, variant="felzenszwalb"))
    np.testing.assert_allclose(mirror_hog(cells), hog_stack(images[..., ::-1], 5), atol=1e-5)
    assert hog_stack(images[:0]).shape == (0, 3, 5, 31)


@pytest.mark.parametrize("variant", VARIANTS)
def test_odd_pixels_give_finite_features(instruction_set, variant):
    image = simulated(32, 40).astype(np.float64)
    expected = pf.hog(image, variant=variant)
    for same in (image - 1e9, image * 2.0**900, (image * 2.0**119).astype(np.float32)):
        np.testing.assert_allclose(pf.hog(same, variant=variant), expected, atol=1e-5)
    for flat in (np.zeros((32, 40)), np.full((32, 40), 255, np.uint8), np.broadcast_to(1.0, (32, 40)), image * 1e-300):
        assert not pf.hog(flat, variant=variant).any()
    rooted = pf.hog((image - 128) * abs(image - 128), transform_sqrt=True, variant=variant)
    np.testing.assert_array_equal(rooted, expected)


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf])
def test_nan_and_infinity_are_refused(instruction_set, variant, bad):
    for dtype in (np.float32, np.float64):
        for at in [(0, 0), (9, 9), (23, 23), (5, 5, 0), (5, 5, 1), (5, 5, 2)]:
            image = simulated(*(24, 24, 3)[: len(at)]).astype(dtype)
            image[at] = bad
            with pytest.raises(ValueError, match="NaN or infinite"):
                pf.hog(image, variant=variant)


def test_opacity_is_left_out_unless_the_channels_are_named():
    image = simulated(24, 24, 4)
    np.testing.assert_array_equal(pf.hog(image), pf.hog(image[..., :3].copy(), channel_axis=-1))
    np.testing.assert_array_equal(pf.hog(image, channel_axis=2), pf.hog(image.transpose(0, 2, 1), channel_axis=1))
    assert not np.array_equal(pf.hog(image), pf.hog(image, channel_axis=2))


@pytest.mark.parametrize(
    ("image", "settings", "message"),
    [
        (np.zeros((23, 40)), {}, "at least 24 rows and 24 columns"),
        (np.zeros((0, 0)), {}, "too small"),
        (np.zeros((9, 5)), {"variant": "felzenszwalb", "pixels_per_cell": [4, 6]}, "cell needs at least 4 rows and 6"),
        (np.zeros(50), {}, "has shape"),
        (np.zeros((3, 30, 30)), {}, "has shape"),
        (np.zeros((30, 30)), {"channel_axis": -1}, "channels along axis -1"),
        (np.zeros((30, 30, 3)), {"channel_axis": 3}, "channels along axis 3"),
        (np.zeros((30, 30), complex), {}, "real numbers"),
        ("face.png", {}, "read_image"),
        (np.broadcast_to(0, (20000, 20000)), {}, "the limit is"),
        (np.zeros((30, 30)), {"orientations": 0}, "orientations"),
        (np.zeros((30, 30)), {"orientations": 361}, "the limit is 360"),
        (np.zeros((30, 30)), {"pixels_per_cell": (8, 0)}, "pixels_per_cell"),
        (np.zeros((30, 30)), {"cells_per_block": (1, 1, 1)}, "cells_per_block"),
        (np.zeros((30, 30)), {"block_norm": None}, "block_norm"),
        (np.zeros((30, 30)), {"variant": "sift"}, "variant"),
    ],
)
def test_bad_input_names_its_cause(image, settings, message):
    with pytest.raises((ValueError, TypeError), match=message):
        pf.hog(image, **settings)


def test_features_that_cannot_fit_in_memory_are_refused():
    with pytest.raises(MemoryError, match="Computing HOG features needs"):
        pf.hog(np.broadcast_to(0.0, (9000, 9000)), 360, 1, 100)


@pytest.mark.parametrize("at_once", [100, 5000])
def test_converting_in_parts_changes_nothing(monkeypatch, at_once):
    images = simulated(5, 40, 48).astype(np.int16) - 120
    whole = pf.hog(images[0], transform_sqrt=True), hog_stack(images)
    monkeypatch.setattr("percepfuse.features.hog.cells._NUMBERS_AT_ONCE", at_once)
    np.testing.assert_array_equal(pf.hog(images[0], transform_sqrt=True), whole[0])
    np.testing.assert_array_equal(hog_stack(images), whole[1])
