"""Trees: pairing, rebuilding, `assign`, `flatten` and `bind`."""

import collections
import copy
import dataclasses
import types

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import tensormove as tm

from . import reference
from .support import arrays, assert_same, dtypes, shapes

Point = collections.namedtuple("Point", "x y")


@dataclasses.dataclass(frozen=True)
class Batch:
    tokens: object
    name: str = "train"

    def __post_init__(self):
        object.__setattr__(self, "tokens", self.tokens + 1)


@given(arrays(), st.none() | dtypes)
def test_assign_gives_new_contiguous_storage(array, dtype):
    copied = tm.assign(array, dtype=dtype, casting="unsafe")
    assert_same(copied, reference.assign(array, dtype))
    assert copied.flags.c_contiguous
    assert copied.ctypes.data % 64 == 0
    assert not np.shares_memory(copied, array)
    assert_same(tm.tensor_move(array), reference.tensor_move(array))


def test_containers_keep_their_types_and_order():
    ordered = collections.OrderedDict(b=np.ones(1), a=np.ones(2))
    ordered.move_to_end("b")
    tree = {
        "ordered": ordered,
        "default": collections.defaultdict(list, k=np.ones(1)),
        "user": collections.UserDict(k=np.ones(1)),
        "frozen": types.MappingProxyType({"k": np.ones(1)}),
        "point": Point(np.ones(1), (np.ones(1), [None, "text", 3, 2.5, np.float32(1)])),
        "batch": Batch(np.zeros(2)),
    }
    copied = tm.assign(tree)
    assert repr(copied) == repr(tree)
    assert [type(each) for each in copied.values()] == [type(each) for each in tree.values()]
    tm.copy_to([copied["user"], copied["batch"].tokens, copied["ordered"]], 7)
    assert tree["user"]["k"][0] == tree["batch"].tokens[0] == ordered["a"][0] == 1


def test_a_snapshot_of_a_model_and_its_optimizer():
    model = torch.nn.Sequential(torch.nn.Linear(3, 3), torch.nn.BatchNorm1d(3))
    optimizer = torch.optim.Adam(model.parameters())

    def step():
        model(torch.arange(12.0).view(4, 3)).pow(3).sum().backward()
        optimizer.step()

    step()
    saved = tm.assign({"model": model.state_dict(), "optimizer": optimizer.state_dict()})
    assert saved["model"]._metadata == model.state_dict()._metadata
    before = model[0].weight.detach().clone()
    step()
    assert not torch.equal(model[0].weight, before)
    model.load_state_dict(saved["model"])
    optimizer.load_state_dict(saved["optimizer"])
    assert torch.equal(model[0].weight, before)
    assert optimizer.state[model[0].weight]["step"] == 1


def test_a_floating_dtype_and_scale_leave_integer_leaves_alone(device):
    tree = {"w": np.ones(2), "n": np.array(7), "pixels": np.ones(2, "u1")}
    halved = tm.assign(tree, dtype="bfloat16", scale=0.5)
    assert [leaf.dtype.name for leaf in halved.values()] == ["bfloat16", "int64", "uint8"]
    assert [float(leaf.sum()) for leaf in halved.values()] == [1, 7, 2]
    mapped = tm.assign(tree, dtype={"uint8": "float32"}, shift=1)
    assert [leaf.dtype.name for leaf in mapped.values()] == ["float64", "int64", "float32"]
    assert [float(leaf.sum()) for leaf in mapped.values()] == [4, 7, 4]
    with pytest.raises(TypeError, match="there is none"):
        tm.assign([tree["n"]], scale=2)
    with pytest.raises(TypeError, match="there is none"):
        tm.add_to([tree["n"]], [tree["n"]], scale=2)


def test_a_weight_may_be_any_single_number():
    for weight in (np.float16(0.5), np.array(0.5), torch.tensor(0.5), tm.Tensor(np.array(0.5))):
        assert tm.lerp_to(np.zeros(1), np.ones(1), weight).tolist() == [0.5]


def test_an_average_copies_its_counters(device):
    average = {"w": np.zeros(1), "steps": np.array(0), "name": "m"}
    tm.lerp_to(average, {"name": "m", "steps": np.array(7), "w": np.ones(1)}, 0.25)
    assert (average["w"][0], average["steps"]) == (0.25, 7)


def test_ties_are_kept_on_request():
    weight = np.ones((2, 2))
    tree = [weight, weight[:], weight.T]
    assert len({leaf.ctypes.data for leaf in tm.assign(tree)}) == 3
    first, second, third = tm.assign(tree, keep_ties=True)
    assert first is second is not third


