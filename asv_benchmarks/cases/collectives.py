"""Collectives between two processes, over gloo on loopback.

The two ranks are children of the benchmark, which tells them what to run and waits for both.
"""

import multiprocessing
import os
import tempfile
import weakref

import numpy as np
import torch
import torch.distributed as dist

import tensormove as tm
from tensormove.distributed import all_reduce, all_reduce_rows

from .case import Contest, as_torch, case, random
from .dense import RESNET, SMALL
from .sparse import HEIGHT, SUMS, sort_and_bag

RANKS = 2


def tree_contenders(rank, shapes):
    """Each takes the mean of a list of gradients, in place."""
    originals = [as_torch(random(shape, seed=rank)) for shape in shapes]
    tree = tm.assign(originals)
    flat = torch.empty(sum(leaf.numel() for leaf in tree))
    views = [
        x.view_as(leaf) for x, leaf in zip(flat.split([x.numel() for x in tree]), tree, strict=True)
    ]

    def through_one_buffer():
        torch._foreach_copy_(views, tree)
        dist.all_reduce(flat.div_(RANKS))
        torch._foreach_copy_(tree, views)
        return tree

    def leaf_by_leaf():
        for transfer in [dist.all_reduce(leaf.div_(RANKS), async_op=True) for leaf in tree]:
            transfer.wait()
        return tree

    def coalesced():
        torch._foreach_div_(tree, RANKS)
        dist.group.WORLD.allreduce_coalesced(tree).wait()
        return tree

    return {
        "reset": lambda: torch._foreach_copy_(tree, originals),
        "ours": lambda: all_reduce(tree, "mean"),
        "one reused buffer": through_one_buffer,
        "async, leaf by leaf": leaf_by_leaf,
        "all_reduce_coalesced": coalesced,
    }


def row_contenders(rank, count, is_merged):
    """Each sums the ranks' row-sparse gradients, of Zipf ids, into merged rows."""
    generator = np.random.default_rng(rank)
    rows = as_torch(generator.zipf(1.1, count) % HEIGHT * 7919 % HEIGHT)
    value = as_torch(random((count, 64), seed=rank))
    if is_merged:
        rows, value = sort_and_bag(rows, value)
    x = tm.SelectedRows(rows, value, HEIGHT)

    def merged():
        return (rows, value) if is_merged else sort_and_bag(rows, value)

    def sparse_all_reduce():
        own_rows, own_value = merged()
        total = torch.sparse_coo_tensor(
            own_rows[None], own_value, x.shape, is_coalesced=True, check_invariants=False
        )
        dist.all_reduce(total)
        return total._indices()[0], total._values()

    def gather_and_merge():
        own_rows, own_value = merged()
        counts = torch.empty(RANKS, dtype=torch.int64)
        dist.all_to_all_single(counts, torch.full((RANKS,), len(own_rows)))
        sizes = counts.tolist()
        all_rows, all_values = rows.new_empty(sum(sizes)), value.new_empty(sum(sizes), 64)
        transfers = []
        for whole, own in ((all_rows, own_rows), (all_values, own_value)):
            parts = whole.split(sizes)
            parts[rank].copy_(own)
            transfers += [dist.broadcast(part, at, async_op=True) for at, part in enumerate(parts)]
        for transfer in transfers:
            transfer.wait()
        return sort_and_bag(all_rows, all_values)

    def ours():
        total = all_reduce_rows(x)
        return total.rows, total.value

    return {
        "reset": lambda: None,
        "ours": ours,
        "sparse all_reduce": sparse_all_reduce,
        "gather + embedding_bag": gather_and_merge,
    }


def serve(rank, folder, connection, make_contenders, arguments):
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    torch.set_num_threads(max(len(os.sched_getaffinity(0)) // RANKS, 1))
    dist.init_process_group("gloo", f"file://{folder}/store", rank=rank, world_size=RANKS)
    contenders = make_contenders(rank, **arguments)
    connection.send(list(contenders))
    for name, repeats, wants_result in iter(connection.recv, None):
        for _ in range(repeats):
            result = contenders[name]()
        connection.send(tm.assign(result, framework="numpy") if wants_result else None)
    dist.destroy_process_group()


def stop(connections, processes, folder):
    for connection in connections:
        connection.send(None)
    for process in processes:
        process.join()
    folder.cleanup()


class Ranks:
    """`repeats` makes a short collective outlast the messages that start it."""

    def __init__(self, make_contenders, repeats, **arguments):
        context, folder = multiprocessing.get_context("spawn"), tempfile.TemporaryDirectory()
        self.connections, theirs = zip(*(context.Pipe() for _ in range(RANKS)), strict=True)
        processes = [
            context.Process(
                target=serve, args=(rank, folder.name, end, make_contenders, arguments), daemon=True
            )
            for rank, end in enumerate(theirs)
        ]
        for process, end in zip(processes, theirs, strict=True):
            process.start()
            end.close()
        weakref.finalize(self, stop, self.connections, processes, folder)
        self.names, *_ = [connection.recv() for connection in self.connections]
        self.repeats, self.was_reset = repeats, False

    def run(self, name):
        """Only a run that follows a reset is compared, so only its result is sent."""
        wants_result, self.was_reset = self.was_reset, name == "reset"
        for connection in self.connections:
            connection.send((name, self.repeats, wants_result))
        return [connection.recv() for connection in self.connections]

    def contest(self):
        runs = {name: lambda name=name: self.run(name) for name in self.names}
        reset, ours = runs.pop("reset"), runs.pop("ours")
        return Contest(ours, runs, reset, SUMS)


MLP = [(256, 64), (256,), (128, 256), (128,), (1, 128), (1,)]


@case("collectives", "10 x all_reduce of an MLP, 200 kB", "copy_to", shapes=MLP, repeats=10)
@case("collectives", "10 x all_reduce of 300 x 1 kB", "copy_to", shapes=SMALL, repeats=10)
@case("collectives", "all_reduce of ResNet-50", "copy_to", shapes=RESNET, repeats=1)
def tree_mean(shapes, repeats):
    return Ranks(tree_contenders, repeats, shapes=shapes).contest()


@case("collectives", "10 x all_reduce_rows of 1k ids", "merge_rows", count=1000, repeats=10)
@case("collectives", "all_reduce_rows of 40k ids, merged", "merge_rows", is_merged=True)
@case("collectives", "all_reduce_rows of 40k ids", "merge_rows")
def rows_sum(count=40_000, is_merged=False, repeats=1):
    return Ranks(row_contenders, repeats, count=count, is_merged=is_merged).contest()
