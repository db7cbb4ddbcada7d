"""The steps that ``fuse`` and ``demo`` share: choosing the model, fusing and writing the result."""

from argparse import Namespace
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from threadpoolctl import threadpool_limits

import percepfuse as pf

from .._optional import require
from ..io.output import round_estimates, write_table
from .running import running

_RESULTS = ("fused.csv", "sd.csv", "origin.csv", "model.percepfuse")
_REPORT = "report.html"


def output_names(args: Namespace) -> tuple[str, ...]:
    """The files that `write_fusion` and `report_into` will write."""
    if not args.report:
        return _RESULTS
    for package in ("matplotlib", "jinja2"):
        require(package)  # better to miss it now than after the fit
    return (*_RESULTS, _REPORT)


def fuse_as_asked(sources: Mapping[str, Any], args: Namespace, **options: Any) -> pf.Fusion:
    """Fuse with the model that `args` asks for."""
    with threadpool_limits(args.threads, user_api="blas"):
        return pf.fuse(sources, imputer=_imputer(args), random_state=args.seed, verbose=True, **options)


def write_fusion(folder: Path, fusion: pf.Fusion) -> None:
    """Write the tables and the model in `folder`."""
    require("pyarrow").default_memory_pool().release_unused()  # it keeps what reading the studies took
    table, sd, origin, model = (folder / name for name in _RESULTS)
    spreads = {name: float(fusion.inputs[name].std()) for name in fusion.table}
    write_table(round_estimates(fusion.table, fusion.origin != "observed", spreads), table)
    # No SD may round to 0, which would mark its cell as exact.
    finer = {name: min(spreads[name], 1000 * column[column > 0].min()) for name, column in fusion.sd.items()}
    write_table(round_estimates(fusion.sd, fusion.sd > 0, finer), sd)
    write_table(fusion.origin, origin)
    pf.save(fusion.imputer, model)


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
