"""How time and memory grow when one dimension of a job grows tenfold. About 10 is linear."""

import tracemalloc

import numpy as np

import tensormove as tm

from .cases.case import generator, random
from .compare import duration
from .sweep import quick_time


def ids(count, height):
    return generator().integers(0, height, count)


def leaves(count):
    return [random(16) for _ in range(count)]


def program_of(count):
    program = tm.Program()
    program.declare("0", tm.VarDesc("tensor", (4,), "float32"))
    for at in range(count):
        program.append("assign", inputs={"src": str(at)}, outputs={"out": str(at + 1)})


def matrix(count):
    return tm.SparseMatrix(np.arange(count + 1) * 10, ids(10 * count, count), None, (count, count))


# For each dimension: its usual size, and a function from a size to an operator and its arguments.
JOBS = {
    "elements, transposed": (4_000_000, lambda n: (tm.assign, random((n // 2000, 2000)).T)),
    "leaves": (2000, lambda n: (tm.copy_to, leaves(n), leaves(n))),
    "leaves, flattened": (2000, lambda n: (tm.flatten, dict(enumerate(leaves(n))))),
    "tied leaves": (2000, lambda n: (tm.add_to, leaves(1) * n, leaves(1) * n)),
    "interleaved leaves": (2000, lambda n: (tm.copy_to, list(random((8, n)).T), 0)),
    "overlapping sources": (
        2000,
        lambda n: (tm.copy_to, list((x := random((n + 1, 8)))[1:]), list(x[:-1])),
    ),
    "samples": (2000, lambda n: (tm.collate, [{"x": x, "y": 1} for x in leaves(n)])),
    "token lists": (2000, lambda n: (tm.pad, [[1] * (at % 50) for at in range(n)])),
    "sequences taken": (
        20_000,
        lambda n: (tm.take, tm.LoDTensor(random(9 * n), [9] * n), ids(n, n)),
    ),
    "steps": (1000, lambda n: (tm.to_steps, tm.LoDTensor(random((2 * n, 4)), [n, n]))),
    "parts": (2000, lambda n: (lambda x: tm.split(x, sizes=[1] * n), random((n, 4)))),
    "rows merged": (
        100_000,
        lambda n: (tm.merge_rows, tm.SelectedRows(ids(n, n), random((n, 16)), n)),
    ),
    "repeats of one row": (
        100_000,
        lambda n: (tm.merge_rows, tm.SelectedRows(ids(n, 1), random((n, 16)), 1)),
    ),
    "ids looked up": (
        100_000,
        lambda n: (tm.lookup, random((9999, 64)), tm.LoDTensor(ids(n, 9999), [50] * (n // 50))),
    ),
    "CSR to CSC": (20_000, lambda n: (matrix(n).to_format, "csc")),
    "operators in a program": (200, lambda n: (program_of, n)),
}


def measure(operator, *arguments):
    """Seconds, and the bytes that the pool and Python take."""
    seconds = quick_time(lambda: operator(*arguments))
    tm.empty_cache()
    tracemalloc.start()
    before = tm.memory_stats()["in_use"]
    operator(*arguments)
    stats, traced = tm.memory_stats(), tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return seconds, traced + stats["cached"] + stats["in_use"] - before


def main():
    print(f"{'ten times the':26} {'from':>11} {'time':>6} {'memory':>7}")
    for name, (size, build) in JOBS.items():
        (seconds, nbytes), (later, more) = measure(*build(size)), measure(*build(10 * size))
        print(f"{name:26} {duration(seconds):>11} {later / seconds:6.1f} {more / nbytes:7.1f}")


if __name__ == "__main__":
    main()
