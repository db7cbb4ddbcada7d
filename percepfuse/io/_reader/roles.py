"""What a column is for, judged by its name and its values."""

from __future__ import annotations

import re

import numpy as np

from ...names import name_key
from .cells import NumberReader, Numbers
from .grid import Grid
from .keys import Keys

CATEGORIES, RECORDED = "categories", "recorded by the software"
CODES = "category codes"
MOST_CATEGORIES = 20
_CODE_WORDS = {"id", "item", "code", "stimulus", "stim", "itemid", "imageid", "stimulusid", "stimid"}
_ITEM_WORDS = _CODE_WORDS | {"word", "words", "image", "img", "picture", "photo", "file", "filename", "name", "concept"}
_NUMBERING_WORDS = {"no", "nr", "num", "number", "row", "index", "idx", "unnamed", "case", "obs", "trial", "order"}
_RATER_WORDS = {"rater", "subject", "subj", "participant", "respondent", "worker", "annotator", "judge"}
_COUNT_WORDS = {"n", "count", "counts", "rat", "raters", "nratings", "responses", "participants", "subjects", "votes"}
_ATTRIBUTE_WORDS = "attribute|dimension|modality|sense|scale|question|variable|trait|measure|feature|property|task"
_SPREADS = {
    "standard error": r"\b(se|sem|semean|stderr|(standard|std) err(or)?)\b",
    "standard deviation": r"\b(sd|sds|std|stdev|stddev|(standard|st) dev(iation)?|[eé]cart type)\b|. ([eé]t|dt|dp|ds)$",
    "variance": r"\bvariance\b|. var$",
    "confidence interval": r"\b(95)?ci(95)?([lu]b?|low?|hi|high|(low|upp)er)?\b|\b[lu]c[il]\b|confidence int",
    "share of raters": r"^(?=.*\b(percent(age)?|pct|prop(ortion)?)\b).*\b(raters|participants|subjects|respondents)\b",
}
# What Qualtrics, MTurk, the forms of Google and Microsoft, PsychoPy and jsPsych record for themselves.
_SURVEY_MARKS = re.compile(r"timestamp|(response|respondent|worker) id|(start|completion) time")
_SURVEY_DETAILS = re.compile(
    r"status|progress|finished|total points|reward|max assignments|(collector|hit|hit type|assignment) ?id"
    r"|distribution channel|user language|external reference|q recaptcha score"
)
_RECORDED = re.compile(
    r".* in seconds|location l\w+itude|.* (first click|last click|page submit|click count)"
    r"|trial (index|type)|time elapsed|internal node id|plugin version"
    r"|frame rate|.* this (rep |trial )?(n|index)|.* (started|stopped)|this row t"
)


def words_of(name: str) -> list[str]:
    """Split ``V.Mean.Sum``, ``beauty_SD``, ``ArousalSD`` or ``SDArousal`` into lower-case words."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})", " ", name.removeprefix("Input."))
    return re.findall(r"[^\W_]+", spaced.replace("%", " percent ").lower())


def names_item(name: str) -> bool:
    """Whether a name is one that columns of item ids go by, such as ``Word`` or ``image_id``."""
    words = words_of(name)
    return names_code(name) or (
        bool(words) and words[0] in _ITEM_WORDS and set(words) <= _ITEM_WORDS | _NUMBERING_WORDS
    )


def names_code(name: str) -> bool:
    """Whether a name marks even a column of numbers as ids, as ``item`` does and ``image`` need not."""
    words = words_of(name)
    if not words or names_rater(name):
        return False
    return words[-1] == "id" or (words[0] in _CODE_WORDS and set(words) <= _CODE_WORDS | _NUMBERING_WORDS)


def names_rater(name: str) -> bool:
    """Whether a name is one that columns of raters go by, such as ``Subject`` or ``worker_id``."""
    words = words_of(name)
    return bool(words) and words[0] in _RATER_WORDS and set(words[1:]) <= {"id", "code"} | _NUMBERING_WORDS


def names_thing(name: str) -> bool:
    """Whether a name says what the items are, as ``word`` and ``image_id`` do, and ``id`` and ``name`` do not."""
    return names_item(name) and not _ITEM_WORDS.difference({"id", "item", "itemid", "code", "name"}).isdisjoint(
        words_of(name)
    )


def names_attribute(name: str) -> bool:
    """Whether a name is one that a long file's column of attributes goes by."""
    return bool(re.fullmatch(f"(rating )?({_ATTRIBUTE_WORDS})( name| type)?", " ".join(words_of(name))))


