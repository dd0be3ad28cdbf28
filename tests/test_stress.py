"""Long runs, races, broken input and absurd sizes. `make stress` runs them for longer."""

import contextlib
import gc
import os
import sys
import tracemalloc
import types
from pathlib import Path

import numpy as np
import pytest
import torch

import tensormove as tm

from .fuzz import TARGETS, fuzz
from .races import race
from .support import run_python

REFUSALS = (TypeError, ValueError, IndexError, OverflowError)
IS_LONG = os.environ.get("HYPOTHESIS_PROFILE") == "long"


def mixed_calls(x, ragged, rows, index):
    """Calls of every family, of which the later ones are refused."""
    step = tm.bind(tm.add_to, [x], [x])
    return [
        lambda: tm.assign({"x": x, "r": ragged, "t": tm.make_tuple(1, x)}, dtype="f2"),
        lambda: tm.flatten([x, index]),
        lambda: step(scale=0),
        lambda: tm.copy_to(x[1:], x[:-1]),
        lambda: tm.pad(ragged, 0.5).unpad().positions(),
        lambda: tm.collate([{"a": [1], "b": x}, {"a": [], "b": x}], pad={"a": 0}),
        lambda: tm.from_steps(tm.to_steps(tm.take(ragged, index)), [2, 2]),
        lambda: tm.concat(tm.split(tm.to_sparse(x, "csc"), sizes=[1, 3])),
        lambda: tm.to_dense(tm.merge_rows([rows, rows])),
        lambda: tm.lookup_grad(tm.lookup(x, [[0, 1], [1]]), [[0, 1], [1]], 4, reduce="mean"),
        lambda: np.from_dlpack(tm.Tensor(x)),
        lambda: tm.assign([x, x, object()]),
        lambda: tm.assign([x, index], dtype={"int64": "uint8"}, scale=np.ones(9)),
        lambda: tm.take([x, ragged], [3]),
        lambda: tm.pad([[1], [300]], dtype="uint8"),
        lambda: tm.lookup(x, [[9]]),
        lambda: tm.stack([x, index]),
    ]


def resident_nbytes():
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")


@pytest.mark.measures_memory
@pytest.mark.parametrize("convert", [np.asarray, torch.as_tensor])
def test_calls_leak_neither_memory_nor_references(convert):
    x, index = convert(np.ones((4, 2))), convert(np.array([1, 0]))
    arguments = (x, tm.LoDTensor(x, [2, 2]), tm.SelectedRows([1, 1, 0, 2], x, 3), index)
    calls = mixed_calls(*arguments)

    def state_after(rounds):
        for number in range(rounds * len(calls)):
            with contextlib.suppress(*REFUSALS):
                calls[number % len(calls)]()
        sys._clear_type_cache()
        gc.collect()
        return tm.memory_stats()["in_use"], [sys.getrefcount(each) for each in arguments]

    tracemalloc.start()
    before, traced = state_after(20), tracemalloc.get_traced_memory()[0]
    after, growth = state_after(400), tracemalloc.get_traced_memory()[0] - traced
    tracemalloc.stop()
    assert after == before
    assert growth < 12_000
    # What `malloc` gave out shows only here.
    resident = resident_nbytes()
    assert state_after(1_000_000 // len(calls) + 1 if IS_LONG else 1000) == before
    assert resident_nbytes() - resident < 1 << 20


@pytest.mark.measures_memory
def test_eight_threads_call_while_their_arguments_change_and_the_process_forks():
    assert run_python(f"from tests.races import race; print(race({60 if IS_LONG else 2}))") == "[]"


def test_the_same_without_forks():
    assert race(1, forks=False) == []


def test_broken_descriptions_are_refused_or_read_as_numpy_reads_them():
    tally = fuzz(1_000_000 if IS_LONG else 12_000)
    assert len(tally) == 2 * len(TARGETS)


@pytest.mark.parametrize("typestr", ["", (), []])
def test_an_interface_with_an_empty_typestr(typestr):
    interface = {"shape": (1,), "typestr": typestr, "data": (8, False), "version": 3}
    with pytest.raises(ValueError, match="cannot read its __cuda_array_interface__"):
        tm.Tensor(types.SimpleNamespace(__cuda_array_interface__=interface))


@pytest.mark.measures_memory
def test_endless_containers_are_refused_under_a_memory_cap():
    script = """
        import resource, numpy as np, tensormove as tm
        x, cycle, doubled, keyed, numbers = np.ones((2, 2)), [], [], {}, [1]
        cycle += [cycle, cycle]
        for _ in range(60):
            doubled, keyed, numbers = [doubled] * 2, {"a": keyed, "b": keyed}, [numbers] * 2
        resource.setrlimit(resource.RLIMIT_AS, (2**32, 2**32))
        calls = [
            tm.pack, tm.pad, tm.Tensor, tm.collate, tm.to_dense,
            lambda value: tm.take(x, value),
            lambda value: tm.copy_to(x, value),
            lambda value: tm.assign(x, scale=value),
            lambda value: tm.LoDTensor(x, value),
        ]
        lists = [cycle, doubled, numbers, [[[0]] * 10**6] * 10**6]
        for call, value in [
            *((call, value) for call in calls for value in lists),
            *((call, value) for call in (tm.assign, tm.flatten) for value in [*lists, keyed]),
        ]:
            try:
                print(call, call(value))
            except ValueError as error:
                if not any(cause in str(error) for cause in ("cyclic", "repeats", "one axis")):
                    print(call, error)
    """
    assert run_python(script) == ""


@pytest.mark.measures_memory
def test_a_failed_allocation_empties_the_cache_and_the_next_call_works():
    script = """
        import resource, numpy as np, tensormove as tm
        huge = np.broadcast_to(np.uint8(1), (2**20, 2**20))
        tm.assign(np.ones(10**6))
        resource.setrlimit(resource.RLIMIT_AS, (2**34, 2**34))
        for call in (
            lambda: tm.assign(huge),
            lambda: tm.pad([[1]], length=2**59),
            lambda: tm.take(huge, np.broadcast_to(0, 2**50)),
            lambda: tm.to_dense(tm.SelectedRows([], np.zeros((0, 8)), 2**62)),
            lambda: tm.to_steps(tm.LoDTensor(np.empty((2**40, 0)), [2**40])),
        ):
            try:
                call()
            except MemoryError:
                print(tm.memory_stats()["cached"] < 10**6, tm.assign(np.ones(3)).sum())
    """
    assert run_python(script).splitlines() == ["True 3.0"] * 5
