"""The cases on a GPU, host time included. Only a pattern that starts with "gpu" imports them."""

from functools import partial

import cupy
import torch
from torch.nn.functional import embedding_bag
from torch.nn.utils.rnn import pad_sequence

import tensormove as tm

from .case import Contest, case, generator
from .dense import RESNET, SMALL, tensors
from .permutations import PERMUTATIONS, permutation_name
from .sparse import HEIGHT, SUMS, histories, ids, sort_and_bag

GPU = "cuda"
GpuContest = partial(Contest, finish=torch.cuda.synchronize)
as_cupy = cupy.from_dlpack


def rand(*shape, dtype=torch.float32):
    return (torch.rand(shape, device=GPU) * 100).to(dtype)


def against_copy(ours, nbytes_touched):
    """The yardstick reads and writes as many bytes in all."""
    dst, src = (torch.ones(nbytes_touched // 2, dtype=torch.uint8, device=GPU) for _ in "ab")
    return GpuContest(ours, {"device-to-device copy": lambda: dst.copy_(src)}, peers_agree=False)


def moves(name, operators, **arguments):
    """Registers a builder of a contest and its bytes, against the peers and against the limit."""

    def register(build):
        def at_the_limit():
            contest, nbytes = build(**arguments)
            return against_copy(contest.ours, nbytes)

        case("gpu moves", f"gpu: {name}", operators)(lambda: build(**arguments)[0])
        case("gpu limits", f"gpu limit: {name}", operators)(at_the_limit)
        return build

    return register


@moves("copy 1 GB", "copy_to", shape=(2**28,), axes=(0,))
@moves("float32 to bfloat16", "copy_to", shape=(2**28,), axes=(0,), target=torch.bfloat16)
@moves("bfloat16 to float32", "copy_to", shape=(2**28,), axes=(0,), source=torch.bfloat16)
@moves("transpose 1-byte", "copy_to", shape=(16384, 16000), source=torch.uint8, target=torch.uint8)
@moves("transpose 2-byte", "copy_to", shape=(12000, 9000), source=torch.half, target=torch.half)
def copy(shape, axes=(1, 0), source=torch.float32, target=torch.float32):
    src = rand(*shape, dtype=source).permute(axes)
    dst = rand(*src.shape, dtype=target)
    peers = {"copy_": lambda: dst.copy_(src)}
    if torch.bfloat16 not in (source, target):
        cupy_dst, cupy_src = as_cupy(dst), as_cupy(src)
        peers["cupy.copyto"] = lambda: cupy.copyto(cupy_dst, cupy_src) or dst
    return GpuContest(lambda: tm.copy_to(dst, src), peers, dst.zero_), dst.nbytes + src.nbytes


for shape, axes in PERMUTATIONS:
    moves(permutation_name(shape, axes), "copy_to", shape=shape, axes=axes)(copy)


def ragged(count, longest, width):
    lengths = generator().integers(1, longest + 1, count)
    return tm.LoDTensor(rand(lengths.sum(), width), lengths), lengths.tolist()


@moves("pad 256 x 1024 x 256", "pad", count=256, longest=1024, width=256)
def pad(count, longest, width):
    x, sizes = ragged(count, longest, width)
    nested, shape = x.to_torch(), (count, max(sizes), width)
    peers = {
        "pad_sequence": lambda: pad_sequence(x.data.split(sizes), batch_first=True),
        "to_padded_tensor": lambda: nested.to_padded_tensor(0.0, shape),
    }
    return GpuContest(lambda: tm.pad(x), peers), x.data.nbytes + tm.pad(x).data.nbytes


@moves("unpad 256 x 1024 x 256", "unpad", count=256, longest=1024, width=256)
def unpad(count, longest, width):
    x, _ = ragged(count, longest, width)
    padded = tm.pad(x)
    data, lengths, steps = (
        padded.data,
        padded.lengths,
        torch.arange(padded.data.shape[1], device=GPU),
    )
    peers = {
        "mask": lambda: data[steps < lengths[:, None]],
        "dense_to_jagged": lambda: torch.ops.aten._padded_dense_to_jagged_forward(
            data, [x.offsets], len(x.data)
        ),
    }
    return GpuContest(lambda: tm.unpad(data, lengths), peers), 2 * x.data.nbytes


@moves("take 1M rows of 4M x 128", "take")
def take():
    table, index = rand(4 * HEIGHT, 128), ids(HEIGHT, "uniform", 4 * HEIGHT).to(GPU)
    cupy_table, cupy_index = as_cupy(table), as_cupy(index)
    peers = {
        "index_select": lambda: table.index_select(0, index),
        "cupy.take": lambda: cupy_table.take(cupy_index, 0),
    }
    # Neither peer waits to hear that its indices are in range.
    return GpuContest(lambda: tm.take(table, index, validate=False), peers), table.nbytes // 2


case("gpu", "gpu: pad 64 x 128 x 64", "pad")(lambda: pad(64, 128, 64)[0])
case("gpu", "gpu: unpad 64 x 128 x 64", "unpad")(lambda: unpad(64, 128, 64)[0])


def on_gpu(shapes, seed):
    return [leaf.to(GPU) for leaf in tensors(shapes, seed)]


def update(operator, shapes):
    dst, src = on_gpu(shapes, 0), on_gpu(shapes, 1)
    arguments = (0.01,) * (operator == "lerp_to")
    foreach = f"_foreach_{operator.removesuffix('_to')}_"
    ours, peer = getattr(tm, operator), getattr(torch, foreach)
    return GpuContest(
        lambda: ours(dst, src, *arguments),
        {foreach: lambda: (peer(dst, src, *arguments), dst)[1]},
        reset=lambda: torch._foreach_copy_(dst, on_gpu(shapes, 0)),
        tolerance=1e-6,
    )


def flatten(shapes):
    weights = on_gpu(shapes, 0)
    peers = {
        "_flatten_dense_tensors": lambda: torch._utils._flatten_dense_tensors(weights),
        "_chunk_cat": lambda: torch._chunk_cat(weights, 0, 1).view(-1),
    }
    return GpuContest(lambda: tm.flatten(weights).buffer, peers)


def upload(shapes):
    dst, src = on_gpu(shapes, 0), tensors(shapes, 1)

    def leaf_by_leaf(prepare):
        for target, source in zip(dst, src, strict=True):
            target.copy_(prepare(source), non_blocking=True)
        return dst

    peers = {
        "copy_": lambda: leaf_by_leaf(lambda leaf: leaf),
        "pin_memory, copy_": lambda: leaf_by_leaf(torch.Tensor.pin_memory),
    }
    return GpuContest(lambda: tm.copy_to(dst, src), peers, lambda: torch._foreach_zero_(dst))


for label, shapes in (("300 x 1 kB", SMALL), ("ResNet-50", RESNET)):
    case("gpu", f"gpu: copy {label}", "copy_to", operator="copy_to", shapes=shapes)(update)
    case("gpu", f"gpu: EMA {label}", "lerp_to", operator="lerp_to", shapes=shapes)(update)
    case("gpu", f"gpu: flatten {label}", "flatten", shapes=shapes)(flatten)
    case("gpu", f"gpu: upload {label}", "copy_to", shapes=shapes)(upload)


@case("gpu", "gpu: merge 200k Zipf rows x 64", "merge_rows")
def merge():
    rows, value = ids(200_000).to(GPU), rand(200_000, 64)
    x = tm.SelectedRows(rows, value, HEIGHT)

    def coalesce():
        merged = torch.sparse_coo_tensor(rows[None], value, x.shape).coalesce()
        return merged.indices()[0], merged.values()

    peers = {"sort + embedding_bag": lambda: sort_and_bag(rows, value), "coalesce": coalesce}
    return GpuContest(lambda: tm.merge_rows(x), peers, tolerance=SUMS)


@case("gpu", "gpu: add 200k Zipf rows into 1M x 64", "add_to")
def add_rows():
    rows, value, table = ids(200_000).to(GPU), rand(200_000, 64), rand(HEIGHT, 64)
    x, peers = (
        tm.SelectedRows(rows, value, HEIGHT),
        {"index_add_": lambda: table.index_add_(0, rows, value)},
    )
    return GpuContest(lambda: tm.add_to(table, x, validate=False), peers, table.zero_, SUMS)


@case("gpu", "gpu: lookup 4,096 sequences", "lookup")
def lookup():
    bags, table = tm.assign(histories(4096 * 40, "Zipf", HEIGHT), device=GPU), rand(HEIGHT, 64)
    data, offsets = bags.data, bags.offsets
    peers = {
        "embedding_bag": lambda: embedding_bag(
            data, table, offsets, mode="sum", include_last_offset=True
        )
    }
    return GpuContest(lambda: tm.lookup(table, bags, validate=False), peers, tolerance=SUMS)


@case("gpu", "gpu: lookup_grad 4,096 sequences", "lookup_grad")
def lookup_grad():
    bags, grad = tm.assign(histories(4096 * 40, "Zipf", HEIGHT), device=GPU), rand(4096, 64)
    data, lengths = bags.data, bags.lengths

    def with_torch():
        return sort_and_bag(data, grad, torch.repeat_interleave(lengths, output_size=len(data)))

    peers = {"sort + embedding_bag": with_torch}
    return GpuContest(lambda: tm.lookup_grad(grad, bags, HEIGHT), peers, tolerance=SUMS)
