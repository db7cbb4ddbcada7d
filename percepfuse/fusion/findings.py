"""What a fusion can be trusted for, in plain words."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Literal

from .._messages import counted, listing, number
from .._pandas import pd
from ..imputation.linear import LinearImputer
from .checks import GOOD_R2, NEAREST_GAPS, USEFUL_R2, excess_over_baseline, is_beaten
from .combine import ASSUMPTIONS, WEAK_R
from .result import Fusion
from .shifts import large_shifts

_MOST_STUDIES = 4


@dataclass(frozen=True)
class Finding:
    """One line of the verdict."""

    level: Literal["good", "caution", "bad"]
    topic: str
    text: str

    @property
    def mark(self) -> str:
        return {"good": "✓", "caution": "!", "bad": "✕"}[self.level]


def headline(fusion: Fusion) -> tuple[str, str]:
    """One sentence on how far the imputed cells can be trusted, and the figures behind it."""
    filled = fusion.held_out[~fusion.held_out["blank"]]
    if filled.empty:
        why = "Its gaps were left blank." if len(fusion.held_out) else "There were no gaps that could be filled."
        return "Nothing in this table was imputed.", why
    r2, shares = filled["r2"], filled["n_gaps"] / filled["n_gaps"].sum()
    good, rough, hopeless, unknown = (
        shares[chosen].sum()
        for chosen in (r2 >= GOOD_R2, r2.between(USEFUL_R2, GOOD_R2, "left"), r2 < USEFUL_R2, r2.isna())
    )
    if unknown > 0.5:
        sentence = "The imputed values could not be checked: do not rely on them."
    elif hopeless > 0.9:
        sentence = "Do not use the imputed values: they are little better than each attribute's mean."
    elif hopeless + unknown > 0.1:
        sentence = "Use only some of the imputed values: how far they can be trusted depends on the attribute."
    elif good > 0.75:
        sentence = "Most imputed values are good estimates."
    else:
        sentence = "The imputed values are informative, but many are rough."
    grades = {"good": good, "rough": rough, "hopeless": hopeless, "unchecked": unknown}
    parts = [f"{_share(share)} are {grade}" for grade, share in grades.items() if share]
    imputed = f"{_share(filled['n_gaps'].sum() / fusion.table.size)} of the cells are imputed."
    return sentence, f"{imputed} Of these, {_joined(parts)}."


def findings(fusion: Fusion) -> list[Finding]:
    """The points of the verdict, which the command prints and the page shows."""
    return [*_gaps(fusion), *_baseline(fusion), *_shifts(fusion), *_links(fusion), *_inputs(fusion)]


def _gaps(fusion: Fusion) -> Iterator[Finding]:
    table = fusion.held_out.sort_values("r2", ascending=False, kind="stable")
    filled = table[~table["blank"]]
    r2 = filled["r2"]
    if len(rows := filled[r2 >= GOOD_R2]):
        yield Finding("good", "Good", f"Fit to rank or select single items (R² ≥ {GOOD_R2}). {_by_study(rows)}")
    if len(rows := filled[r2.between(USEFUL_R2, GOOD_R2, "left")]):
        yield Finding("caution", "Rough", f"Fit for pooled analyses of many items, not for one item. {_by_study(rows)}")
    if len(rows := filled[r2 < USEFUL_R2][::-1]):
        text = f"Little better than the mean (R² < {USEFUL_R2})"
        if n_saved := (rows["linear_r2"] >= 2 * USEFUL_R2).sum():
            text += f", though a linear model does clearly better for {n_saved} of them"
        else:
            text += ", so collect ratings instead"
        yield Finding("bad", "Hopeless", f"{text}. {_by_study(rows, 12)}")
    if len(rows := filled[r2.isna()]):
        yield Finding("caution", "Unchecked", f"Too few different ratings to measure the error. {_by_study(rows)}")
    if len(rows := table[table["blank"]]):
        yield Finding("caution", "Left blank", f"Below the least R² that was asked for. {_by_study(rows)}")
    if n_nearest := (filled["design"] == NEAREST_GAPS).sum():
        yield Finding(
            "caution",
            "Indirect check",
            f"For {'all' if n_nearest == len(filled) else n_nearest} of these scores, the studies share too few items "
            "to copy the real gaps, so the check takes their items to be alike.",
        )


def _baseline(fusion: Fusion) -> Iterator[Finding]:
    excess, own = excess_over_baseline(fusion.held_out), getattr(fusion.imputer, "check_", None)
    if fusion.held_out.empty or type(fusion.imputer) is LinearImputer:
        return
    if math.isnan(excess):
        text = "The held-out cells are too few, or too easy, to compare the imputer with a linear model."
        lost = own is not None and own.lost
        yield Finding("caution", "Baseline", "The imputer lost to a linear model in its own check." if lost else text)
        return
    error = f"error on held-out cells is {abs(excess):.1%} {'higher' if excess > 0 else 'lower'}"
    if is_beaten(fusion.held_out, fusion.excess_se):
        text = f"The imputer lost to a linear model: its {error}. Prefer LinearImputer (--model linear)."
        yield Finding("bad", "Baseline", text)
    elif own is not None and own.lost:
        text = f"The imputer lost to a linear model in its own check. With the studies' gaps, its {error}."
        yield Finding("caution", "Baseline", text)
    else:
        clear = abs(excess) > 2 * fusion.excess_se
        outcome = "beat" if excess < -0.01 and clear else "did about as well as"
        chance = "" if clear else ", which is within chance"
        yield Finding("good", "Baseline", f"The imputer {outcome} a linear model: its {error}{chance}.")


def _shifts(fusion: Fusion) -> Iterator[Finding]:
    large = large_shifts(fusion.shifts)
    for study, rows in large.groupby("study", sort=False):
        sizes = (f"{row.attribute} {number(row.shift, '+.2f')} SD against {row.against}" for row in rows.itertuples())
        yield Finding(
            "caution",
            "Populations",
            f"The items of {study} are of another kind ({listing(sizes, len(rows), 3)}). Their imputed values may err "
            "by more than the scores and SDs say.",
        )
    if fusion.shifts.empty:
        yield Finding("caution", "Populations", "The studies' items could not be compared on any attribute.")
    elif large.empty:
        yield Finding("good", "Populations", "The studies' items show no clear difference on the shared attributes.")


def _links(fusion: Fusion) -> Iterator[Finding]:
    assumed: dict[tuple[str, str], list[str]] = {}
    for link in fusion.links:
        if link.assumed:
            assumed.setdefault((link.study, link.method), []).append(link.attribute)
    for (study, method), names in assumed.items():
        yield Finding(
            "caution",
            "Assumed links",
            f"{study} shares too few items to link {listing(names, len(names), 3)}. It was assumed that "
            f"{ASSUMPTIONS[method]}, which the data cannot check.",
        )
    fitted = [link for link in fusion.links if not link.assumed]
    if weak := [f"{k.attribute} of {k.study} (r = {number(k.r, '.2f')})" for k in fitted if not abs(k.r) >= WEAK_R]:
        yield Finding("bad", "Weak links", f"The studies may mean different things by {listing(weak, len(weak))}.")
    elif fitted:
        low, high = (number(pick(abs(link.r) for link in fitted), ".2f") for pick in (min, max))
        agreement = f"r = {low}" if low == high else f"r from {low} to {high}"
        yield Finding(
            "good", "Links", f"{counted(len(fitted), 'scale')} could be linked on shared items ({agreement})."
        )
    if opposite := [f"{link.attribute} of {link.study}" for link in fitted if link.slope < 0]:
        yield Finding("caution", "Reversed", f"Turned to run the reference's way: {listing(opposite, len(opposite))}.")


def _inputs(fusion: Fusion) -> Iterator[Finding]:
    empty = fusion.counts.index[fusion.counts.sum(axis="columns") == 0]
    for topic, text, things in (
        ("Ids", "These nearly match, and were kept as separate items", fusion.near_matches),
        ("Odd values", "These look like codes or slips", fusion.suspects),
        ("Unrated items", "These have no rating at all", fusion.unrated),
        ("Empty", "These attributes have no rating, and stay blank", empty),
    ):
        if len(things):
            yield Finding("caution", topic, f"{text}: {listing(things, len(things), 3)}.")


def _by_study(rows: pd.DataFrame, limit: int = 5) -> str:
    groups = [(study, list(group["attribute"])) for study, group in rows.reset_index().groupby("study")]
    sentences = [f"In {study}: {listing(names, len(names), limit)}." for study, names in groups[:_MOST_STUDIES]]
    return " ".join(sentences + ["More are listed below."] * (len(groups) > _MOST_STUDIES))


def _share(share: float) -> str:
    return "under 1%" if share < 0.005 else f"{share:.0%}"


def _joined(parts: Iterable[str]) -> str:
    *first, last = parts
    return f"{', '.join(first)} and {last}" if first else last
