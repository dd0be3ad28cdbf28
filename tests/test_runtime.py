"""Threads, forks and the pool."""

import gc
import os
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import tensormove as tm
from tensormove._native.plan.rule_cache import cached_rule_count
from tensormove.registry.schema import schema_of

from .support import run_python


@pytest.mark.measures_memory
def test_memory_is_reused_only_after_its_last_view_dies():
    gc.collect()
    tm.empty_cache()
    before = tm.memory_stats()["in_use"]
    for framework in ("numpy", "torch"):
        view = tm.assign(np.ones(1 << 20), framework=framework)[5:]
        assert tm.memory_stats()["in_use"] - before == 8 << 20
        tm.assign(np.zeros(1 << 20))
        assert view.all()
        del view
        assert tm.memory_stats()["in_use"] == before
    assert tm.memory_stats()["cached"] == 16 << 20
    tm.empty_cache()
    assert tm.memory_stats()["cached"] == 0


@pytest.mark.measures_memory
def test_the_cache_is_bounded():
    script = """
        import tensormove as tm
        held = [tm.empty(size << 16, "uint8") for size in range(1, 200)]
        del held
        print(tm.memory_stats()["cached"], tm.memory_stats()["in_use"])
    """
    printed = run_python(script, env={**os.environ, "TENSORMOVE_CACHE_BYTES": "10000000"})
    cached, in_use = map(int, printed.split())
    assert (0 < cached <= 10_000_000, in_use) == (True, 0)


@pytest.mark.measures_memory
def test_a_large_move_makes_no_large_temporary():
    src, dst = np.ones((2000, 2000), "i8").T, np.zeros((2000, 2000), "i2")
    tm.empty_cache()
    tm.set_num_threads(2)
    tracemalloc.start()
    tm.add_to(dst, src, scale=np.broadcast_to(2, src.shape))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    tm.set_num_threads(None)
    assert (dst == 2).all()
    assert peak + tm.memory_stats()["cached"] < dst.nbytes // 4


def test_a_steady_loop_runs_no_rule_and_the_rule_cache_is_bounded(monkeypatch):
    for extent in range(2, 3000):
        tm.copy_to(np.zeros(extent), np.ones(1))
    assert cached_rule_count() <= 1400
    tm.assign(tm.LoDTensor(np.ones((3, 2)), [3]))
    monkeypatch.setattr(schema_of("assign"), "rule", None)
    assert len(tm.assign(tm.LoDTensor(np.ones((9, 2)), [4, 5]))) == 2


def test_many_threads_call_at_once():
    def work(seed):
        src = np.random.default_rng(seed).random((500, 700))
        return all((tm.assign([src.T] * 2)[1] == src.T).all() for _ in range(10))

    with ThreadPoolExecutor(8) as pool:
        assert all(pool.map(work, range(8)))


def test_the_thread_count():
    tm.set_num_threads(5)
    assert tm.get_num_threads() == 5
    with pytest.raises(ValueError, match="threads"):
        tm.set_num_threads(0)
    tm.set_num_threads(None)
    assert 1 <= tm.get_num_threads() <= len(os.sched_getaffinity(0))
    script = "import tensormove; print(tensormove.get_num_threads())"
    assert run_python(script, env={**os.environ, "TENSORMOVE_NUM_THREADS": "3"}) == "3"
    assert run_python(script, env={**os.environ, "OMP_NUM_THREADS": "1"}) == "1"


@pytest.mark.parametrize("before_fork", ["import tensormove; tensormove.assign(big)", "pass"])
def test_a_forked_child_does_not_hang(before_fork):
    script = f"""
        import os, signal, torch
        big = torch.ones(4_000_000) + 1
        {before_fork}
        if os.fork() == 0:
            signal.alarm(60)
            import tensormove as tm
            tm.set_num_threads(2)
            print(tm.get_num_threads(), tm.assign(big).numpy().sum(), flush=True)
            os._exit(0)
        os.wait()
    """
    assert run_python(script) == "1 8e+06"


def test_the_report_for_bugs():
    script = "import runpy; runpy.run_module('tensormove', run_name='__main__')"
    settings = {"TENSORMOVE_NUM_THREADS": "3", "TENSORMOVE_ISA": "portable"}
    printed = run_python(script, env=os.environ | settings | {"CUDA_VISIBLE_DEVICES": ""})
    report = {line[:17].strip(): line[17:] for line in printed.splitlines()}
    assert (report["tensormove"], report["threads"]) == (tm.__version__, "3")
    assert f"numpy {np.__version__}" in report["libraries"]
    assert report["instruction set"].startswith("portable, of")
    assert report["GPUs"].startswith("none: ")
