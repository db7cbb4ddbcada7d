"""Time percepfuse beside its fastest peers: python benchmarks/peers [CASE ...]

Each module here has CASES, which maps a case to its contenders, "percepfuse" among them. A contender is a function that
sets up and returns the job to time, and imports its library only when called. It gets a process to itself, so that no
two thread pools spin against each other.
"""

import argparse
import os
import subprocess
import sys
import timeit
import warnings
from importlib import import_module
from pathlib import Path

HERE = Path(__file__).resolve().parent
sys.path[0] = str(HERE.parent)
CASES = {
    name: contenders
    for path in sorted(HERE.glob("[a-z]*.py"))
    for name, contenders in import_module(f"peers.{path.stem}").CASES.items()
}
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


def main() -> None:
    parser = argparse.ArgumentParser(description="Time percepfuse beside its fastest peers.")
    parser.add_argument("cases", nargs="*", metavar="CASE", help=", ".join(CASES))
    parser.add_argument("--avx2", action="store_true", help="hold every contender to AVX2 and float32")
    parser.add_argument("--only", metavar="CONTENDER", help="print this contender's time alone")
    options = parser.parse_args()
    for case in options.cases or CASES:
        if options.only:
            print(best_time(case, options.only))
            continue
        names = [name for name in CASES[case] if not (options.avx2 and "bfloat16" in name)]
        times = {name: time_apart(case, name, AVX2 if options.avx2 else {}) for name in names}
        ours = times.pop("percepfuse")
        peers = ", ".join(f"{name} {time:.3f} s" for name, time in times.items())
        print(f"{case}: percepfuse {ours:.3f} s, {peers}; {min(times.values()) / ours:.1f} times", flush=True)


if __name__ == "__main__":
    main()
