"""`SelectedRows`, `SparseMatrix` and pooled lookups."""

import numpy as np
import pytest
import scipy.sparse
import torch
from hypothesis import given
from hypothesis import strategies as st

import tensormove as tm

from . import reference
from .support import arrays, assert_same, assert_writes, dtypes, laid_out, seeds, values

row_shapes = st.sampled_from([(), (1,), (4,), (5,), (16,), (64,), (2, 3), (0,), (600,)])
sum_dtypes = st.sampled_from(["f4", "f4", "f8", "f2", "bfloat16", "c8", "i8", "u1"]).map(np.dtype)
float_dtypes = st.sampled_from(["f4", "f8", "f2", "bfloat16"]).map(np.dtype)


def sometimes_strided(draw, array):
    return draw(st.just(array) | laid_out(array))


@st.composite
def selected_rows(draw, dtype=sum_dtypes, heights=(1, 3, 50)):
    row, height = draw(row_shapes), draw(st.sampled_from(heights))
    count = draw(st.sampled_from([0, 1, 7, 60] + [2500] * int(np.prod(row) < 5)))
    rows = np.random.default_rng(draw(seeds)).integers(0, height, 40)[np.arange(count) ** 2 % 40]
    return tm.SelectedRows(
        rows, sometimes_strided(draw, values((count, *row), draw(dtype))), height
    )


@st.composite
def matrices(draw, dtype=sum_dtypes):
    """Unsorted, with repeated entries."""
    shape, format = draw(st.tuples(st.integers(1, 6), st.integers(1, 6))), draw(formats)
    lines, width = shape if format == "csr" else shape[::-1]
    rng, index = np.random.default_rng(draw(seeds)), draw(st.sampled_from(["i4", "i8"]))
    indptr = np.cumsum([0, *rng.integers(0, draw(st.sampled_from([1, 3, 30])), lines)]).astype(
        index
    )
    entries = sometimes_strided(draw, values(int(indptr[-1]), draw(dtype)))
    indices = rng.integers(0, width, indptr[-1]).astype(index)
    return tm.SparseMatrix(indptr, indices, draw(st.sampled_from([entries, None])), shape, format)


formats = st.sampled_from(["csr", "csc"])


def densified(x):
    if isinstance(x, tm.SelectedRows):
        return reference.to_dense(x.shape, x.rows.tolist(), x.value)
    lines = np.repeat(range(len(x.indptr) - 1), np.diff(x.indptr))
    pairs = (lines, x.indices) if x.format == "csr" else (x.indices, lines)
    entries = np.ones(x.nnz, "f4") if x.values is None else x.values
    return reference.to_dense(x.shape, list(zip(*pairs, strict=True)), entries)


@given(st.data(), selected_rows(heights=(1, 3, 5000, 2**40, 2**63 - 1)))
def test_merge_rows(engine, data, x):
    rows, value = reference.merge_rows(x.rows, x.value)
    cut = data.draw(st.integers(0, len(x.rows)))
    halves = [
        tm.SelectedRows(x.rows[s], x.value[s], x.height) for s in (slice(cut), slice(cut, None))
    ]
    for merged in (tm.merge_rows(x), tm.merge_rows(halves)):
        assert (merged.rows.tolist(), merged.height) == (rows.tolist(), x.height)
        assert_same(merged.value, value)


@given(st.data(), selected_rows() | matrices())
def test_sparse_into_dense(engine, data, x):
    expected = densified(x)
    assert_same(tm.to_dense(x), expected)
    dst = data.draw(arrays(x.shape, x.dtype))
    assert_writes(dst, lambda: tm.copy_to(dst, x), expected)
    wide = np.ones(x.shape, "c16")
    exact = tm.to_dense(x, dtype="c16")
    np.testing.assert_allclose(tm.add_to(wide, x, scale=-2), 1 - 2 * exact, atol=1e-9)


@given(selected_rows(st.sampled_from(["f2", "bfloat16"]).map(np.dtype)))
def test_16_bit_duplicates_are_summed_in_float32(engine, x):
    dst = values(x.shape, x.dtype)
    rows, sums = reference.merge_rows(x.rows, x.value.astype("f4"))
    expected = dst.copy()
    expected[rows] = reference.add_to(dst[rows], sums)
    assert_same(tm.add_to(dst.copy(), x), expected)
    assert_same(tm.scatter_to(dst, x.rows, x.value, mode="add"), expected)


