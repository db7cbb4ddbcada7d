"""The steps that ``fuse`` and ``demo`` share: choosing the model, fusing and writing the result."""

from argparse import Namespace
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from threadpoolctl import threadpool_limits

import percepfuse as pf

from .._optional import require
from ..fusion.coding import spelt
from ..io.output import round_estimates, write_table
from .running import running

_RESULTS = ("fused.csv", "sd.csv", "origin.csv", "model.percepfuse")
_REPORT = "report.html"
_PROBABILITIES = "probabilities.csv"
DENOISED = ("denoised.csv", "denoised_sd.csv")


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


def write_fusion(folder: Path, fusion: pf.Fusion) -> tuple[str, ...]:
    """Write the tables and the model in `folder`. Returns the names of any files beyond `output_names`."""
    require("pyarrow").default_memory_pool().release_unused()  # it keeps what reading the studies took
    table, sd, origin, model = (folder / name for name in _RESULTS)
    spreads = {name: float(fusion.inputs[name].std()) for name in fusion.table}
    nominal = [name for name, kind in fusion.kinds.items() if kind == "nominal"]
    spreads |= dict.fromkeys(nominal, 0.5)
    write_table(round_estimates(fusion.table, fusion.origin != "observed", spreads), table)
    # No SD may round to 0, which would mark its cell as exact.
    finer = {name: min(spreads[name], 1000 * column[column > 0].min()) for name, column in fusion.sd.items()}
    write_table(round_estimates(fusion.sd, fusion.sd > 0, finer), sd)
    write_table(fusion.origin, origin)
    pf.save(fusion.imputer, model)
    return _write_probabilities(folder, fusion)


def _write_probabilities(folder: Path, fusion: pf.Fusion) -> tuple[str, ...]:
    """Write the chances of the categories that the table gives only one of, in columns such as "vote = Labour"."""
    columns = {
        f"{name} = {spelt(category)}": chances.round(4)
        for name, levels in fusion.levels.items()
        if levels.labels or not levels.ordered
        for category, chances in fusion.probabilities(name).items()
    }
    if columns:
        write_table(require("pandas").DataFrame(columns), folder / _PROBABILITIES)
    return (_PROBABILITIES,) if columns else ()


def write_denoised(folder: Path, fusion: pf.Fusion) -> tuple[str, ...]:
    """Write the denoised table and its SDs, unless no rating's error is known. Returns the names of the files."""
    if not ((known := fusion.denoised_sd.notna()) & (fusion.origin == "observed")).any(axis=None):
        return ()
    spreads = {name: 10 * column[column > 0].min() for name, column in fusion.denoised_sd.items()}
    for table, name in zip((fusion.denoised, fusion.denoised_sd), DENOISED, strict=True):
        write_table(round_estimates(table, known, spreads), folder / name)
    return DENOISED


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
