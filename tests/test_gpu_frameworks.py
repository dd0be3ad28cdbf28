"""PyTorch's and CuPy's arrays, allocators and streams. Neither runs on the stand-in driver."""

import numpy as np
import pytest
import torch

import tensormove as tm

from . import gpu
from .support import run_python

pytestmark = [pytest.mark.gpu, gpu.only_on_real, pytest.mark.usefixtures("cuda")]
SLOW = 100_000_000


def test_torch_results_come_from_torchs_allocator():
    x = torch.rand(300, 500, device="cuda")
    before = torch.cuda.memory_allocated()
    turned = tm.assign(x.T, dtype="bfloat16")
    assert torch.cuda.memory_allocated() - before >= turned.nbytes
    assert torch.equal(turned, x.T.bfloat16())
    assert torch.equal(tm.assign(x.cpu(), device="cuda"), x)
    assert torch.equal(tm.assign(x, device="cpu"), x.cpu())


def test_torchs_ragged_and_sparse_values():
    sequences = [torch.rand(length, 8, device="cuda") for length in (3, 0, 5)]
    padded = tm.pad(sequences)
    assert torch.equal(padded.data, torch.nn.utils.rnn.pad_sequence(sequences, batch_first=True))
    assert padded.lengths.is_cuda
    assert torch.equal(padded.unpad().to_torch().values(), torch.cat(sequences))
    table = torch.nn.Embedding(9, 4, sparse=True).cuda()
    table(torch.tensor([1, 5, 1], device="cuda")).sum().backward()
    merged = tm.merge_rows(table.weight.grad).to_torch()
    assert torch.equal(merged.to_dense(), table.weight.grad.to_dense())


def test_gradients():
    x = torch.rand(5, 3, dtype=torch.float64, device="cuda", requires_grad=True)
    assert torch.autograd.gradcheck(lambda x: tm.pad([tm.take(x, [1, 1, 4]), x]).data, x)


def test_order_on_torchs_current_stream():
    x = torch.zeros(1 << 20, device="cuda")
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(SLOW)
        x.fill_(7)
        doubled = tm.assign(x, scale=2)
        x.fill_(9)
        assert (doubled == 14).all()


def test_a_source_freed_during_a_copy_on_a_side_stream():
    side, src = torch.cuda.Stream(), torch.ones(1 << 20, device="cuda")
    torch.cuda.synchronize()
    with torch.cuda.stream(side):
        torch.cuda._sleep(SLOW)
    copy = tm.assign(src, stream=side)
    del src
    torch.full((1 << 20,), torch.nan, device="cuda")
    side.synchronize()
    assert (copy == 1).all()


def test_a_graph_replays_a_copy():
    dst, src, graph = (
        torch.zeros(99, device="cuda"),
        torch.ones(99, device="cuda"),
        torch.cuda.CUDAGraph(),
    )
    tm.add_to(dst, src)
    with torch.cuda.graph(graph):
        tm.add_to(dst, src)
    graph.replay()
    graph.replay()
    assert (dst == 3).all()


def test_prefetch_overlaps_without_mixing_batches():
    batches = (torch.full((1 << 20,), float(n)) for n in range(8))
    sums = []
    for batch in tm.prefetch(batches, device="cuda"):
        torch.cuda._sleep(SLOW // 10)
        sums.append(batch.mean())
    assert torch.stack(sums).tolist() == list(range(8))


def test_cupy():
    import cupy

    with cupy.cuda.Stream(non_blocking=True) as stream:
        with torch.cuda.stream(torch.cuda.ExternalStream(stream.ptr)):
            torch.cuda._sleep(SLOW)
        x = cupy.arange(12.0).reshape(3, 4)
        taken = tm.take(x.T, cupy.array([3, 0]))
        assert type(taken) is cupy.ndarray
        assert taken.tolist() == [[3, 7, 11], [0, 4, 8]]
        assert tm.assign(x, framework="torch").tolist() == x.tolist()
        assert tm.assign(np.ones(2), framework="cupy").tolist() == [1, 1]


def test_tensors_go_to_both_without_a_copy():
    import cupy

    x = tm.assign(np.arange(6.0), device="cuda:0")
    tensors = [x.torch(), torch.from_dlpack(x), torch.as_tensor(x, device="cuda")]
    arrays = [cupy.from_dlpack(x), cupy.asarray(x)]
    assert {*(t.data_ptr() for t in tensors), *(a.data.ptr for a in arrays)} == {x.data_ptr}
    assert all(each.tolist() == list(range(6)) for each in tensors + arrays)


@pytest.mark.parametrize("order", [1, -1])
def test_either_may_start_first(order):
    starts = [
        "import torch; y = torch.ones(3, device='cuda')",
        "import numpy, tensormove as tm; x = tm.assign(numpy.ones(3, 'f4'), device='cuda:0')",
    ]
    assert run_python("\n".join([*starts[::order], "print(tm.add_to(y, x).sum().item())"])) == "6.0"
