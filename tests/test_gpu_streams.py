"""Work is ordered on the caller's streams, and memory outlives the work that uses it."""

import ctypes
import gc
import time
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import tensormove as tm

from . import gpu
from .gpu import Mirror, download, download_on, fill_late, side_stream, stall, upload

pytestmark = [
    pytest.mark.gpu,
    pytest.mark.usefixtures("cuda"),
    pytest.mark.filterwarnings("error:.*could not be cleaned up"),
]


def zeros(*shape):
    return upload(np.zeros(shape, "u1"))


@pytest.mark.parametrize("count", [10, 100_000, 20 << 20])
@pytest.mark.parametrize("is_pinned", [False, True])
def test_a_host_source_may_be_overwritten_at_once(count, is_pinned):
    stream, src = side_stream(), tm.empty(count, "u1", pinned=is_pinned).numpy()
    src[:] = 1
    stall(stream)
    copy = tm.assign(src, device="cuda:0", stream=stream)
    src[:] = 2
    assert (download_on(stream, copy) == 1).all()


def test_host_indices_and_scales_may_be_overwritten_at_once():
    stream, table = side_stream(), upload(np.arange(9000.0))
    index, scale = np.arange(9000)[::-1].copy(), np.full(9000, 2.0)
    stall(stream)
    taken = tm.take(table, index, scale=scale, stream=stream)
    expected = index * scale
    index[:], scale[:] = 0, 0
    assert (download_on(stream, taken) == expected).all()


CALLS = {
    "copy_to": lambda x, **options: tm.copy_to(zeros(6, 4), x, **options),
    "add_to": lambda x, **options: tm.add_to(zeros(6, 4), x, **options),
    "lerp_to": lambda x, **options: tm.lerp_to(zeros(6, 4), x, 0.5, **options),
    "scatter_to": lambda x, **options: tm.scatter_to(zeros(6, 4), range(6), x, **options),
    "assign": tm.assign,
    "tensor_move": tm.tensor_move,
    "flatten": lambda x, **options: tm.flatten([x, x], **options).buffer,
    "pack": lambda x, **options: tm.pack([x, x], **options).data,
    "pad": lambda x, **options: tm.pad([x, x], **options).data,
    "unpad": lambda x, **options: tm.unpad(x, [1, 2, 3, 4, 0, 1], **options).data,
    "to_steps": lambda x, **options: tm.to_steps(tm.LoDTensor(x, [2, 4]), **options)[1],
    "from_steps": lambda x, **options: tm.from_steps([x, x], [2] * 6, **options).data,
    "take": lambda x, **options: tm.take(x, upload([5, 1]), **options),
    "concat": lambda x, **options: tm.concat([x, x], 1, **options),
    "stack": lambda x, **options: tm.stack([x, x], **options),
    "split": lambda x, **options: tm.split(x, sizes=[1, 5], dtype="i2", **options)[1],
    "collate": lambda x, **options: tm.collate([{"x": x}], **options)["x"],
    "merge_rows": lambda x, **options: (
        tm.merge_rows(tm.SelectedRows(range(6), x, 9), **options).value
    ),
    "lookup": lambda x, **options: tm.lookup(x, [[1], [4]], **options),
    "lookup_grad": lambda x, **options: (
        tm.lookup_grad(x, [[n] for n in range(6)], 9, **options).value
    ),
    "to_dense": lambda x, **options: tm.to_dense(tm.SelectedRows(range(6), x, 6), **options),
    "to_sparse": lambda x, **options: tm.to_sparse(x, **options).values,
}


def test_every_operator_is_tried_on_a_stream():
    assert set(CALLS) == {name for name in tm.ops() if hasattr(tm, name)}


@pytest.mark.parametrize("name", CALLS)
@pytest.mark.parametrize("is_named_by_array", [False, True])
def test_a_call_follows_a_slow_producer_and_precedes_its_consumer(name, is_named_by_array):
    stream = side_stream()
    x = Mirror(np.zeros((6, 4), "u1"), stream=stream.handle if is_named_by_array else None)
    fill_late(x, 7, stream)
    result = CALLS[name](x, **({} if is_named_by_array else {"stream": stream}))
    # The producer's stream must wait for the call too, before it writes again.
    fill_late(x, 9, stream)
    stream.synchronize()
    seen = download(result) if is_named_by_array else download_on(stream, result)
    assert seen.size
    assert (seen == 7).all()


def test_a_result_on_the_host_is_complete():
    stream, x = side_stream(), zeros(3000, 3000)
    fill_late(x, 7, stream)
    assert (tm.assign({"x": x}, framework="numpy", stream=stream.handle)["x"] == 7).all()


