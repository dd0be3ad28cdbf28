"""Padding, collating and gathering."""

import numpy as np
import torch
from numpy.lib.stride_tricks import sliding_window_view
from torch.nn.utils.rnn import pack_sequence, pad_sequence
from torch.utils.data import default_collate

import tensormove as tm

from .case import Contest, as_torch, case, fbgemm, generator, random

LENGTHS = {
    "64 x 512": lambda: generator().integers(1, 513, 64),
    "million": lambda: generator().integers(1, 4, 1_000_000),
    "one huge": lambda: np.where(np.arange(64) == 20, 200_000, generator().integers(1, 4, 64)),
    "8": lambda: generator().integers(1, 33, 8),
}


def ragged(lengths, width):
    lengths = LENGTHS[lengths]()
    return tm.LoDTensor(as_torch(random((lengths.sum(), width))), lengths)


@case("batch extremes", "pad one huge sequence among 63 tiny", "pad", lengths="one huge", width=1)
@case("batch extremes", "pad a million of length 1 to 3", "pad", lengths="million", width=1)
@case("batch extremes", "pad a batch of 8", "pad", lengths="8", width=16)
@case("batch", "pad 64 x 512 x 256", "pad", lengths="64 x 512", width=256)
def pad(lengths, width):
    x = ragged(lengths, width)
    longest, sizes = int(x.lengths.max()), x.lengths.tolist()
    peers = {"FBGEMM": lambda: fbgemm().jagged_to_padded_dense(x.data, [x.offsets], [longest], 0.0)}
    if len(x) < 1000:
        peers["pad_sequence"] = lambda: pad_sequence(x.data.split(sizes), batch_first=True)
    return Contest(lambda: tm.pad(x), peers, traffic=x.data.nbytes + tm.pad(x).data.nbytes)


@case("batch extremes", "unpad a million of length 1 to 3", "unpad", lengths="million", width=1)
@case("batch", "unpad 64 x 512 x 256", "unpad", lengths="64 x 512", width=256)
def unpad(lengths, width):
    x = ragged(lengths, width)
    padded = tm.pad(x)
    data, lengths, total = padded.data, padded.lengths, len(x.data)

    def with_index():
        steps = (torch.arange(data.shape[1]) < lengths[:, None]).view(-1).nonzero()[:, 0]
        return data.view(-1, width).index_select(0, steps)

    return Contest(
        lambda: tm.unpad(data, lengths),
        {
            "FBGEMM": lambda: fbgemm().dense_to_jagged(data, [x.offsets], total)[0],
            "index_select": with_index,
        },
    )


def token_arrays(count=256):
    rng = generator()
    return [rng.integers(0, 30_000, length) for length in rng.integers(8, 257, count)]


@case("batch extremes", "pad 8 token lists", "pad", form="lists", count=8)
@case("extra", "pad 256 token tensors", "pad", form="tensors")
@case("batch", "pad 256 token lists", "pad", form="lists")
@case("batch", "pad 256 token arrays", "pad", form="arrays")
def pad_tokens(form, count=256):
    convert = {"arrays": np.asarray, "lists": np.ndarray.tolist, "tensors": torch.from_numpy}[form]
    sequences = list(map(convert, token_arrays(count)))

    def fill_loop():
        out = np.zeros((len(sequences), max(map(len, sequences))), np.int64)
        for row, sequence in enumerate(sequences):
            out[row, : len(sequence)] = sequence
        return out

    def with_torch():
        tensors = sequences if form == "tensors" else list(map(torch.as_tensor, sequences))
        return pad_sequence(tensors, batch_first=True)

    return Contest(
        lambda: tm.pad(sequences), {"NumPy fill loop": fill_loop, "pad_sequence": with_torch}
    )


@case("extra", "pack 256 token arrays", "pack")
def pack():
    sequences = token_arrays()

    def with_numpy():
        np.cumsum([0, *map(len, sequences)])
        return np.concatenate(sequences)

    return Contest(lambda: tm.pack(sequences), {"np.concatenate": with_numpy})


@case("batch extremes", "collate 8 dicts", "collate", count=8)
@case("batch", "collate 256 dicts", "collate", count=256)
def collate(count):
    samples = [
        {"obs": random(17, seed=n), "action": random(6, seed=n), "reward": n / 7, "step": n}
        for n in range(count)
    ]
    return Contest(
        lambda: tm.collate(samples),
        {
            "np.array a key": lambda: {
                key: np.array([s[key] for s in samples]) for key in samples[0]
            },
            "default_collate": lambda: default_collate(samples),
        },
    )


