"""Checks that every rank runs under `torchrun`, for tests/test_distributed.py."""

import contextlib
import datetime
import gc
import sys
import traceback
from pathlib import Path
from unittest import mock

import jax.numpy as jnp
import numpy as np
import pytest
import scipy.sparse
import torch

# Imported later, it would keep the group's threads alive, and they can abort a process at exit.
import torch._dynamo
import torch.distributed as dist

import tensormove as tm
from tensormove.distributed import all_gather, all_reduce, all_reduce_rows, broadcast, buckets, wire
from tensormove.dtypes import DTYPES

from . import gpu
from .support import assert_same

RANKS = 3
LARGE = buckets.LARGE_NBYTES // 4
CHECKS = []


def check(function):
    CHECKS.append(function.__name__)
    return function


@contextlib.contextmanager
def counting_collectives():
    """Yields a list that ends up with the name of each of torch's collectives that was called."""
    names = []
    with contextlib.ExitStack() as stack:
        spies = {
            name: stack.enter_context(mock.patch.object(dist, name, wraps=getattr(dist, name)))
            for name in ("all_gather", "all_reduce", "all_to_all_single", "broadcast")
        }
        yield names
    names += [name for name, spy in spies.items() for _ in range(spy.call_count)]


def assert_the_group_still_works(rank):
    assert all_reduce(torch.tensor([rank])).tolist() == [3]


@check
def all_reduce_sums_a_tree_in_place(rank):
    pairs = [
        ("torch", torch.full((3, 2), rank + 1.0).T),
        ("numpy", np.full(4, rank + 1, ">i2")[::-2]),
        ("more", [torch.tensor(rank + 1j), torch.empty(0, 2), None, "text"]),
        ("ragged", tm.LoDTensor(np.full(3, rank + 1.0), [1, 2])),
    ]
    tree = dict(pairs[::-1] if rank else pairs)
    assert all_reduce(tree) is tree
    assert tree["torch"].tolist() == [[6] * 3] * 2 and tree["numpy"].tolist() == [6, 6]
    assert tree["more"][0].item() == 3 + 3j and tree["ragged"].tolist() == [[6], [6, 6]]
    assert all_reduce([]) == []


@check
def every_dtype_is_summed_averaged_and_broadcast(rank):
    def tree(value):
        return [np.full(2, value).astype(dtype) for dtype in DTYPES]

    for found, expected in zip(all_reduce(tree(rank + 1)), tree(6), strict=True):
        assert_same(found, expected)
    for found, expected in zip(broadcast(tree(rank), 2), tree(2), strict=True):
        assert_same(found, expected)
    for found in all_reduce(tree(3 * rank + 3), "mean")[1:]:
        np.testing.assert_allclose(found.astype(complex), 6, rtol=1e-6)
    counters = all_reduce([np.array([rank == 0, 127], "i1"), np.array(2**60 + rank)], "mean")
    assert counters[0].tolist() == [0, 127] and counters[1] == 2**60 + 1


@check
def floats_travel_as_the_dtype_given(rank):
    tree = [torch.tensor([1 + 2**-12, 6e4]), torch.tensor(2**20 + 1), torch.full((LARGE * 2,), 3.0)]
    all_reduce(tree, "mean", dtype=torch.float16)
    assert tree[0].tolist() == [1, 6e4] and tree[0].dtype == torch.float32
    assert tree[1] == 2**20 + 1 and (tree[2] == 3).all()


@check
def large_and_tied_arrays_are_summed_once(rank):
    for op, expected in (("sum", 9), ("mean", 3)):
        large, small = torch.full((2, LARGE), 3.0 * rank), torch.full((2,), 3.0 * rank)
        # Whether an array can travel from where it lies is each rank's own matter.
        other = np.full((LARGE, 2), 3.0 * rank, order="F" if rank else "C")
        tree = [large, small, large.view(2, -1), small, other, np.full(LARGE, 3 * rank)]
        all_reduce(tree, op)
        assert all((leaf == expected).all() for leaf in tree)
    tree = broadcast([torch.full((LARGE,), rank), np.full((LARGE, 2), rank)[:, 0]], 1)
    assert all((leaf == 1).all() for leaf in tree)


