"""A multivariate normal fitted by EM to a standardised table with gaps.

The covariance is shrunk towards a low-rank-plus-diagonal target, by as much as the data bear. The target also
settles the pairs of columns that were never observed together, of which the likelihood says nothing.
"""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.sparse.csgraph import connected_components

from .._validation import checked_array
from .patterns import Batch, batches, condense, pattern_ids, rows_by_need

_MAX_CELLS = 1 << 22  # of the table that is fitted
_MAX_STEP_WORK = 1e7  # entries of the patterns' blocks in one EM step: about a third of a second
_FULL_RUN_WORK = 1e6  # a run takes as many steps as fit in this, within the limits below
_MIN_STEPS, _MAX_STEPS = 6, 60
_PILOT_PRIOR_ROWS = 3.0
_PRIOR_DISCOUNT = 0.3
_MIN_UNIQUENESS = 0.02
_FACTOR_STEPS = 40
_MOST_AMENDMENTS = 20


@dataclass(frozen=True)
class Normal:
    """A normal distribution over q columns, and how many rows informed each entry of its covariance."""

    mean: np.ndarray  # (q,)
    covariance: np.ndarray  # (q, q)
    pair_counts: np.ndarray  # (q, q) rows that held both columns

    @cached_property
    def precision(self) -> np.ndarray:
        """The inverse of the covariance."""
        return _symmetric(np.linalg.inv(self.covariance))

    def conditional(self, Z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the mean and standard deviation of each cell of `Z`, (n, q), given the observed cells of its row."""
        gaps = np.isnan(Z)
        means, sds = Z.astype(np.float64), np.zeros(Z.shape)
        for batch, spread, centre in self._conditionals(Z, gaps, batches(gaps)):
            cells = batch.cells
            means[cells] = centre
            sds[cells] = np.sqrt(np.diagonal(spread, axis1=1, axis2=2))[batch.pattern]
        return means, sds

    def draws(
        self,
        Z: np.ndarray,
        n_draws: int,
        rng: np.random.Generator,
        others: Iterator[np.ndarray] | None = None,
        share: float = 1.0,
    ) -> Iterator[np.ndarray]:
        """Yield completed copies of `Z`, each under its own parameters from `plausible`.

        `others` yields another model's completions. For a random `share` of the rows these take the place of the
        normal noise, once whitened under this distribution: they keep their shape, and gain the parameters' doubt.
        """
        gaps = np.isnan(Z)
        plan = list(batches(gaps))
        for _ in range(n_draws):
            drawn, noise = Z.astype(np.float64), np.empty(Z.shape)
            noise[gaps] = rng.standard_normal(np.count_nonzero(gaps))
            if others is not None:
                other, taken = next(others), rng.random(len(Z)) < share
                for batch, spread, centre in self._conditionals(Z, gaps, plan):
                    whitened = batch.apply(np.linalg.inv(np.linalg.cholesky(spread)), other[batch.cells] - centre)
                    noise[batch.cells] = np.where(taken[batch.rows, None], whitened, noise[batch.cells])
            for batch, spread, centre in self.plausible(rng)._conditionals(Z, gaps, plan):
                drawn[batch.cells] = centre + batch.apply(np.linalg.cholesky(spread), noise[batch.cells])
            yield drawn

    def plausible(self, rng: np.random.Generator) -> "Normal":
        """Draw other parameters that the data could have come from.

        They carry sampling error and, for pairs never observed together, the doubt that no number of rows removes.
        """
        # Bartlett's factor of a Wishart matrix, with the columns from most to least observed and each entry as
        # certain as its own pair's count makes it. A few prior rows keep the tails finite for tiny samples.
        order = np.argsort(-np.diag(self.pair_counts), kind="stable")
        counts = self.pair_counts[np.ix_(order, order)]
        rows = counts + _PILOT_PRIOR_ROWS
        bartlett = np.tril(rng.standard_normal(rows.shape) * (counts > 0) / np.sqrt(rows), -1)
        freedom = np.diag(rows)
        np.fill_diagonal(bartlett, np.sqrt(rng.chisquare(freedom) / freedom))
        root = np.linalg.cholesky(self._completion(rng)[np.ix_(order, order)])[np.argsort(order)]
        factor = root @ bartlett
        mean = self.mean + root @ (rng.standard_normal(len(order)) / np.sqrt(freedom))
        return Normal(mean, factor @ factor.T, self.pair_counts)

    def correlation_bounds(self, a: int, b: int) -> tuple[float, float, float]:
        """Return ``(low, value, high)``: the model's correlation of two columns, within what the data allow.

        For a pair never observed together the limits are those of their partial correlation, -1 and 1, given the
        columns that were observed with both and with each other. For any other pair the three are equal.
        """
        sds = np.sqrt(np.diag(self.covariance))
        correlation = self.covariance / np.outer(sds, sds)
        value, together = float(correlation[a, b]), self.pair_counts > 0
        if together[a, b]:
            return value, value, value
        shared: list[int] = []
        for j in np.argsort(-np.minimum(self.pair_counts[a], self.pair_counts[b]), kind="stable"):
            if together[j, [a, b, *shared]].all():
                shared.append(int(j))
        links = correlation[np.ix_(shared, [a, b])]
        explained = links.T @ np.linalg.solve(correlation[np.ix_(shared, shared)], links)
        reach = np.sqrt(np.prod(1 - np.diag(explained)))
        return float(explained[0, 1] - reach), value, float(explained[0, 1] + reach)

    def leading(self, q: int) -> "Normal":
        """Return the marginal distribution of the first `q` columns."""
        return Normal(self.mean[:q], self.covariance[:q, :q], self.pair_counts[:q, :q])

    def export(self) -> dict[str, Any]:
        """Return the arrays that `restore` reads."""
        return {"mean": self.mean, "covariance": self.covariance, "pair_counts": self.pair_counts}

    @classmethod
    def restore(cls, state: Mapping[str, Any], q: int) -> "Normal":
        """Rebuild a distribution over `q` columns, or raise ValueError."""
        covariance = checked_array(state, "covariance", (q, q), np.float64)
        counts = checked_array(state, "pair_counts", (q, q), np.float64)
        if not np.allclose(covariance, covariance.T) or np.linalg.eigvalsh(covariance)[0] <= 0:
            raise ValueError("The saved covariance is not symmetric and positive definite.")
        if (counts < 0).any() or not np.array_equal(counts, counts.T):
            raise ValueError("The saved pair counts are negative or not symmetric.")
        return cls(checked_array(state, "mean", (q,), np.float64), covariance, counts)

    def _conditionals(
        self, Z: np.ndarray, gaps: np.ndarray, plan: Iterable[Batch]
    ) -> Iterator[tuple[Batch, np.ndarray, np.ndarray]]:
        """Each batch, with its patterns' conditional covariances and its rows' conditional means."""
        # With precision P, the missing cells m given the observed o have covariance C = inv(P_mm) and mean
        # mu_m - C P_mo (z_o - mu_o). One product a row keeps a row's bits independent of its batch.
        centred = np.ascontiguousarray(np.where(gaps, 0.0, Z - self.mean))
        pull = (centred[:, None, :] @ self.precision)[:, 0]
        for batch in plan:
            cells = batch.cells
            spread = np.linalg.inv(batch.blocks(self.precision))
            yield batch, spread, self.mean[cells[1]] - batch.apply(spread, pull[cells])

    def _completion(self, rng: np.random.Generator) -> np.ndarray:
        """The covariance with its unidentified entries, and only those, moved at random within the feasible set."""
        apart = self.pair_counts == 0
        np.fill_diagonal(apart, False)
        if not apart.any():
            return self.covariance
        # The direction is isotropic in the residuals of the columns concerned, given all the others.
        concerned = np.ix_(*2 * [apart.any(axis=0)])
        values, vectors = np.linalg.eigh(self.precision[concerned])
        root, inverse_root = (vectors / np.sqrt(values)) @ vectors.T, (vectors * np.sqrt(values)) @ vectors.T
        direction = _symmetric(root @ (apart[concerned] * _symmetric(rng.standard_normal(root.shape))) @ root)
        direction *= apart[concerned]
        limit = 1 / np.abs(np.linalg.eigvalsh(inverse_root @ direction @ inverse_root)).max()
        radius = 0.97 * rng.random() ** (2 / apart.sum())  # uniform in a ball with one dimension for each pair
        covariance = self.covariance.copy()
        covariance[concerned] += radius * limit * direction
        return covariance


def fit_normal(Z: np.ndarray, weights: np.ndarray | None = None, start: Normal | None = None) -> Normal:
    """Fit a normal distribution to the observed cells of a table.

    Parameters
    ----------
    Z : ndarray of shape (n, q)
        Columns of roughly zero mean and unit variance, with NaN for gaps. A very large table is sampled.
    weights : ndarray of shape (n,), optional
        How many times each row counts, as for a bootstrap.
    start : Normal, optional
        A fit to similar data, which saves steps.

    Examples
    --------
    >>> Z = np.random.default_rng(0).multivariate_normal([0, 0], [[1, 0.8], [0.8, 1]], 5000)
    >>> means, sds = fit_normal(Z).conditional(np.array([[1.0, np.nan]]))
    >>> means.round(1), sds.round(1)
    (array([[1. , 0.8]]), array([[0. , 0.6]]))
    """
    weights = np.ones(len(Z)) if weights is None else np.asarray(weights, dtype=np.float64)
    rows = _affordable_rows(np.isnan(Z) | (weights == 0)[:, None])
    data = _Statistics(Z[rows], weights[rows])
    identity = np.eye(Z.shape[1])
    if start is None:
        mean, pilot = data.run(np.zeros(len(identity)), identity, identity, _PILOT_PRIOR_ROWS, data.n_steps)
    else:
        mean, pilot = data.run(start.mean, start.covariance, identity, _PILOT_PRIOR_ROWS, data.n_steps // 2)
    target = _tempered(_factor_target(pilot, data.pair_counts), pilot, data.pair_counts)
    target = _amended(target, pilot, data.pair_counts)
    mean, free = data.run(mean, target, target, 1.0, min(10, data.n_steps // 2))
    prior_rows = _prior_rows(free, target, data.pair_counts)
    mean, covariance = data.run(mean, free, target, prior_rows, data.n_steps)
    return Normal(mean, covariance * _credible_shares(Z[rows], weights[rows]), data.pair_counts)


class _Statistics:
    """A table reduced to what EM needs."""

    def __init__(self, Z: np.ndarray, weights: np.ndarray) -> None:
        self.ones, self.values, self.gaps = condense(Z, weights)
        self.total = weights.sum()
        seen = ~self.gaps * np.abs(self.ones)[:, None]
        self.pair_counts = _symmetric(seen.T @ seen)
        self.plan = list(batches(self.gaps))
        work = sum(batch.missing.size * batch.missing.shape[1] for batch in self.plan) + self.values.size
        self.n_steps = int(np.clip(_FULL_RUN_WORK / work, _MIN_STEPS, _MAX_STEPS))

    def run(
        self, mean: np.ndarray, covariance: np.ndarray, target: np.ndarray, prior_rows: float, n_steps: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """Take EM steps, as if `prior_rows` more rows had the covariance `target`."""
        for _ in range(n_steps):
            mean, scatter = self._expect(mean, covariance)
            covariance = _symmetric(scatter + prior_rows * target) / (self.total + prior_rows)
        return mean, covariance

    def _expect(self, mean: np.ndarray, covariance: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The expected mean of the completed table, and its expected scatter about that mean."""
        q, precision = len(mean), np.linalg.inv(covariance)
        centred = np.where(self.gaps, 0.0, self.values - self.ones[:, None] * mean)
        pull, unexplained = centred @ precision, np.zeros(q * q)
        for batch in self.plan:
            cells = batch.cells
            spread = np.linalg.inv(batch.blocks(precision))
            centred[cells] = -batch.apply(spread, pull[cells])
            spread *= np.bincount(batch.pattern, self.ones[batch.rows] ** 2)[:, None, None]
            entries = batch.missing[:, :, None] * q + batch.missing[:, None, :]
            unexplained += np.bincount(entries.ravel(), spread.ravel(), q * q)
        shift = self.ones @ centred / self.total
        return mean + shift, centred.T @ centred + unexplained.reshape(q, q) - self.total * np.outer(shift, shift)


def _affordable_rows(gaps: np.ndarray) -> np.ndarray:
    """As many rows as bound the memory and the time of a step; only a pattern's first row costs a factorisation."""
    rows = rows_by_need(gaps)[: _MAX_CELLS // gaps.shape[1]]
    first, _ = pattern_ids(gaps[rows])
    work = np.zeros(len(rows))
    work[first] = gaps[rows[first]].sum(axis=1) ** 2
    return np.sort(rows[: max(2 * gaps.shape[1], int(np.searchsorted(np.cumsum(work), _MAX_STEP_WORK)))])


def _factor_target(covariance: np.ndarray, pair_counts: np.ndarray) -> np.ndarray:
    """The mean of three factor models, fitted to those entries of `covariance` that many rows support.

    No rank is chosen: a factor whose signal-to-noise ratio is s is kept in the share s² / (s² + t²), for three
    thresholds t that rise with the number of columns per row.
    """
    variances = np.diag(covariance)
    trust = np.minimum(1, 2.5 * pair_counts / pair_counts.max())
    np.fill_diagonal(trust, 1)
    unit = (25 * len(covariance) / max(float(np.median(np.diag(pair_counts))), 1)) ** 0.25
    thresholds = unit * np.array([[0.5], [1.0], [2.0]])
    models, noise = covariance, np.tile(1 / np.diag(np.linalg.inv(covariance)), (len(thresholds), 1))
    for _ in range(_FACTOR_STEPS):
        scale = np.sqrt(noise[:, :, None] * noise[:, None, :])
        values, vectors = np.linalg.eigh((trust * covariance + (1 - trust) * models) / scale)
        signal = np.maximum(values - 1, 0)
        common = (vectors * (signal**3 / (signal**2 + thresholds**2))[:, None, :]) @ vectors.swapaxes(1, 2) * scale
        noise = np.maximum(variances - np.diagonal(common, axis1=1, axis2=2), _MIN_UNIQUENESS * variances)
        models = common + noise[:, :, None] * np.eye(len(covariance))
    return models.mean(axis=0)


def _tempered(target: np.ndarray, covariance: np.ndarray, pair_counts: np.ndarray) -> np.ndarray:
    """Move the target's guesses for unobserved pairs towards conditional independence, if they deserve it.

    Given all other columns, the target predicts residual correlations among those in such pairs. Some can be
    checked, within a study; all are scaled by the slope of the observed ones on the predicted.
    """
    concerned = (pair_counts == 0).any(axis=0)
    block = np.ix_(concerned, concerned)
    predicted, observed = (np.linalg.inv(np.linalg.inv(matrix)[block]) for matrix in (target, covariance))
    checks = np.triu(pair_counts[block], 1) * predicted / np.outer(np.diag(predicted), np.diag(predicted))
    if (checks * predicted).sum() <= 0:
        return target
    slope = np.clip((checks * observed).sum() / (checks * predicted).sum(), 0, 1)
    tempered = target.copy()
    tempered[block] -= (1 - slope) * (predicted - np.diag(np.diag(predicted)))
    return tempered


def _amended(target: np.ndarray, covariance: np.ndarray, pair_counts: np.ndarray) -> np.ndarray:
    """Give the target the direct links that a small bridge between studies clearly shows.

    The target can outweigh a few dozen rows, so it would bias those pairs. The pair with the largest score test is
    matched to the data by one step of iterative proportional scaling, for as long as that test is beyond chance.
    """
    thin = np.triu((pair_counts > 0) & (pair_counts < pair_counts.max() / 2), 1)
    chance = max(np.log(max(thin.sum(), 1)), 2)  # lenient: a false link costs a little noise, a missed one bias
    for _ in range(min(thin.sum(), _MOST_AMENDMENTS)):
        precision = np.linalg.inv(target)
        variances = np.outer(np.diag(precision), np.diag(precision)) + precision**2
        scores = thin * pair_counts * (precision @ (covariance - target) @ precision) ** 2 / variances
        if scores.max() < chance:
            break
        pair = np.ix_(*2 * [np.unravel_index(scores.argmax(), scores.shape)])
        thin[pair] = False
        precision[pair] += np.linalg.inv(covariance[pair]) - np.linalg.inv(target[pair])
        target = _symmetric(np.linalg.inv(precision))
    return target


def _prior_rows(covariance: np.ndarray, target: np.ndarray, pair_counts: np.ndarray) -> float:
    """How many rows the target is worth: a Wishart prior of v rows lets whitened entries stray by 1 / sqrt(v).

    The estimate is discounted, because the target was fitted to the same rows.
    """
    values, vectors = np.linalg.eigh(target)
    whiten = (vectors / np.sqrt(values)) @ vectors.T
    misfit = np.average((whiten @ covariance @ whiten - np.eye(len(target))) ** 2, weights=pair_counts)
    return float(np.clip(_PRIOR_DISCOUNT / max(misfit, 1e-12), 1, max(pair_counts.max(), 30)))


def _credible_shares(Z: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """How much of each covariance to keep, so that a small table's chance correlations do not pass for structure.

    Columns joined by clearly real correlations form blocks, which are kept whole; most tables are one block. Between
    blocks, the share is that of the squared correlations which chance does not explain. The product stays positive
    definite, being a mean of the covariance and its diagonal blocks.
    """
    seen, q = ~np.isnan(Z) * weights[:, None], Z.shape[1]
    centred = np.nan_to_num(Z) - (np.nan_to_num(Z) * seen).sum(axis=0) / np.maximum(seen.sum(axis=0), 1e-12)
    centred[seen == 0] = 0
    counts, squares = seen.T @ (seen > 0), (centred**2).T @ seen
    r2 = np.minimum(((centred * seen).T @ centred) ** 2 / np.maximum(squares * squares.T, 1e-24), 1 - 1e-12)
    # -n log(1 - r²) is χ² under chance, and the largest of q² / 2 such is about 4 log q.
    blocks = connected_components(-(counts - 2.5) * np.log1p(-r2) > 4 * np.log(q) + 4, directed=False)[1]
    between = blocks[:, None] != blocks
    tested = between & (counts > 2)
    evidence = np.mean(((counts - 1) * r2)[tested]) if tested.any() else np.inf
    return np.where(between, 1 - 1 / max(evidence, 1), 1)


def _symmetric(matrix: np.ndarray) -> np.ndarray:
    return (matrix + matrix.T) / 2
