"""`prefetch`."""

import contextlib
import itertools
import signal
import threading
import weakref
from unittest import mock

import numpy as np
import pytest
import torch

import tensormove as tm
from tensormove.frameworks import torch_streams

from . import gpu
from .support import run_python

PATIENCE = 30


def producers():
    return [each for each in threading.enumerate() if each.name == "tensormove.prefetch"]


@pytest.fixture(autouse=True)
def no_thread_is_left():
    yield
    for thread in producers():
        thread.join(PATIENCE)
    assert not producers()


@pytest.mark.parametrize("depth", [1, 2, 50])
def test_batches_come_in_order_and_as_they_are(depth):
    batches = [*(np.full(1, at) for at in range(200)), None, ValueError("a batch like any other")]
    prefetched = tm.prefetch(batches, depth=depth)
    assert list(map(id, prefetched)) == list(map(id, batches))
    assert list(prefetched) == list(tm.prefetch([])) == []


def test_it_runs_exactly_depth_batches_ahead_in_another_thread():
    threads, progress = [], threading.Semaphore(0)

    def batches():
        while True:
            threads.append(threading.current_thread())
            progress.release()
            yield

    with tm.prefetch(batches(), depth=3) as prefetched:
        next(prefetched)
        assert all(progress.acquire(timeout=PATIENCE) for _ in range(4))
    assert len(threads) == 4 and threading.current_thread() not in threads


@pytest.mark.parametrize("error", [KeyError("lost"), SystemExit(3)])
def test_the_producers_exception_follows_its_batches(error):
    def batches():
        yield from range(3)
        raise error

    prefetched, seen = tm.prefetch(batches()), []
    with pytest.raises(type(error)) as caught:
        seen.extend(prefetched)
    assert caught.value is error and seen == [0, 1, 2]
    assert caught.traceback[-1].name == "batches"
    assert list(prefetched) == [] and not producers()


@pytest.mark.parametrize("interrupted", [False, True])
def test_leaving_the_loop_stops_the_thread_and_frees_the_source(interrupted):
    made, cleaned_up = [], []

    def batches():
        try:
            while True:
                made.append(weakref.ref(batch := np.ones(1)))
                yield batch
        finally:
            cleaned_up.append(True)

    with contextlib.suppress(KeyboardInterrupt):
        for _ in tm.prefetch(batches()):
            if interrupted:
                raise KeyboardInterrupt
            break
    assert not producers() and cleaned_up
    assert all(reference() is None for reference in made[1:])


def test_ctrl_c_ends_the_wait_for_a_stuck_producer(monkeypatch):
    monkeypatch.setattr("tensormove.prefetching._SECONDS_TO_WAIT_FOR_THE_THREAD", 0.01)
    unstuck = threading.Event()
    prefetched = tm.prefetch(unstuck.wait(PATIENCE) for _ in itertools.count())
    ctrl_c = (threading.main_thread().ident, signal.SIGINT)
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt):
        threading.Timer(0.2, signal.pthread_kill, ctrl_c).start()
        next(prefetched)
    signal.signal(signal.SIGINT, previous)
    unstuck.set()
    assert list(prefetched) == []


def test_closing_wakes_a_consumer_in_another_thread(monkeypatch):
    monkeypatch.setattr("tensormove.prefetching._SECONDS_TO_WAIT_FOR_THE_THREAD", 0.01)
    unstuck = threading.Event()
    prefetched = tm.prefetch(unstuck.wait(PATIENCE) for _ in itertools.count())
    threading.Timer(0.05, prefetched.close).start()
    assert list(prefetched) == []
    unstuck.set()


def test_a_program_exits_with_an_unfinished_iterator_and_no_framework():
    script = """
        import itertools, sys, numpy as np, tensormove as tm
        kept = tm.prefetch((np.ones(10**6) for _ in itertools.count()), "cpu")
        print(next(kept).sum(), "torch" in sys.modules)
    """
    assert run_python(script) == "1000000.0 False"


def test_with_a_device_the_source_may_reuse_its_buffer():
    def batches():
        buffer = torch.zeros(1)
        for at in range(9):
            yield {"x": buffer.fill_(at), "name": str(at)}

    found = list(tm.prefetch(batches(), "cpu"))
    assert [(each["x"].item(), each["name"]) for each in found] == [(x, str(x)) for x in range(9)]


def test_bad_arguments_are_refused_at_once():
    for options, kind in [
        ({"depth": 0}, ValueError),
        ({"depth": 1.5}, TypeError),
        ({"device": "gpu"}, ValueError),
        ({"device": "cuda:999"}, (RuntimeError, ValueError)),
    ]:
        with pytest.raises(kind, match=r"^prefetch: "):
            tm.prefetch([], **options)
    with pytest.raises(TypeError, match="not iterable"):
        tm.prefetch(5)


@pytest.mark.gpu
def test_batches_arrive_on_the_gpu():
    gpu.driver()

    def batches():
        buffer = np.zeros(3)
        for at in range(9):
            buffer[:] = at
            yield {"x": buffer, "ids": tm.pack([[at], []]), "name": str(at)}

    found = list(tm.prefetch(batches(), "cuda"))
    assert {each[key].device for each in found for key in ("x", "ids")} == {"cuda:0"}
    assert [
        (gpu.download(each["x"]).tolist(), each["ids"].tolist(), each["name"]) for each in found
    ] == [([at] * 3, [[at], []], str(at)) for at in range(9)]


@pytest.mark.parametrize("is_on_gpu", [False, pytest.param(True, marks=pytest.mark.gpu)])
def test_the_order_of_stream_calls_around_an_upload(is_on_gpu, monkeypatch):
    """With stand-ins for torch's streams, so it shows what is asked of torch and no more."""
    x = gpu.Mirror(np.ones(1)) if is_on_gpu else np.ones(1)
    log = mock.MagicMock()
    monkeypatch.setattr(torch.cuda, "Stream", lambda device: log.side)
    monkeypatch.setattr(torch.cuda, "current_stream", lambda device: log.current)
    monkeypatch.setattr(torch.cuda, "stream", log.enter)
    monkeypatch.setattr(torch.Tensor, "record_stream", lambda x, stream: stream.hold(x.tolist()))
    batch = {"ids": tm.pack([[5]], framework="torch"), "x": x, "name": "a"}

    deliver = torch_streams.SideStream("cpu").upload(batch)
    assert [name for name, *_ in log.mock_calls] == [
        *["side.wait_stream"] * is_on_gpu,
        "enter",
        "enter().__enter__",
        "enter().__exit__",
        "side.record_event",
    ]
    log.enter.assert_called_once_with(log.side)
    uploaded = deliver()
    log.current.wait_event.assert_called_once_with(log.side.record_event())
    assert [call.args[0] for call in log.current.hold.call_args_list] == [[5], [0, 1]]
    assert (uploaded["ids"].tolist(), uploaded["x"].tolist(), uploaded["name"]) == ([[5]], [1], "a")
    assert uploaded["x"] is not x