def test_an_iterator_is_a_list():
    source, target = torch.nn.Linear(2, 2), torch.nn.Linear(2, 2)
    with torch.no_grad():
        assert len(tm.copy_to(target.parameters(), source.parameters())) == 2
        assert len(tm.assign(source.state_dict().values())) == 2
    assert torch.equal(target.weight, source.weight)


def read_only(array):
    array.flags.writeable = False
    return array


@pytest.mark.parametrize(
    ("dst", "src", "error", "message"),
    [
        ({"b": np.zeros(2)}, {"c": np.ones(2)}, ValueError, r"src\[1\]: missing key 'b'; unexp"),
        ([np.zeros(2)], [np.ones(2)] * 2, ValueError, r"src\[1\]: expected 1 items, got 2"),
        ([np.zeros(2)], {0: np.ones(2)}, TypeError, r"src\[1\]: expected a list, got dict"),
        (np.zeros(2), [np.ones(2)], TypeError, r"src\[1\]: expected a single value"),
        (Point(0, np.zeros(2)), (0, np.ones(1)), ValueError, r"src\[1\]\[1\]: expected shape \(2,"),
        (Batch(np.zeros(2)), Batch(np.ones(3)), ValueError, r"src\[1\]\.tokens: expected shape"),
        (read_only(np.zeros(2)), np.ones(2), ValueError, r"dst\[1\]: .*read-only"),
        (np.zeros(2), "text", TypeError, r"src\[1\]: expected an array or a number, got str"),
        (np.zeros(2), {1, 2}, TypeError, r"src\[1\]: expected an array, got set"),
        (np.zeros(2), np.array(["a", "b"]), TypeError, r"src\[1\]: unsupported dtype"),
        (np.zeros(2), np.ma.ones(2), TypeError, r"src\[1\]: a masked array"),
        (np.zeros(2), tm.LoDTensor(np.ones(2), [2]), TypeError, r"src\[1\]: expected a tensor"),
        (np.zeros((1,) * 33), 0, ValueError, r"dst\[1\]: expected a rank of at most 32"),
        (3, 4, ValueError, r"dst\[1\]: 3 cannot be written"),
        (None, np.ones(2), ValueError, r"dst\[1\]: None cannot be written"),
    ],
)
def test_errors_name_the_leaf_and_nothing_is_written(dst, src, error, message):
    first = np.zeros(2)
    with pytest.raises(error, match=f"copy_to: {message}"):
        tm.copy_to([first, dst], [np.ones(2), src])
    assert not first.any()


def test_cyclic_and_deep_trees_are_refused():
    cycle = []
    cycle.extend([cycle, cycle])
    deep = np.ones(1)
    for _ in range(200):
        deep = [deep]
    assert str(tm.assign(deep)) == str(deep)
    for tree in (cycle, [deep]):
        with pytest.raises(ValueError, match="cyclic or more than 200"):
            tm.assign(tree)
    with pytest.raises(ValueError, match="cyclic"):
        tm.copy_to(np.zeros(1), cycle)


@pytest.mark.parametrize(
    "value", [[np.ones(1)], 3, tm.LoDTensor([1], [1]), torch.eye(2).to_sparse(1)]
)
def test_tensor_move_takes_one_dense_value(value):
    with pytest.raises(TypeError, match="tensor_move: x"):
        tm.tensor_move(value)


@given(st.data(), dtypes, st.lists(shapes, min_size=1, max_size=4))
def test_flatten_packs_one_dtype_tight(data, dtype, shapes):
    leaves = [data.draw(arrays(shape, dtype)) for shape in shapes]
    buffer, tree = tm.flatten(leaves)
    assert_same(buffer, reference.flatten(leaves))
    for view, leaf in zip(tree, leaves, strict=True):
        assert_same(view, leaf)
        assert np.shares_memory(view, buffer) == bool(leaf.size)


@pytest.mark.parametrize("framework", ["numpy", "torch", "paddle", "tensormove"])
def test_flatten_aligns_mixed_dtypes_and_keeps_ties(framework):
    weight = np.asfortranarray([[1.0, 2.0], [3.0, 4.0]])
    tree = {"flags": np.ones(3, bool), "w": weight, "tied": weight, "lr": 0.1}
    tree["ids"] = tm.LoDTensor(np.arange(3), [1, 2])
    flat = tm.flatten(tree, framework=framework)
    assert tm.Tensor(flat.buffer).dtype == np.uint8
    assert tm.Tensor(flat.buffer).numpy()[64:96].view("f8").tolist() == [1, 2, 3, 4]
    assert flat.tree["tied"] is flat.tree["w"]
    assert (flat.tree["lr"], flat.tree["ids"].tolist()) == (0.1, [[0], [1, 2]])
    tm.copy_to(flat.buffer, 0)
    assert not tm.Tensor(flat.tree["w"]).numpy().any()


def test_flatten_of_nothing():
    assert tm.flatten({"lr": 1}).buffer.shape == (0,)


