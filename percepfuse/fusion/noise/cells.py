"""The error of each of one study's means, from its trials or from its standard deviations and counts."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from .offsets import Offsets, find_offsets
from .trials import Trials

_FEWEST_FREEDOM = 3  # With fewer degrees of freedom in a whole column, its noise is unknown.
# A cell's or a rater's own variance is averaged with the usual one, which counts as between this many ratings.
_FEWEST_PRIOR, _MOST_PRIOR = 2, 40
_TAILS = 2.2  # a variance's relative variance times its degrees of freedom, which is 2 for normal ratings
_MOST_CARE = 3  # No rater counts as more ordinary raters than this, since one who always says the same seems careful.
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
        if freedom.sum() < _FEWEST_FREEDOM or not np.any(variance[known := freedom > 0] > 0):
            noises.append(None)
            continue
        spread, ratio = _spread_and_ratios(mean, variance, freedom)
        usual = spread.at(mean) * ratio
        # Cells of many raters must not set the level alone, since those may be the ones on which raters disagreed.
        usual *= np.mean(variance[known]) / np.mean(usual[known])
        typical = ratio * np.mean(variance[known]) / np.mean(ratio[known])
        noises.append(Noise(mean, typical / count, usual / count, spread, 0.0, float(np.median(count[counted]))))
        surprises[known, j] = variance[known] / usual[known] * ratio[known]
        surprises[known, j] -= surprises[known, j].mean()
    return noises, _halo(means, surprises)


def noise_of_trials(trials: Trials, means: np.ndarray) -> tuple[list[Noise | None], np.ndarray]:
    """Return the same from trials. Those of cells that are gaps in `means` are passed over."""
    trials = trials.take(~np.isnan(means[trials.item, trials.attribute]))
    columns = [_Column.of(trials.of_attribute(j)) for j in range(means.shape[1])]
    known = [column for column in columns if column]
    if not known:
        return [None] * len(columns), np.eye(len(columns))
    trials = trials.take(np.array([bool(column) for column in columns])[trials.attribute])
    # A visit is one rater's ratings of one item. Errors in two attributes go together only within visits.
    n_raters = trials.rater.max() + 1
    visits, visit = np.unique(trials.item * n_raters + trials.rater, return_inverse=True)
    residuals = np.concatenate([column.residuals for column in known])
    table = sparse.csc_array((residuals, (visit, trials.attribute)), (len(visits), len(columns)))

    surprises = np.concatenate([column.surprises() for column in known])
    compared = ~np.isnan(surprises)
    counts = np.bincount(visit[compared], minlength=len(visits))
    by_visit = np.bincount(visit[compared], surprises[compared], len(visits))[counts > 0] / counts[counts > 0]
    care = 1 / _rater_variances(visits[counts > 0] % n_raters, by_visit, n_raters)
    noises = [column.noise(care, len(means)) if column else None for column in columns]
    return noises, _correlations((table.T @ table).toarray())


@dataclass(frozen=True, eq=False)
class _Column:
    """One attribute's trials once the offsets are taken away. `item` counts the rated `rows` from 0."""

    rows: np.ndarray
    item: np.ndarray
    rater: np.ndarray
    ratings: np.ndarray
    residuals: np.ndarray
    offsets: Offsets
    spread: Spread
    ratio: np.ndarray

    @classmethod
    def of(cls, trials: Trials) -> "_Column | None":
        rows, item, n = np.unique(trials.item, return_inverse=True, return_counts=True)
        if np.sum(n - 1) < _FEWEST_FREEDOM or not np.any(np.diff(trials.value)[np.diff(item) == 0]):
            return None
        offsets = find_offsets(item, np.unique(trials.rater, return_inverse=True)[1], trials.value)
        ratings = trials.value - offsets.by_trial
        means = np.bincount(item, ratings) / n
        residuals = ratings - means[item]
        spread, ratio = _spread_and_ratios(means, np.bincount(item, residuals**2) / np.maximum(n - 1, 1), n - 1.0)
        return cls(rows, item, trials.rater, ratings, residuals, offsets, spread, ratio)

    def surprises(self) -> np.ndarray:
        """Each squared residual over what is usual for its item, or NaN for an item's only rating."""
        n = np.bincount(self.item)[self.item]
        return self.residuals**2 / self.spread.at(self.ratings - self.residuals) * n / np.where(n > 1, n - 1, np.nan)

    def noise(self, care: np.ndarray, n_rows: int) -> Noise:
        """Average the ratings, giving each rater the weight `care`."""
        n, weights = np.bincount(self.item), care[self.rater] * np.mean(1 / care[self.rater])
        total = np.bincount(self.item, weights)
        means = np.bincount(self.item, self.ratings) / n
        variance = self.offsets.variance * self.ratio / self.ratio.mean()
        # If the weights move the means by more than removing noise would, the steady raters also see things otherwise,
        # and to favour them would not give what all raters say. So the move is cut back to what noise explains.
        move = np.bincount(self.item, weights * self.ratings) / total - means
        relative = np.bincount(self.item, 1 / weights) / n**2  # the unweighted mean's variance, in ratings of weight 1
        explained = np.mean(variance * n * (relative - 1 / total))
        share = float(np.clip(explained / np.mean(move**2), 0, 1)) if move.any() else 0.0
        usual = self.spread.at(means) * self.ratio
        cells = np.full((3, n_rows), np.nan)
        cells[0, self.rows] = means + share * move
        cells[1, self.rows] = variance * n * (share / total + (1 - share) * relative)
        cells[2, self.rows] = self.offsets.plain_variance * usual / usual.mean()
        return Noise(cells[0], cells[1], cells[2], self.spread, self.offsets.shared, float(np.median(n)))


