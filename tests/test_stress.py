"""Long runs, races and absurd sizes."""

import contextlib
import gc
import sys
import threading
import tracemalloc

import numpy as np
import pytest
import torch

import tensormove as tm

from .support import run_python

REFUSALS = (TypeError, ValueError, IndexError, OverflowError)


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


@pytest.mark.measures_memory
@pytest.mark.parametrize("convert", [np.asarray, torch.as_tensor])
def test_calls_leak_neither_memory_nor_references(convert):
    x, index = convert(np.ones((4, 2))), convert(np.array([1, 0]))
    arguments = (x, tm.LoDTensor(x, [2, 2]), tm.SelectedRows([1, 1, 0, 2], x, 3), index)
    calls = mixed_calls(*arguments)

    def state_after(rounds):
        for call in calls * rounds:
            with contextlib.suppress(*REFUSALS):
                call()
        sys._clear_type_cache()
        gc.collect()
        return tm.memory_stats()["in_use"], [sys.getrefcount(each) for each in arguments]

    tracemalloc.start()
    before, traced = state_after(20), tracemalloc.get_traced_memory()[0]
    after, growth = state_after(400), tracemalloc.get_traced_memory()[0] - traced
    tracemalloc.stop()
    assert after == before
    assert growth < 12_000


def test_another_thread_may_change_indices_and_lists_meanwhile():
    table, index = np.ones((1000, 64), "f4"), np.zeros(20_000, np.int64)
    ids, rows = tm.LoDTensor(index, [20] * 1000), tm.SelectedRows(index, np.ones(20_000), 1000)
    matrix = tm.SparseMatrix([0, 20_000], index, None, (1, 1000))
    items, done = [table[0]] * 50, threading.Event()

    def meddle():
        while not done.is_set():
            for value in (2**40, 999, -1, 5):
                index[::97] = value
            items[:] = [np.ones(64, "f4") for _ in range(len(items) % 50 + 1)]

    meddler = threading.Thread(target=meddle)
    meddler.start()
    try:
        for _ in range(40):
            with contextlib.suppress(*REFUSALS):
                assert tm.stack(items).all()
            with contextlib.suppress(*REFUSALS):
                assert tm.take(table, index).all()
            with contextlib.suppress(*REFUSALS):
                assert (tm.lookup(table, ids) == 20).all()
            with contextlib.suppress(*REFUSALS):
                assert tm.to_dense(rows).sum() == 20_000
            with contextlib.suppress(*REFUSALS):
                assert matrix.to_format("csc").nnz == 20_000
    finally:
        done.set()
        meddler.join()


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
        ):
            try:
                call()
            except MemoryError:
                print(tm.memory_stats()["cached"] < 10**6, tm.assign(np.ones(3)).sum())
    """
    assert run_python(script).splitlines() == ["True 3.0"] * 4
