"""Whole steps of a training loop, data loaders, and gradients."""

import array
import collections
import functools
import runpy
from pathlib import Path

import numpy as np
import torch
from torch.nn.utils.rnn import pad_sequence
from torch.utils.data import DataLoader

import tensormove as tm
from tensormove.torch import collate

from .case import Contest, as_torch, case, generator, random
from .sparse import SUMS

EXAMPLE = Path(__file__).parents[2] / "docs" / "examples" / "recommender.py"
STEPS_COMPARED = 20


def with_fused_table(example):
    """The example's stock trainer, with FBGEMM's table, which updates in its backward pass."""
    from fbgemm_gpu import split_table_batched_embeddings_ops_training as tables

    class Fused(example["Stock"]):
        def __init__(self, sizes, data):
            super().__init__(sizes, data)
            self.fused = tables.SplitTableBatchedEmbeddingBagsCodegen(
                [
                    (
                        sizes.items,
                        sizes.width,
                        tables.EmbeddingLocation.HOST,
                        tables.ComputeDevice.CPU,
                    )
                ],
                optimizer=tables.OptimType.EXACT_ADAGRAD,
                learning_rate=example["LEARNING_RATE"],
                eps=example["EPSILON"],
                pooling_mode=tables.PoolingMode.MEAN,
                bounds_check_mode=tables.BoundsCheckMode.NONE,
            )
            self.fused.split_embedding_weights()[0].copy_(self.table.detach())

        def pool(self, histories):
            return self.fused(*histories)

        def update(self):
            self.mlp_optimizer.step()

    return Fused


@case("loops", "recommender step, torch's Adagrad", "take lookup", ours="WithLookup", peer="stock")
@case("loops", "recommender step, beside FBGEMM", "take lookup scatter_to add_to", peer="FBGEMM")
@case("loops", "recommender step", "take lookup scatter_to add_to", peer="stock")
def recommender(peer, ours="WithRowUpdate"):
    example = runpy.run_path(str(EXAMPLE))
    sizes = example["Sizes"]()
    data = example["make_data"](sizes)

    def stepper(kind):
        trainer, batches = kind(sizes, data), example["batches_of_users"](sizes)
        return lambda: trainer.step(next(batches))

    steps = (
        stepper(example[ours]),
        stepper(example["Stock"] if peer == "stock" else with_fused_table(example)),
    )
    # The harness compares one more step.
    np.testing.assert_allclose(*([step() for _ in range(STEPS_COMPARED)] for step in steps), 1e-3)
    name = "EmbeddingBag + Adagrad" if peer == "stock" else "FBGEMM's fused table"
    return Contest(
        lambda: np.array(steps[0]()), {name: lambda: np.array(steps[1]())}, tolerance=1e-3
    )


def pad_tensors(lists):
    return pad_sequence(list(map(torch.tensor, lists)), batch_first=True)


def pad_buffers(lists):
    """The quickest way from a list to a tensor, three times as fast as the usual one."""
    buffers = (array.array("q", each) for each in lists)
    return pad_sequence([torch.frombuffer(x, dtype=torch.int64) for x in buffers], batch_first=True)


def stock_batch(pad, convert, samples):
    lists, labels = zip(*samples, strict=True)
    # A list travels from a worker faster than a tensor.
    return convert(pad(lists)), convert(torch.tensor(labels)), list(map(len, lists))


def loader_cases(build):
    for batch in (32, 256):
        for name, options in {
            "no workers": {"workers": 0},
            "2 workers": {"workers": 2},
            "2 workers, usual peer": {"workers": 2, "has_best_peer": False},
            "2 workers, NumPy": {"workers": 2, "is_torch": False},
        }.items():
            case("loaders", f"loader of {batch}, {name}", "collate", batch=batch, **options)(build)
    return build


@loader_cases
def token_loader(batch, workers, has_best_peer=True, is_torch=True):
    """An epoch of 8,192 lists of 8 to 256 tokens, each with a label."""
    rng = generator()
    lengths = rng.integers(8, 257, 8192).tolist()
    samples = [(rng.integers(0, 30_000, length).tolist(), length % 2) for length in lengths]

    def epoch(collate_fn):
        loader = DataLoader(
            samples,
            batch,
            collate_fn=collate_fn,
            num_workers=workers,
            persistent_workers=workers > 0,
        )
        return lambda: collections.deque(loader, maxlen=1)[0][:2]

    pads = {"tensor + pad_sequence": pad_tensors}
    if has_best_peer:
        pads["frombuffer + pad_sequence"] = pad_buffers
    convert = torch.as_tensor if is_torch else torch.Tensor.numpy
    return Contest(
        epoch(functools.partial(collate if is_torch else tm.collate, pad={0: 0})),
        {name: epoch(functools.partial(stock_batch, pad, convert)) for name, pad in pads.items()},
    )


def backward_through(function, sources):
    """Runs a function forward and back, and returns the sources' gradients."""
    sources = [source.requires_grad_() for source in sources]
    grad = as_torch(random(tuple(function().shape)))
    return lambda: torch.autograd.grad(function(), sources, grad)


@case("gradients", "take 8 rows, and back", "take", height=100, count=8)
@case("gradients", "take 40k rows of 100k x 64, and back", "take", height=100_000, count=40_000)
def take_and_back(height, count):
    table, index = as_torch(random((height, 64))), as_torch(generator().integers(0, height, count))
    return Contest(
        backward_through(lambda: tm.take(table, index), [table]),
        {"index_select": backward_through(lambda: table.index_select(0, index), [table])},
        tolerance=SUMS,
    )


@case("gradients", "pad 64 x 128 x 64, and back", "pad unpad")
def pad_and_back():
    sequences = [as_torch(random((length, 64))) for length in generator().integers(1, 129, 64)]
    peer = backward_through(lambda: pad_sequence(sequences, batch_first=True), sequences)
    return Contest(
        backward_through(lambda: tm.pad(sequences).data, sequences), {"pad_sequence": peer}
    )
