"""Time percepfuse beside its fastest peers, and check that their results agree: python benchmarks/peers [CASE ...]

Each module here has CASES, which maps names to a `Case`. Every contender gets a process to itself, so that no two
thread pools spin against each other. The exit status is 1 if any results disagree.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
import warnings
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

HERE = Path(__file__).resolve().parent
sys.path[0] = str(HERE.parent)
MODULES = [import_module(f"peers.{path.stem}") for path in sorted(HERE.glob("[a-z]*.py"))]
CASES = {name: case for module in MODULES for name, case in module.CASES.items()}
# What holds each library to AVX2 and float32.
AVX2 = {
    "PERCEPFUSE_ISA": "avx2",
    "ATEN_CPU_CAPABILITY": "avx2",
    "ONEDNN_MAX_CPU_ISA": "AVX2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
    "OPENBLAS_CORETYPE": "Haswell",
    "NPY_DISABLE_CPU_FEATURES": "X86_V4 AVX512_ICL AVX512_SPR",
    "OPENCV_CPU_DISABLE": "AVX512F,AVX512-SKX",
    "NUMBA_CPU_NAME": "haswell",
    "NUMBA_CPU_FEATURES": "",
}
PROCESSES = {"SPAMS": 6}  # Its speed varies from process to process, so it gets the best of six.


def run_here(case: str, contender: str, results: str | None) -> float:
    """Return the best time of two runs, and of more while they add up to under a second. Save the figures."""
    warnings.simplefilter("ignore")
    job, times = CASES[case].contenders[contender](), list[float]()
    while len(times) < 2 or sum(times) < 1:
        result, start = None, time.perf_counter()
        result = job.run()
        times.append(time.perf_counter() - start)
    if results:
        np.save(results, job.figures(result))
    return min(times)


def run_apart(case: str, contender: str, settings: dict[str, str]) -> tuple[float, np.ndarray]:
    """Return a contender's best time, and the figures from the process that gave it."""
    environment = {name: value for name, value in os.environ.items() if not name.startswith("OPENBLAS_")} | settings
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, str(HERE), case, "--only", contender, "--results", f"{folder}/figures.npy"]
        runs = [
            (float(subprocess.check_output(command, env=environment).split()[-1]), np.load(command[-1]))
            for _ in range(PROCESSES.get(contender, 1))
        ]
    return min(runs, key=lambda run: run[0])


def peaks(avx2: bool) -> dict[str, float]:
    """The multiply-adds a second that all the cores reach in each number format that the processor has."""
    with tempfile.TemporaryDirectory() as folder:
        target = "-march=haswell" if avx2 else "-march=native"
        subprocess.run(["cc", "-O2", target, HERE / "peak.c", "-o", f"{folder}/peak"], check=True)
        lines = subprocess.check_output(f"{folder}/peak", text=True).splitlines()
    return {name: float(rate) * import_module("joblib").cpu_count() for name, rate in map(str.split, lines)}


def compare(name: str, settings: dict[str, str], rates: dict[str, float]) -> dict[str, Any]:
    """Run a case and print its lines. Return its fastest peer, the ratio of their times, and whether all agree."""
    case = CASES[name]
    # A processor without bfloat16 emulates it, and a run then takes many minutes.
    has_bfloat16 = not settings and import_module("percepfuse._kernels").instruction_set == "avx512bf16"
    runs = {who: run_apart(name, who, settings) for who in case.contenders if has_bfloat16 or "bfloat16" not in who}
    ours, figures = runs.pop("percepfuse")
    alone, _ = run_apart(name, "percepfuse", settings | {"PERCEPFUSE_NUM_THREADS": "1"})
    fastest = min(runs, key=lambda who: runs[who][0])
    ratio = runs[fastest][0] / ours
    line = (
        f"{name}: percepfuse {ours:.4f} s; {ratio:.2f} times as fast as {fastest}; {alone / ours:.2f} times one thread"
    )
    if case.work:
        least = sum(count / rates.get(kind, rates["float32"]) for kind, count in case.work.items())
        line += f"; {least / ours:.0%} of the peak"
    print(line)
    verdicts = {who: case.agreement(figures, theirs) for who, (_, theirs) in runs.items()}
    for who, (agree, words) in verdicts.items():
        print(f"    {who} {runs[who][0]:.4f} s; {words}{'' if agree else '; THE RESULTS DISAGREE'}", flush=True)
    return {"case": name, "peer": fastest, "ratio": ratio, "agree": all(agree for agree, _ in verdicts.values())}


def main() -> None:
    parser = argparse.ArgumentParser(description="Time percepfuse beside its fastest peers.")
    parser.add_argument("cases", nargs="*", metavar="CASE", help=", ".join(CASES))
    parser.add_argument("--avx2", action="store_true", help="hold every contender to AVX2, and the peers to float32")
    parser.add_argument("--only", metavar="CONTENDER", help="print this contender's time alone")
    parser.add_argument(
        "--results", metavar="FILE", help="with --only, save the figures of its result in this .npy file"
    )
    parser.add_argument("--chart", metavar="FILE", help="draw the ratios in this SVG or PNG file")
    options = parser.parse_args()
    if options.only:
        return print(*(run_here(case, options.only, options.results) for case in options.cases))
    rates = peaks(options.avx2)
    print(*(f"{name} peak: {rate / 1e9:,.0f} G multiply-adds a second" for name, rate in rates.items()), sep="\n")
    rows = [compare(name, AVX2 if options.avx2 else {}, rates) for name in options.cases or CASES]
    if options.chart:
        import_module("peers._chart").draw(rows, options.chart)
    sys.exit(not all(row["agree"] for row in rows))


if __name__ == "__main__":
    main()
