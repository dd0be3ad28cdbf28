"""Gradients of the differentiable operators, against finite differences."""

import gc
import inspect
import pickle
import pydoc
import warnings
import weakref
from collections import namedtuple

import numpy as np
import pytest
import torch
import torch.utils.checkpoint
from torch.autograd import forward_ad, gradcheck, gradgradcheck
from torch.nn.functional import embedding_bag

import tensormove as tm
from tensormove._native.read.trees import TreeLayout
from tensormove.devices import chosen_stream
from tensormove.gradients import transposes

from .support import run_python

Pair = namedtuple("Pair", "first second")
IDS = [[4, 1, 1], [], [0, 4]]


def random(*shape, dtype=torch.float64):
    generator = torch.Generator().manual_seed(sum(shape) + len(shape))
    return torch.randn(shape, dtype=dtype, generator=generator).requires_grad_()


def ragged(x):
    return tm.LoDTensor(x, [3, 0, 2])


def nested(x):
    return tm.LoDTensor(x, [[1, 0, 2], [3, 0, 2]])


def rows(x):
    return tm.SelectedRows([7, 0, 7, 3, 8], x, 9)


def matrix(x, format="csr"):
    return tm.SparseMatrix([0, 3, 3, 5], [2, 0, 2, 1, 0], x[:, 0], (3, 3), format)


def jagged(x):
    return torch.nested.nested_tensor_from_jagged(x, torch.tensor([0, 3, 3, 5]))


def coo(x):
    return torch.sparse_coo_tensor([[7, 0, 7, 3, 8]], x, (9, 2), check_invariants=False)


