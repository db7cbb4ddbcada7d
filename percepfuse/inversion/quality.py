"""How well a picture was rebuilt."""

from typing import Any

import numpy as np

from .._scaling import row_chunks
from .._validation import check_choice


def ncc(first: Any, second: Any, *, centre: bool = True) -> Any:
    """Return the normalised cross-correlation of two grey images, or of each pair in two stacks.

    Parameters
    ----------
    first, second : array-like of shape (height, width) or (n, height, width)
        Numbers of any type and scale. Colour images go in stacks, of shape (n, height, width, channels).
    centre : bool, default=True
        Take each image's mean from it first, which gives Pearson's correlation of the pixels. Without that, it is
        their cosine, and unrelated photographs score 0.8 or more.

    Returns
    -------
    float or ndarray of shape (n,)
        From -1 to 1. It is 0 where an image is flat or, without `centre`, black.

    Examples
    --------
    >>> image = np.array([[1, 2], [3, 4]])
    >>> round(ncc(image, 5 - image), 3), round(ncc(image, 5 - image, centre=False), 3)
    (-1.0, 0.667)
    """
    check_choice(centre, "centre", True, False)
    a, b = np.asarray(first), np.asarray(second)
    if a.dtype.kind not in "biuf" or b.dtype.kind not in "biuf":
        raise TypeError(f"ncc takes arrays of numbers, not of {a.dtype} and {b.dtype}.")
    if a.shape != b.shape:
        raise ValueError(f"The images differ in shape: {a.shape} and {b.shape}.")
    if not 2 <= a.ndim <= 4 or 0 in a.shape[a.ndim > 2 :]:
        raise ValueError(f"Expected images of shape (height, width) or (n, height, width), not {a.shape}.")
    if a.ndim == 3 and a.shape[2] in (3, 4) and a.shape[1] > 4:
        raise ValueError(f"An array of shape {a.shape} is one colour image, not a stack. Pass image[None].")
    if a.ndim == 2:
        return float(_of_stacks(a[None], b[None], centre)[0])
    return _of_stacks(a, b, centre)


def _of_stacks(a: np.ndarray, b: np.ndarray, centre: bool) -> np.ndarray:
    result = np.zeros(len(a))
    for rows in row_chunks(len(a), a[:1].size):
        x, y = _levelled(a[rows], centre), _levelled(b[rows], centre)
        lengths = np.sqrt(np.einsum("ij,ij->i", x, x) * np.einsum("ij,ij->i", y, y))
        np.divide(np.einsum("ij,ij->i", x, y), lengths, out=result[rows], where=lengths > 0)
    return result.clip(-1, 1)


def _levelled(images: np.ndarray, centre: bool) -> np.ndarray:
    """A row for each image, scaled so that no square overflows, and so that a flat image centres to exactly 0."""
    rows = images.astype(np.float64, order="C").reshape(len(images), -1)
    peaks = np.maximum(rows.max(axis=1, keepdims=True), -rows.min(axis=1, keepdims=True))
    if not np.isfinite(peaks).all():
        raise ValueError("The images have pixels that are NaN or infinite.")
    rows /= np.where(peaks > 0, peaks, 1)
    if centre:
        rows -= rows.mean(axis=1, keepdims=True)
    return rows