def test_sums_have_the_same_bits_for_any_thread_count():
    rng = np.random.default_rng(0)
    x = tm.SelectedRows(rng.zipf(1.2, 60_000) % 1000, values((60_000, 16), "f4") * 1e4, 1000)
    results = set()
    for threads in (1, 2, 5):
        tm.set_num_threads(threads)
        results.add(tm.merge_rows(x).value.tobytes() + tm.to_dense(x).tobytes())
    tm.set_num_threads(None)
    assert len(results) == 1
    assert tm.merge_rows(tm.SelectedRows([0] * 3, np.float32([1e8, 1, -1e8]), 1)).value == [0]


def test_a_sparse_source_touches_only_its_entries_unless_shifted(device):
    x = tm.SelectedRows([1, 1], np.array([[1.0, 2], [3, 4]]), 2)
    assert_same(tm.add_to(np.full((2, 2), -0.0), x), [[-0.0, -0.0], [4, 6]])
    assert tm.copy_to(np.zeros((2, 2)), x, scale=[1, 10], shift=1).tolist() == [[1, 1], [5, 61]]
    assert tm.lerp_to(np.ones((2, 2)), x, 0.5).tolist() == [[0.5, 0.5], [2.5, 3.5]]
    assert tm.copy_to(x.value, x).tolist() == [[0, 0], [4, 6]]
    assert tm.to_dense(tm.SparseMatrix([0, 3], [0, 0, 0], [10, 20, 30], (1, 1))) == [[60]]


def test_tied_sparse_gradients_are_added_once(device):
    weight, value = np.zeros(3), np.ones(1)
    x = tm.SelectedRows([1], value, 3)
    assert tm.add_to([weight, weight], [x, x])[0].tolist() == [0, 1, 0]
    with pytest.raises(ValueError, match="another source"):
        tm.add_to([weight, weight], [x, tm.SelectedRows([2], value, 3)])


def test_the_same_pattern_as_a_destination(device):
    matrix = tm.to_sparse(np.array([[0, 1.0], [2, 0]]))
    pattern = tm.SparseMatrix(matrix.indptr, matrix.indices.astype("i8"), None, (2, 2))
    assert tm.add_to(matrix, pattern, scale=10).values.tolist() == [11, 12]
    for other in (matrix.to_format("csc"), tm.to_sparse(np.eye(2))):
        with pytest.raises(ValueError, match="add_to: src"):
            tm.add_to(matrix, other)


@st.composite
def bags(draw, height):
    rng = np.random.default_rng(draw(seeds))
    sizes = draw(st.lists(st.sampled_from([0, 1, 2, 5, 9, 30, 1100]), min_size=1, max_size=4))
    return [rng.integers(0, height, size, dtype="i4") for size in sizes]


@given(st.data(), row_shapes, float_dtypes, bags(7), st.sampled_from(["sum", "mean"]))
def test_lookup_and_its_gradient(engine, data, row, dtype, bags, reduce):
    row = (70,) if row == (600,) else row
    table = sometimes_strided(data.draw, values((7, *row), dtype))
    assert_same(
        tm.lookup(table, tm.pack(bags), reduce=reduce), reference.lookup(table, bags, reduce)
    )
    grad = sometimes_strided(data.draw, values((len(bags), *row), dtype))
    rows, value = reference.lookup_grad(grad, bags, reduce)
    merged = tm.lookup_grad(grad, tm.pack(bags), 7, reduce=reduce)
    assert (merged.rows.tolist(), merged.height) == (rows.tolist(), 7)
    assert_same(merged.value, value)


@pytest.mark.parametrize("dtype", ["f2", "bfloat16", "f4", "f8"])
def test_sums_of_every_count_of_vectors(engine, dtype):
    bags = [np.arange(35) ** 2 % 7, [6]]
    for width in [*range(1, 9), *range(9, 75, 3), 97, 193, 260]:
        table = values((7, width), dtype)
        sums = np.array([reference.sum_in_blocks(table[bag], dtype) for bag in bags])
        assert_same(tm.lookup(table, tm.pack(bags)), sums.astype(dtype))


def test_indices_that_threads_share_are_all_checked():
    indices, entries = np.tile(np.arange(200), 200), np.arange(40_000)
    x = tm.SparseMatrix(np.arange(201) * 200, indices, entries, (200, 200))
    assert_same(tm.to_dense(x), entries.reshape(200, 200))
    assert_same(tm.take(entries, indices), indices)
    indices[-1] = 198
    assert tm.to_dense(x)[-1, -2:].tolist() == [39_998 + 39_999, 0]
    for stray in (-1, 200):
        indices[-1] = stray
        with pytest.raises(IndexError):
            tm.to_dense(x)
        with pytest.raises(IndexError):
            tm.take(entries[:200], indices)


