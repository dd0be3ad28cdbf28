"""A recommender with ragged histories and sparse Adagrad, beside the same one in stock PyTorch.

python recommender.py [--small]
torchrun --nproc-per-node=2 recommender.py [--small]
"""

import argparse
import os
import statistics
import time
from typing import NamedTuple

import numpy as np
import torch
import torch.distributed as dist
from torch import nn
from torch.nn.functional import binary_cross_entropy_with_logits, embedding_bag

import tensormove as tm
from tensormove.distributed import all_reduce, all_reduce_rows, broadcast

LEARNING_RATE = 0.02
EPSILON = 1e-6


class Sizes(NamedTuple):
    items: int = 1_000_000
    users: int = 200_000
    batch: int = 1024
    width: int = 64


SMALL = Sizes(items=2000, users=500, batch=32, width=8)


def make_data(sizes):
    """Histories of Zipf ids, 36 long on average, and labels that their first item decides."""
    rng = np.random.default_rng(0)
    lengths = rng.geometric(1 / 36, sizes.users).clip(max=200)
    ids = rng.zipf(1.1, lengths.sum()) % sizes.items * 7919 % sizes.items
    histories = tm.LoDTensor(torch.from_numpy(ids), lengths)
    return histories, (histories.data[histories.offsets[:-1]] % 2).float()


def batches_of_users(sizes):
    generator = torch.Generator().manual_seed(0)
    while True:
        yield torch.randint(sizes.users, (sizes.batch,), generator=generator)


def adagrad(parameters):
    return torch.optim.Adagrad(parameters, lr=LEARNING_RATE, eps=EPSILON)


class Stock:
    """The loop in PyTorch alone. The classes below replace it a method at a time."""

    def __init__(self, sizes, data):
        torch.manual_seed(0)
        self.histories, self.labels = data
        self.table = nn.Parameter(torch.randn(sizes.items, sizes.width).mul_(0.1))
        self.mlp = nn.Sequential(
            nn.Linear(sizes.width, 256),
            nn.ReLU(),
            nn.Linear(256, 128),
            nn.ReLU(),
            nn.Linear(128, 1),
        )
        self.table_optimizer = adagrad([self.table])
        self.mlp_optimizer = adagrad(self.mlp.parameters())

    def fetch(self, users):
        starts = self.histories.offsets[users]
        lengths = self.histories.offsets[users + 1] - starts
        offsets = nn.functional.pad(lengths.cumsum(0), (1, 0))
        places = (starts - offsets[:-1]).repeat_interleave(lengths) + torch.arange(offsets[-1])
        return (self.histories.data.index_select(0, places), offsets), self.labels[users]

    def pool(self, histories):
        ids, offsets = histories
        return embedding_bag(
            ids, self.table, offsets, mode="mean", sparse=True, include_last_offset=True
        )

    def update(self):
        with torch.sparse.check_sparse_tensor_invariants(False):
            self.table_optimizer.step()
        self.mlp_optimizer.step()

    def step(self, users):
        histories, labels = self.fetch(users)
        loss = binary_cross_entropy_with_logits(self.mlp(self.pool(histories))[:, 0], labels)
        self.table_optimizer.zero_grad()
        self.mlp_optimizer.zero_grad()
        loss.backward()
        self.update()
        return loss.item()


class WithLookup(Stock):
    """Two lines change. The gradient comes coalesced, which spares torch's Adagrad a sort."""

    def fetch(self, users):
        return tm.take((self.histories, self.labels), users)

    def pool(self, histories):
        return tm.lookup(self.table, histories, reduce="mean")


class WithRowUpdate(WithLookup):
    """Adagrad's update too, on the rows that have a gradient. Its state stays torch's."""

    def table_gradient(self):
        return tm.wrap(self.table.grad)

    @torch.no_grad()
    def update(self):
        gradient, squares = self.table_gradient(), self.table_optimizer.state[self.table]["sum"]
        sums = tm.take(squares, gradient.rows).addcmul_(gradient.value, gradient.value)
        tm.scatter_to(squares, gradient.rows, sums)
        gradient.value.div_(sums.sqrt_().add_(EPSILON))
        tm.add_to(self.table, gradient, scale=-LEARNING_RATE)
        self.mlp_optimizer.step()


class OnSeveralProcesses(WithRowUpdate):
    """Each rank holds the whole model, and takes an equal share of each batch."""

    def __init__(self, sizes, data):
        super().__init__(sizes, data)
        broadcast([self.table.detach(), self.mlp.state_dict()])

    def table_gradient(self):
        total = all_reduce_rows(self.table.grad)
        total.value.div_(dist.get_world_size())
        return total

    def update(self):
        all_reduce([parameter.grad for parameter in self.mlp.parameters()], "mean")
        super().update()

    def step(self, users):
        share = users.view(dist.get_world_size(), -1)[dist.get_rank()]
        return all_reduce(torch.tensor(super().step(share)), "mean").item()


def train(trainer, sizes, steps):
    """The losses, and the median seconds of a step."""
    losses, seconds = [], []
    for _, users in zip(range(steps), batches_of_users(sizes), strict=False):
        start = time.perf_counter()
        losses.append(trainer.step(users))
        seconds.append(time.perf_counter() - start)
    return losses, statistics.median(seconds)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--small", action="store_true")
    parser.add_argument("--steps", type=int, default=50)
    arguments = parser.parse_args()
    sizes = SMALL if arguments.small else Sizes()
    data = make_data(sizes)
    is_distributed = "RANK" in os.environ

    expected = None
    for kind in (
        (Stock, OnSeveralProcesses) if is_distributed else (Stock, WithLookup, WithRowUpdate)
    ):
        # Only now: a group that is older than PyTorch's first optimizer is never really destroyed,
        # and its threads can then abort the process as it exits.
        if kind is OnSeveralProcesses:
            dist.init_process_group("gloo")
        losses, seconds = train(kind(sizes, data), sizes, arguments.steps)
        expected = expected or losses
        np.testing.assert_allclose(losses, expected, rtol=1e-3)
        if os.environ.get("RANK", "0") == "0":
            print(f"{kind.__name__:20} {seconds * 1e3:6.2f} ms a step, last loss {losses[-1]:.5f}")
    if is_distributed:
        dist.destroy_process_group()


if __name__ == "__main__":
    main()