def test_a_source_is_held_until_a_side_stream_has_read_it():
    stream, src = side_stream(), upload(np.ones(1000))
    watch = weakref.ref(src)
    stall(stream)
    copy = tm.assign(src, stream=stream)
    del src
    nans = upload(np.full(1000, np.nan))
    assert np.isnan(download(nans)).all()
    assert (download_on(stream, copy) == 1).all()
    for _ in range(200):
        if watch() is not None:
            time.sleep(0.05)
    assert watch() is None


def test_our_own_memory_follows_the_streams_that_use_it():
    first, second = side_stream(), side_stream()
    stall(first)
    x = tm.assign(np.arange(100), device="cuda:0", stream=first)
    doubled = tm.assign(x, scale=2, stream=second)
    del x
    assert download(tm.assign(doubled)).tolist() == list(range(0, 200, 2))


@pytest.mark.parametrize("protocol", ["dlpack", "dlpack, default stream", "interface"])
def test_a_consumer_of_an_export_sees_a_slow_producers_values(protocol):
    producer, consumer, src = side_stream(), side_stream(), zeros(1000)
    fill_late(src, 7, producer)
    x = tm.assign(src, stream=producer)
    if protocol == "interface":
        named = ctypes.c_void_p(x.__cuda_array_interface__["stream"])
        assert ctypes.CDLL("libcuda.so.1").cuStreamSynchronize(named) == 0
        seen = download_on(consumer, x)
    elif protocol == "dlpack":
        x.__dlpack__(stream=consumer.handle)
        seen = download_on(consumer, x)
    else:
        x.__dlpack__(stream=1)
        seen = download(x)
    assert (seen == 7).all()


def test_threads_with_streams_of_their_own():
    streams = [side_stream() for _ in range(20)]

    def work(number):
        x = tm.assign(np.full((40, 50), number), device="cuda:0", stream=streams[number])
        for _ in range(5):
            tm.add_to(x, tm.take(x, range(40), stream=streams[number]), stream=streams[number])
        return tm.assign(x, framework="numpy").sum()

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(work, range(20))) == [2000 * 32 * number for number in range(20)]


@gpu.only_on_standin
def test_calls_do_not_wait_unless_they_must():
    table, index = upload(np.ones((50, 8), "f4")), upload(np.arange(50))
    rows = tm.SelectedRows(index, table, 50)
    for call in (
        lambda: tm.assign([np.ones(3), np.ones((2, 2))], device="cuda:0"),
        lambda: tm.take(table, [1, 2]),
        lambda: tm.take(table, index, validate=False),
        lambda: tm.add_to(table, rows, validate=False),
        lambda: tm.pad([table, table], length=60),
    ):
        marker = zeros(1)
        gpu.driver().memset_d8_async(marker.region.address, 1, 1, None)
        before = gpu.standin().standin_pending()
        call()
        assert gpu.standin().standin_pending() > before
        assert download(marker) == 1


@gpu.only_on_standin
def test_a_graph_captures_a_launch_and_nothing_more():
    stream, dst, src = side_stream(), zeros(9), upload(np.ones(9, "u1"))
    handle = ctypes.c_void_p(stream.handle)
    gpu.standin().standin_capture(handle, True)
    tm.copy_to(dst, src, stream=stream)
    with pytest.raises(RuntimeError, match="graph cannot capture"):
        tm.copy_to(dst, np.arange(9, dtype="u1"), stream=stream)
    gpu.standin().standin_capture(handle, False)
    assert download_on(stream, dst).all()


@gpu.only_on_standin
def test_calls_leave_no_gpu_memory_behind():
    stream, x, index = side_stream(), upload(np.ones((6, 4))), upload([1, 1, 5, 2, 2, 0])

    def nbytes_after(rounds):
        for _ in range(rounds):
            tm.to_dense(tm.merge_rows(tm.SelectedRows(index, x, 6), stream=stream))
            tm.assign(tm.assign([np.ones(9)] * 99, device="cuda:0"), device="cpu")
            with pytest.raises(IndexError):
                tm.take(tm.assign(x)[:2], index)
            with pytest.raises(OverflowError):
                tm.assign(index, scale=100, dtype="i1")
        for _ in range(2):
            gc.collect()
            tm.cuda.empty_cache()
        return gpu.standin().standin_gpu_nbytes()

    assert nbytes_after(1) == nbytes_after(20)


@pytest.mark.parametrize("stream", ["default", 1.5, True, -1])
def test_what_is_not_a_stream_is_refused(stream):
    with pytest.raises(TypeError, match=r"assign: .*expected a CUDA stream"):
        tm.assign(np.ones(1), stream=stream)