# Each takes tensors of shapes (5, 2), (3, 2) and (2,).
CALLS = {
    "assign": lambda x, y, z: tm.assign(x.T),
    "assign a tree": lambda x, y, z: tm.assign({"x": [x, 3, "a"], "y": Pair(y, np.ones(2))}),
    "assign an iterator": lambda x, y, z: tm.assign(iter([x, y])),
    "assign an iterator by name": lambda x, y, z: tm.assign(src=iter([x, y])),
    "assign ties": lambda x, y, z: tm.assign([x, x, y, y.view(3, 2)], keep_ties=True),
    "assign every kind": lambda x, y, z: tm.assign(
        [nested(x), rows(x), matrix(x), tm.Padded(y, [1, 2, 0]), tm.LoDTensorArray([y, ragged(x)])]
    ),
    "torch's kinds": lambda x, y, z: [
        tm.assign([jagged(x), coo(x).coalesce()]),
        tm.take(jagged(x), [2, 2]),
        tm.pad(jagged(x)),
    ],
    "assign a Tuple": lambda x, y, z: tm.assign(tm.make_tuple(1, x)),
    "assign a Tensor": lambda x, y, z: tm.assign(tm.Tensor(x), framework="torch"),
    "assign by a Variable": lambda x, y, z: tm.Variable().assign(x).get(),
    "assign scaled by numbers": lambda x, y, z: tm.assign([x, y], scale=3, shift=0.5),
    "assign scaled by a list": lambda x, y, z: tm.assign(x, scale=[2.0, -1.0]),
    "assign scaled by tensors": lambda x, y, z: tm.assign(
        [x, ragged(x), torch.arange(2), 1.0], scale=z, shift=y[0, 0]
    ),
    "assign scaled by a list of tensors": lambda x, y, z: tm.assign(x, scale=[z[1], z[0]]),
    "assign with only scale learnt": lambda x, y, z: tm.assign(
        np.arange(6, dtype="u1").reshape(3, 2), scale=z[None, None], dtype="f8", framework="torch"
    ),
    "assign to complex": lambda x, y, z: tm.assign(x, dtype="complex128", scale=1 + 2j),
    "assign complex": lambda x, y, z: tm.assign((x * (1 + 1j)).conj(), scale=z * (2 - 1j)),
    "assign to real": lambda x, y, z: tm.assign(x * (1 + 3j), dtype="f8", casting="unsafe"),
    "tensor_move": lambda x, y, z: tm.tensor_move(x[::2]),
    "by name": lambda x, y, z: tm.call("take", x, [1, 1]),
    "take": lambda x, y, z: tm.take(x, torch.tensor([[4, 0], [4, 2]], dtype=torch.int32)),
    "take one": lambda x, y, z: tm.take(x, 3),
    "take none": lambda x, y, z: tm.take([x, torch.ones(1)], []),
    "take a range": lambda x, y, z: tm.take(x, range(1, 4)),
    "take by lists": lambda x, y, z: [tm.take(x, IDS), tm.take(x, [[1, 2], [2, 0]])],
    "take by ragged ids": lambda x, y, z: tm.take(x, tm.pack(IDS), scale=z),
    "take on two axes": lambda x, y, z: tm.take(x, (np.array([[4], [4]]), [1, 0, 1])),
    "take a tree": lambda x, y, z: tm.take(
        [y, nested(x), matrix(x), matrix(x, "csc"), [1, 2, 3]], [2, 0, 2]
    ),
    "stack": lambda x, y, z: tm.stack([y, x[:3], np.ones((3, 2)), y], -2, scale=z, shift=1),
    "stack trees": lambda x, y, z: tm.stack(
        [{"a": z, "b": 1.0}, {"b": z[0], "a": [y[0, 0], z[1]]}]
    ),
    "stack a generator": lambda x, y, z: tm.stack(row for row in x),
    "stack a mapping's values": lambda x, y, z: tm.stack({"a": z, "b": y[0]}.values()),
    "concat": lambda x, y, z: tm.concat([x.T, y.T, [[1.0], [2.0]], x[:0].T], axis=-1),
    "concat an empty list": lambda x, y, z: tm.concat([x, [], y]),
    "concat trees": lambda x, y, z: tm.concat([(nested(x), z), (nested(2 * x), y[0])]),
    "concat matrices": lambda x, y, z: [
        tm.concat([matrix(x, first), matrix(x * x, second)])
        for first in ("csr", "csc")
        for second in ("csr", "csc")
    ],
    "concat a pattern": lambda x, y, z: tm.concat(
        [matrix(x, "csc"), tm.SparseMatrix([0, 2], [0, 1], None, (1, 3))], dtype="f8"
    ),
    "split": lambda x, y, z: tm.split({"x": x, "y": y}, sizes=[1, 0, 1], axis=-1),
    "split and convert": lambda x, y, z: tm.split(x, sizes=np.array([2, 3]), dtype="complex128"),
    "split every kind": lambda x, y, z: [
        tm.split([nested(x), matrix(x), matrix(x, "csc"), [1, 2, 3]], sizes=[2, 1]),
        tm.split(rows(x), sizes=[4, 0, 5]),
    ],
    "pack": lambda x, y, z: tm.pack([x, [[1.0, 2.0]], [], y]),
    "pack levels": lambda x, y, z: tm.pack([[x, y], [], [[[1.0, 2.0]], y]]),
    "pack ragged values": lambda x, y, z: tm.pack([ragged(x), tm.LoDTensor(y, [1, 2])]),
    "pack numbers": lambda x, y, z: tm.pack([[z[0], z[1]], [2.0], [z[0]]]),
    "pad": lambda x, y, z: tm.pad([x, y, x[:0], np.ones((1, 2))], multiple_of=4),
    "pad lists of steps": lambda x, y, z: tm.pad([[z, y[0]], [z]], side="left"),
    "pad and cut": lambda x, y, z: tm.pad([x, y[:1], y], max_length=2, time_major=True),
    "pad ragged": lambda x, y, z: tm.pad(nested(x), -1, length=4, side="left", time_major=True),
    "pad ragged and cut": lambda x, y, z: tm.pad(ragged(x), max_length=2, side="left"),
    "pad with a step": lambda x, y, z: tm.pad(ragged(x), z),
    "pad with a scalar": lambda x, y, z: tm.pad(
        [torch.ones(3).double(), [2.0]], z[0], time_major=True
    ),
    "unpad": lambda x, y, z: tm.unpad(x, [2, 0, 1, 1, 2]),
    "unpad from the left": lambda x, y, z: tm.unpad(x, [3, 1], side="left", time_major=True),
    "unpad by a method": lambda x, y, z: tm.pad([x, y]).unpad(),
    "with a GPU's options": lambda x, y, z: [
        tm.take([x, ragged(x)], [2, 2], validate=False, stream=0),
        tm.lookup(tm.assign(x, stream=None), IDS, validate=False, stream=0),
        tm.split(rows(x), sizes=[4, 5], stream=0, dtype="complex128"),
        tm.pad([x, y], stream=0),
    ],
    # `gradcheck` wants dense gradients, which a table gets that is no leaf.
    "lookup": lambda x, y, z: tm.lookup(tm.tensor_move(x), IDS),
    "lookup in a computed table": lambda x, y, z: tm.lookup(torch.cat([x, y]).tanh()[1:], IDS),
    "lookup means": lambda x, y, z: tm.lookup(tm.assign(x), tm.pack(IDS), reduce="mean"),
    "lookup levels": lambda x, y, z: tm.lookup(tm.concat([x, y]), [IDS, [[7]]], reduce="mean"),
}


