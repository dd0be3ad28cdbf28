import os
from importlib import import_module

cdef extern from *:
    """
    #if defined(__x86_64__)
    #define TM_HAS_AVX2 (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("f16c"))
    #else
    #define TM_HAS_AVX2 0
    #endif
    """
    bint HAS_AVX2 "TM_HAS_AVX2"

MODULES = ("conversions", "spans", "rows", "blocks", "segments", "scatters", "reductions")

cdef str current = None


def instruction_sets():
    """The instruction sets that this processor can run, best first."""
    return ("avx2", "portable") if HAS_AVX2 else ("portable",)


def instruction_set():
    return current


def use_instruction_set(name=None):
    """Switches the loops, by default to `TENSORMOVE_ISA` or the best. No call may be running."""
    global current
    name = name or os.environ.get("TENSORMOVE_ISA") or instruction_sets()[0]
    if name not in instruction_sets():
        raise ValueError(f"expected an instruction set among {instruction_sets()}, got {name!r}")
    for module in MODULES:
        import_module(f"tensormove._native.cpu.loops.{module}_{name}").install()
    current = name
