"""The mean images of real items, to set beneath a strip.

They are never saved. A mean has far more pixels than there are items, so whoever also has the images could solve for
the items that went into it, and so learn their ratings.
"""

from dataclasses import dataclass

import numpy as np

from ..boltzmann.base import BoltzmannMachine
from .items import Items
from .request import Request

_SHARE = 0.04  # of the rated items, in each mean
_FEWEST = 5


@dataclass(frozen=True, eq=False)
class RealItems:
    """Rated items with their images."""

    items: Items
    thumbnails: np.ndarray  # (n, height, width, 3), uint8

    def means(self, machine: BoltzmannMachine, request: Request, values: np.ndarray) -> np.ndarray:
        """Return the mean image at each of the strips' `values`, as float32 of shape (s, steps, height, width, 3)."""
        places = [self.items.ratings[:, [j, *request.given]] for j in request.columns]
        if request.units:
            places += list(machine.activations(self.items.table(), request.layer).T[request.units, :, None])
        held = np.tile(list(request.given.values()), (request.n_steps, 1))
        return np.stack([self._nearest(x, np.c_[steps, held]) for x, steps in zip(places, values, strict=True)])

    def _nearest(self, places: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """Average the items whose `places` are nearest each target. The means are NaN if too few items have a place.

        Distance is Mahalanobis's, so that what is left of an attribute counts for as much as those that are given.
        """
        means = np.full((len(targets), *self.thumbnails.shape[1:]), np.nan, np.float32)
        rated = np.flatnonzero(~np.isnan(places).any(axis=1))
        if len(rated) < _FEWEST:
            return means
        places, count = places[rated], max(round(_SHARE * len(rated)), _FEWEST)
        scale = np.where(np.ptp(places, axis=0) > 0, places.std(axis=0), 1)
        metric = np.linalg.pinv(np.atleast_2d(np.cov((places / scale).T)), 1e-8, hermitian=True)
        for mean, target in zip(means, targets, strict=True):
            offsets = (places - target) / scale
            distances = np.einsum("ia,ab,ib->i", offsets, metric, offsets)
            near = distances <= np.sort(distances)[count - 1]  # All that tie are taken, as on a scale of few levels.
            mean[:] = self.thumbnails[rated[near]].mean(axis=0) / 255
        return means
