"""What a comparison is made of, and the ways in which two contenders' results can agree."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

Agreement = Callable[[np.ndarray, np.ndarray], tuple[bool, str]]  # from our figures and a peer's, to a verdict in words


@dataclass(frozen=True)
class Job:
    """`run` is timed. Afterwards, `figures` turns what it returned into numbers that all contenders give alike."""

    run: Callable[[], Any]
    figures: Callable[[Any], Any]


@dataclass(frozen=True)
class Case:
    """A job, as percepfuse and its peers do it.

    A contender sets up and returns its `Job`, and imports its library only when called. `work` gives the multiply-adds
    that the job needs, by the number format in which percepfuse would best do them.
    """

    contenders: Mapping[str, Callable[[], Job]]
    agreement: Agreement
    work: Mapping[str, float] = field(default_factory=dict)


def no_worse(loss: str, *, by: float, below: float = np.inf) -> Agreement:
    """Our loss passes the peer's by at most this share. Both are `below` the loss of having learnt nothing."""

    def judge(ours: np.ndarray, theirs: np.ndarray) -> tuple[bool, str]:
        agree = ours <= theirs * (1 + by) and max(ours, theirs) < below
        return bool(agree), f"{loss} {theirs:.4g} against our {ours:.4g}"

    return judge


def close(what: str, *, within: float) -> Agreement:
    """No figure differs by more than this share of the largest."""

    def judge(ours: np.ndarray, theirs: np.ndarray) -> tuple[bool, str]:
        difference = np.abs(ours - theirs).max() / np.abs(theirs).max()
        return bool(difference <= within), f"{what} within {difference:.2g} of ours"

    return judge


def alike(what: str, *, at_least: float) -> Agreement:
    """The figures correlate. This is for peers whose recipe differs from ours in its details."""

    def judge(ours: np.ndarray, theirs: np.ndarray) -> tuple[bool, str]:
        correlation = np.corrcoef(ours.ravel(), theirs.ravel())[0, 1]
        return bool(correlation >= at_least), f"{what} correlate at {correlation:.2f} with ours"

    return judge
