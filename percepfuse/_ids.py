"""Guessing which column of a file or a frame holds the ids of its items, and comparing ids between studies."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from .names import name_key

ROW_NUMBER = "row number"  # the name of an index that counts the rows of a file in which no ids were found
Holds = Literal["text", "codes", "row numbers"]
_SPARE_ZEROS = re.compile(r"(?<![\d.])0+(?=\d)|(?<=\d)\.0+(?![\w.])")


@dataclass(frozen=True)
class Candidate:
    """A column that may hold the ids."""

    column: Any  # its position or its label
    holds: Holds
    distinct: float = 1.0  # the number of different values over the number of filled cells
    names_items: bool = False
    names_raters: bool = False
    last_resort: bool = False  # a column of text that is better than no ids, however often its values repeat

    def rank(self) -> int | None:
        """Return the position of the first rule that the column meets, or None."""
        named = self.names_items and self.holds != "row numbers"
        # Ids that repeat can be chosen: numbering the rows instead would hide that an item has several of them.
        rules = [
            named and self.distinct == 1,
            named,
            self.holds == "text" and not self.names_raters and self.distinct > 0.9,
            self.names_items,
            self.distinct == 1,
            self.last_resort,
        ]
        return rules.index(True) if any(rules) else None


def ranked_ids(candidates: Iterable[Candidate]) -> list[Any]:
    """Return the `column` of each candidate that will do, best first. A tie goes to the earlier one."""
    ranked = [(rank, candidate.column) for candidate in candidates if (rank := candidate.rank()) is not None]
    return [column for _, column in sorted(ranked, key=lambda pair: pair[0])]


def without_spare_zeros(text: str) -> str:
    """Spell the whole numbers in an id plainly: "img007" as "img7", and "1050.0" or "１０５０" as "1050"."""
    return text if text.isalpha() else _SPARE_ZEROS.sub("", unicodedata.normalize("NFKC", text))


def agreeing_ids(studies: Sequence[Mapping[str, Sequence[str]]]) -> list[int]:
    """Choose for each study among its possible columns of ids, which come by name and likeliest first.

    The likeliest stands unless a column of words has far more in common with the other studies, or unless it has
    nothing in common with them and another column holds the ids of a study that has no choice.
    """
    if len(studies) < 2 or all(len(study) < 2 for study in studies):
        return [0] * len(studies)
    keys = [[[without_spare_zeros(name_key(id)) for id in ids] for ids in study.values()] for study in studies]
    uses = Counter(key for own in keys for key in set().union(*own))
    pairs = Counter(pair for own in keys for pair in {p for ids in own[1:] for p in zip(own[0], ids, strict=True)})
    fixed = {
        name_key(name): set(own[0]) for study, own in zip(studies, keys, strict=True) if len(own) == 1 for name in study
    }
    enough = max(2, min(len(own[0]) for own in keys if own) // 10)

    def choice(names: list[str], own: list[list[str]]) -> int:
        shared = [sum(uses[key] > 1 for key in set(ids) - {""}) for ids in own]
        words = [k for k, ids in enumerate(own) if 2 * sum(not re.search(r"\d", key) for key in ids) > len(ids)]
        if best := max(words, key=shared.__getitem__, default=0):
            # Serial numbers are shared by chance, so they count only where they go with the same words.
            support = shared[0] if 0 in words else sum(pairs[p] > 1 for p in set(zip(own[0], own[best], strict=True)))
            if shared[best] >= enough and shared[best] > 2 * support:
                return best
        for k, (name, ids) in enumerate(zip(names, own, strict=True)):
            others = [keys for other, keys in fixed.items() if other == name_key(name) or not ids[0].isdigit()]
            if shared[0] < enough and any(len(keys.intersection(ids)) >= enough for keys in others):
                return k
        return 0

    return [choice(list(study), own) if len(own) > 1 else 0 for study, own in zip(studies, keys, strict=True)]