def test_a_bound_step_follows_its_leaves():
    average, live = [torch.zeros(4), torch.zeros(4)], [torch.ones(4), torch.ones(4)]
    step = tm.bind(tm.lerp_to, iter(average), iter(live))
    assert step(0.5)[0] is average[0]
    live[0].data = torch.full((8,), 2.5, dtype=torch.float64)[::2]
    step(weight=0.5)
    assert [leaf[0].item() for leaf in average] == [1.5, 0.75]
    live[1].data = torch.ones(5)
    with pytest.raises(ValueError, match=r"src\[1\]: expected shape"):
        step(0.5)
    live[1].data = torch.ones(4)
    average[1].data = average[0]
    with pytest.raises(ValueError, match="another source"):
        step(0.5)
    assert average[0].tolist() == [1.5] * 4


@pytest.mark.parametrize("convert", [np.array, torch.tensor])
def test_a_steady_bound_step_takes_new_numbers_and_values(convert):
    dst, src = ([convert([n, n]), convert([int(n)]), "name"] for n in (0.0, 8.0))
    average, copy = tm.bind(tm.lerp_to, dst, src), tm.bind(tm.copy_to, dst, src)
    expected = 0
    for weight in (0.5, 0.5, 0.25, 0, 0.75, 1, 0.5, 0.5):
        src[0] += 8
        src[1] += 1
        expected += weight * (float(src[0][0]) - expected)
        average(weight)
        assert (dst[0].tolist(), dst[1].tolist()) == ([expected] * 2, src[1].tolist())
    for scale, shift in [(2.0, 1.0)] * 3 + [(0.5, 3.0), (3, 1), (None, 1.0)] * 3:
        copy(scale=scale, shift=shift)
        assert dst[0].tolist() == [72 * (scale or 1) + shift] * 2


def test_a_steady_bound_step_still_checks_what_may_change():
    dst, src, listed = np.zeros(2, "i1"), torch.tensor([1, 2]), [1.0, 2.0]
    weight, average = torch.ones(2), torch.zeros(2)
    steps = [tm.bind(tm.copy_to, *pair) for pair in [(dst, src), (average, weight)]]
    from_list = tm.bind(tm.copy_to, np.zeros(2), listed)
    for step in [*steps, from_list] * 3:
        step()
    assert average._version == 3
    listed[0] = src[0] = 300
    assert from_list().tolist() == [300, 2]
    with pytest.raises(OverflowError):
        steps[0]()
    src[0], dst.flags.writeable = 5, False
    with pytest.raises(ValueError, match="read-only"):
        steps[0]()
    assert dst.tolist() == [1, 2]
    weight.requires_grad_()
    with pytest.raises(ValueError, match="requires grad"):
        steps[1]()
    weight.requires_grad_(False).untyped_storage().resize_(0)
    with pytest.raises(ValueError, match="no storage"):
        steps[1]()


@pytest.mark.parametrize("change", [torch.clone, torch.t, lambda x: x.view(torch.int32)])
def test_a_steady_bound_step_follows_a_changed_leaf(change):
    dst, src = torch.zeros(2, 2), torch.arange(4.0).reshape(2, 2)
    step = tm.bind(tm.copy_to, dst, src)
    for _ in range(3):
        step()
    src.data = change(src.data)
    src[0, 0] = 9
    assert torch.equal(step(), src.float())


def test_inference_tensors_can_be_written():
    with torch.inference_mode():
        dst = torch.zeros(2)
        tm.add_to(dst, 1)
    assert tm.add_to(dst, 1).tolist() == [2, 2]


def test_bind_checks_at_once_and_is_otherwise_partial():
    x = np.arange(4.0)
    with pytest.raises(ValueError, match="broadcast"):
        tm.bind(tm.copy_to, x, np.ones(3))
    with pytest.raises(TypeError, match=r"\*_to"):
        tm.bind(tm.assign, x)
    shift = tm.bind(tm.copy_to, dst=x[1:], src=x[:-1], shift=10)
    shift()
    shift(shift=0)
    assert x.tolist() == [0, 0, 10, 11]
    assert tm.bind(tm.add_to, x)(1).tolist() == [1, 1, 11, 12]
    with pytest.raises(TypeError, match="floating result"):
        tm.bind(tm.add_to, np.zeros(1, int), 1)(scale=0.5)
    step = tm.bind(tm.copy_to, x, 0)
    x.flags.writeable = False
    with pytest.raises(ValueError, match="read-only"):
        step()


def test_a_bound_step_can_be_deep_copied_with_its_leaves():
    total = np.zeros(1)
    other, step = copy.deepcopy((total, tm.bind(tm.add_to, total, 1, scale=2)))
    step()
    assert (total[0], other[0]) == (0, 2)