@case("extra", "concat 64 images", "concat", operator="concat")
@case("batch", "stack 64 images", "stack", operator="stack")
def join(operator):
    images = [random((3, 224, 224), seed=n) for n in range(64)]
    tensors = list(map(as_torch, images))
    ours, numpys, torchs = (getattr(library, operator) for library in (tm, np, torch))
    return Contest(
        lambda: ours(images),
        {f"np.{operator}": lambda: numpys(images), f"torch.{operator}": lambda: torchs(tensors)},
    )


@case("extra", "split into 64 views", "split")
def split():
    array, sizes = random((640, 8)), [10] * 64
    return Contest(
        lambda: tm.split(array, sizes=sizes),
        {"np.split": lambda: np.split(array, np.cumsum(sizes)[:-1])},
    )


@case("batch extremes", "take 1M rows of 4 bytes", "take", shape=(4_000_000,), count=1_000_000)
@case("batch", "take 200k rows of 1M x 64", "take", shape=(1_000_000, 64), count=200_000)
def take_rows(shape, count):
    table, index = random(shape), generator().integers(0, shape[0], count)
    out = random((count, *shape[1:]))
    t_table, t_index, t_out = map(as_torch, (table, index, out))
    return Contest(
        lambda: tm.take(table, index),
        {
            "np.take": lambda: np.take(table, index, axis=0),
            "index_select(out=)": lambda: torch.index_select(t_table, 0, t_index, out=t_out),
        },
    )


def replay_buffer(size=100_000):
    shapes = {"obs": (17,), "action": (6,), "reward": (), "next_obs": (17,), "done": ()}
    return {key: random((size, *shape)) for key, shape in shapes.items()}


@case("batch extremes", "take 8 rows of five columns", "take", count=8)
@case("batch", "take 256 rows of five columns", "take", count=256)
def take_columns(count):
    store, index = replay_buffer(), generator().integers(0, 100_000, count)
    tensors, t_index = {key: as_torch(column) for key, column in store.items()}, as_torch(index)
    return Contest(
        lambda: tm.take(store, index),
        {
            "ndarray.take": lambda: {key: column.take(index, 0) for key, column in store.items()},
            "index_select": lambda: {key: x.index_select(0, t_index) for key, x in tensors.items()},
        },
    )


@case("extra", "scatter 256 rows of five columns", "scatter_to")
def scatter_columns():
    store, batch = replay_buffer(), replay_buffer(256)
    index = generator().permutation(100_000)[:256]

    def with_numpy():
        for key, column in store.items():
            column[index] = batch[key]
        return store

    return Contest(lambda: tm.scatter_to(store, index, batch), {"indexed assignment": with_numpy})


@case("batch", "take 1,024 ragged sequences", "take")
def take_sequences():
    lengths = generator().integers(1, 80, 200_000)
    store = tm.LoDTensor(random(lengths.sum(), "int64"), lengths)
    data, offsets, index = store.data, store.offsets, generator().integers(0, len(store), 1024)

    def repeat_and_take():
        starts = offsets.take(index)
        sizes = offsets.take(index + 1) - starts
        ends = np.cumsum(sizes)
        return data.take(np.repeat(starts - ends + sizes, sizes) + np.arange(ends[-1]))

    return Contest(lambda: tm.take(store, index), {"repeat and take": repeat_and_take})


@case("extra", "crop and normalise 64 images", "take")
def crops():
    windows = sliding_window_view(random((256, 256, 256, 3), "uint8"), (224, 224), axis=(1, 2))
    corners = tuple(generator().integers(0, extent, 64) for extent in windows.shape[:3])
    scale = random((3, 1, 1))
    t_scale, out = as_torch(scale), torch.rand(64, 3, 224, 224)
    return Contest(
        lambda: tm.take(windows, corners, dtype="float32", scale=scale),
        {"index, copy_, mul_": lambda: out.copy_(as_torch(windows[corners])).mul_(t_scale)},
    )


@case("extra", "64 sequences to steps and back", "to_steps from_steps")
def steps():
    x = ragged("64 x 512", 64)
    sizes = x.lengths.tolist()

    def with_torch():
        packed = pack_sequence(x.data.split(sizes), enforce_sorted=False)
        return torch.cat(torch.nn.utils.rnn.unpack_sequence(packed))

    return Contest(lambda: tm.from_steps(tm.to_steps(x), sizes), {"pack_sequence": with_torch})
