"""How far a fusion can be trusted: errors on held-out cells, and shifts between the studies' populations."""

import warnings
from collections.abc import Iterator, Sequence
from itertools import combinations
from typing import Any

import numpy as np
from sklearn.base import clone

from .._validation import row_chunks
from ._messages import listing, warn
from ._pandas import pd
from .scales import Scale

REAL_GAPS = "real gaps"
NEAREST_GAPS = "nearest gaps"
NOT_SCORED = "not scored"
GOOD_R2, USEFUL_R2 = 0.5, 0.1  # conventions: below the second, imputing is little better than the attribute's mean
CLEAR_LOSS = 0.03
LARGE_SHIFT = 0.25

_HELD_OUT_SHARE = 0.2
_MOST_TRAINING_ROWS = 200_000
_MOST_SCORED = 1000  # rows for each study and attribute
_FEWEST_SCORED = 5
_ENOUGH_DONORS = 30
_FAITHFUL_COVERAGE = 0.9
_FEWEST_FOR_SHIFT = 20
_SCORES = ["rmse", "r2", "linear_rmse", "linear_r2", "mean_rmse"]


def held_out_errors(
    imputer: Any,
    baseline: Any,
    inputs: pd.DataFrame,
    scales: Sequence[Scale],
    homes: pd.Categorical,
    rng: np.random.Generator,
) -> pd.DataFrame:
    """Score clones of `imputer` and `baseline` on rows that they were not fitted to.

    The first ``len(scales)`` columns of `inputs` are ratings, and `homes` names each row's study. A trial gives a
    held-out row, the donor, the gaps of one of a study's real rows. Returns the table `Fusion.held_out`.
    """
    p = len(scales)
    ratings = inputs.iloc[:, :p].to_numpy(dtype=np.float64)
    known = ~np.isnan(ratings)
    order = rng.permutation(len(inputs))
    held, training = np.split(order, [int(_HELD_OUT_SHARE * len(order))])
    training = np.sort(training[:_MOST_TRAINING_ROWS])
    learnt = known[training].any(axis=0)
    low, high = np.transpose([(scale.low, scale.high) for scale in scales])

    models: list[Any] = []
    found = {}
    for code, study in enumerate(homes.categories):
        patterns = known[homes.codes == code]
        n_gaps = (~patterns).sum(axis=0) * known.any(axis=0)
        donors, shown = _trials(patterns, known[held] & learnt, rng)
        donors = held[donors]
        hidden = known[donors] & ~shown & learnt
        coverage = (known[donors] & shown).sum(axis=1), shown.sum(axis=1)
        if len(donors):
            models = models or [_fitted_clone(model, inputs.iloc[training]) for model in (imputer, baseline)]
            guesses = [np.clip(_imputed(model, inputs, donors, shown), low, high) for model in models]
        for j in np.flatnonzero(n_gaps):
            scored = hidden[:, j]
            row: dict[str, Any] = {"n_gaps": n_gaps[j], "n_scored": 0, "design": NOT_SCORED}
            if scored.sum() >= _FEWEST_SCORED:
                truth = ratings[donors[scored], j]
                candidates = (*(guess[scored, j] for guess in guesses), np.nanmean(ratings[training, j]))
                mse, linear_mse, mean_mse = (np.mean((candidate - truth) ** 2) for candidate in candidates)
                variance = truth.var() if np.ptp(truth) else np.nan
                faithful = coverage[0][scored].sum() >= _FAITHFUL_COVERAGE * coverage[1][scored].sum()
                row |= {"n_scored": len(truth), "design": REAL_GAPS if faithful else NEAREST_GAPS}
                row |= {"rmse": np.sqrt(mse), "r2": 1 - mse / variance, "mean_rmse": np.sqrt(mean_mse)}
                row |= {"linear_rmse": np.sqrt(linear_mse), "linear_r2": 1 - linear_mse / variance}
            found[study, inputs.columns[j]] = row
    index = pd.MultiIndex.from_tuples(list(found), names=["study", "attribute"])
    table = pd.DataFrame(list(found.values()), index=index, columns=["n_gaps", "n_scored", "design", *_SCORES])
    return table.astype(dict.fromkeys(_SCORES, float))