def is_survey(grid: Grid) -> bool:
    """Whether a file has a column that the exports of online surveys have."""
    return any(_SURVEY_MARKS.fullmatch(" ".join(words_of(name))) for name in grid.names[:40])


def is_recorded(grid: Grid, column: int) -> bool:
    """Whether a column is one that the software of a survey or an experiment adds."""
    name = " ".join(words_of(grid.names[column]))
    own = _RECORDED.fullmatch(name) or grid.names[column].endswith((".rt", ".duration"))
    own = own or (name == "rt" and "trial_index" in grid.names)
    return bool(own or (_SURVEY_DETAILS.fullmatch(name) and is_survey(grid)))


def counts_rows(numbers: Numbers) -> bool:
    """Whether a column runs 0, 1, 2, … or 1, 2, 3, …"""
    values = numbers.values
    return values[0] in (0, 1) and all((np.diff(own) == 1).all() for own in (values[:64], values))


def why_not_a_rating(reader: NumberReader, column: int, ids: Keys) -> str | None:
    """Return the role of a column that should not be taken as a rating unasked, or None for a rating."""
    grid, numbers = reader.grid, reader[column]
    name = grid.names[column]
    if column in grid.ordered:
        return CATEGORIES
    if numbers.is_text:
        keys = grid.keys(column)
        texts = keys.texts.to_pylist() if keys.count <= 2 * MOST_CATEGORIES else []
        counts = [n for text, n in zip(texts, np.bincount(keys.codes), strict=False) if reader.codes.is_text(text)]
        repeats = 1 < len(counts) <= min(MOST_CATEGORIES, sum(counts) / 5)
        about_items = not (column in grid.unnamed or is_recorded(grid, column) or names_rater(name))
        return CATEGORIES if repeats and about_items else "text"
    if column in grid.unnamed:
        return "row numbers" if counts_rows(numbers) else "no name"
    if column in grid.coded:
        return CODES
    if is_recorded(grid, column):
        return RECORDED

    # Names such as AOASD have no break between their words, but they extend the name of a column just before.
    words, stem = words_of(name), None
    for before in range(max(column - 3, 0), column):
        if before not in grid.unnamed and name_key(name).startswith(key := name_key(grid.names[before])):
            stem = before
            words = [*words_of(grid.names[before]), *words_of(name[len(key) :])]
    for role, pattern in _SPREADS.items():
        if re.search(pattern, " ".join(words)):
            return role
    if not numbers.is_whole:
        return None

    values = numbers.values[~np.isnan(numbers.values)]
    is_numbered = set(words) <= _NUMBERING_WORDS | {"0"} and len(np.unique(values)) == len(values)
    if is_numbered or (counts_rows(numbers) and len(values) > 10):
        return "row numbers"
    if names_code(name) or names_rater(name) or ("trial" in words and set(words) <= _NUMBERING_WORDS):
        return "identifier"
    if values.min() >= 0 and (_COUNT_WORDS.intersection(words) or words == ["total"] or _counts_ratings(words)):
        return "rater count"
    # Whole numbers that lie mostly above all the means whose name they extend must be the counts behind those means.
    if stem is not None and not reader[stem].is_whole and np.median(values) > np.fmax.reduce(reader[stem].values):
        return "rater count"
    is_length = not {"length", "len", "letters"}.isdisjoint(words)
    if is_length and np.mean(numbers.values == list(map(len, ids.to_list()))) > 0.5:
        return "word length"
    return None


def _counts_ratings(words: list[str]) -> bool:
    return "ratings" in words and not _NUMBERING_WORDS.isdisjoint(words)