@check
def a_steady_loop_takes_one_collective_and_reuses_its_bucket(rank):
    def step():
        gradients = all_reduce([torch.full((5,), float(rank)) for _ in range(200)])
        return gradients[-1].tolist(), all_reduce({"count": np.array(rank)})["count"]

    with torch.inference_mode():
        step()
    step()
    with counting_collectives() as names, mock.patch.object(buckets, "new_buffer") as allocator:
        assert step() == step() == ([3] * 5, 3)
    assert len(names) == 4 and not allocator.called


@check
def many_arrays_fill_a_few_buckets(rank):
    tree = [torch.full((LARGE // 2,), float(rank + at)) for at in range(20)]
    for _ in range(3):
        with counting_collectives() as names:
            results = all_reduce(tm.assign(tree))
        assert all((leaf == 3 + 3 * at).all() for at, leaf in enumerate(results))
    assert len(names) == 3


@check
def trees_that_differ_are_an_error_on_every_rank(rank):
    def usual():
        return {"a": torch.ones(2), "b": torch.ones(LARGE), "step": "1"}

    for collective in (all_reduce, broadcast):
        for change, message in [
            ({"a": torch.ones(3)}, r"0 has tree\['a'\]: tensor float32\[2\].*1 has.*float32\[3\]"),
            ({"a": torch.ones(2).double()}, "float64"),
            ({"a": None}, "None"),
            ({"b": torch.ones(2 * LARGE)}, str(2 * LARGE)),
            ({"c": torch.ones(1)}, r"tree\['c'\]"),
            ({"step": "2"}, "'2'"),
        ]:
            # Both out of the blue, and once the group has come to expect the usual tree.
            for calls_before in (0, 3):
                for _ in range(calls_before):
                    collective(usual())
                tree = usual() | (change if rank == 1 else {})
                with pytest.raises(ValueError, match=f"the ranks differ.*{message}"):
                    collective(tree)
                assert all((x == 1).all() for x in tree.values() if torch.is_tensor(x))
    for call in (
        lambda: all_reduce(torch.ones(1), "mean" if rank else "sum"),
        lambda: all_reduce(torch.ones(1), dtype="float16" if rank else None),
        lambda: all_reduce(tm.SelectedRows([rank], np.ones(1), 3)),
        lambda: broadcast(torch.ones(1), rank),
        lambda: all_gather(torch.ones(1, rank + 1)),
        lambda: all_gather([torch.ones(1)] * rank),
        lambda: all_reduce_rows(tm.SelectedRows([0], np.ones(1), 3 + rank)),
    ):
        with pytest.raises(ValueError, match="the ranks differ"):
            call()
    assert_the_group_still_works(rank)


@check
def one_ranks_bad_argument_is_an_error_on_every_rank(rank):
    x = np.ones(3)
    rows = tm.SelectedRows([0], np.ones(1), 1)
    learnt = torch.ones(3, requires_grad=True)
    for collective, good, bad, kind, message in [
        (all_reduce, [x], [object()], TypeError, r"all_reduce: tree\[0\]"),
        (all_reduce, [x], [1.5], ValueError, "cannot be written"),
        (all_reduce, [x], [jnp.ones(3)], ValueError, r"tree\[0\].*(JAX|read-only)"),
        (all_reduce, [x], [x[1:], x[:2]], ValueError, "share|overlap"),
        (all_reduce, [x], [learnt], ValueError, "no_grad"),
        (broadcast, [x], [np.broadcast_to(1.0, 3)], ValueError, "broadcast: tree"),
        (all_gather, x, tm.pad([[1]]), TypeError, "unpad"),
        (all_gather, x, learnt, ValueError, "all_gather.*no_grad"),
        (all_reduce_rows, rows, None, TypeError, "expected SelectedRows"),
    ]:
        for _ in range(3):
            collective(tm.assign(good))
        with pytest.raises(kind, match=message + ".*on rank 2" * (rank != 2)):
            collective(bad if rank == 2 else good)
        assert x.tolist() == [1, 1, 1]
    for call, kind in [
        (lambda: all_reduce(x, "max"), ValueError),
        (lambda: all_reduce(x, dtype="int8"), TypeError),
        (lambda: broadcast(x, 3), ValueError),
    ]:
        with pytest.raises(kind, match="expected"):
            call()
    assert_the_group_still_works(rank)


@check
def broadcast_gives_every_rank_one_model(rank):
    def model(seed):
        torch.manual_seed(seed)
        return torch.nn.Sequential(torch.nn.Linear(3, 3), torch.nn.BatchNorm1d(3))

    ours, theirs = model(rank), model(rank)
    broadcast(ours.state_dict(), 1)
    with torch.no_grad():
        broadcast(theirs.parameters(), 1)
    for each in (ours, theirs):
        torch.testing.assert_close(each.state_dict(), model(1).state_dict(), rtol=0, atol=0)


@check
def a_write_invalidates_what_autograd_saved(rank):
    for size in (1, LARGE):
        saved = torch.ones(size)
        loss = (torch.ones(size, requires_grad=True) * saved).sum()
        all_reduce(saved)
        with pytest.raises(RuntimeError, match="inplace"):
            loss.backward()


@check
def all_gather_joins_every_kind_in_rank_order(rank):
    def tree(rank):
        """Rank 1 has no rows."""
        count = (2, 0, 3)[rank]
        dense = np.arange(count * 4, dtype="f4").reshape(count, 4) + rank
        csr = tm.wrap(scipy.sparse.csr_array(dense))
        return {
            "dense": torch.from_numpy(dense).bfloat16().T.contiguous().T,
            "jax": jnp.asarray(dense),
            "bools": dense > 2,
            "ragged": tm.LoDTensor(dense[:, 0], [[count], [1] * count]),
            "csc": scipy.sparse.csc_array(dense),
            "pattern": tm.SparseMatrix(
                csr.indptr.astype(f"i{4 + 4 * (rank == 2)}"), csr.indices, None, csr.shape
            ),
        }

    found, expected = all_gather(tree(rank)), tm.concat(list(map(tree, range(RANKS))))
    assert list(found) == list(expected) and tm.describe(found) == tm.describe(expected)
    for name in ("dense", "jax", "bools"):
        assert type(found[name]) is type(expected[name])
        assert_same(found[name], tm.Tensor(expected[name]).numpy())
    assert found["ragged"].tolist() == expected["ragged"].tolist()
    assert found["csc"].format == "csc" and found["pattern"].values is None
    for name in ("csc", "pattern"):
        assert_same(tm.to_dense(found[name]), tm.to_dense(expected[name]))
    assert all_gather(torch.tensor(rank)).tolist() == [0, 1, 2]
    rows = all_gather(tm.SelectedRows([4] * rank, torch.full((rank, 1), rank), 5))
    assert (rows.rows.tolist(), rows.value.tolist(), rows.height) == ([4] * 3, [[1], [2], [2]], 5)


@check
def all_reduce_rows_merges_every_ranks_rows(rank):
    rows = ([7, 2**40 - 1, 7], [], [1, 7])[rank]
    merged = all_reduce_rows(tm.SelectedRows(rows, np.full((len(rows), 2), rank + 1.0), 2**40))
    assert merged.rows.tolist() == [1, 7, 2**40 - 1] and merged.height == 2**40
    assert_same(merged.value, np.array([[3.0] * 2, [5.0] * 2, [1.0] * 2]))
    assert all_reduce_rows(tm.SelectedRows([], torch.ones(0, 2), 4)).value.shape == (0, 2)

    table = torch.ones(9, 3, requires_grad=True)
    generator = torch.Generator().manual_seed(rank)
    pooled = tm.lookup(table, [[5, rank] * rank])
    (pooled * torch.rand(3, generator=generator)).sum().backward()
    total = all_reduce_rows(table.grad)
    torch.testing.assert_close(tm.to_dense(total), all_reduce(table.grad.to_dense()))
    assert total.to_torch().is_coalesced()
    assert torch.equal(all_gather(total.value), total.value.repeat(RANKS, 1))


@check
def rows_of_changing_sizes_travel_with_the_check_when_they_fit(rank):
    def step(count):
        rows = np.arange(count * rank)
        with counting_collectives() as names:
            total = all_reduce_rows(tm.SelectedRows(rows, rows * 1.0, 10**6))
        expected = np.arange(2.0 * count)
        expected[:count] *= 2
        assert_same(total.value, expected)
        return len(names)

    counts = [1000, 1010, 0, 990, 5000, 10**5, 10**5, 100]
    assert list(map(step, counts)) == [4, 1, 1, 1, 4, 4, 4, 1]
    with pytest.raises(TypeError, match="expected SelectedRows"):
        all_reduce_rows(tm.SelectedRows([0], [1.0], 1) if rank else None)
    assert step(100) == 1


@check
def many_ranks_take_the_plain_collectives(rank):
    with mock.patch.object(wire, "_MOST_RANKS_AT_ONCE", 2), counting_collectives() as names:
        for _ in range(3):
            assert all_reduce(np.array([rank]), "mean").tolist() == [1]
            assert all_gather(np.full(rank, rank)).tolist() == [1, 2, 2]
    assert "all_to_all_single" not in names


@check
def distributed_data_parallel_averages_lookups_gradient(rank):
    class Model(torch.nn.EmbeddingBag):
        def forward(self, ids):
            return tm.lookup(self.weight, ids)

    model = Model(4, 1, sparse=True)
    parallel = torch.nn.parallel.DistributedDataParallel(model)
    (3 * parallel(tm.pack([[3, rank]]))).sum().backward()
    torch.testing.assert_close(model.weight.grad.to_dense()[:, 0], torch.tensor([1.0, 1, 1, 3]))


@check
def a_subgroup_leaves_the_other_ranks_out(rank):
    group = dist.new_group([1, 2])
    if rank == 0:
        with pytest.raises(ValueError, match="rank 0 is not in the group"):
            all_reduce(np.ones(1), group=group)
        return
    assert all_reduce(np.array([2.0 * rank]), "mean", group=group).tolist() == [3]
    assert broadcast(np.array([rank]), 2, group).tolist() == [2]
    assert all_gather(np.array([rank]), group).tolist() == [1, 2]
    assert all_reduce_rows(tm.SelectedRows([rank], [1], 3), group).rows.tolist() == [1, 2]


@check
def changing_trees_leave_a_bounded_number_of_buckets(rank):
    def in_use_after(sizes):
        for size in sizes:
            assert all_reduce(np.ones(size, "f4"))[0] == 3
        gc.collect()
        return tm.memory_stats()["in_use"]

    assert in_use_after(range(990, 1000)) == in_use_after(range(920, 1000))


def values_on_a_gpu_travel_through_the_host(rank):
    def on_gpu(value):
        return tm.assign(value, device="cuda:0")

    gpu.driver()
    for _ in range(3):
        tree = [on_gpu(np.full(2, 3.0 * rank)), np.full(1, 3 * rank), on_gpu(np.full(LARGE, rank))]
        all_reduce(tree, "mean")
        assert [set(gpu.download(leaf)) for leaf in tree] == [{3}, {3}, {1}]
        assert gpu.download(broadcast(on_gpu(np.array([rank])), 2)).tolist() == [2]
        gathered = all_gather(on_gpu(tm.LoDTensor(np.full(rank, rank), [rank])))
        assert (gathered.device, gathered.tolist()) == ("cuda:0", [[], [1], [2, 2]])
        total = all_reduce_rows(on_gpu(tm.SelectedRows([4, 1][:rank], np.ones(rank), 5)))
        assert total.device == "cuda:0"
        assert gpu.download(tm.to_dense(total)).tolist() == [0, 1, 0, 0, 2]


def main(folder, *names):
    # A hang becomes a failure of its check.
    dist.init_process_group("gloo", timeout=datetime.timedelta(seconds=60))
    rank = dist.get_rank()
    for name in names or CHECKS:
        try:
            globals()[name](rank)
            outcome = "passed"
        except BaseException:
            outcome = traceback.format_exc()
        (Path(folder) / f"{name}.{rank}").write_text(outcome)
        if outcome != "passed":
            sys.exit(outcome)
    gc.collect()
    dist.destroy_process_group()


if __name__ == "__main__":
    main(*sys.argv[1:])
