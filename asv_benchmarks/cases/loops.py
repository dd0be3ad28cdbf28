"""Whole steps of a training loop, and data loaders."""

import array
import functools
import runpy
from pathlib import Path

import numpy as np
import torch
from torch.nn.utils.rnn import pad_sequence
from torch.utils.data import DataLoader

import tensormove as tm
from tensormove.torch import collate

from .case import Contest, case, generator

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


def pad_tensors(samples):
    return pad_sequence(list(map(torch.tensor, samples)), batch_first=True)


def pad_buffers(samples):
    """The quickest way from a list to a tensor, three times as fast as the usual one."""
    buffers = (array.array("q", sample) for sample in samples)
    return pad_sequence([torch.frombuffer(x, dtype=torch.int64) for x in buffers], batch_first=True)


def with_lengths(pad, samples):
    # A list travels from a worker faster than a tensor.
    return pad(samples), list(map(len, samples))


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
    """An epoch of 8,192 lists of 8 to 256 tokens."""
    rng = generator()
    samples = [rng.integers(0, 30_000, length).tolist() for length in rng.integers(8, 257, 8192)]

    def epoch(collate_fn, tensor_of):
        loader = DataLoader(
            samples,
            batch,
            collate_fn=collate_fn,
            num_workers=workers,
            persistent_workers=workers > 0,
        )

        def run():
            for each in loader:
                last = tensor_of(each)
            return last

        return run

    if is_torch:
        ours = epoch(functools.partial(collate, pad={(): 0}), lambda padded: padded.data)
    else:
        ours = epoch(tm.pad, lambda padded: torch.from_numpy(padded.data))
    pads = {"tensor + pad_sequence": pad_tensors}
    if has_best_peer:
        pads["frombuffer + pad_sequence"] = pad_buffers
    peers = {
        name: epoch(functools.partial(with_lengths, pad), lambda pair: pair[0])
        for name, pad in pads.items()
    }
    return Contest(ours, peers)
