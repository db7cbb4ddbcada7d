"""The options of ``percepfuse discover``. This module imports nothing heavy."""

import argparse
from pathlib import Path

from .common import add_run_options, positive, whole

DISCOVER_EXAMPLE = """\
examples:
  percepfuse discover results --validation hits/en hits/de hits/fr --background other -o found
  percepfuse discover new-photos --apply found/model.percepfuse -o sorted
"""


def add_discover_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("images", type=Path, metavar="IMAGES", help="a folder of images, with its subfolders")
    parser.add_argument("-o", "--output", type=Path, default="discovered", metavar="DIR", help="default: %(default)s")

    model = parser.add_argument_group("model")
    model.add_argument("--model", choices=("plsa", "abs", "tsi"), help="default: tsi, the one that finds boxes")
    model.add_argument("--topics", type=positive, metavar="N", help="how many topics (default: 8)")
    model.add_argument("--words", type=positive, metavar="N", help="how many visual words (default: 350)")
    model.add_argument("--apply", type=Path, metavar="FILE", help="use a saved model, and learn nothing")
    add_run_options(model)

    choosing = parser.add_argument_group("choosing the topics of one category")
    either = choosing.add_mutually_exclusive_group()
    either.add_argument(
        "--choose", type=whole, nargs="+", default=[], metavar="K", help="these topics, counting from 0"
    )
    either.add_argument(
        "--validation",
        type=Path,
        nargs="+",
        action="extend",
        default=[],
        metavar="DIR",
        help="folders of search results, one for each language, ranked by file name",
    )
    choosing.add_argument("--background", type=Path, metavar="DIR", help="images of other things, for --validation")
    choosing.add_argument("--hits", type=positive, metavar="N", help="taken from each folder (default: 5)")
    choosing.add_argument("--max-topics", type=positive, metavar="N", help="to pick (default: 1 for tsi, else 3)")


def check_discover_options(parser: argparse.ArgumentParser, args: argparse.Namespace) -> None:
    if bool(args.validation) != bool(args.background):
        parser.error("--validation and --background go together")
    if (args.hits or args.max_topics) and not args.validation:
        parser.error(f"{'--hits' if args.hits else '--max-topics'} needs --validation")
    for name in ("model", "topics", "words"):
        if args.apply and getattr(args, name):
            parser.error(f"--{name} cannot change the saved model of --apply")
