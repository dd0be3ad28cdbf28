"""Users' operators, inference contexts, buffer args and the variant tuple."""

import gc
import itertools
import pickle
import weakref

import jax
import numpy as np
import pytest
import torch

import tensormove as tm

_serials = itertools.count()


def register(rule, kernel=None, inputs=("x",), outputs=("out",), **options):
    name = f"test_op_{next(_serials)}"
    tm.register_op(name, inputs=inputs, outputs=outputs, **options)(rule)
    if kernel:
        tm.register_kernel(name, device="cpu")(kernel)
    return name


def repeat_rule(ctx):
    n, *rest = ctx.input_dim("x")
    ctx.set_output_dim("out", (ctx.attrs["times"] * n if n >= 0 else -1, *rest))
    ctx.set_output_dtype("out", ctx.input_dtype("x"))


def repeat_kernel(inputs, outputs, times):
    outputs["out"].write(np.repeat(inputs["x"].numpy(), times, axis=0))


def like_input(ctx):
    ctx.share_dim("x", "out")
    ctx.share_lod("x", "out")


def negate(inputs, outputs):
    outputs["out"].write(-inputs["x"].numpy())


REPEAT = register(repeat_rule, repeat_kernel, attrs={"times": 2})
NEGATE = register(like_input, negate)


def test_a_users_operator_infers_and_runs_in_both_modes():
    assert tm.infer(REPEAT, tm.VarDesc("tensor", (-1, 3), "int8")) == tm.VarDesc(
        "tensor", (-1, 3), "i1"
    )
    assert tm.infer(REPEAT, np.ones((2, 3)), times=3).shape == (6, 3)
    assert tm.call(REPEAT, [1, 2]).tolist() == [1, 1, 2, 2]
    total = np.ones(4, int)
    assert tm.call(REPEAT, np.array([1, 2]), out=total, mode="add") is total
    assert tm.call(REPEAT, x=total[:2], out=total, mode=tm.ArgType.ADD_TO).tolist() == [4, 4, 5, 5]
    assert REPEAT in tm.ops()


@pytest.mark.parametrize(("framework", "kind"), [("torch", torch.Tensor), ("jax", jax.Array)])
def test_its_results_are_in_the_callers_framework(framework, kind):
    ragged = tm.assign(tm.LoDTensor([1.0, 2.0, 3.0], [2, 1]), framework=framework)
    result = tm.call(NEGATE, ragged)
    assert isinstance(result.data, kind)
    assert result.tolist() == [[-1, -2], [-3]]
    assert isinstance(tm.call(NEGATE, ragged.data), kind)


def test_sparse_outputs_share_their_inputs_pattern():
    matrix = tm.call(NEGATE, tm.SparseMatrix([0, 1, 1], [2], [5.0], (3, 2), "csc"))
    assert (matrix.format, matrix.indices.tolist(), matrix.values.tolist()) == ("csc", [2], [-5])
    assert tm.call(NEGATE, tm.SelectedRows([7], [[1, 2]], 9)).value.tolist() == [[-1, -2]]


def test_an_input_that_overlaps_out_is_read_first():
    def reverse(inputs, outputs):
        for at, value in enumerate(inputs["x"].numpy()[::-1]):
            outputs["out"].numpy()[at] = value

    x = torch.arange(4)
    assert tm.call(register(like_input, reverse), x, out=x).tolist() == [3, 2, 1, 0]
    assert x._version > 0


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"times": 1.5}, TypeError, "times: expected int"),
        ({"count": 1}, TypeError, "unknown attribute 'count'"),
        ({"mode": "add"}, ValueError, "needs an `out`"),
        ({"mode": "max", "out": np.zeros(4)}, ValueError, "expected mode"),
        ({"out": np.zeros(3)}, ValueError, r"out: expected tensor float64\[4\]"),
        ({"out": np.zeros(4, "f4")}, TypeError, "out: expected"),
        ({"out": np.broadcast_to(0.0, 4)}, ValueError, "read-only"),
    ],
)
def test_a_bad_call_is_refused(arguments, error, message):
    with pytest.raises(error, match=f"{REPEAT}: .*{message}"):
        tm.call(REPEAT, np.ones(2), **arguments)