def floating_tensors(result):
    leaves = TreeLayout(result, "test", "result").leaves()
    arrays = [getattr(leaf, "_elements", leaf) for leaf in leaves]
    return tuple(x for x in arrays if torch.is_tensor(x) and x.dtype != torch.int64)


def inputs():
    return random(5, 2), random(3, 2), random(2)


@pytest.mark.parametrize("name", CALLS)
def test_first_and_second_derivatives(name):
    def function(x, y, z):
        return tuple(each * each for each in floating_tensors(CALLS[name](x, y, z)))

    assert gradcheck(function, inputs(), fast_mode=True)
    # Torch's jagged tensors have no second derivative.
    if name != "torch's kinds":
        assert gradgradcheck(function, inputs(), fast_mode=True)


@pytest.mark.parametrize("name", CALLS)
def test_values_are_those_without_gradients(name):
    with torch.no_grad():
        expected = CALLS[name](*inputs())
    found = CALLS[name](*inputs())
    assert tm.describe(found) == tm.describe(expected)
    assert any(each.requires_grad for each in floating_tensors(found))
    for ours, theirs in zip(floating_tensors(found), floating_tensors(expected), strict=True):
        assert torch.equal(ours, theirs)


@pytest.mark.parametrize("reduce", ["sum", "mean"])
@pytest.mark.parametrize(
    "make_optimizer", [torch.optim.SGD, torch.optim.Adagrad, torch.optim.SparseAdam]
)
def test_lookup_trains_as_embedding_bag_does(make_optimizer, reduce):
    ids = tm.pack(IDS, framework="torch")
    ours, theirs = random(6, 3), random(6, 3)
    optimizer = make_optimizer([ours, theirs], lr=0.1)
    for backward_passes in (1, 2, 1):
        optimizer.zero_grad()
        for _ in range(backward_passes):
            tm.lookup(ours, ids, reduce=reduce).sin().sum().backward()
            pooled = embedding_bag(ids.data, theirs, ids.offsets[:-1], mode=reduce, sparse=True)
            pooled.sin().sum().backward()
        assert ours.grad.is_coalesced()
        assert ours.grad.indices().tolist() == [[0, 1, 4]]
        with warnings.catch_warnings(action="ignore"):
            optimizer.step()
        torch.testing.assert_close(ours, theirs)


def test_a_gradient_is_left_alone_until_the_end_of_backward():
    """DDP reads it on another thread until its own callback has run."""
    table, seen = torch.nn.Parameter(torch.ones(4, 1)), []
    queue = torch.autograd.Variable._execution_engine.queue_callback

    def as_ddp_does(_):
        seen.append(table.grad.is_coalesced())
        queue(lambda: seen.append(table.grad.is_coalesced()))

    table.register_post_accumulate_grad_hook(as_ddp_does)
    tm.lookup(table, [[3, 1]]).sum().backward()
    assert seen[0] == seen[1]
    assert table.grad.is_coalesced()


def test_a_gradient_is_marked_coalesced_only_if_it_is():
    table = random(6, 3)
    unmerged = embedding_bag(torch.tensor([[4, 1, 4]]), table, mode="sum", sparse=True)
    (tm.lookup(table, [[5, 1]]) + unmerged + tm.lookup(table, [[0]])).sum().backward()
    assert table.grad.coalesce().indices().tolist() == [[0, 1, 4, 5]]
    assert table.grad.to_dense()[:, 0].tolist() == [1, 2, 0, 0, 2, 1]