def excess_over_baseline(held_out: pd.DataFrame) -> float:
    """By what share the imputer's error is above the linear baseline's, on average; NaN if too little was scored."""
    scored = held_out[
        (held_out["n_scored"] >= _ENOUGH_DONORS) & (held_out["linear_rmse"] > 1e-3 * held_out["mean_rmse"])
    ]
    return float((scored["rmse"] / scored["linear_rmse"]).mean() - 1)


def warn_if_beaten(held_out: pd.DataFrame) -> None:
    """Warn if the linear baseline did clearly better than the imputer, taking all attributes together."""
    if (excess := excess_over_baseline(held_out)) > CLEAR_LOSS:
        warn(f"On held-out cells the imputer's error is {excess:.0%} above the linear baseline's.")


def population_shifts(measures: pd.DataFrame, members: pd.DataFrame) -> pd.DataFrame:
    """Compare each pair of studies' items on every attribute known for both. Returns the table `Fusion.shifts`."""
    studies = members.columns
    belongs = members.to_numpy().T
    found = []
    for attribute, series in measures.items():
        values = series.to_numpy()
        groups = [values[inside] for inside in belongs & ~np.isnan(values)]
        usable = [
            (name, g.mean(), g.var(), len(g))
            for name, g in zip(studies, groups, strict=True)
            if len(g) >= _FEWEST_FOR_SHIFT
        ]
        for (earlier, mean_a, var_a, n_a), (study, mean_b, var_b, n_b) in combinations(usable, 2):
            if var_a + var_b > 0:
                difference = mean_b - mean_a
                shift = difference / np.sqrt((var_a + var_b) / 2)
                found.append((study, earlier, attribute, difference, shift, np.sqrt(1 / n_a + 1 / n_b)))
    return pd.DataFrame(found, columns=["study", "against", "attribute", "difference", "shift", "se"])


def large_shifts(shifts: pd.DataFrame) -> pd.DataFrame:
    """The rows of `shifts` that are both sizeable and beyond chance, the largest first."""
    size = shifts["shift"].abs()
    return shifts[(size >= LARGE_SHIFT) & (size > 3.5 * shifts["se"])].sort_values("shift", key=abs, ascending=False)


def warn_about_shifts(shifts: pd.DataFrame) -> None:
    """Warn once for each study whose items clearly differ from an earlier study's."""
    for study, rows in large_shifts(shifts).groupby("study", sort=False):
        sizes = (f"{row.attribute} {row.shift:+.2f} SD against {row.against}" for row in rows.itertuples())
        warn(
            f"The items of {study} seem to be another population: {listing(sizes, len(rows), 3)}. "
            "Imputed values may err by more than the held-out error and their SDs say."
        )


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


def _fitted_clone(model: Any, table: pd.DataFrame) -> Any:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # the fit to all rows says what matters
        return clone(model).fit(table)


def _imputed(model: Any, inputs: pd.DataFrame, rows: np.ndarray, shown: np.ndarray) -> np.ndarray:
    """The model's ratings for `rows` of `inputs`, seeing only the features and the ratings that are `shown`."""
    p = shown.shape[1]

    def chunks() -> Iterator[np.ndarray]:
        for part in row_chunks(len(rows), inputs.shape[1], 1 << 22):
            table = inputs.iloc[rows[part]].to_numpy(copy=True)
            table[:, :p][~shown[part]] = np.nan
            yield np.asarray(model.impute(pd.DataFrame(table, columns=inputs.columns, copy=False)))[:, :p].copy()

    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)
        return np.concatenate(list(chunks()))
