"""Working through a collection of images in parallel, with few in memory."""

import os
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sized
from contextlib import closing
from typing import Any, TypeVar

import numpy as np

from .. import _kernels
from .._parallel import in_parallel
from .._progress import Monitor

_Out = TypeVar("_Out")
_PIXELS_A_GROUP = 1 << 19

Group = list[tuple[int, Any]]  # images, each after its number


def in_groups(
    work: Callable[[Group], _Out],
    images: Any,
    most: int,
    n_threads: int | None,
    chosen: np.ndarray | None = None,
    *,
    inner_threads: int = 1,
) -> Generator[tuple[int, _Out], None, None]:
    """Yield the size of each group of images, or of those chosen, and what `work` makes of it, as `in_parallel` does.

    Handing a small image to a thread takes longer than describing it, so up to `most` arrays go together. If `work`
    has several `inner_threads` of its own, it gets one larger group at a time.
    """
    total = count_of(images if chosen is None else chosen)
    threads = _kernels.thread_count(n_threads, useful=total or np.inf)
    numbered = enumerate(images) if chosen is None else ((int(i), images[i]) for i in chosen)
    if inner_threads > 1:
        threads, groups = 1, _groups(numbered, inner_threads * most, 4 * inner_threads * _PIXELS_A_GROUP)
    else:
        groups = _groups(numbered, min(most, -(-total // (4 * threads))) if total else most, _PIXELS_A_GROUP)
    with closing(in_parallel(lambda group: (len(group), work(group)), groups, threads)) as results:
        yield from results


def each_result(
    work: Callable[[Group], list[_Out]],
    images: Any,
    most: int,
    n_threads: int | None,
    monitor: Monitor,
    stage: str,
    chosen: np.ndarray | None = None,
) -> Generator[_Out, None, None]:
    """Yield the results of `in_groups` image by image, as a stage of the monitor, until that says to stop."""
    with (
        monitor.stage(stage, count_of(images if chosen is None else chosen), "image") as advance,
        closing(in_groups(work, images, most, n_threads, chosen)) as groups,
    ):
        for _, results in groups:
            for result in results:
                stop = advance(1)  # first, since the caller may never ask for more than the last result
                yield result
                if stop:
                    return


def _groups(numbered: Iterable[tuple[int, Any]], most: int, most_pixels: int) -> Iterator[Group]:
    group, pixels = [], 0
    for item in numbered:
        group.append(item)
        pixels += item[1].size if isinstance(item[1], np.ndarray) else _PIXELS_A_GROUP
        if len(group) == most or pixels >= most_pixels:
            yield group
            group, pixels = [], 0
    if group:
        yield group


def count_of(images: Any) -> int:
    """Return the number of images, or 0 if it is not known."""
    return len(images) if isinstance(images, Sized) else 0


def check_images(images: Any) -> None:
    """Refuse one image, or one path, where a collection of them belongs."""
    if isinstance(images, str | bytes | os.PathLike):
        raise TypeError(f"Expected several images, not the one path {images!r}. For a folder, use list_images(folder).")
    if isinstance(images, Mapping) or hasattr(images, "columns"):  # Iterating may give only their keys.
        raise TypeError(f"Expected several images, not a {type(images).__name__}. Pass its column or list of images.")
    if isinstance(images, np.ndarray) and images.dtype.kind in "biuf":
        if images.ndim < 3 or (images.ndim == 3 and images.shape[2] in (1, 3, 4)):
            raise ValueError(f"An array of shape {images.shape} is one image, not several. Put it in a list.")
    elif not isinstance(images, Iterable):
        raise TypeError(f"Expected several images, such as a list of arrays or paths, not a {type(images).__name__}.")


def listed(images: Any) -> Any:
    """Return images that can be counted and indexed, and that can be gone through twice."""
    check_images(images)
    images = images if isinstance(images, list | tuple | np.ndarray) else list(images)
    if not len(images):
        raise ValueError("There are no images.")
    return images


def numbered_classes(y: Any, n_images: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the distinct labels of images, and each image's place among them."""
    labels = np.asarray(y)
    if labels.shape not in ((n_images,), (n_images, 1)):
        raise ValueError(f"There are {n_images:,} images, but the labels have shape {labels.shape}.")
    if labels.dtype.kind == "f" and not (np.isfinite(labels) & (labels == labels.round())).all():
        raise ValueError("The labels must name classes, but some are missing or are not whole numbers.")
    try:
        names, places = np.unique(labels.ravel(), return_inverse=True)
    except TypeError:
        raise ValueError("The labels must be all numbers or all text, with none missing.") from None
    if (names != names).any():  # NaN among numbers that are held as objects
        raise ValueError("The labels must name classes, but some are missing.")
    return names, places