def test_an_unmerged_sparse_tensor_keeps_its_gradient():
    x = random(5, 2)
    tm.assign(coo(x)).value.sum().backward()
    assert torch.equal(x.grad, torch.ones_like(x))


def test_a_gradient_has_its_sources_dtype_and_is_summed_in_it():
    x = torch.ones(2, 1, requires_grad=True)
    index = [1] * 1001
    tm.take(x, index, dtype="bfloat16").sum().backward()
    assert x.grad.tolist() == [[0], [1001]]
    x.grad = None
    tm.lookup(x, [index], dtype="bfloat16").sum().backward()
    assert x.grad.to_dense().tolist() == [[0], [1001]]


NARROW_RESULTS = {
    "assign": lambda x, **options: tm.assign(x, dtype="float16", **options),
    "take": lambda x, **options: tm.take(x, [0], dtype="float16", **options),
    "stack": lambda x, **options: tm.stack([x], dtype="float16", **options),
}


@pytest.mark.parametrize("name", NARROW_RESULTS)
@pytest.mark.parametrize(("value", "factor"), [(1e9, 1e-9), (1e-9, 1e9), (1, 1 / 3)])
def test_scaling_into_a_narrow_float_keeps_the_gradients_wide(name, value, factor):
    x, scale = (torch.tensor([float(each)], requires_grad=True) for each in (value, factor))
    assert torch.equal(torch.autograd.grad(NARROW_RESULTS[name](x, scale=factor), x)[0], scale)
    found = torch.autograd.grad(NARROW_RESULTS[name](x, scale=scale), (x, scale))
    assert torch.equal(found[0], scale) and torch.equal(found[1], x)


def test_sums_of_a_narrow_gradient_do_not_overflow():
    shift, fill, count = random(1), random(), 100_001
    shifted = tm.assign(torch.zeros(count), shift=shift, dtype="float16")
    padded = tm.pad([torch.zeros(0).half()], fill, length=count).data
    torch.autograd.backward([shifted, padded], [torch.ones_like(shifted), torch.ones_like(padded)])
    assert shift.grad == fill.grad == count


def test_integers_and_detached_ties_carry_no_gradient():
    x = random(3)
    assert not tm.assign(x, dtype="int32", casting="unsafe").requires_grad
    first, again, detached = tm.assign([x, x, x.detach()], keep_ties=True)
    assert first is again and first.data_ptr() == detached.data_ptr()
    assert first.requires_grad and not detached.requires_grad


def test_indices_may_be_reused_before_the_backward_pass():
    x, index, lengths = random(3, 2), np.array([0, 0]), torch.tensor([1, 0, 0])
    ids = tm.LoDTensor(index, [2])
    padded = tm.pad(tm.LoDTensor(x, [1, 2]), max_length=1)
    results = [tm.take(x, index), tm.lookup(x, ids), tm.unpad(x, lengths).data, padded.data]
    index[:], lengths[:], padded.lengths[:] = 2, 2, 0
    sum(result.sum() for result in results).backward()
    assert x.grad.tolist() == [[6, 5], [1, 1], [0, 0]]


def test_results_and_sources_may_be_changed_in_place():
    x = random(3)
    source = 2 * x
    result = tm.assign(source).mul_(5)
    source.zero_()
    result.sum().backward()
    assert x.grad.tolist() == [10, 10, 10]


def test_split_gives_views():
    x = random(5, 2)
    (_, part), (_, batch) = tm.split(x, sizes=[3, 2]), tm.split(ragged(x), sizes=[2, 1])
    assert part.data_ptr() == batch.data.data_ptr() == x[3:].data_ptr()
    assert tm.split(x, sizes=[5], device="cpu")[0].data_ptr() == x.data_ptr()


@pytest.mark.parametrize(
    "name", ["assign", "take", "pad", "stack trees", "concat", "pack", "unpad"]
)
def test_the_graph_keeps_no_source_alive(name):
    sources = [each * 1 for each in inputs()]
    references = list(map(weakref.ref, sources))
    gc.disable()
    try:
        result = CALLS[name](*sources)
        del sources
        assert [reference() for reference in references] == [None] * 3
    finally:
        gc.enable()
    assert floating_tensors(result)[0].requires_grad


