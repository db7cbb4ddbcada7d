"""The options that say how to read the studies. This module imports nothing heavy."""

import argparse
import re
from collections.abc import Sequence


def add_reading_options(parser: argparse.ArgumentParser) -> None:
    """Add the options that `Inputs.from_args` takes. The command adds ``studies`` itself."""
    reading = parser.add_argument_group("reading (for all studies, or after STUDY= for one; repeat as needed)")
    for option, value, text in (
        ("--id", "COLUMN,...", "the columns of item ids; by default they are guessed"),
        ("--rater", "COLUMN,...", "the columns of raters, in a file with a row for each rater and item"),
        ("--sheet", "NAME", "the sheet of a workbook"),
        ("--columns", "COLUMN,...", "the columns of ratings; by default all but row numbers, counts and SDs"),
        ("--missing", "CODE,...", "values that mean missing, such as -99"),
        ("--features", "FILE", "item features: a table with ids, or .npy or .mat with a row for each item"),
        ("--images", "DIR", "the items' images, named after their ids; features are computed from them"),
    ):
        reading.add_argument(option, action="append", default=[], metavar=f"[STUDY=]{value}", help=text)


def with_codes_attached(argv: Sequence[str]) -> list[str]:
    """Join ``--missing -99,999`` into one word, since argparse takes such a value for an option."""
    words: list[str] = []
    for word in argv:
        if words[-1:] == ["--missing"] and re.match(r"-\d", word):
            words[-1] += f"={word}"
        else:
            words.append(word)
    return words
