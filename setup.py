"""Builds the compiled core. Everything else is in pyproject.toml."""

import platform
import tempfile
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext
from setuptools.errors import CompileError, LinkError

# Contraction is off so that a result never depends on how a routine was inlined. Python's own flags turn -fwrapv on.
FLAGS = ["-O3", "-g0", "-fno-wrapv", "-ffp-contract=off", "-fno-math-errno", "-fvisibility=hidden"]
AVX2 = ["-mavx2", "-mfma"]
AVX512 = [*AVX2, "-mavx512f", "-mavx512bw", "-mavx512dq", "-mavx512vl", "-mprefer-vector-width=512"]
if platform.machine().lower() in ("x86_64", "amd64"):
    INSTRUCTION_SETS = {"baseline": [], "avx2": AVX2, "avx512": AVX512, "avx512bf16": [*AVX512, "-mavx512bf16"]}
else:
    INSTRUCTION_SETS = {"neon": []}


class BuildKernels(build_ext):
    """Compiles src/kernels.c once for each instruction set, and links them all into the extension."""

    def build_extension(self, ext: Extension) -> None:
        openmp = self.openmp_flags()

        def compile_kernels(name: str) -> str:
            flags = [*FLAGS, *openmp, *INSTRUCTION_SETS[name], f"-DPF_ISA={name}"]
            return self.compiler.compile(["src/kernels.c"], f"{self.build_temp}/{name}", extra_postargs=flags)[0]

        with ThreadPoolExecutor() as pool:
            ext.extra_objects = list(pool.map(compile_kernels, INSTRUCTION_SETS))
        ext.extra_compile_args = ["-O2", "-g0", "-fvisibility=hidden", *openmp]
        ext.extra_link_args = openmp
        super().build_extension(ext)

    def openmp_flags(self) -> list[str]:
        with tempfile.TemporaryDirectory() as folder:
            source = Path(folder, "probe.c")
            source.write_text("#include <omp.h>\nint main(void) { return omp_get_max_threads(); }\n")
            try:
                objects = self.compiler.compile([str(source)], folder, extra_postargs=["-fopenmp"])
                self.compiler.link_executable(objects, "probe", folder, extra_postargs=["-fopenmp"])
            except (CompileError, LinkError):
                warnings.warn("The compiler has no OpenMP, so the kernels will run on one thread.", stacklevel=1)
                return []
        return ["-fopenmp"]


core = Extension(
    "percepfuse._kernels._core",
    ["src/_core.pyx", "src/dispatch.c"],
    include_dirs=["src"],
    depends=[path.as_posix() for path in sorted(Path("src").rglob("*.h"))] + ["src/kernels.c"],
)
setup(
    ext_modules=cythonize([core], build_dir="build", include_path=["src"], language_level=3),
    cmdclass={"build_ext": BuildKernels},
)
