"""Draws of a standardised table, each under its own plausible parameters.

A draw completes the rows under one plausible normal. For a random share of them, a mixture's draw takes the place
of the normal noise: it is whitened under the fitted normal, so it keeps its shape and gains the parameters' doubt.
"""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import repeat
from typing import NamedTuple

import numpy as np

from .mixture.members import Ensemble
from .normal.distribution import Normal
from .patterns import Patterns

_N_PROBES = 8  # plausible normals, that measure how far their doubt widens the draws


class Chunk(NamedTuple):
    """Rows to complete, and how far the imputer's means lie from the normal's."""

    Z: np.ndarray
    patterns: Patterns
    offsets: np.ndarray | float


class Sampler(NamedTuple):
    """One draw's parameters, and the function that completes a chunk under them."""

    complete: Callable[[Chunk, np.random.Generator], np.ndarray]
    plausible: Normal | None = None
    member: int = 0


class Draws:
    """The source of a model's draws. Without a normal, no column varies and there is nothing to draw."""

    def __init__(
        self, normal: Normal | None, rng: np.random.Generator, ensemble: Ensemble | None = None, share: float = 0.0
    ) -> None:
        self._normal, self._rng, self._ensemble, self._share = normal, rng, ensemble if share else None, share
        self._n_members = len(ensemble or [0])
        apart = normal is not None and not normal.pair_counts.all()
        self._probes = [normal.plausible(rng) for _ in range(_N_PROBES)] if normal and apart else []

    def prepare(self, Z: np.ndarray, means: np.ndarray, sds: np.ndarray) -> tuple[Chunk, np.ndarray]:
        """Take the imputer's moments of the leading columns of `Z`. Returns the chunk, and the sds of its draws.

        These exceed `sds` where some pair of columns was never observed together.
        """
        patterns, r = Patterns.of(np.isnan(Z)), means.shape[1]
        if self._normal is None or not (self._probes or self._ensemble):
            return Chunk(Z, patterns, 0.0), sds
        centres, widths = self._normal.conditional(Z, patterns)
        offsets = np.zeros(Z.shape, np.float32)
        offsets[:, :r] = means - centres[:, :r]
        if self._probes:
            scales, variances = sds / np.maximum(widths[:, :r], 1e-12), np.zeros(sds.shape)
            for probe in self._probes:
                other_centres, other_widths = probe.conditional(Z, patterns)
                variances += (other_centres - centres)[:, :r] ** 2 + (scales * other_widths[:, :r]) ** 2
            sds = np.sqrt(variances / len(self._probes))
        return Chunk(Z, patterns, offsets), sds

    def samplers(self) -> Iterator[Sampler]:
        """Yield a sampler for each draw, without end. It may be used on many chunks, from several threads."""
        if self._normal is None:
            yield from repeat(Sampler(lambda chunk, own: chunk.Z))
            return
        while True:
            for member in self._rng.permutation(self._n_members):
                plausible = self._normal.plausible(self._rng)
                yield Sampler(partial(self._draw, self._normal, plausible, member), plausible, member)

    def _draw(
        self, fitted: Normal, plausible: Normal, member: int, chunk: Chunk, own: np.random.Generator
    ) -> np.ndarray:
        Z, patterns, offsets = chunk
        if self._ensemble is None:
            gaps, noise = np.isnan(Z), np.empty(Z.shape)
            noise[gaps] = own.standard_normal(np.count_nonzero(gaps))
            return plausible.draw(Z, noise, patterns)
        drawn = self._ensemble.draw(member, Z, own, patterns)
        if len(rows := np.flatnonzero(own.random(len(Z)) >= self._share)):
            drawn[rows] = fitted.draw(Z[rows], own.standard_normal((len(rows), Z.shape[1])))
        # Only the noise about the imputer's means changes its scale, so the draws keep those means.
        return plausible.draw(Z, fitted.whiten(Z, drawn - offsets, patterns), patterns) + offsets