@pytest.mark.parametrize(
    ("call", "reason"),
    [
        (lambda x: tm.assign(x, framework="numpy"), 'framework="torch"'),
        (lambda x: tm.assign(tm.Tensor(x)), 'framework="torch"'),
        (lambda x: tm.concat([np.ones((1, 2)), x]), 'framework="torch"'),
        (lambda x: tm.assign(np.ones(2), scale=x[0]), 'framework="torch"'),
        (lambda x: tm.split(x, sizes=[3], framework="jax"), 'framework="torch"'),
        (lambda x: tm.take(x, [0], out=torch.empty(1, 2)), "out="),
        (lambda x: tm.stack([np.ones(2)] * 3, out=x), "out="),
        (lambda x: tm.collate([x]), "would drop"),
        (lambda x: tm.collate([[[x[0, 0]]]], ragged=[0]), "would drop"),
        (lambda x: tm.to_steps(tm.LoDTensor(x, [3])), "would drop"),
        (lambda x: tm.lookup_grad(x, IDS, 5), "would drop"),
    ],
)
def test_a_gradient_that_cannot_be_carried_is_refused(call, reason):
    with pytest.raises(ValueError, match=rf"{reason}.*torch\.no_grad\(\)"):
        call(random(3, 2))


def test_other_errors_are_as_they_are_without_gradients():
    with pytest.raises(IndexError, match=r"^take: ") as caught:
        tm.take(random(3), [3])
    assert caught.value.__context__ is None


@pytest.mark.parametrize("grad_mode", [torch.enable_grad, torch.no_grad])
def test_a_forward_mode_tangent_is_refused(grad_mode):
    plain = torch.zeros(2)
    with forward_ad.dual_level(), grad_mode():
        dual = forward_ad.make_dual(torch.ones(2), torch.ones(2))
        for call in (lambda: tm.assign([random(1), dual]), lambda: tm.copy_to(plain, dual)):
            with pytest.raises(ValueError, match=r"src.*forward-mode tangent"):
                call()
        assert tm.assign(plain).tolist() == [0, 0]


@pytest.mark.parametrize("transform", [torch.func.grad, torch.func.vmap, torch.func.jacfwd])
def test_torch_func_transforms_are_refused(transform):
    with pytest.raises(ValueError, match=r"storage|tangent"):
        transform(lambda x: tm.assign(x).sum())(torch.ones(2))


def test_checkpointing_recomputes_the_same_gradient():
    def function(x):
        return tm.pad(tm.take(x, IDS)).data.sin().sum()

    x = random(5, 2)
    checkpointed = torch.utils.checkpoint.checkpoint(function, x, use_reentrant=False)
    assert torch.equal(*(torch.autograd.grad(loss, x)[0] for loss in (checkpointed, function(x))))


def test_indices_are_kept_on_the_calls_stream(monkeypatch):
    streams, keep = [], transposes._kept
    monkeypatch.setattr(
        transposes, "_kept", lambda *args: streams.append(chosen_stream.get()) or keep(*args)
    )
    tm.take(random(3), [1], stream=64)
    tm.take(random(3), [1])
    assert streams == [64, 0]


@pytest.mark.parametrize("name", [name for name in tm.ops() if name in tm.__all__])
def test_an_operator_passes_for_a_function(name):
    operator = getattr(tm, name)
    assert inspect.isroutine(operator) and operator.__name__ == name
    assert "stream" in inspect.signature(operator).parameters
    assert "stream=None" in pydoc.render_doc(operator) and operator.__doc__
    assert pickle.loads(pickle.dumps(operator)) is weakref.ref(operator)() is operator
    with pytest.raises(TypeError, match=rf"{name}\(\) takes"):
        operator.__call__()


def test_importing_the_package_loads_no_framework():
    script = """
        import sys, tensormove as tm
        tm.take(tm.pad([[1]]).data, [0])
        heavy = {"torch", "jax", "paddle", "scipy", "cupy", "pycuda", "multiprocessing"}
        print(heavy.intersection(sys.modules))
    """
    assert run_python(script) == "set()"