@pytest.mark.parametrize("reduce", ["sum", "mean"])
def test_lookup_agrees_with_embedding_bag(reduce):
    bag = torch.nn.EmbeddingBag(20, 8, mode=reduce, sparse=True, include_last_offset=True)
    ids = tm.pack([[3, 3, 19], [], [0, 3]], framework="torch")
    pooled, grad = bag(ids.data, ids.offsets), torch.randn(3, 8)
    pooled.backward(grad)
    torch.testing.assert_close(tm.lookup(bag.weight.detach(), ids, reduce=reduce), pooled.detach())
    ours = tm.lookup_grad(grad, ids, 20, reduce=reduce).to_torch()
    assert ours.is_coalesced()
    torch.testing.assert_close(ours, bag.weight.grad.coalesce())


def test_deeper_ids_keep_their_outer_levels(device):
    assert tm.lookup(np.arange(4) * 10, [[[1, 2], []], [[3]]]).tolist() == [[30, 0], [30]]


def test_an_embeddings_uncoalesced_gradient():
    embedding = torch.nn.Embedding(10, 3, sparse=True)
    embedding(torch.tensor([7, 2, 7])).sum().backward()
    gradient = embedding.weight.grad
    assert tm.wrap(gradient).value.data_ptr() == gradient._values().data_ptr()
    assert not tm.wrap(gradient).to_torch().is_coalesced()
    torch.testing.assert_close(tm.merge_rows(gradient).to_torch(), gradient.coalesce())
    assert torch.equal(
        tm.add_to({"w": torch.zeros(10, 3)}, {"w": gradient})["w"], gradient.to_dense()
    )


@given(selected_rows(heights=(50,)), st.sampled_from([[50], [0, 20, 0, 30], [1] * 50]))
def test_split_by_height(engine, x, sizes):
    starts = np.cumsum([0, *sizes])
    for part, start, size in zip(tm.split(x, sizes=sizes), starts, sizes, strict=False):
        mine = (start <= x.rows) & (x.rows < start + size)
        assert (part.height, part.rows.tolist()) == (size, (x.rows[mine] - start).tolist())
        assert_same(part.value, x.value[mine])


@given(st.data(), matrices(st.just(np.dtype("i4"))))
def test_matrices_are_taken_joined_split_and_transposed(engine, data, x):
    dense, other = densified(x), "csc" if x.format == "csr" else "csr"
    index = data.draw(st.lists(st.integers(0, len(dense) - 1), max_size=5))
    cut = data.draw(st.integers(0, len(dense)))
    top, bottom = tm.split(x, sizes=[cut, len(dense) - cut])
    for result, expected in [
        (tm.take(x, index), dense[index]),
        (
            tm.concat([bottom, top.to_format(other), x]),
            np.vstack([dense[cut:], dense[:cut], dense]),
        ),
        (x.to_format(other).T, dense.T),
    ]:
        assert_same(densified(result), expected)
        assert (result.format, result.values is None) == (x.format, x.values is None)
        assert result.indices.dtype == result.indptr.dtype == x.indices.dtype


@given(arrays(st.tuples(st.integers(0, 9), st.integers(0, 9)), dtypes))
def test_to_sparse(device, dense):
    dense[values(dense.shape, bool)] = 0
    for matrix in (tm.to_sparse(dense), tm.to_sparse(dense.T, "csc")):
        indptr, indices, entries = reference.to_sparse(dense)
        assert (matrix.indptr.tolist(), matrix.indices.tolist()) == (
            indptr.tolist(),
            indices.tolist(),
        )
        assert_same(matrix.values, entries)
    rows = tm.to_sparse(dense, "rows")
    assert rows.rows.tolist() == np.flatnonzero(np.diff(indptr)).tolist()
    assert_same(rows.value, dense[rows.rows])


@given(matrices(st.just(np.dtype("f8"))))
def test_scipy_and_torch_both_ways(x):
    dense = densified(x)
    tensor, array = x.to_torch(), x.to_scipy()
    torch._validate_sparse_compressed_tensor_args(
        *tm.wrap(tensor)._with_values(), x.shape, tensor.layout
    )
    array.sum_duplicates()
    for result in (
        tensor.to_dense(),
        array.toarray(),
        tm.to_dense(tensor),
        tm.to_dense(array),
        densified(x),
    ):
        np.testing.assert_allclose(result, dense, atol=1e-9)
    assert tm.wrap(array).to_scipy().data.ctypes.data == array.data.ctypes.data or not array.nnz


