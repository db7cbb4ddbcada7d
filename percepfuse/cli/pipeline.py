"""The steps that ``fuse`` and ``demo`` share: choosing the model, fusing and writing the result."""

import sys
from argparse import Namespace
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from threadpoolctl import threadpool_limits

import percepfuse as pf

from ..io.output import write_table
from .summary import print_fusion

OUTPUTS = ("fused.csv", "sd.csv", "origin.csv", "model.percepfuse")


def fuse_into(folder: Path, sources: Mapping[str, Any], args: Namespace, **options: Any) -> pf.Fusion:
    """Fuse with the model that `args` asks for, print the findings, and write `OUTPUTS` in `folder`."""
    # Progress bars redraw their line, which only a terminal can show; a log gets one line for each stage.
    settings: dict[str, Any] = {"n_threads": args.threads, "verbose": sys.stderr.isatty()}
    if args.hidden:
        settings["hidden"] = args.hidden
    imputer = pf.DBM(**settings) if args.model == "dbm" else pf.FusionImputer(**settings)
    with threadpool_limits(args.threads, user_api="blas"):
        fusion = pf.fuse(sources, imputer=imputer, random_state=args.seed, verbose=True, **options)
    print_fusion(fusion)
    *tables, model = OUTPUTS
    for name, table in zip(tables, (fusion.table, fusion.sd, fusion.origin), strict=True):
        write_table(table, folder / name)
    pf.save(fusion.imputer, folder / model)
    return fusion