def _rater_variances(rater: np.ndarray, surprises: np.ndarray, n_raters: int) -> np.ndarray:
    """Return each rater's noise variance over the usual one, drawn towards 1 as far as chance explains it."""
    excess, n = surprises / surprises.mean() - 1, np.bincount(rater, minlength=n_raters)
    sums = np.bincount(rater, excess, n_raters)
    lasting = (np.sum(sums**2) - np.sum(excess**2)) / max(np.sum(n * (n - 1)), 1)  # the covariance of two visits
    prior = max(np.mean(excess**2) / lasting - 1, _FEWEST_PRIOR) if lasting > 0 else np.inf
    return np.maximum(1 + sums / (n + prior), 1 / _MOST_CARE)


def _spread_and_ratios(means: np.ndarray, variances: np.ndarray, freedom: np.ndarray) -> tuple[Spread, np.ndarray]:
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
    return spread, (prior + freedom * own) / (prior + freedom)


def _halo(means: np.ndarray, surprises: np.ndarray) -> np.ndarray:
    """Guess the correlations of the errors, which a table of means does not give.

    A rater who errs on one attribute tends to err on those like it, so the errors are taken to correlate some fraction
    as much as the means do. The fraction shows in the variances: where errors correlate by r, those do by r².
    """
    centred = np.nan_to_num(means - np.nansum(means, axis=0) / np.maximum(np.sum(~np.isnan(means), axis=0), 1))
    alike, together = _correlations(centred.T @ centred), _correlations(surprises.T @ surprises)
    pairs = np.triu(np.outer(known := surprises.any(axis=0), known), 1)
    evidence, most = np.sum(together[pairs] * alike[pairs] ** 2), np.sum(alike[pairs] ** 4)
    fraction = np.sqrt(np.clip(evidence / most, 0, 1)) if most > 0 else 0.0
    return fraction * alike + (1 - fraction) * np.eye(len(alike))


def _correlations(products: np.ndarray) -> np.ndarray:
    sizes = np.sqrt(np.where(products.diagonal() > 0, products.diagonal(), 1))
    correlations = products / np.outer(sizes, sizes)
    np.fill_diagonal(correlations, 1)
    return correlations
