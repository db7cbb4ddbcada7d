"""Finding the line that takes one study's ratings to the reference scale.

The model is x = t + e for the reference and a + b·y = t + f for the study, where t is the item's true value on the
reference scale and e and f are independent errors. Unlike a regression of x on y, the line a + b·y stays the same
whichever range of t the shared items cover, and lines can be chained.
"""

from dataclasses import dataclass

import numpy as np

from .scales import Scale

FITTED = "shared items"
IDENTICAL = "identical"
SAME_SCALE = "same scale"
SCALE_ENDS = "scale ends"
SAME_POPULATION = "same mean and SD"

_FEWEST_SHARED = 10
# Attributes that two studies word differently break the model by about the sampling error of this many items.
_MOST_TRUSTED = 500
# Where a guess replaces shared items, the study's level is doubted by this many of the reference's SDs.
_GUESS_DOUBT = 0.5


@dataclass(frozen=True)
class Line:
    """The map ``intercept + slope * y``, with what is known of its errors, in the reference's units.

    Attributes
    ----------
    method : str
    slope, intercept, r : float
    reference_var, study_var : float
        The variances of e and f.
    pivot, level_var : float
        The value at which the line is best known, and its variance there.
    slope_var : float
        The sampling variance of the slope's logarithm.
    balance_var : float
        The further variance of that logarithm, from not knowing which study is the noisier.
    cut : bool
        Whether the shared items were picked by the study's own ratings.
    """

    method: str
    slope: float
    intercept: float
    r: float
    reference_var: float
    study_var: float
    pivot: float = 0.0
    level_var: float = 0.0
    slope_var: float = 0.0
    balance_var: float = 0.0
    cut: bool = False


@dataclass(frozen=True, eq=False)
class Ratings:
    """One side of a link: its ratings of the shared items, paired with the other side's, and of its other items."""

    shared: np.ndarray
    own: np.ndarray

    @property
    def all(self) -> np.ndarray:
        return np.concatenate([self.shared, self.own])

    @property
    def is_cut(self) -> bool:
        """Whether thresholds on these very ratings separate the shared items from the others."""
        if min(len(self.shared), len(self.own)) < 2 * _FEWEST_SHARED:
            return False
        # If so, no rating of one kind lies within the other's range, ties at a threshold aside.
        return any(
            not np.any((outer > inner.min()) & (outer < inner.max())) and len(np.unique(inner[:1000])) > 2
            for inner, outer in ((self.shared, self.own), (self.own, self.shared))
        )


def find_line(x: Ratings, y: Ratings, witnesses: np.ndarray, witness_rows: slice, assume: str) -> Line:
    """Fit the line from `y` to `x` on the shared items, or assume one if they are too few.

    `witnesses` holds other ratings, with gaps, of the shared items that `witness_rows` picks.
    `assume` is as for `fuse`.
    """
    n = len(x.shared)
    varies = n > 2 and np.ptp(x.shared) > 0 and np.ptp(y.shared) > 0
    r = float(np.corrcoef(x.shared, y.shared)[0, 1]) if varies else np.nan
    if varies and np.array_equal(x.shared, y.shared):
        return Line(IDENTICAL, 1.0, 0.0, 1.0, 0.0, 0.0)
    if not varies or (n < _FEWEST_SHARED and (n < 4 or abs(r) < 0.98)):
        return _assume_line(x, y, r, assume)

    mean = np.array([x.shared.mean(), y.shared.mean()])
    cov = np.cov(x.shared, y.shared)
    cut = y.is_cut
    if cut or x.is_cut:
        mean, cov = _undo_cut(mean, cov, int(cut), (y if cut else x).all)
        witnesses = witnesses[:, :0]  # a cut makes the errors depend on the true values
    sd_x, sd_y = np.sqrt(np.diag(cov))
    sign = -1.0 if r * np.sqrt(n) < -2 else 1.0  # a scale is reversed only on evidence
    strength = float(np.clip(sign * cov[0, 1] / (sd_x * sd_y), 0.05, 1 - 1e-14))
    scores_x, scores_y = (x.shared[witness_rows] - mean[0]) / sd_x, sign * (y.shared[witness_rows] - mean[1]) / sd_y
    balance, balance_var = _balance(scores_x, scores_y, strength, witnesses)

    slope = sign * np.exp(balance) * sd_x / sd_y
    true_var = strength * np.exp(balance) * sd_x**2
    reference_var, study_var = sd_x**2 - true_var, (slope * sd_y) ** 2 - true_var
    floor = 1e-16 * sd_x**2
    return Line(
        FITTED,
        float(slope),
        float(mean[0] - slope * mean[1]),
        r,
        float(max(reference_var, floor)),
        float(max(study_var, floor)),
        pivot=float(x.shared.mean()),
        level_var=float(max(reference_var + study_var, 0) / (n - 2)),
        slope_var=(1 - strength**2) / (n - 2),
        balance_var=0.0 if cut else balance_var,
        cut=cut,
    )