def test_a_kernel_cannot_change_its_inputs_or_drop_gradients():
    name = register(like_input, lambda inputs, _: inputs["x"].numpy().fill(0))
    with pytest.raises(ValueError, match="read-only"):
        tm.call(name, np.ones(2))
    with pytest.raises(ValueError, match="no_grad"):
        tm.call(NEGATE, torch.ones(2, requires_grad=True))


def test_kernels_are_chosen_by_dtype_and_registered_once():
    name = register(like_input)
    tm.register_kernel(name, dtypes=["float32"])(lambda _, outputs: outputs["out"].write(32))
    with pytest.raises(TypeError, match=r"no kernel for cpu \(int64\); it has cpu \(float32\)"):
        tm.call(name, np.ones(1, int))
    tm.register_kernel(name)(negate)
    assert [tm.call(name, np.ones(1, dtype))[0] for dtype in ("f4", "i8")] == [32, -1]
    for taken in (name, "assign"):
        with pytest.raises(ValueError, match="already"):
            tm.register_kernel(taken, device="cpu")(negate)
        with pytest.raises(ValueError, match="already"):
            tm.register_op(taken, inputs=["x"], outputs=["out"])(like_input)
    with pytest.raises(ValueError, match="unknown operator"):
        tm.call("nonsense")


def test_one_rule_runs_statically_and_at_every_real_call():
    seen = []

    def rule(ctx):
        seen.append((ctx.is_runtime, ctx.input_dims("x"), ctx.input_sequence_count("x")))
        assert (ctx.has_input("x"), ctx.has_input("y"), ctx.has_output("out")) == (
            True,
            False,
            True,
        )
        assert (ctx.input_kinds("x"), ctx.input_lod_level("x")) == (["lod_tensor"], 1)
        like_input(ctx)
        assert ctx.output_kinds("out") == ["lod_tensor"]

    name = register(rule, negate)
    assert tm.infer(name, tm.VarDesc("lod_tensor", (-2,), "f4", 1)).shape is None
    for _ in range(2):
        tm.call(name, tm.LoDTensor([1, 2, 3], [1, 2]))
    assert seen == [(False, [None], -1), (True, [(3,)], 2), (True, [(3,)], 2)]


def test_lists_of_inputs_and_several_outputs():
    def rule(ctx):
        ctx.set_output_dims("copies", ctx.input_dims("x"))
        ctx.set_output_dim("count", ())
        ctx.set_output_dtype("count", "int32")

    def kernel(inputs, outputs):
        outputs["count"].write(len(inputs["x"]))
        for output, source in zip(outputs["copies"], inputs["x"], strict=True):
            output.write(source)

    name = register(rule, kernel, outputs=["copies", "count"])
    copies, count = tm.call(name, [np.ones(1), np.zeros(2)])
    assert ([each.tolist() for each in copies], count) == ([[1], [0, 0]], 2)
    assert tm.call(name, [np.ones(1)]).count == 1
    assert tm.infer(name, [np.ones(1), np.zeros(2)]).count == tm.VarDesc("tensor", (), "int32")


def test_a_rule_must_settle_its_outputs_at_run_time():
    name = register(lambda ctx: ctx.set_output_dim("out", (-1,)), negate)
    with pytest.raises(ValueError, match="must give a shape"):
        tm.call(name, np.ones(1))


def test_describe():
    ragged = tm.LoDTensor(np.ones((3, 2), "f4"), [[2], [1, 2]])
    tree = {
        "ragged": ragged,
        "rows": tm.SelectedRows([0], np.ones((1, 4)), 10),
        "array": tm.LoDTensorArray([np.ones((2, 3)), np.ones((1, 3))]),
        "tuple": tm.make_tuple(1, ragged),
    }
    assert list(map(str, tm.describe(tree).values())) == [
        "lod_tensor float32[3, 2] lod_level=2",
        "selected_rows float64[10, 4]",
        "lod_tensor_array float64[-1, 3]",
        "tuple(tensor int64[], lod_tensor float32[3, 2] lod_level=2)",
    ]
    assert tm.infer("assign", tm.describe(tree)) == tm.describe(tm.assign(tree))
    assert pickle.loads(pickle.dumps(tm.describe(tree))) == tm.describe(tree)


