"""How far a fusion can be trusted: errors on held-out cells."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from .._messages import warn
from .._pandas import pd
from .._scaling import row_chunks
from ..exceptions import BaselineWarning
from .scales import Scale

REAL_GAPS = "real gaps"
NEAREST_GAPS = "nearest gaps"
NOT_SCORED = "not scored"
GOOD_R2, USEFUL_R2 = 0.5, 0.1  # conventions: below the second, imputing is little better than the attribute's mean

_CLEAR_LOSS = 0.03
_HELD_OUT_SHARE = 0.2
_MOST_TRAINING_ROWS = 200_000
_MOST_SCORED = 1000  # rows for each study and attribute
_FEWEST_SCORED = 5
_ENOUGH_DONORS = 30
_FAITHFUL_COVERAGE = 0.9
_SCORES = ["rmse", "r2", "linear_rmse", "linear_r2", "mean_rmse"]


def held_out_errors(
    fit: Callable[[pd.DataFrame], Sequence[Any]],
    inputs: pd.DataFrame,
    scales: Sequence[Scale],
    homes: pd.Categorical,
    rng: np.random.Generator,
) -> tuple[pd.DataFrame, float]:
    """Score the imputer and the baseline that `fit` returns, on rows that they were not fitted to.

    The first ``len(scales)`` columns of `inputs` are ratings, and `homes` names each row's study. A trial gives a
    held-out row, the donor, the gaps of one of a study's real rows. Returns `Fusion.held_out` and `excess_se`.
    """
    p = len(scales)
    ratings = inputs.iloc[:, :p].to_numpy()
    known = ~np.isnan(ratings)
    order = rng.permutation(len(inputs))
    held, training = np.split(order, [int(_HELD_OUT_SHARE * len(order))])
    training = np.sort(training[:_MOST_TRAINING_ROWS])
    learnt = known[training].any(axis=0)
    low, high = np.transpose([(scale.low, scale.high) for scale in scales])

    models: Sequence[Any] = ()
    found: dict[tuple[str, str], dict[str, Any]] = {}
    influences = {}
    for code, study in enumerate(homes.categories):
        patterns = known[homes.codes == code]
        n_gaps = (~patterns).sum(axis=0) * known.any(axis=0)
        donors, shown = _trials(patterns, known[held] & learnt, rng)
        donors = held[donors]
        hidden = known[donors] & ~shown & learnt
        coverage = (known[donors] & shown).sum(axis=1), shown.sum(axis=1)
        if len(donors):
            models = models or _quietly(fit, inputs.iloc[training])
            guesses = [np.clip(_imputed(model, inputs, donors, shown), low, high) for model in models]
        for j in np.flatnonzero(n_gaps):
            scored = hidden[:, j]
            row: dict[str, Any] = {"n_gaps": n_gaps[j], "n_scored": 0, "design": NOT_SCORED}
            if scored.sum() >= _FEWEST_SCORED:
                truth = ratings[donors[scored], j].astype(np.float64)
                candidates = (*(guess[scored, j] for guess in guesses), np.nanmean(ratings[training, j], dtype=float))
                squares = np.array([(candidate - truth) ** 2 for candidate in candidates])
                mse, linear_mse, mean_mse = squares.mean(axis=1)
                if mse > 0 < linear_mse:  # how each donor moves rmse / linear_rmse
                    terms = (squares[0] / mse - squares[1] / linear_mse) * np.sqrt(mse / linear_mse) / (2 * len(truth))
                    influences[len(found)] = donors[scored], terms
                variance = truth.var() if np.ptp(truth) else np.nan
                faithful = coverage[0][scored].sum() >= _FAITHFUL_COVERAGE * coverage[1][scored].sum()
                row |= {"n_scored": len(truth), "design": REAL_GAPS if faithful else NEAREST_GAPS}
                row |= {"rmse": np.sqrt(mse), "r2": 1 - mse / variance, "mean_rmse": np.sqrt(mean_mse)}
                row |= {"linear_rmse": np.sqrt(linear_mse), "linear_r2": 1 - linear_mse / variance}
            found[study, inputs.columns[j]] = row
    index = pd.MultiIndex.from_tuples(list(found), names=["study", "attribute"])
    table = pd.DataFrame(list(found.values()), index=index, columns=["n_gaps", "n_scored", "design", *_SCORES])
    table = table.astype(dict.fromkeys(_SCORES, float))
    comparable, by_donor = np.flatnonzero(_is_comparable(table)), np.zeros(len(inputs))
    for k in influences.keys() & comparable.tolist():
        np.add.at(by_donor, *influences[k])
    return table, float(np.linalg.norm(by_donor) / len(comparable)) if len(comparable) else np.nan


def excess_over_baseline(held_out: pd.DataFrame) -> float:
    """By what share the imputer's error is above the linear baseline's, on average; NaN if too little was scored."""
    scored = held_out[_is_comparable(held_out)]
    return float((scored["rmse"] / scored["linear_rmse"]).mean() - 1)


def is_beaten(held_out: pd.DataFrame, excess_se: float) -> bool:
    """Whether the linear baseline did better, over all attributes, by a margin that matters and is beyond chance."""
    return excess_over_baseline(held_out) > max(_CLEAR_LOSS, 2 * excess_se)


def warn_if_beaten(held_out: pd.DataFrame, excess_se: float) -> None:
    """Warn if the linear baseline did clearly better than the imputer."""
    if is_beaten(held_out, excess_se):
        excess = excess_over_baseline(held_out)
        warn(f"On held-out cells the imputer's error is {excess:.0%} above the linear baseline's.", BaselineWarning)


def _is_comparable(held_out: pd.DataFrame) -> pd.Series:
    return (held_out["n_scored"] >= _ENOUGH_DONORS) & (held_out["linear_rmse"] > 1e-3 * held_out["mean_rmse"])


def _trials(patterns: np.ndarray, donors: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Pair donors with patterns until every attribute that the patterns lack is hidden often enough.

    Both arguments say which cells are known. Returns positions among the donors, and the pattern for each.
    """
    chosen, shown = np.empty(0, dtype=np.intp), patterns[:0]
    for j in np.flatnonzero(~patterns.all(axis=0) & donors.any(axis=0)):
        done = np.unique(chosen[donors[chosen, j] & ~shown[:, j]])
        if len(done) >= 0.8 * _MOST_SCORED:
            continue
        lacking = patterns[rng.choice(np.flatnonzero(~patterns[:, j]), _MOST_SCORED)]
        able = np.flatnonzero(donors[:, j])
        # The best donors were rated on most of what the real rows were rated on.
        coverage = donors[able] @ lacking.mean(axis=0) / max(lacking.sum(axis=1).mean(), 1)
        least = np.sort(coverage)[-min(_ENOUGH_DONORS, len(able))]
        if np.count_nonzero(coverage >= _FAITHFUL_COVERAGE) >= _ENOUGH_DONORS / 2:
            least = _FAITHFUL_COVERAGE
        best = able[coverage >= least - 1e-9]
        extra = np.setdiff1d(best, done)[: _MOST_SCORED - len(done)]  # donors come in random order
        chosen, shown = np.concatenate([chosen, extra]), np.concatenate([shown, lacking[: len(extra)]])
    return chosen, shown


def _quietly(work: Callable[..., Any], table: pd.DataFrame) -> Any:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # the fit to all rows says what matters
        return work(table)


def _imputed(model: Any, inputs: pd.DataFrame, rows: np.ndarray, shown: np.ndarray) -> np.ndarray:
    """The model's ratings for `rows` of `inputs`, seeing only the features and the ratings that are `shown`."""
    p = shown.shape[1]

    def chunks() -> Iterator[np.ndarray]:
        for part in row_chunks(len(rows), inputs.shape[1], 1 << 22):
            table = inputs.iloc[rows[part]].to_numpy(copy=True)
            table[:, :p][~shown[part]] = np.nan
            filled = _quietly(model.impute, pd.DataFrame(table, columns=inputs.columns, copy=False))
            yield np.asarray(filled)[:, :p].copy()

    return np.concatenate(list(chunks()))
