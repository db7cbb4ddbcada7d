"""The options of every subcommand. This module imports nothing heavy."""

import argparse
import csv
import math
import re
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

from .. import __version__
from .common import add_run_options, positive, whole
from .discover_options import DISCOVER_EXAMPLE, add_discover_options, check_discover_options

_KINDS = ("continuous", "unbounded", "bounded", "skewed", "likert", "binary")
_FUSE_EXAMPLE = """\
example:
  percepfuse fuse glasgow=glasgow.csv warriner=warriner.csv \\
    --columns warriner=V.Mean.Sum,A.Mean.Sum \\
    --same Valence=V.Mean.Sum --same Arousal=A.Mean.Sum -o words
"""


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        print(f"error: {message} (see {self.prog} --help)", file=sys.stderr)
        sys.exit(2)


def parse_arguments(argv: Sequence[str]) -> argparse.Namespace:
    """Parse the command line, or exit with help or one line on what is wrong."""
    parser = _Parser(prog="percepfuse", description="Fuse partly overlapping rating studies with Boltzmann machines.")
    parser.add_argument("--version", action="version", version=f"percepfuse {__version__}")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)
    fuse = _add_command(commands, "fuse", "join rating studies and fill in what each never asked", _FUSE_EXAMPLE)
    _add_fuse_options(fuse)
    demo = _add_command(commands, "demo", "simulate two studies of images, fuse them and print the true error")
    _add_demo_options(demo)
    discover = _add_command(commands, "discover", "find, rank and box object categories in images", DISCOVER_EXAMPLE)
    add_discover_options(discover)
    _add_command(commands, "info", "show versions, the instruction set in use and the thread count")

    args, rest = parser.parse_known_args(_with_codes_attached(argv))
    if args.command == "fuse" and not any(word.startswith("-") for word in rest):
        args.studies += rest  # studies may also follow options
    elif rest:
        commands.choices[args.command].error(f"unrecognized arguments: {' '.join(rest)}")
    if getattr(args, "hidden", None) and args.model != "dbm":
        commands.choices[args.command].error("--hidden needs --model dbm")
    if args.command == "discover":
        check_discover_options(discover, args)
    return args


def split_list(text: str) -> list[str]:
    """Split at commas; a name that holds one goes in double quotes."""
    return [part.strip() for part in next(csv.reader([text], skipinitialspace=True)) if part.strip()]


def _add_command(
    commands: "argparse._SubParsersAction[_Parser]", name: str, summary: str, epilog: str | None = None
) -> _Parser:
    parser = commands.add_parser(
        name,
        help=summary,
        description=f"{summary[0].upper()}{summary[1:]}.",
        epilog=epilog,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--traceback", action="store_true", help="show where an error arose")
    return parser


def _add_fuse_options(parser: _Parser) -> None:
    parser.add_argument(
        "studies", nargs="+", metavar="[STUDY=]FILE", help="two or more tables; the first sets the scales"
    )
    parser.add_argument("-o", "--output", type=Path, default="fused", metavar="DIR", help="default: %(default)s")

    reading = parser.add_argument_group("reading (for all studies, or after STUDY= for one; repeat as needed)")
    for option, value, text in (
        ("--id", "COLUMN,...", "the columns of item ids; by default they are guessed"),
        ("--rater", "COLUMN,...", "the columns of raters, in a file with a row for each rater and item"),
        ("--sheet", "NAME", "the sheet of a workbook"),
        ("--columns", "COLUMN,...", "the columns of ratings; by default all but row numbers, counts and SDs"),
        ("--missing", "CODE,...", "values that mean missing, such as -99"),
        ("--features", "FILE", "item features: a table with ids, or .npy or .mat with a row for each item"),
    ):
        reading.add_argument(option, action="append", default=[], metavar=f"[STUDY=]{value}", help=text)

    fusing = parser.add_argument_group("fusing")
    fusing.add_argument(
        "--same",
        action="append",
        default=[],
        type=_synonyms,
        metavar="NAME=OTHER,...",
        help="columns that rate one attribute under different names; repeat as needed",
    )
    fusing.add_argument(
        "--suspects",
        choices=("stop", "missing", "keep"),
        default="stop",
        help="what to do with values far off their column's scale (default: %(default)s)",
    )
    fusing.add_argument(
        "--assume",
        choices=("auto", "same-scale", "same-population"),
        default="auto",
        help="how to link an attribute with too few shared items (default: judge by the look of the ratings)",
    )
    fusing.add_argument(
        "--column-type",
        action="append",
        default=[],
        type=_column_type,
        metavar="NAME=KIND",
        help=f"an attribute's kind, in place of the one recognised: {', '.join(_KINDS)}; repeat as needed",
    )
    fusing.add_argument("--min-r2", type=float, metavar="R2", help="leave gaps blank whose held-out R2 is lower")
    _add_model_options(parser)
    _add_report_options(parser, "none")


def _add_demo_options(parser: _Parser) -> None:
    parser.add_argument("-o", "--output", type=Path, default="demo", metavar="DIR", help="default: %(default)s")
    parser.add_argument("--items", type=positive, default=2000, metavar="N", help="in each study (default: 2000)")
    parser.add_argument("--n-features", type=whole, default=5576, metavar="N", help="default: %(default)s")
    _add_model_options(parser)
    _add_report_options(parser, "memorable")


def _add_report_options(parser: _Parser, default_target: str) -> None:
    report = parser.add_argument_group("report").add_mutually_exclusive_group()
    report.add_argument(
        "--target",
        action="append",
        default=[],
        type=_target,
        metavar="NAME[=THRESHOLD]",
        help=f"classify an attribute as above the threshold, or its median; repeatable (default: {default_target})",
    )
    report.add_argument("--no-report", dest="report", action="store_false", help="do not write report.html")


def _add_model_options(parser: _Parser) -> None:
    model = parser.add_argument_group("model")
    model.add_argument(
        "--model",
        choices=("ensemble", "dbm", "linear"),
        default="ensemble",
        help="an ensemble of small Boltzmann machines (the default), one deep one, or the linear baseline",
    )
    model.add_argument("--hidden", type=_layers, metavar="N,...", help="the DBM's layers (default: 1024,1024)")
    add_run_options(model)


def _with_codes_attached(argv: Sequence[str]) -> list[str]:
    """Join ``--missing -99,999`` into one word, since argparse takes such a value for an option."""
    words: list[str] = []
    for word in argv:
        if words[-1:] == ["--missing"] and re.match(r"-\d", word):
            words[-1] += f"={word}"
        else:
            words.append(word)
    return words


def _layers(text: str) -> tuple[int, ...]:
    return tuple(positive(size.strip()) for size in text.split(","))


def _column_type(text: str) -> tuple[str, str]:
    name, _, kind = (part.strip() for part in text.rpartition("="))
    if not name or kind.lower() not in _KINDS:
        raise argparse.ArgumentTypeError(f"expected NAME=KIND, with a kind among {', '.join(_KINDS)}, not {text!r}")
    return name, kind.lower()


def _target(text: str) -> tuple[str, float | None]:
    name, _, value = text.rpartition("=")
    try:
        threshold = float(value)
    except ValueError:
        threshold = math.nan
    return (name, threshold) if name and math.isfinite(threshold) else (text, None)  # a name may hold an "="


def _synonyms(text: str) -> tuple[str, list[str]]:
    name, _, others = text.partition("=")
    if not name.strip() or not split_list(others):
        raise argparse.ArgumentTypeError(f"expected NAME=OTHER, not {text!r}")
    return name.strip(), split_list(others)
