"""The line that takes one study's ratings to the reference scale, and how it is fitted on shared items.

The model is x = t + e for the reference and a + b·y = t + f for the study, where t is the item's true value on the
reference scale and e and f are independent errors of one size. Unlike a regression of x on y, the line a + b·y stays
the same whichever range of t the shared items cover, so lines can be chained.
"""

from dataclasses import dataclass

import numpy as np

from .selection import Window

REFERENCE = "reference"
FITTED = "shared items"
IDENTICAL = "identical"
SAME_LABELS = "same labels"
SHARED_LABELS = "labels of shared items"
SAME_SCALE = "same scale"
SCALE_ENDS = "scale ends"
SAME_POPULATION = "same mean and SD"
ASSUMPTIONS = {
    SAME_SCALE: "it uses the same scale",
    SCALE_ENDS: "the ends of its scale mean the same as the reference's",
    SAME_POPULATION: "its items have the same mean and SD as the reference's",
}
FEWEST_SHARED = 10

_PRIOR_ITEMS = 30  # a small group of linked items borrows this much from the rest of its study
_MOST_OUTLIERS = 3


@dataclass(frozen=True)
class Line:
    """The map ``intercept + slope * y`` from a study's units to the reference's, with its errors in the latter.

    Attributes
    ----------
    method : str
    slope, intercept : float
    centre, reliability : float
        The reference's expected rating is the converted one, shrunk by its reliability towards the centre.
    cell_var : float
        The variance of the reference's rating about that, which is each item's own.
    level_var, slope_var : float
        The variances of a shift and of a stretch about the centre, which all the study's items have in common.
    window : Window or None
        The range of its own ratings from which the reference chose its items, if it did.
    """

    method: str
    slope: float = 1.0
    intercept: float = 0.0
    centre: float = 0.0
    reliability: float = 1.0
    cell_var: float = 0.0
    level_var: float = 0.0
    slope_var: float = 0.0
    window: Window | None = None

    @property
    def is_exact(self) -> bool:
        """Whether the study's ratings count as the reference's own."""
        return self.method in (REFERENCE, IDENTICAL, SAME_LABELS, SAME_SCALE) and not self.level_var

    def convert(self, ratings: np.ndarray) -> np.ndarray:
        """Return the study's ratings in the reference's units."""
        return ratings if (self.slope, self.intercept) == (1, 0) else self.intercept + self.slope * ratings

    def expect(self, converted: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the reference's expected ratings of items that it did not rate, and each one's own variance."""
        means = converted - (1 - self.reliability) * (converted - self.centre)
        if self.window is not None:
            return self.window.passed_over(means, np.sqrt(self.cell_var))
        return means, np.full(len(means), self.cell_var)

    def common_var(self, converted: np.ndarray) -> np.ndarray:
        """Return the variance that the line's own error adds to each rating."""
        return self.level_var + self.slope_var * (converted - self.centre) ** 2


def can_fit(x: np.ndarray, y: np.ndarray) -> bool:
    """Whether these ratings of shared items determine a line. A few do, if they lie almost exactly on one."""
    return has_a_line(x, y) and (len(x) >= FEWEST_SHARED or abs(np.corrcoef(x, y)[0, 1]) >= 0.98)


def has_a_line(x: np.ndarray, y: np.ndarray) -> bool:
    """Whether `fit_line` can take these ratings at all."""
    return bool(len(x) >= 4 and np.ptp(x) > 0 < np.ptp(y))


def outliers(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Mark the few shared items, such as typing slips, that would decide the line on their own."""
    found = np.zeros(len(x), dtype=bool)
    for _ in range(min(len(x) // FEWEST_SHARED, _MOST_OUTLIERS)):
        pairs = np.column_stack([x - x[~found].mean(), y - y[~found].mean()]) * ~found[:, None]
        # The share of the scatter, in its own direction, that each item holds.
        leverages = (np.linalg.qr(pairs)[0] ** 2).sum(axis=1)
        worst, n = leverages.argmax(), np.count_nonzero(~found)
        rest = ~found & (np.arange(len(x)) != worst)
        # Among n normal items, one holds more than this share in about one study of a thousand.
        by_chance = 1 - (1e-3 / n) ** (2 / (n - 3))
        if leverages[worst] * n / (n - 1) < max(by_chance, 0.2) or not can_fit(x[rest], y[rest]):
            break
        if abs(np.corrcoef(x[rest], y[rest])[0, 1]) < abs(np.corrcoef(x[~found], y[~found])[0, 1]):
            break  # an extreme item on which both studies agree
        found[worst] = True
    return found


def fit_line(x: np.ndarray, y: np.ndarray, others: np.ndarray, sign: float = 1.0) -> Line:
    """Fit the line on the shared items' ratings `x` and `y`. `others` are the study's ratings of its other items.

    Its slope has the expected `sign`, unless the shared items clearly say otherwise.
    """
    n, r = len(x), float(np.corrcoef(x, y)[0, 1])
    sign = float(-sign if sign * r * np.sqrt(n) < -2 else sign)
    strength, variance = float(np.clip(sign * r, 0.05, 1 - 1e-14)), float(x.var(ddof=1))
    slope = sign * float(x.std() / y.std())
    intercept = float(x.mean() - slope * y.mean())
    noise_var = (1 - strength) * variance * (n - 1) / (n - 3)  # a few items leave its size in doubt
    slope_var = (1 - strength**2) / (n - 2)

    # Noise is shrunk towards the mean of the items to be linked (Kelley's formula), and not of the shared ones, which
    # may be of another kind.
    added, everything = intercept + slope * others, intercept + slope * np.concatenate([y, others])
    count = len(added) + _PRIOR_ITEMS
    centre = float((added.sum() + _PRIOR_ITEMS * everything.mean()) / count)
    spread = float((np.sum((added - centre) ** 2) + _PRIOR_ITEMS * everything.var()) / count)
    reliability = max(1 - (1 - strength) * variance / spread, 0.05)
    # The correlation cannot tell which study is the noisier, and that matters as far as the two sets of items differ.
    level_var = 2 * noise_var / (n - 2) + (centre - x.mean()) ** 2 * (slope_var + np.log(strength) ** 2 / 3)
    cell_var = (1 + reliability) * noise_var
    return Line(FITTED, slope, intercept, centre, reliability, cell_var, float(level_var), slope_var)
