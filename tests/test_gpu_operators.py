"""What the `engine` fixture's small inputs do not reach: many blocks, launches and `validate`."""

import numpy as np
import pytest

import tensormove as tm

from . import gpu
from .gpu import counting_launches, download, upload
from .support import any_bits, assert_same, values

pytestmark = [pytest.mark.gpu, pytest.mark.usefixtures("cuda")]


def on_gpu(value):
    return tm.assign(value, device="cuda:0")


def assert_same_trees(actual, expected):
    assert tm.flatten(tm.assign(actual, framework="numpy")).buffer.tobytes() == (
        tm.flatten(expected).buffer.tobytes()
    )


@gpu.only_on_standin
@pytest.mark.parametrize("count", [2, 300, 3000])
def test_a_tree_takes_one_launch_for_each_kernel(count):
    host = [values((1 + n % 5, 7), "f4", n) for n in range(count)]
    with counting_launches() as uploads:
        tree = on_gpu(host)
    with counting_launches() as launches:
        halved = tm.assign(tree, dtype="bfloat16")
        tm.lerp_to(tree, halved, 0.5)
        flat = tm.flatten(tree)
    assert (uploads, launches) == ([1], [3])
    assert_same(
        download(flat.buffer),
        tm.flatten(tm.lerp_to(host, tm.assign(host, dtype="bfloat16"), 0.5)).buffer,
    )


@gpu.only_on_standin
def test_pinned_memory_is_bounded_and_reused():
    src = np.arange(16 << 20)
    before = gpu.standin().standin_pinned_nbytes()
    for _ in range(2):
        assert (tm.assign(on_gpu(src), framework="numpy") == src).all()
    for _ in range(600):
        on_gpu(src[:100])
    assert gpu.standin().standin_pinned_nbytes() - before <= 64 << 20


@pytest.mark.parametrize(
    ("shape", "axes", "dtype"),
    [
        ((700, 900), (1, 0), "f4"),
        ((1031, 517), (1, 0), "u1"),
        ((3, 40, 41, 43), (0, 2, 3, 1), "f2"),
        ((5, 100, 100, 3), (0, 3, 1, 2), "u1"),
        ((9, 8, 7, 6, 5, 11), (3, 5, 0, 4, 2, 1), "c16"),
    ],
)
def test_permutations_of_many_tiles(shape, axes, dtype):
    view = any_bits(shape, dtype).transpose(axes)
    assert download(tm.assign(gpu.Mirror(view))).tobytes() == view.tobytes()


def test_a_move_long_enough_for_blocks_to_make_several_passes():
    src = any_bits(9_000_001, "u1")
    assert_same(download(tm.assign(gpu.Mirror(src[::2]))), src[::2])


@pytest.mark.parametrize("height", [1, 300, 70_000, 2**40])
def test_long_sums_and_sorts_have_the_cpus_bits(height):
    rng = np.random.default_rng(0)
    rows = rng.zipf(1.3, 12_000) * 7919 % height
    x = tm.SelectedRows(rows, values((len(rows), 5), "f4"), height)
    assert_same_trees(tm.merge_rows(on_gpu(x)), tm.merge_rows(x))
    ids = tm.LoDTensor(rows, [0, 1024, 1025, 3, 5000, 4948])
    grad = values((6, 9), "bfloat16")
    assert_same_trees(
        tm.lookup_grad(on_gpu(grad), on_gpu(ids), height, reduce="mean"),
        tm.lookup_grad(grad, ids, height, reduce="mean"),
    )
    if height < 2**40:
        table = values((height, 5), "f4")
        assert_same_trees(tm.lookup(on_gpu(table), on_gpu(ids)), tm.lookup(table, ids))
        for mode in ("assign", "add"):
            assert_same_trees(
                tm.scatter_to(on_gpu(table), on_gpu(rows), on_gpu(x.value), mode=mode),
                tm.scatter_to(table.copy(), rows, x.value, mode=mode),
            )


@pytest.mark.parametrize("bad", [-1, 3, 2**62, -(2**63)])
def test_without_validation_a_bad_read_gives_zeros_and_a_bad_write_is_skipped(bad):
    table, index = upload([[1.0], [2], [3]]), upload([2, bad, 0])
    ids, unchecked = tm.LoDTensor(index, [2, 1]), {"validate": False}
    rows = tm.SelectedRows(upload([2, 1, 0]), table, 3)
    tm.copy_to(rows.rows, index)

    def seen(array):
        return download(array).ravel().tolist()

    assert seen(tm.take(table, index, **unchecked)) == [3, 0, 1]
    assert seen(tm.lookup(table, ids, **unchecked)) == [3, 1]
    assert seen(tm.to_dense(rows, **unchecked)) == [3, 0, 1]
    assert seen(tm.merge_rows(rows, **unchecked).rows) == [0, 2]
    assert seen(tm.lookup_grad(upload([[5.0], [6]]), ids, 3, **unchecked).value) == [6, 5]
    assert seen(tm.add_to(upload([[9.0]] * 3), rows, **unchecked)) == [12, 9, 10]
    assert seen(tm.scatter_to(upload([[9.0]] * 3), index, table, **unchecked)) == [3, 9, 1]
    for call in (lambda: tm.take(table, index), lambda: tm.scatter_to(table, index, table)):
        with pytest.raises(IndexError, match=str(bad)):
            call()
    assert seen(table) == [1, 2, 3]


def test_indices_on_the_host_are_checked_even_so():
    with pytest.raises(IndexError):
        tm.take(upload([1.0]), [1], validate=False)


def test_a_bound_step():
    average, live = (
        on_gpu({"w": np.zeros(5), "n": np.array(0)}),
        {"w": upload([1.0] * 5), "n": np.array(7)},
    )
    step = tm.bind(tm.lerp_to, average, live)
    step(0.5)
    step(0.5)
    assert (download(average["w"]).tolist(), download(average["n"])) == ([0.75] * 5, 7)


def test_a_program_with_a_users_kernel():
    @tm.register_op("gpu_double", inputs=["x"], outputs=["out"])
    def rule(ctx):
        ctx.share_dim("x", "out")
        ctx.share_lod("x", "out")

    @tm.register_kernel("gpu_double", device="cuda")
    def kernel(inputs, outputs):
        assert inputs["x"].device == "cuda:0"
        assert inputs["x"].sequence().offsets.tolist() == [0, 1, 3]
        assert inputs["x"].__cuda_array_interface__["data"] == (inputs["x"].data_ptr, True)
        outputs["out"].write(tm.assign(inputs["x"].value.data, scale=2))

    program, scope = tm.Program(), tm.Scope()
    program.declare("x", tm.VarDesc("lod_tensor", (-1,), "float64", lod_level=1))
    program.append("gpu_double", inputs={"x": "x"}, outputs={"out": "y"})
    program.append("pad", inputs={"x": "y"}, outputs={"data": "z", "lengths": tm.EMPTY_VAR})
    scope.var("x").set(on_gpu(tm.pack([[1.0], [2.0, 3.0]])))
    program.run(scope)
    assert download(scope["z"]).tolist() == [[2, 0], [4, 6]]
    with pytest.raises((TypeError, ValueError), match="cuda"):
        tm.call("gpu_double", tm.pack([[1.0]]))
