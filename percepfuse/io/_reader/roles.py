"""What a column is for, judged by its name and its values."""

from __future__ import annotations

import re

import numpy as np

from ...names import name_key
from .cells import NumberReader, Numbers

_CODE_WORDS = {"id", "item", "code", "stimulus", "stim", "itemid", "imageid", "stimulusid", "stimid"}
_ITEM_WORDS = _CODE_WORDS | {"word", "words", "image", "img", "picture", "photo", "file", "filename", "name", "concept"}
_NUMBERING_WORDS = {"no", "nr", "num", "number", "row", "index", "idx", "unnamed", "case", "obs"}
_RATER_WORDS = {"rater", "subject", "subj", "participant", "respondent", "worker", "annotator", "judge"}
_COUNT_WORDS = {"n", "count", "counts", "rat", "raters", "nratings", "responses", "participants", "subjects", "votes"}
_SPREADS = {
    "standard deviation": r"\b(sd|std|stdev|stddev|(standard|st) dev(iation)?)\b",
    "standard error": r"\b(se|sem|stderr|standard error)\b",
    "variance": r"\bvariance\b|. var$",
    "confidence interval": r"\b(ci|ci95|confidence interval)\b",
}


def _words(name: str) -> list[str]:
    """Split ``V.Mean.Sum``, ``beauty_SD`` or ``ArousalSD`` into lower-case words."""
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())


def names_item(name: str) -> bool:
    """Whether a name is one that columns of item ids go by, such as ``Word`` or ``image_id``."""
    words = _words(name)
    return names_code(name) or (
        bool(words) and words[0] in _ITEM_WORDS and set(words) <= _ITEM_WORDS | _NUMBERING_WORDS
    )


def names_code(name: str) -> bool:
    """Whether a name marks even a column of numbers as ids, as ``item`` does and ``image`` need not."""
    words = _words(name)
    if not words or names_rater(name):
        return False
    return words[-1] == "id" or (words[0] in _CODE_WORDS and set(words) <= _CODE_WORDS | _NUMBERING_WORDS)


def names_rater(name: str) -> bool:
    """Whether a name is one that columns of raters go by, such as ``Subject`` or ``worker_id``."""
    words = _words(name)
    return bool(words) and words[0] in _RATER_WORDS and set(words[1:]) <= {"id", "code"} | _NUMBERING_WORDS


def counts_rows(numbers: Numbers) -> bool:
    """Whether a column runs 0, 1, 2, … or 1, 2, 3, …"""
    values = numbers.values
    return values[0] in (0, 1) and bool((np.diff(values) == 1).all())


def why_not_a_rating(reader: NumberReader, column: int, ids: list[str]) -> str | None:
    """Return the role of a column that should not be taken as a rating unasked, or None for a rating."""
    grid, numbers = reader.grid, reader[column]
    name = grid.names[column]
    if numbers.is_text:
        return "text"
    if column in grid.unnamed:
        return "row numbers" if counts_rows(numbers) else "no name"
    if column in grid.coded:
        return "category codes"

    # Names such as AOASD have no break between their words, but they extend the name of a column just before.
    words, stem = _words(name), None
    for before in range(max(column - 3, 0), column):
        if before not in grid.unnamed and name_key(name).startswith(key := name_key(grid.names[before])):
            stem = before
            words = [*_words(grid.names[before]), *_words(name[len(key) :])]
    for role, pattern in _SPREADS.items():
        if re.search(pattern, " ".join(words)):
            return role
    if not numbers.is_whole:
        return None

    values = numbers.values[~np.isnan(numbers.values)]
    all_differ = len(np.unique(values)) == len(values)
    if (counts_rows(numbers) and len(values) > 10) or (all_differ and set(words) <= _NUMBERING_WORDS | {"0"}):
        return "row numbers"
    if names_code(name) or names_rater(name):
        return "identifier"
    if values.min() >= 0 and (_COUNT_WORDS.intersection(words) or words == ["total"] or _counts_ratings(words)):
        return "rater count"
    # Whole numbers that lie mostly above all the means whose name they extend must be the counts behind those means.
    if stem is not None and not reader[stem].is_whole and np.median(values) > np.fmax.reduce(reader[stem].values):
        return "rater count"
    if {"length", "len", "letters"}.intersection(words) and np.mean(numbers.values == [len(i) for i in ids]) > 0.5:
        return "word length"
    return None


def _counts_ratings(words: list[str]) -> bool:
    return "ratings" in words and not _NUMBERING_WORDS.isdisjoint(words)
