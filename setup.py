"""Builds every `pyx/**/*.pyx` as a module of `tensormove._native`."""

import os
import platform
import shutil
from pathlib import Path

import numpy
from Cython.Build import cythonize
from setuptools import Extension, setup

# Cython finds a cimported module by its dotted name, so the sources are mirrored under that name.
SOURCES = Path("pyx")
MIRROR_ROOT = Path("build/cython")
MIRROR = MIRROR_ROOT / "tensormove/_native"

SANITIZE = os.environ.get("TENSORMOVE_SANITIZE") == "1"

# Results must not depend on the instruction set, so multiplies and adds are never contracted.
COMPILE_FLAGS = ["-O3", "-g0", "-ffp-contract=off", "-fno-trapping-math", "-fno-strict-aliasing"]
COMPILE_FLAGS += ["-fno-plt", "-fvisibility=hidden"]
LINK_FLAGS = []
if SANITIZE:
    LINK_FLAGS = ["-fsanitize=address,undefined"]
    COMPILE_FLAGS += [*LINK_FLAGS, "-O1", "-g1", "-fno-sanitize-recover=all"]

# The modules in cpu/loops are compiled once for each of these; cpu/dispatch picks at import.
INSTRUCTION_SETS = {"portable": []}
if platform.machine() in ("x86_64", "AMD64"):
    # Else GCC clears and copies structs with `rep` instructions, which are slow to start.
    STRATEGY = "vector_loop:512:noalign,libcall:-1:noalign"
    COMPILE_FLAGS += [f"-mmemset-strategy={STRATEGY}", f"-mmemcpy-strategy={STRATEGY}"]
    INSTRUCTION_SETS["avx2"] = ["-mavx2", "-mf16c"]
    INSTRUCTION_SETS["avx512"] = [f"-mavx512{part}" for part in ("f", "vl", "bw", "dq", "vbmi")]
    INSTRUCTION_SETS["avx512"] += ["-mf16c", "-mprefer-vector-width=512"]

# Beside those in index/, the modules that loop over elements.
LONG_LOOPS = ("compressing", "masks", "numbers", "reductions")

DIRECTIVES = {
    "language_level": 3,
    # Lists, tuples and strings come from users. Only a loop over a memoryview may turn this off.
    "boundscheck": True,
    "initializedcheck": SANITIZE,
    "wraparound": False,
    "cdivision": True,
    "auto_pickle": False,
}


def extension(name, source, flags):
    return Extension(
        name,
        [str(source)],
        include_dirs=[numpy.get_include(), str(SOURCES / "cpu"), "cuda"],
        depends=["cuda/tasks.h"] if "gpu" in name else list(map(str, SOURCES.glob("cpu/*.h"))),
        define_macros=[("NPY_NO_DEPRECATED_API", "NPY_2_0_API_VERSION")],
        extra_compile_args=[*COMPILE_FLAGS, *flags],
        extra_link_args=[*LINK_FLAGS, *flags],
    )


def flags_for(source):
    if source.stem == "threads":
        return ["-fopenmp"]
    # The other modules' loops go over a few axes, which never repays a vector loop's set-up.
    has_long_loops = source.parent.name == "index" or source.stem in LONG_LOOPS
    return [] if has_long_loops or SANITIZE else ["-O2"]


def extensions():
    shutil.rmtree(MIRROR, ignore_errors=True)
    shutil.copytree(SOURCES, MIRROR)
    # Cython tracks relative cimports only inside packages.
    for directory in MIRROR_ROOT.glob("*/**/"):
        (directory / "__init__.py").touch()
    for source in sorted(MIRROR.rglob("*.pyx")):
        name = ".".join(source.relative_to(MIRROR_ROOT).with_suffix("").parts)
        if source.parent.name != "loops":
            yield extension(name, source, flags_for(source))
            continue
        for instruction_set, flags in INSTRUCTION_SETS.items():
            variant = shutil.copy2(source, source.with_stem(f"{source.stem}_{instruction_set}"))
            yield extension(f"{name}_{instruction_set}", variant, flags)


# Cython's worker processes may import this file.
if __name__ == "__main__":
    setup(
        ext_modules=cythonize(
            list(extensions()),
            nthreads=os.cpu_count(),
            include_path=[str(MIRROR_ROOT)],
            build_dir="build/sanitized-c" if SANITIZE else "build/c",
            compiler_directives=DIRECTIVES,
        ),
        options={"build_ext": {"parallel": os.cpu_count()}},
    )
