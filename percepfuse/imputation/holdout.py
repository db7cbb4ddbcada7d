"""A check of the Gaussian mixtures against the linear fit, on rows that neither was fitted to."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from .._progress import Advance
from .mixture.em import fit_ensemble
from .normal.em import fit_normal
from .sampling import rows_by_need

_HELD_OUT_SHARE = 0.2
_FEWEST_HELD_OUT = 8
_MOST_ROWS = 20_000
_MASKED_ROWS = 2000  # rows with cells hidden; a held-out row may serve in up to 8
_MOST_MASKED_CELLS = 200_000
_MASK_WORK = 3e8  # each distinct random mask costs a factorisation, of about q³
_HIDDEN_SHARE = 0.3
_USUAL_SHARE, _SHARE_SD = 0.9, 0.3
_HALF_WORTH_ROWS = 75  # a table of this many gives the mixtures half the usual share
_UNTRIED_SHARE = 0.25


@dataclass(frozen=True)
class SelfCheck:
    """Root-mean-square errors on held-out cells, in standard deviations; NaN if there was no check.

    Attributes
    ----------
    share : float
        The mixtures' weight in the blend with the linear fit.
    rmse, machines_rmse, linear_rmse, mean_rmse : float
        Of the blend, the mixtures alone, the linear fit alone and the column means.
    n_cells : int
    lost : bool
        Whether the linear fit beat the blend by more than 1%, and by more than two standard errors.
    """

    share: float
    rmse: float = np.nan
    machines_rmse: float = np.nan
    linear_rmse: float = np.nan
    mean_rmse: float = np.nan
    n_cells: int = 0
    lost: bool = False

    @classmethod
    def restore(cls, state: Mapping[str, Any]) -> "SelfCheck":
        """Rebuild a check from its fields, or raise ValueError."""
        if {name: type(value) for name, value in state.items()} != {field.name: field.type for field in fields(cls)}:
            raise ValueError("The saved errors on held-out cells are not valid.")
        if not 0 <= state["share"] <= 1:
            raise ValueError("The saved share of the mixtures is not between 0 and 1.")
        return cls(**state)


def check_on_held_out_rows(
    Z: np.ndarray,
    n_ratings: int,
    n_members: int,
    rng: np.random.Generator,
    n_threads: int | None,
    advance: Advance,
) -> SelfCheck:
    """Fit to most rows of `Z`, and impute hidden cells among the first `n_ratings` columns of the rest."""
    rows = rng.permutation(rows_by_need(Z, _MOST_ROWS, n_threads))
    held, training = np.split(Z[rows], [int(_HELD_OUT_SHARE * len(rows))])
    learnt = (~np.isnan(training)).sum(axis=0) > 1
    if len(held) < _FEWEST_HELD_OUT or not learnt[:n_ratings].any():
        advance(n_members)
        return SelfCheck(_UNTRIED_SHARE)
    n_ratings, held, training = int(learnt[:n_ratings].sum()), held[:, learnt], training[:, learnt]
    normal = fit_normal(training, n_threads)
    ensemble = fit_ensemble(training, normal, n_members, rng, n_threads, advance)

    sources = np.arange(min(_MASKED_ROWS, 8 * len(held), _MOST_MASKED_CELLS // held.shape[1])) % len(held)
    truth = held[sources]
    hidden = _hide(truth, np.isnan(training[rng.integers(len(training), size=len(truth))]), n_ratings, rng)
    if not hidden.any():
        return SelfCheck(_UNTRIED_SHARE)
    shown = np.where(hidden, np.nan, truth)
    linear = normal.conditional(shown)[0][hidden]
    error, change = truth[hidden] - linear, ensemble.conditional(shown, n_threads)[0][hidden] - linear

    def standard_error(terms: np.ndarray) -> float:
        """Of a sum over cells, of which those from one row go together."""
        sums = np.bincount(sources[np.nonzero(hidden)[0]], terms)
        return float(sums.std() * np.sqrt(len(sums)))

    size = max(change @ change, 1e-12)
    best = error @ change / size
    doubt = (standard_error((error - best * change) * change) / size) ** 2
    share = _share(best, doubt, len(rows))
    blend, mixtures, alone, means = (
        float(np.sqrt(np.mean(errors**2)))
        for errors in (error - share * change, error - change, error, (truth - normal.mean)[hidden])
    )
    excess = (error - share * change) ** 2 - error**2
    lost = bool(blend > 1.01 * alone and excess.sum() > 2 * standard_error(excess))
    return SelfCheck(share, blend, mixtures, alone, means, len(error), lost)


def _share(best: float, doubt: float, n_rows: int) -> float:
    """The least-squares share, drawn towards the usual one as far as it is uncertain."""
    usual = _USUAL_SHARE * n_rows / (n_rows + _HALF_WORTH_ROWS)
    return float(np.clip((best * _SHARE_SD**2 + usual * doubt) / (_SHARE_SD**2 + doubt), 0, 1))


def _hide(rows: np.ndarray, real_gaps: np.ndarray, n_ratings: int, rng: np.random.Generator) -> np.ndarray:
    """Give each row another row's gaps.

    Where those would hide nothing or everything, it gets random ones, in the columns that have gaps if any do.
    """
    known = ~np.isnan(rows)
    hidden = known & real_gaps
    unfit = ~hidden[:, :n_ratings].any(axis=1) | (hidden == known).all(axis=1)
    lacking = real_gaps.any(axis=0) | ~real_gaps[:, :n_ratings].any()
    n, q = int(unfit.sum()), rows.shape[1]
    masks = rng.random((min(n, max(4, int(_MASK_WORK / q**3))), q)) < _HIDDEN_SHARE
    hidden[unfit] = known[unfit] & lacking & np.resize(masks, (n, q))
    hidden[:, n_ratings:] = False
    return hidden
