"""How a long job reports: a bar if `verbose` is set, and a callback that can stop a fit."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Progress:
    """How far a fit has come. ``fit(..., callback=f)`` passes one to `f` between kernel calls, in the calling thread.

    If `f` returns True, the fit ends early with a model that can be used and saved. If `f` raises an exception, the
    estimator is left as it was before the fit.

    Attributes
    ----------
    stage : str
        The part of the fit under way. A fit may have several, and each counts from zero.
    done, total : int
        How many units of the stage are finished, and how many there are at most. `total` is 0 if it is not known.
    unit : str
        What is counted, such as "iteration" or "image".

    Examples
    --------
    >>> Progress("Training", 30, 120, "update").done
    30
    """

    stage: str
    done: int
    total: int
    unit: str


Callback = Callable[[Progress], object]
Advance = Callable[[int], bool]  # takes how many more units are done, and returns whether to stop


class Monitor:
    """Reports the stages of one job. Use it only in the thread that made it.

    Once the callback has asked to stop, `stopped` is True and the callback is not called again. Each stage that
    follows should do the least that leaves a usable model.
    """

    def __init__(self, verbose: bool = False, callback: Callback | None = None) -> None:
        if callback is not None and not callable(callback):
            raise TypeError(f"callback must be a function that takes a Progress, not {callback!r}.")
        self._verbose, self._callback, self.stopped = verbose, callback, False

    def report(self, progress: Progress) -> bool:
        """Tell the callback, and return whether to stop. This method is the callback for a fit within a fit."""
        if self._callback is not None and not self.stopped:
            answer = self._callback(progress)
            # Only True stops: a callback such as ``lambda p: log.write(...)`` returns a number by accident.
            self.stopped = answer is True or answer is np.True_
        return self.stopped

    @contextmanager
    def stage(self, name: str, total: int, unit: str) -> Iterator[Advance]:
        """Yield a function that takes how many more units are done, and returns True if the job should stop."""
        bar, done = None, 0

        def advance(count: int) -> bool:
            nonlocal done
            if count and not self.stopped:
                done += int(count)
                if bar is not None:
                    bar.update(count)
                if self._callback is not None:
                    self.report(Progress(name, done, int(total), unit))
            return self.stopped

        with ExitStack() as stack:
            if self._verbose and not self.stopped:
                from tqdm import tqdm

                bar = stack.enter_context(tqdm(desc=name, total=total, unit=unit))
            yield advance


@contextmanager
def fitting(estimator: Any, callback: Callback | None) -> Iterator[Monitor]:
    """Enclose a fit and yield its `Monitor`. After any exception, Ctrl-C too, the estimator has its old attributes.

    Arrays are not copied, so a fit must replace the old ones rather than write into them.
    """
    before = dict(vars(estimator))
    try:
        yield Monitor(getattr(estimator, "verbose", False), callback)
    except BaseException:
        estimator.__dict__ = before
        raise


def progress_bar(label: str, total: int, unit: str, verbose: bool) -> AbstractContextManager[Advance]:
    """One stage with no callback, for a job that is not a fit."""
    return Monitor(verbose).stage(label, total, unit)
