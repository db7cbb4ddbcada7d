import numpy as np
import pytest

import percepfuse as pf


def test_it_is_pearsons_correlation_or_the_cosine():
    a, b = np.random.default_rng(0).random((2, 5, 7, 9))
    x, y = a.reshape(5, -1), b.reshape(5, -1)
    np.testing.assert_allclose(pf.ncc(a, b), np.diag(np.corrcoef(x, y)[:5, 5:]))
    cosines = (x * y).sum(axis=1) / np.linalg.norm(x, axis=1) / np.linalg.norm(y, axis=1)
    np.testing.assert_allclose(pf.ncc(a, b, centre=False), cosines)
    assert pf.ncc(a[0], b[0]) == pf.ncc(a, b)[0]
    assert pf.ncc(a[:0], b[:0]).shape == (0,)


@pytest.mark.parametrize("change", [lambda x: x * 1e300, lambda x: x * 1e-300, np.asfortranarray, np.float32])
def test_scale_type_and_order_do_not_matter(change):
    a, b = np.random.default_rng(0).integers(256, size=(2, 3, 6, 8), dtype=np.uint8)
    for centre in (True, False):
        np.testing.assert_allclose(pf.ncc(change(a), b, centre=centre), pf.ncc(a, b, centre=centre))


def test_a_flat_image_scores_zero():
    ramp = np.arange(35.0).reshape(5, 7)
    assert pf.ncc(np.full((5, 7), 0.1), ramp) == pf.ncc(0 * ramp, ramp, centre=False) == 0


@pytest.mark.parametrize(
    ("first", "second", "message"),
    [
        (np.ones((4, 4)), np.ones((4, 5)), "differ in shape"),
        (np.ones(4), np.ones(4), "Expected images"),
        (np.ones((0, 4)), np.ones((0, 4)), "Expected images"),
        (np.ones((4, 4)), np.full((4, 4), np.nan), "NaN"),
    ],
)
def test_bad_input_is_named(first, second, message):
    with pytest.raises(ValueError, match=message):
        pf.ncc(first, second)


def test_a_colour_image_is_not_taken_for_a_stack_of_its_rows():
    image = np.random.default_rng(0).random((20, 30, 3))
    with pytest.raises(ValueError, match="one colour image"):
        pf.ncc(image, image)
    assert pf.ncc(image[None], image[None]) == pytest.approx([1]) and pf.ncc(image[0], image[0]) == pytest.approx(1)