@pytest.mark.parametrize(
    "arguments",
    [("matrix", (1,)), ("tensor", (-3,)), ("tensor", (1,), "f4", 1), ("sparse_matrix", (1,))],
)
def test_impossible_descriptions_are_refused(arguments):
    with pytest.raises(ValueError, match=r"VarDesc|extents"):
        tm.VarDesc(*arguments)


def test_buffer_args_and_their_downcasts():
    tensor = torch.zeros(2, 3)
    dense = tm.BufferArg.of(tensor, mode="add")
    assert (dense.shape, dense.dtype, dense.device) == ((2, 3), np.float32, "cpu")
    assert dense.data_ptr == dense.numpy().ctypes.data == tensor.data_ptr()
    assert dense.mode is tm.ArgType.ADD_TO
    dense.write(1)
    dense.write([1, 2, 3])
    assert tensor.tolist() == [[2, 3, 4]] * 2

    ragged = tm.BufferArg.of(tm.LoDTensor(tensor, [2, 0]))
    assert isinstance(ragged, tm.SequenceArg)
    assert ragged.sequence().offsets.tolist() == [0, 2, 2]
    pattern = tm.BufferArg.of(tm.SparseMatrix([0, 1], [1], None, (2, 1), "csc")).sparse()
    assert (pattern.nnz, pattern.format, pattern.has_values) == (1, "csc", False)
    assert (pattern.shape, pattern.indptr.tolist(), pattern.indices.tolist()) == (
        (2, 1),
        [0, 1],
        [1],
    )
    for refused in (dense.sequence, dense.sparse, ragged.sparse, pattern.sequence):
        with pytest.raises(TypeError, match="expected a"):
            refused()
    with pytest.raises(ValueError, match="without values"):
        pattern.write(1)


def every_alternative():
    ragged = tm.LoDTensor([1.0], [1])
    return tm.make_tuple(np.int32(-1), 2**62 + 1, np.float32(0.1), 0.1, "é", torch.ones(2), ragged)


@pytest.mark.parametrize("copy", [lambda t: t, tm.assign, lambda t: pickle.loads(pickle.dumps(t))])
def test_a_tuple_holds_seven_alternatives(copy):
    t = copy(every_alternative())
    assert t.types == ("int32", "int64", "float32", "float64", "str", "tensor", "lod_tensor")
    assert list(t)[:5] == [-1, 2**62 + 1, np.float32(0.1), 0.1, "é"]
    assert [type(each) for each in t][:4] == [np.int32, int, np.float32, float]
    assert (t[-2].tolist(), t[-1].tolist()) == ([1, 1], [[1]])
    assert t.is_same_type(every_alternative())
    assert b"_native" not in pickle.dumps(t)


def test_a_tuples_elements_can_change_type():
    descs = [tm.VarDesc("tensor", (-1,), "f8")] * 2
    t = tm.Tuple([np.ones(2), np.ones(3)], descs)
    copied = tm.assign(t)
    assert copied.descs == tuple(descs)
    assert not np.shares_memory(copied[0], t[0])
    t[0] = 5
    assert (t.types, t.descs[0].shape) == (("int64", "tensor"), ())
    assert not t.is_same_type(copied)
    assert not t.is_same_type(tm.make_tuple(5))
    for item in (True, None, [1], 1j, np.int8(1), t, tm.SelectedRows([], np.ones(0), 1)):
        with pytest.raises(TypeError, match=r"Tuple: items\[0\]"):
            t[0] = item
    with pytest.raises(OverflowError):
        t[0] = 2**63
    with pytest.raises(IndexError):
        t[2]
    assert t[0] == 5


def test_a_cycle_through_a_tuple_is_collected():
    tensor = torch.ones(1)
    tensor.owner = tm.make_tuple(tensor)
    alive = weakref.ref(tensor)
    del tensor
    gc.collect()
    assert alive() is None


def test_destinations_may_not_overlap_and_lazy_inputs_are_resolved():
    def rule(ctx):
        ctx.share_dim("x", "a")
        ctx.share_dim("x", "b")

    x = np.zeros(3)
    with pytest.raises(ValueError, match="share elements"):
        tm.call(register(rule, negate, outputs=["a", "b"]), np.ones(2), out=(x[1:], x[:2]))
    assert tm.call(NEGATE, torch.tensor([1j]).conj()).tolist() == [1j]
