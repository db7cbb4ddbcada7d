"""Builds the compiled kernels. Everything else is in pyproject.toml."""

import os
import platform
import tempfile
import warnings
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext
from setuptools.errors import CompileError, LinkError
from setuptools.modified import newer_group

# Contraction is off so that a result never depends on how a routine was inlined. Python's own flags turn -fwrapv on.
FLAGS = ["-O3", "-fno-wrapv", "-ffp-contract=off", "-fno-math-errno"]
COMMON = ["-g0", "-fvisibility=hidden", "-Wno-unused-function"]
AVX2 = ["-mavx2", "-mfma"]
AVX512 = [*AVX2, "-mavx512f", "-mavx512bw", "-mavx512dq", "-mavx512vl", "-mprefer-vector-width=512"]
BFLOAT16 = [*AVX512, "-mavx512bf16", "-mavx512vnni"]
if platform.machine().lower() in ("x86_64", "amd64"):
    INSTRUCTION_SETS = {"baseline": [], "avx2": AVX2, "avx512": AVX512, "avx512bf16": BFLOAT16}
else:
    INSTRUCTION_SETS = {"neon": []}


class BuildKernels(build_ext):
    """Compiles each family's kernels.c once for each instruction set, and links them all into its module."""

    def build_extensions(self) -> None:
        self.openmp = self.openmp_flags()
        self.parallel = self.parallel or os.cpu_count()
        super().build_extensions()

    def build_extension(self, ext: Extension) -> None:
        family = ext.name.rpartition("._")[2]
        if not self.force and not newer_group(ext.sources + ext.depends, self.get_ext_fullpath(ext.name), "newer"):
            return

        def compiled(source: str, folder: str, flags: list[str]) -> str:
            return self.compiler.compile([source], f"{self.build_temp}/{folder}", extra_postargs=flags)[0]

        ext.extra_compile_args = ["-O2", *COMMON, *self.openmp]
        ext.extra_link_args = self.openmp
        ext.extra_objects = [compiled("src/dispatch.c", family, ext.extra_compile_args)] + [
            compiled(f"src/{family}/kernels.c", name, [*FLAGS, *COMMON, *self.openmp, *flags, f"-DPF_TABLE=pf_{name}"])
            for name, flags in INSTRUCTION_SETS.items()
        ]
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


def module(family: str) -> Extension:
    sources = [*Path("src", family).glob("*.[ch]"), *Path("src/simd").glob("*.h"), *Path("src").glob("dispatch.*")]
    return Extension(
        f"percepfuse._kernels._{family}",
        [f"src/{family}/module.pyx"],
        include_dirs=["src"],
        depends=sorted(path.as_posix() for path in sources),
    )


# PERCEPFUSE_BUILD names the families to build, with commas between them. The default is all.
families = os.environ.get("PERCEPFUSE_BUILD", "").replace(",", " ").split()
families = families or sorted(path.parent.name for path in Path("src").glob("*/module.pyx"))
setup(
    ext_modules=cythonize([module(name) for name in families], build_dir="build", include_path=["src"]),
    cmdclass={"build_ext": BuildKernels},
)
