"""Draws of a standardised table, each under its own plausible parameters.

A draw completes the rows under one plausible normal. For a random share of them, a mixture's draw takes the place
of the normal noise: it is whitened under the fitted normal, so it keeps its shape and gains the parameters' doubt.
Last, it is stretched about the imputer's means, to the standard deviations that the imputer states.
"""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import repeat
from typing import NamedTuple

import numpy as np

from .doubt import Doubt
from .mixture.em import carried_errors
from .mixture.members import Ensemble
from .normal.distribution import Normal
from .patterns import Patterns

_N_PROBES = 8  # plausible normals, that measure how far their doubt widens the draws
_SURELY_CARRIED = 0.85  # of `carried_errors`, since the members' priors hold them back


class Chunk(NamedTuple):
    """n rows to complete, and what the imputer makes of their r leading columns."""

    Z: np.ndarray
    patterns: Patterns
    means: np.ndarray  # (n, r)
    offsets: np.ndarray  # (n, q) from the normal's means to the imputer's
    stretches: np.ndarray  # (n, r) of a draw's distance from the mean
    drifts: np.ndarray  # (n, r) the standard deviation of the error that a column's gaps share


class Sampler(NamedTuple):
    """One draw's parameters, and the function that completes a chunk under them."""

    complete: Callable[[Chunk, np.random.Generator], np.ndarray]
    plausible: Normal | None = None
    member: int = 0


class Draws:
    """The source of a model's draws."""

    def __init__(
        self,
        normal: Normal,
        doubt: Doubt,
        rng: np.random.Generator,
        ensemble: Ensemble | None = None,
        share: float = 0.0,
    ) -> None:
        self._normal, self._doubt, self._rng = normal, doubt, rng
        self._ensemble, self._share, self._n_members = ensemble if share else None, share, len(ensemble or [0])
        # The members bring sampling error of their own, which the plausible normals must not count again.
        self._errors = normal.slope_errors * (1 - _SURELY_CARRIED * share**2 * carried_errors(normal.pair_counts))
        self._probes = [] if normal.pair_counts.all() else [self._plausible() for _ in range(_N_PROBES)]

    def prepare(self, Z: np.ndarray, means: np.ndarray, sds: np.ndarray) -> tuple[Chunk, np.ndarray]:
        """Take the imputer's moments of the leading columns of `Z`. Returns the chunk, and the sds of its draws.

        These equal `sds`. Where some pair of columns was never observed together, they do so only on average.
        """
        gaps, r, doubt = np.isnan(Z), means.shape[1], self._doubt
        patterns, errors = Patterns.of(gaps), self._errors[:, :r]
        centres, widths = (moment[:, :r] for moment in self._normal.conditional(Z, patterns))
        offsets = np.zeros(Z.shape, np.float32)
        offsets[:, :r] = means - centres
        own = sds / doubt.factors[:r]
        spread = np.sqrt(own**2 + widths**2 * (~gaps @ errors + np.diag(errors)))  # under plausible parameters
        stretches = doubt.widening[:r] * own / np.maximum(spread, 1e-12) if doubt.is_known else np.ones(own.shape)
        drifts = doubt.drift[:r] * own
        if self._probes:
            scales, variances = own / np.maximum(widths, 1e-12), np.zeros(sds.shape)
            for probe in self._probes:
                other_centres, other_widths = probe.conditional(Z, patterns)
                variances += (other_centres[:, :r] - centres) ** 2 + (scales * other_widths[:, :r]) ** 2
            spread = np.sqrt(variances / len(self._probes))
        chunk = Chunk(Z, patterns, means, offsets, stretches.astype(np.float32), drifts.astype(np.float32))
        return chunk, np.hypot(stretches * spread, drifts)

    def samplers(self) -> Iterator[Sampler]:
        """Yield a sampler for each draw, without end. It may be used on many chunks, from several threads."""
        while True:
            for member in self._rng.permutation(self._n_members):
                plausible, drift = self._plausible(), self._rng.standard_normal(len(self._normal.mean))
                yield Sampler(partial(self._draw, plausible, member, drift), plausible, member)

    def _plausible(self) -> Normal:
        return self._normal.plausible(self._rng, self._errors)

    def _draw(
        self, plausible: Normal, member: int, drift: np.ndarray, chunk: Chunk, own: np.random.Generator
    ) -> np.ndarray:
        Z, patterns, means, offsets, stretches, drifts = chunk
        if self._ensemble is None:
            gaps, noise = np.isnan(Z), np.empty(Z.shape)
            noise[gaps] = own.standard_normal(np.count_nonzero(gaps))
        else:
            drawn = self._ensemble.draw(member, Z, own, patterns)
            if len(rows := np.flatnonzero(own.random(len(Z)) >= self._share)):
                drawn[rows] = self._normal.draw(Z[rows], own.standard_normal((len(rows), Z.shape[1])))
            # Only the noise about the imputer's means changes its scale, so the draws keep those means.
            noise = self._normal.whiten(Z, drawn - offsets, patterns)
        r = means.shape[1]
        drawn = (plausible.draw(Z, noise, patterns) + offsets)[:, :r]
        return means + stretches * (drawn - means) + drift[:r] * drifts


class NoDraws:
    """Takes the place of `Draws` where no column varies, and there is nothing to draw."""

    def prepare(self, Z: np.ndarray, means: np.ndarray, sds: np.ndarray) -> tuple[Chunk, np.ndarray]:
        return Chunk(Z, Patterns.of(np.isnan(Z)), means, Z, sds, sds), sds

    def samplers(self) -> Iterator[Sampler]:
        return repeat(Sampler(lambda chunk, own: chunk.Z))
