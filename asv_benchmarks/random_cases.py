"""Random cases for every operator, on shapes that nobody tuned for."""

import math
from dataclasses import dataclass

import numpy as np
import scipy.sparse
import torch
from torch.nn.functional import embedding_bag
from torch.nn.utils.rnn import pack_sequence, pad_sequence, unpack_sequence
from torch.utils.data import default_collate

import tensormove as tm

from .cases.case import Contest, as_torch, fbgemm
from .cases.sparse import sort_and_bag

DTYPES = ["float32"] * 4 + ["float64", "float16", "bfloat16", "int64", "int32", "int16", "uint8"]
FLOATS = ["float32"] * 3 + ["float64", "bfloat16"]
DRAWS = {}


@dataclass
class Dice:
    """Draws the parts of a case, and notes them for its description."""

    rng: np.random.Generator
    nbytes: int

    def __post_init__(self):
        self.framework = self.pick(["numpy", "torch"])
        self.notes = [self.framework]

    def pick(self, options):
        return options[self.rng.integers(len(options))]

    def note(self, value, label=""):
        self.notes.append(f"{label}{value}")
        return value

    def scale(self, low, high):
        """An integer whose logarithm is uniform."""
        return round(math.exp(self.rng.uniform(math.log(low), math.log(max(low, high)))))

    def shape(self, dtype):
        shares = self.rng.dirichlet([2] * self.rng.integers(1, 7))
        size = self.nbytes / np.dtype(dtype).itemsize
        return self.note(tuple(max(1, round(size**share)) for share in shares))

    def array(self, shape, dtype, is_offset=False):
        size = math.prod(shape)
        memory = np.empty(size + 1, dtype)
        pattern = self.rng.integers(1, 100, min(size + 1, 4099)).astype(dtype)
        memory[:] = np.resize(pattern, size + 1)
        return memory[int(is_offset) :][:size].reshape(shape)

    def view(self, shape, dtype):
        """An array of the shape, in any layout that both frameworks can hold."""
        layout = self.note(self.pick(["contiguous", "offset", "permuted", "permuted", "sliced"]))
        if layout == "permuted":
            order = self.note(tuple(self.rng.permutation(len(shape)).tolist()))
            return self.array([shape[at] for at in np.argsort(order)], dtype).transpose(order)
        if layout == "sliced":
            axis, step = self.note((int(self.rng.integers(len(shape))), self.pick([1, 2, 3])))
            whole = self.array([*shape[:axis], shape[axis] * step + 1, *shape[axis + 1 :]], dtype)
            return whole[(slice(None),) * axis + (slice(1, None, step),)]
        return self.array(shape, dtype, layout == "offset")

    def rows(self, dtype):
        """A count of rows and their width."""
        size = max(self.nbytes // np.dtype(dtype).itemsize, 1)
        width = self.scale(1, min(size, 2048))
        return self.note((min(max(size // width, 1), 3_000_000), width))

    def indices(self, count, height):
        spread = self.note(self.pick(["uniform", "uniform", "zipf", "sorted"]))
        if spread == "zipf":
            return self.rng.zipf(1.2, count) % height * 7919 % height
        index = self.rng.integers(0, height, count)
        return np.sort(index) if spread == "sorted" else index

    def lengths(self, total, most=1_000_000):
        count = self.note(self.scale(1, min(total, most)), "sequences=")
        mean = max(total // count, 1)
        return self.rng.integers(1, 2 * mean, count) if mean > 1 else np.ones(count, int)

    def given(self, array):
        """An array in this case's framework."""
        return as_torch(array) if self.framework == "torch" else array

    def contest(self, ours, numpy=None, torch=None):
        """The peer is the caller's own framework, or the other one if that has no such idiom."""
        peer = {"numpy": numpy or torch, "torch": torch or numpy}[self.framework]
        return Contest(ours, {"numpy" if peer is numpy else "torch": peer})


def draws(*operators):
    def register(function):
        DRAWS.update(dict.fromkeys(operators, function))
        return function

    return register


@draws("copy_to", "assign", "tensor_move")
def copying(dice, operator):
    source = dice.note(dice.pick(DTYPES))
    target = dice.note(dice.pick([source, dice.pick(DTYPES)]), "to ")
    src = dice.view(dice.shape(source), source)
    t_src, x, function = as_torch(src), dice.given(src), getattr(tm, operator)
    if operator != "copy_to":
        options = {"memory_format": torch.contiguous_format, "copy": True}
        t_target = getattr(torch, target)
        return dice.contest(
            lambda: function(x, dtype=target, casting="unsafe"),
            lambda: src.astype(target, order="C"),
            lambda: t_src.to(t_target, **options),
        )
    dst = dice.array(src.shape, target) if dice.pick([0, 1, 1]) else dice.view(src.shape, target)
    t_dst, y = as_torch(dst), dice.given(dst)
    return dice.contest(
        lambda: tm.copy_to(y, x, casting="unsafe"),
        lambda: np.copyto(dst, src, casting="unsafe"),
        lambda: t_dst.copy_(t_src),
    )


@draws("add_to")
def adding(dice, _):
    dtype = dice.note(dice.pick(DTYPES))
    src = dice.view(dice.shape(dtype), dtype)
    dst = dice.array(src.shape, dtype)
    t_dst, t_src, y, x = as_torch(dst), as_torch(src), dice.given(dst), dice.given(src)
    return dice.contest(
        lambda: tm.add_to(y, x), lambda: np.add(dst, src, out=dst), lambda: t_dst.add_(t_src)
    )


def leaves(dice, dtype):
    sizes = dice.lengths(max(dice.nbytes // np.dtype(dtype).itemsize, 1), 2000)
    return [dice.array((size,), dtype) for size in sizes]


@draws("lerp_to")
def averaging(dice, _):
    src = leaves(dice, dice.note(dice.pick(["float32", "float64"])))
    dst = [leaf.copy() for leaf in src]
    t_dst, t_src, y, x = (list(map(f, t)) for f in (as_torch, dice.given) for t in (dst, src))
    return dice.contest(
        lambda: tm.lerp_to(y, x, 0.1), torch=lambda: torch._foreach_lerp_(t_dst, t_src, 0.1)
    )


@draws("flatten", "pack")
def flattening(dice, operator):
    arrays = leaves(dice, dice.note(dice.pick(DTYPES)))
    tensors, x = list(map(as_torch, arrays)), list(map(dice.given, arrays))
    sizes = list(map(len, arrays))
    if operator == "pack":
        return dice.contest(
            lambda: tm.pack(x),
            lambda: (np.concatenate(arrays), np.cumsum([0, *map(len, arrays)])),
            lambda: (torch.cat(tensors), torch.tensor([0, *map(len, tensors)]).cumsum(0)),
        )
    return dice.contest(
        lambda: tm.flatten(x),
        lambda: np.split(np.concatenate(arrays), np.cumsum(sizes)[:-1]),
        lambda: torch._utils._unflatten_dense_tensors(torch.cat(tensors), tensors),
    )


@draws("stack", "concat", "split", "collate")
def joining(dice, operator):
    dtype, count = dice.note(dice.pick(DTYPES)), dice.note(dice.scale(2, 500), "count=")
    dice.nbytes = max(dice.nbytes // count, 8)
    shape = dice.shape(dtype)
    axis = 0 if operator == "collate" else dice.note(dice.pick([0, 0, len(shape) - 1]), "axis=")
    arrays = [dice.array(shape, dtype) for _ in range(count)]
    tensors, x = list(map(as_torch, arrays)), list(map(dice.given, arrays))
    if operator == "collate":
        samples = [{"x": each, "y": label} for label, each in enumerate(x)]
        return dice.contest(
            lambda: tm.collate(samples),
            lambda: {key: np.array([sample[key] for sample in samples]) for key in "xy"},
            lambda: default_collate(samples),
        )
    if operator == "split":
        whole, sizes = dice.given(np.concatenate(arrays, axis)), [shape[axis]] * count
        return dice.contest(
            lambda: tm.split(whole, sizes=sizes, axis=axis),
            lambda: np.split(whole, np.cumsum(sizes)[:-1], axis),
            lambda: whole.split(sizes, axis),
        )
    ours, numpys, torchs = (getattr(library, operator) for library in (tm, np, torch))
    return dice.contest(
        lambda: ours(x, axis), lambda: numpys(arrays, axis), lambda: torchs(tensors, axis)
    )


@draws("take", "scatter_to")
def indexing(dice, operator):
    dtype = dice.note(dice.pick(DTYPES))
    count, width = dice.rows(dtype)
    height = dice.note(dice.scale(max(count // 8, 1), min(count * 8, 10**8 // width)), "height=")
    table, index = dice.array((height, width), dtype), dice.indices(count, height)
    t_table, t_index, x, i = as_torch(table), as_torch(index), dice.given(table), dice.given(index)
    if operator == "take":
        return dice.contest(
            lambda: tm.take(x, i),
            lambda: np.take(table, index, 0),
            lambda: t_table.index_select(0, t_index),
        )
    rows = dice.array((count, width), dtype)
    t_rows, y = as_torch(rows), dice.given(rows)
    if dice.note(dice.pick(["assign", "add"])) == "add":
        return dice.contest(
            lambda: tm.scatter_to(x, i, y, mode="add"),
            lambda: np.add.at(table, index, rows),
            lambda: t_table.index_add_(0, t_index, t_rows),
        )
    return dice.contest(
        lambda: tm.scatter_to(x, i, y),
        lambda: table.__setitem__(index, rows),
        lambda: t_table.index_copy_(0, t_index, t_rows),
    )


@draws("pad", "unpad", "to_steps", "from_steps")
def padding(dice, operator):
    dtype = dice.note(dice.pick(["float32", "float16", "int64"]))
    total, width = dice.rows(dtype)
    lengths = dice.lengths(total if "pad" in operator else min(total, 20_000))
    data = dice.array((lengths.sum(), width), dtype)
    x, t = tm.LoDTensor(dice.given(data), lengths), tm.LoDTensor(as_torch(data), lengths)
    t_data, t_offsets, longest, sizes = t.data, t.offsets, int(lengths.max()), lengths.tolist()
    if operator == "pad":
        peers = {"FBGEMM": lambda: fbgemm().jagged_to_padded_dense(t_data, [t_offsets], [longest])}
        if len(sizes) < 10_000:
            peers["pad_sequence"] = lambda: pad_sequence(t_data.split(sizes), batch_first=True)
        return Contest(lambda: tm.pad(x), peers)
    if operator == "unpad":
        padded, t_padded, t_lengths = tm.pad(x), tm.pad(t).data, t.lengths
        return dice.contest(
            lambda: tm.unpad(padded.data, padded.lengths),
            lambda: padded.data[np.arange(longest) < lengths[:, None]],
            lambda: t_padded[torch.arange(longest) < t_lengths[:, None]],
        )
    packed, steps = pack_sequence(t_data.split(sizes), enforce_sorted=False), tm.to_steps(x)
    if operator == "from_steps":
        t_steps = list(tm.to_steps(t))

        def from_list():
            return torch.cat(unpack_sequence(packed._replace(data=torch.cat(t_steps))))

        return dice.contest(lambda: tm.from_steps(steps, lengths), torch=from_list)

    def with_torch():
        packed = pack_sequence(t_data.split(sizes), enforce_sorted=False)
        return packed.data.split(packed.batch_sizes.tolist())

    return dice.contest(lambda: tm.to_steps(x), torch=with_torch)


@draws("merge_rows", "lookup", "lookup_grad")
def pooling(dice, operator):
    dtype = dice.note(dice.pick(FLOATS))
    count, width = dice.rows(dtype)
    height = dice.note(dice.scale(10, 10**8 // width), "height=")
    lengths = np.ones(count, int) if operator == "merge_rows" else dice.lengths(count)
    ids = dice.indices(lengths.sum(), height)
    rows = dice.array((height if operator == "lookup" else len(lengths), width), dtype)
    t_ids, t_rows, t_lengths, x = *map(as_torch, (ids, rows, lengths)), dice.given(rows)
    if operator == "merge_rows":
        selected = tm.SelectedRows(ids, x, height)
        return dice.contest(
            lambda: tm.merge_rows(selected), torch=lambda: sort_and_bag(t_ids, t_rows)
        )
    bags, starts = tm.LoDTensor(dice.given(ids), lengths), t_lengths.cumsum(0) - t_lengths
    if operator == "lookup":
        return dice.contest(
            lambda: tm.lookup(x, bags),
            torch=lambda: embedding_bag(t_ids, t_rows, starts, mode="sum"),
        )
    return dice.contest(
        lambda: tm.lookup_grad(x, bags, height),
        torch=lambda: sort_and_bag(t_ids, t_rows, torch.repeat_interleave(t_lengths)),
    )


@draws("to_dense", "to_sparse")
def compressing(dice, operator):
    dtype = dice.note(dice.pick(["float32", "float64"]))
    shape, density = dice.rows(dtype), dice.note(dice.pick([0.001, 0.02, 0.3]), "density=")
    dense = dice.array(shape, dtype) * (dice.rng.random(shape, "float32") < density)
    matrix, x, tensor = scipy.sparse.csr_array(dense), dice.given(dense), as_torch(dense)
    if operator == "to_sparse":
        return dice.contest(
            lambda: tm.to_sparse(x), lambda: scipy.sparse.csr_array(dense), tensor.to_sparse_csr
        )
    ours = tm.to_sparse(x)
    return dice.contest(lambda: tm.to_dense(ours), matrix.toarray, ours.to_torch().to_dense)


def draw_case(seed, operators, largest_nbytes):
    """A description and a contest, the same for the same arguments."""
    rng = np.random.default_rng(seed)
    operator = operators[rng.integers(len(operators))]
    dice = Dice(rng, 0)
    nbytes = dice.nbytes = dice.scale(100, largest_nbytes)
    contest = DRAWS[operator](dice, operator)
    return f"{operator} {nbytes:.0e} B {' '.join(map(str, dice.notes))}", contest