def _undo_cut(mean: np.ndarray, cov: np.ndarray, side: int, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Pearson's correction: the moments before items were selected on variable `side`, whose `values` are all known."""
    gain = cov[side] / cov[side, side]
    return (
        mean + gain * (values.mean() - mean[side]),
        cov + np.outer(gain, gain) * (values.var(ddof=1) - cov[side, side]),
    )


def _balance(x: np.ndarray, y: np.ndarray, r: float, witnesses: np.ndarray) -> tuple[float, float]:
    """Return θ, half the log ratio of the reliabilities of the z-scores `x` and `y`, and its variance.

    Their correlation `r` only confines θ to ±log r. But any third rating correlates e^θ times as well with `x` as with
    `y`. What the witnesses say is shrunk towards 0, equal reliability, the more they are weak, few or at odds.
    """
    bound = -np.log(r)
    prior_var = bound**2 / 3
    evidence = []
    for witness in witnesses.T:
        known = ~np.isnan(witness)
        if (n := np.count_nonzero(known)) >= 2 * _FEWEST_SHARED and np.ptp(witness[known]) > 0:
            z = witness[known] - witness[known].mean()
            z *= np.sqrt(1 / (1 / n + 1 / _MOST_TRUSTED)) / (n * z.std())
            evidence.append((z @ (x[known] + y[known]) / 2, z @ (x[known] - y[known])))
    common, contrast = np.reshape(evidence, (-1, 2)).T
    common = np.where(np.abs(common) > 3, common, 0.0)  # in standard errors
    if not common.any():
        return 0.0, prior_var
    ratio = common @ contrast / (common @ common)  # 2 tanh(θ/2)
    scatter = np.sum((contrast - ratio * common) ** 2) / max(len(common) - 1, 1)
    noise_var = max(scatter, 2 * (1 - r)) / np.max(common**2)  # witnesses overlap, so only the best one counts
    trust = prior_var / (prior_var + noise_var)
    theta = 2 * np.arctanh(np.clip(ratio / 2, -0.99, 0.99))
    return float(np.clip(trust * theta, -0.98 * bound, 0.98 * bound)), float((1 - trust) * prior_var)


def _assume_line(x: Ratings, y: Ratings, r: float, assume: str) -> Line:
    xs, ys = x.all, y.all
    scale_x, scale_y = Scale.of(xs), Scale.of(ys)
    constant = np.ptp(xs) == 0 or np.ptp(ys) == 0
    if constant or assume == "same-scale" or (assume == "auto" and _look_alike(xs, ys, scale_x, scale_y)):
        method, slope, intercept = SAME_SCALE, 1.0, 0.0
    elif assume == "auto" and np.ptp(xs) >= 0.8 * scale_x.width and np.ptp(ys) >= 0.8 * scale_y.width:
        slope = scale_x.width / scale_y.width
        method, intercept = SCALE_ENDS, scale_x.low - slope * scale_y.low
    else:
        slope = float(xs.std() / ys.std())
        method, intercept = SAME_POPULATION, float(xs.mean() - slope * ys.mean())
    error_var = float(np.mean((x.shared - intercept - slope * y.shared) ** 2) / 2) if len(x.shared) else 0.0
    doubt = 0.0 if method == SAME_SCALE else float(_GUESS_DOUBT * xs.std())
    return Line(method, slope, intercept, r, error_var, error_var, level_var=doubt**2)


def _look_alike(xs: np.ndarray, ys: np.ndarray, scale_x: Scale, scale_y: Scale) -> bool:
    """Whether nothing shows that two columns are on different scales."""
    chance = 2 * np.sqrt(0.5 / len(xs) + 0.5 / len(ys))  # two standard errors of the log ratio of SDs
    if np.isfinite(scale_x.width) and (scale_x.low, scale_x.high) == (scale_y.low, scale_y.high):
        # Only the widest usual scales can hide a narrower one, such as 0 to 20.
        return scale_x.high <= 10 or abs(np.log(np.abs(xs).max() / np.abs(ys).max())) < np.log(2.5) + chance
    if scale_x.discrete and scale_y.discrete and chance < 0.2:
        return False  # enough whole-number ratings show the ends themselves
    log_ratio = np.log(xs.std() / ys.std())
    if np.isfinite(scale_x.width + scale_y.width) and _falls_short(xs, ys, scale_x, scale_y):
        # Other items on the same scale would also fall short, but would keep their spread.
        unexplained = log_ratio - np.log(scale_x.width / scale_y.width)
        if abs(unexplained) < abs(log_ratio):
            return False
    spread_gap = abs(log_ratio) - chance
    overlap = min(xs.max(), ys.max()) - max(xs.min(), ys.min())
    return spread_gap < np.log(1.15) and overlap > (0.5 - chance) * min(np.ptp(xs), np.ptp(ys))


def _falls_short(xs: np.ndarray, ys: np.ndarray, scale_x: Scale, scale_y: Scale) -> bool:
    """Whether one column has no rating beyond its scale, where the other's share there would give it five or more."""
    return any(
        np.mean((others < scale.low) | (others > scale.high)) * len(own) >= 5
        for own, scale, others in ((xs, scale_x, ys), (ys, scale_y, xs))
    )
