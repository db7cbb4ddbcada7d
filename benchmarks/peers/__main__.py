"""Time percepfuse beside its fastest peers: python benchmarks/peers [CASE ...]

Each module here has CASES, which maps a case to its contenders, "percepfuse" among them. A contender is a function that
sets up and returns the job to time, and imports its library only when called. It gets a process to itself, so that no
two thread pools spin against each other. WORK gives the multiply-adds that a case needs in each number format.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import timeit
import warnings
from importlib import import_module
from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve().parent
sys.path[0] = str(HERE.parent)
MODULES = [import_module(f"peers.{path.stem}") for path in sorted(HERE.glob("[a-z]*.py"))]
CASES = {case: contenders for module in MODULES for case, contenders in module.CASES.items()}
WORK = {case: counts for module in MODULES for case, counts in getattr(module, "WORK", {}).items()}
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


def best_time(case: str, contender: str) -> float:
    """The best of two runs, and of more while they add up to under two seconds."""
    warnings.simplefilter("ignore")
    timer, times = timeit.Timer(CASES[case][contender]()), list[float]()
    while len(times) < 2 or sum(times) < 2:
        times.append(timer.timeit(1))
    return min(times)


def time_apart(case: str, contender: str, settings: dict[str, str]) -> float:
    environment = {name: value for name, value in os.environ.items() if not name.startswith("OPENBLAS_")}
    command = [sys.executable, str(HERE), case, "--only", contender]
    return float(subprocess.check_output(command, env=environment | settings).split()[-1])


def peaks() -> dict[str, float]:
    """The multiply-adds a second that all the cores reach in each number format that the processor has."""
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(["cc", "-O2", "-march=native", HERE / "peak.c", "-o", f"{folder}/peak"], check=True)
        lines = subprocess.check_output(f"{folder}/peak", text=True).splitlines()
    return {name: float(rate) * import_module("joblib").cpu_count() for name, rate in map(str.split, lines)}


def compare(case: str, settings: dict[str, str]) -> dict[str, Any]:
    """Our time, and the fastest peer with its time."""
    names = [name for name in CASES[case] if not (settings is AVX2 and "bfloat16" in name)]
    times = {name: time_apart(case, name, settings) for name in names}
    ours, peer = times.pop("percepfuse"), min(times, key=times.__getitem__)
    return {"case": case, "ours": ours, "peer": peer, "theirs": times[peer], "ratio": times[peer] / ours}


def main() -> None:
    parser = argparse.ArgumentParser(description="Time percepfuse beside its fastest peers.")
    parser.add_argument("cases", nargs="*", metavar="CASE", help=", ".join(CASES))
    parser.add_argument("--avx2", action="store_true", help="hold every contender to AVX2, and the peers to float32")
    parser.add_argument("--only", metavar="CONTENDER", help="print this contender's time alone")
    parser.add_argument("--chart", metavar="FILE", help="draw the ratios in this SVG or PNG file")
    options = parser.parse_args()
    if options.only:
        return print(*(best_time(case, options.only) for case in options.cases))
    rows, rates = [], {} if options.avx2 else peaks()
    print(*(f"{name} peak: {rate / 1e9:,.0f} G multiply-adds a second" for name, rate in rates.items()), sep="\n")
    for case in options.cases or CASES:
        rows.append(row := compare(case, AVX2 if options.avx2 else {}))
        line = "{case}: percepfuse {ours:.4f} s, {peer} {theirs:.4f} s; {ratio:.2f} times as fast".format(**row)
        if rates:
            alone = time_apart(case, "percepfuse", {"PERCEPFUSE_NUM_THREADS": "1"})
            line += f"; {alone / row['ours']:.2f} times one thread"
        if rates and case in WORK:
            least = sum(count / rates.get(kind, rates["float32"]) for kind, count in WORK[case].items())
            line += f"; {least / row['ours']:.0%} of the peak"
        print(line, flush=True)
    if options.chart:
        import_module("peers._chart").draw(rows, options.chart)


if __name__ == "__main__":
    main()
