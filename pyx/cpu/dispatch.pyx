"""Picks the build of the loops that suits the processor."""

import os
from importlib import import_module

cdef extern from *:
    """
    #if defined(__x86_64__)
    #define TM_HAS(feature) __builtin_cpu_supports(feature)
    #else
    #define TM_HAS(feature) 0
    #endif
    #define TM_HAS_AVX2 (TM_HAS("avx2") && TM_HAS("f16c"))
    /* The processors before VBMI slow their clocks for wide vectors. */
    #define TM_HAS_AVX512 \\
        (TM_HAS("avx512vl") && TM_HAS("avx512bw") && TM_HAS("avx512dq") && TM_HAS("avx512vbmi"))
    """
    bint HAS_AVX2 "TM_HAS_AVX2"
    bint HAS_AVX512 "TM_HAS_AVX512"

MODULES = ("conversions", "spans", "rows", "blocks", "segments", "scatters", "reductions")

cdef str current = None


def instruction_sets():
    """The instruction sets that this processor can run, best first."""
    if not HAS_AVX2:
        return ("portable",)
    return ("avx512", "avx2", "portable") if HAS_AVX512 else ("avx2", "portable")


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
