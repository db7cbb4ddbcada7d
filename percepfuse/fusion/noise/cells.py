"""The error of each of one study's means, and how standard deviations and counts give it."""

from dataclasses import dataclass

import numpy as np

FEWEST_FREEDOM = 3  # With fewer degrees of freedom in a whole column, its noise is unknown.
# A cell's own variance is averaged with the usual one, which counts as between this many ratings.
_FEWEST_PRIOR, _MOST_PRIOR = 2, 40
_TAILS = 2.2  # a variance's relative variance times its degrees of freedom, which is 2 for normal ratings
_FAR = 15  # a deviance that chance gives one cell in ten thousand
_FREEDOM_PER_BIN = 40
_MOST_BINS = 12
_LEAST_SPREAD = 0.05  # Raters who agree wholly on a few items do not show that the next would.


@dataclass(frozen=True, eq=False)
class Spread:
    """How the variance between raters changes along a scale, as points to interpolate. It is small near the ends."""

    levels: np.ndarray
    variances: np.ndarray

    @classmethod
    def of(cls, means: np.ndarray, variances: np.ndarray, freedom: np.ndarray) -> "Spread":
        """Average the cells' variances in bins of their means. Each cell has some degrees of freedom."""
        n_bins = int(np.clip(min(freedom.sum() / _FREEDOM_PER_BIN, len(means) / 5), 1, _MOST_BINS))
        # Bins of equal counts alone would miss a thinly used end of the scale.
        edges = (np.quantile(means, steps := np.arange(1, n_bins) / n_bins) + means.min() + steps * np.ptp(means)) / 2
        bins = np.unique(np.searchsorted(edges, means), return_inverse=True)[1]
        weights, overall = np.bincount(bins, freedom), np.average(variances, weights=freedom)
        usual = (np.bincount(bins, freedom * variances) + 2 * overall) / (weights + 2)
        return cls(np.bincount(bins, freedom * means) / weights, np.maximum(usual, _LEAST_SPREAD * overall))

    def at(self, values: np.ndarray) -> np.ndarray:
        """Return the usual variance between raters of items with these means."""
        return np.interp(values, self.levels, self.variances)


@dataclass(frozen=True, eq=False)
class Noise:
    """What is known of the errors in one column of a study. The arrays have a value for each of the study's rows.

    Attributes
    ----------
    values : ndarray
        The means, less the raters' offsets where these are known.
    variance : ndarray
        The error variance of `values`, as if the cell stood at a typical place on the scale. An extreme mean of a
        few ratings has a small variance partly by luck, so to weight it by that would make the estimates worse.
    plain_variance : ndarray
        The error variance of the plain means.
    spread : Spread
    shared : float
        The variance of a further error that all the cells share.
    raters : float
        The median number of raters of a cell.
    """

    values: np.ndarray
    variance: np.ndarray
    plain_variance: np.ndarray
    spread: Spread
    shared: float
    raters: float


def noise_of_summaries(means: np.ndarray, sd: np.ndarray, n: np.ndarray) -> tuple[list[Noise | None], np.ndarray]:
    """Return each column's noise, or None where it is unknown, and the correlations of the columns' errors.

    The three arrays have the shape (n_items, n_columns). A mean with no count gets its column's median count.
    """
    noises: list[Noise | None] = []
    surprises = np.zeros(means.shape)
    for j, (mean, variance, count) in enumerate(zip(means.T, sd.T**2, n.T, strict=True)):
        counted = ~np.isnan(mean) & (count > 0)
        count = np.where(counted, count, np.median(count[counted]) if counted.any() else np.nan)
        freedom = np.where(np.isnan(mean + variance + count), 0, np.maximum(count - 1, 0))
        if freedom.sum() < FEWEST_FREEDOM or not np.any(variance[known := freedom > 0] > 0):
            noises.append(None)
            continue
        spread, ratio = spread_and_ratios(mean, variance, freedom)
        usual = spread.at(mean) * ratio
        # Cells of many raters must not set the level alone, since those may be the ones on which raters disagreed.
        usual *= np.mean(variance[known]) / np.mean(usual[known])
        typical = ratio * np.mean(variance[known]) / np.mean(ratio[known])
        noises.append(Noise(mean, typical / count, usual / count, spread, 0.0, float(np.median(count[counted]))))
        surprises[known, j] = variance[known] / usual[known] * ratio[known]
        surprises[known, j] -= surprises[known, j].mean()
    return noises, _halo(means, surprises)


def spread_and_ratios(means: np.ndarray, variances: np.ndarray, freedom: np.ndarray) -> tuple[Spread, np.ndarray]:
    """Return the usual variance along the scale, and how many times that each cell's own variance probably is."""
    known = freedom > 0
    spread = Spread.of(means[known], variances[known], freedom[known])
    usual = spread.at(means)
    own = np.where(known, variances / usual, 1)
    # What chance does not explain of the scatter in `own` shows how much items really differ. Chance does more near
    # a scale's ends, where few raters ever differ, so the cells there count for less.
    weights = (freedom * usual**2)[known]
    chance = np.average(_TAILS / freedom[known], weights=weights)
    real = (np.average((own[known] - 1) ** 2, weights=weights) - chance) / (1 + chance)
    prior = np.clip(2 / real, _FEWEST_PRIOR, _MOST_PRIOR) if real > 0 else _MOST_PRIOR
    # A cell that is far beyond chance goes by its own variance, unless that is 0, which a short scale gives too easily.
    deviance = freedom * (own - 1 - np.log(np.where(own > 0, own, np.exp(-1))))
    prior = prior / (1 + (deviance / _FAR) ** 2)
    return spread, (prior + freedom * own) / (prior + freedom)


def _halo(means: np.ndarray, surprises: np.ndarray) -> np.ndarray:
    """Guess the correlations of the errors, which a table of means does not give.

    A rater who errs on one attribute tends to err on those like it, so the errors are taken to correlate some fraction
    as much as the means do. The fraction shows in the variances: where errors correlate by r, those do by r².
    """
    centred = np.nan_to_num(means - np.nansum(means, axis=0) / np.maximum(np.sum(~np.isnan(means), axis=0), 1))
    alike, together = as_correlations(centred.T @ centred), as_correlations(surprises.T @ surprises)
    pairs = np.triu(np.outer(known := surprises.any(axis=0), known), 1)
    evidence, most = np.sum(together[pairs] * alike[pairs] ** 2), np.sum(alike[pairs] ** 4)
    fraction = np.sqrt(np.clip(evidence / most, 0, 1)) if most > 0 else 0.0
    return fraction * alike + (1 - fraction) * np.eye(len(alike))


def as_correlations(products: np.ndarray) -> np.ndarray:
    """Scale sums of products to correlations. A column of zeros correlates with nothing."""
    sizes = np.sqrt(np.where(products.diagonal() > 0, products.diagonal(), 1))
    correlations = products / np.outer(sizes, sizes)
    np.fill_diagonal(correlations, 1)
    return correlations