@pytest.mark.parametrize(
    ("shape", "dtype"), [((900, 700), "f8"), ((700, 9001), "f4"), ((3, 2 * 10**6), "c16")]
)
def test_a_larger_conversion_agrees_with_scipy(engine, shape, dtype):
    matrix = scipy.sparse.random_array(shape, density=0.05, format="csr", dtype=dtype, rng=0)
    ours, theirs = tm.wrap(matrix).to_format("csc"), matrix.tocsc()
    for name, other in [("indptr", "indptr"), ("indices", "indices"), ("values", "data")]:
        assert_same(getattr(ours, name), getattr(theirs, other))
    with pytest.raises(TypeError, match="tocsr"):
        tm.wrap(matrix.tocoo())


def test_empty_inputs(device):
    nothing = tm.SelectedRows([], np.zeros((0, 4)), 9)
    assert tm.merge_rows([nothing, nothing]).shape == (9, 4)
    assert len(tm.merge_rows(nothing).rows) == 0
    assert tm.copy_to(np.ones((9, 4)), nothing).sum() == 0
    assert tm.lookup(np.ones((3, 2)), [[]], reduce="mean").tolist() == [[0, 0]]


@pytest.mark.parametrize("changed", [-1, 3, 2**31 - 1])
def test_indices_changed_later_give_an_error_and_write_nothing(device, changed):
    rows, ids = tm.SelectedRows([0, 1], np.ones((2, 3)), 3), tm.pack([[0, 1]])
    matrix, dst = tm.to_sparse(np.eye(3)), np.full((3, 3), 7.0)
    rows.rows[1] = ids.data[1] = matrix.indices[1] = changed
    for call in (
        lambda: tm.copy_to(dst, rows),
        lambda: tm.copy_to(dst, matrix),
        lambda: tm.merge_rows(rows),
        lambda: tm.split(rows, sizes=[3]),
        lambda: tm.lookup(dst, ids),
        lambda: tm.lookup_grad(dst[:1], ids, 3),
        lambda: matrix.to_format("csc"),
        matrix.to_scipy,
        matrix.to_torch,
        rows.to_torch,
    ):
        with pytest.raises(IndexError, match=f"index {changed} at position 1"):
            call()
    matrix.indptr[1] = 4 if changed == 3 else changed
    for call in (tm.to_dense, lambda x: tm.take(x, [0]), lambda x: x.to_format("csc")):
        with pytest.raises(ValueError, match="at position"):
            call(matrix)
    assert (dst == 7).all()


def test_int32_indices_widen_when_they_must():
    tall = tm.SparseMatrix(np.int32([0, 1]), np.int32([0]), None, (1, 2**31 + 5))
    assert tm.concat([tall, tall]).indices.dtype == np.int32
    assert tm.to_sparse(np.broadcast_to(np.uint8(0), (0, 2**31))).indices.dtype == np.int64


def test_duplicates_are_summed_before_they_meet_the_destination(device):
    ones = tm.SelectedRows([1] * 16, np.ones(16, "f4"), 2)
    assert tm.add_to(np.full(2, 1e8, "f4"), ones).tolist() == [1e8, 1e8 + 16]
    small = tm.SelectedRows([0, 0], np.int8([100, 100]), 1)
    assert tm.copy_to(np.ones(1, "f4"), small, shift=0.5).tolist() == [200.5]
    assert_same(tm.to_dense(tm.SelectedRows([1], [-0.0], 2)), [0.0, -0.0])


def test_sums_must_fit_a_narrower_result(device):
    many, dst = tm.SelectedRows([1] * 3000, np.ones(3000, int), 2), np.ones(2, "i1")
    for call in (
        lambda: tm.copy_to(dst, many),
        lambda: tm.merge_rows(many, dtype="i1"),
        lambda: tm.lookup(np.uint64([2**64 - 1]), [[0]], dtype="i8"),
    ):
        with pytest.raises(OverflowError):
            call()
    assert dst.tolist() == [1, 1]


def test_a_huge_extent_costs_nothing():
    table = np.lib.stride_tricks.as_strided(np.zeros(8), (4, 2), (16, 8))
    tm.add_to(table, tm.SelectedRows([3], np.ones((1, 2)), 4), scale=[np.inf, 2])
    assert table.tolist() == [[0, 0]] * 3 + [[np.inf, 2]]
    wide = tm.SparseMatrix([0, 2], [2**39, 5], [1.0, 2.0], (1, 2**40))
    assert wide.to_torch().col_indices().tolist() == [5, 2**39]
