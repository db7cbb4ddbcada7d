"""The steps that ``fuse`` and ``demo`` share: choosing the model, fusing and writing the report."""

from argparse import Namespace
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from threadpoolctl import threadpool_limits

import percepfuse as pf

from .._optional import require
from .results import FUSION, TABLES
from .running import MODEL, running

_RESULTS = (*TABLES, MODEL, FUSION)
_REPORT = "report.html"


def output_names(args: Namespace) -> tuple[str, ...]:
    """The files that every run writes."""
    if not args.report:
        return _RESULTS
    for package in ("matplotlib", "jinja2"):
        require(package)  # better to miss it now than after the fit
    return (*_RESULTS, _REPORT)


def fuse_as_asked(sources: Mapping[str, Any], args: Namespace, **options: Any) -> pf.Fusion:
    """Fuse with the model that `args` asks for."""
    with threadpool_limits(args.threads, user_api="blas"):
        return pf.fuse(sources, imputer=_imputer(args), random_state=args.seed, verbose=True, **options)


def _imputer(args: Namespace) -> Any:
    if args.model == "linear":
        return pf.LinearImputer(n_threads=args.threads)
    settings = running(args)
    if args.hidden:
        settings["hidden"] = args.hidden
    return pf.DBM(**settings) if args.model == "dbm" else pf.FusionImputer(**settings)


def report_into(folder: Path, fusion: pf.Fusion, args: Namespace, **options: Any) -> None:
    """Write the report in `folder`, unless `args` asks for none."""
    if args.report:
        from ..plot.pages.report import write_report

        print("\nWriting the report")
        with threadpool_limits(args.threads, user_api="blas"):
            write_report(fusion, folder / _REPORT, **options)
