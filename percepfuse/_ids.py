"""Guessing which column of a file or a frame holds the ids of its items."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Literal


@dataclass(frozen=True)
class Candidate:
    """A column that may hold the ids."""

    column: Any  # its position or its label
    holds: Literal["text", "codes", "row numbers"]
    distinct: float = 1.0  # the number of different values over the number of filled cells
    named_for: Literal["items", "raters"] | None = None  # what its name suggests
    last_resort: bool = False  # a column of text that is better than no ids, however often its values repeat

    def rank(self) -> int | None:
        """Return the position of the first rule that the column meets, or None."""
        named = self.named_for == "items" and self.holds != "row numbers"
        # Ids that repeat can be chosen: numbering the rows instead would hide that an item has several of them.
        rules = [
            named and self.distinct == 1,
            named,
            self.holds == "text" and self.named_for != "raters" and self.distinct > 0.9,
            self.holds == "row numbers" and self.named_for == "items",
            self.distinct == 1,
            self.last_resort,
        ]
        return rules.index(True) if any(rules) else None


def likeliest_id(candidates: Iterable[Candidate]) -> Any:
    """Return the `column` of the best candidate, or None if none will do. A tie goes to the earlier one."""
    ranked = [(rank, candidate.column) for candidate in candidates if (rank := candidate.rank()) is not None]
    return min(ranked, key=lambda pair: pair[0])[1] if ranked else None
