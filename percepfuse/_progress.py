"""Progress bars, which are shown only when asked for."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def progress_bar(label: str, total: int, unit: str, verbose: bool) -> Iterator[Callable[[int], object]]:
    """Yield a function that takes how many more units are done."""
    if not verbose:
        yield lambda count: None
        return
    from tqdm import tqdm

    with tqdm(desc=label, total=total, unit=unit) as bar:
        yield bar.update
