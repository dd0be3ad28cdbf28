"""Snapshots, averages, casts and flattens a pretrained model's weights, beside PyTorch.

Usage: python pretrained_weights.py [a model on huggingface.co, or a .safetensors file]
"""

import statistics
import sys
import timeit
from pathlib import Path

import torch
from safetensors.torch import load_file

import tensormove as tm


def load_weights(name):
    if not Path(name).is_file():
        from huggingface_hub import hf_hub_download

        name = hf_hub_download(name, "model.safetensors")
    # Out of the file's mapping and into ordinary memory, as in a live model.
    return {key: tensor.clone() for key, tensor in load_file(name).items()}


def compare(job, ours, theirs, tolerance=0.0):
    torch.testing.assert_close(ours(), theirs(), rtol=tolerance, atol=tolerance)
    mine, torchs = (
        statistics.median(timeit.repeat(f, number=1, repeat=15)) for f in (ours, theirs)
    )
    print(
        f"{job:18} tensormove {mine * 1e3:6.2f} ms   PyTorch {torchs * 1e3:6.2f} ms   "
        f"{torchs / mine:4.1f}x"
    )


def main(name="sentence-transformers/all-MiniLM-L6-v2"):
    weights = load_weights(name)
    floating = {key: weight for key, weight in weights.items() if weight.is_floating_point()}
    print(f"{name}: {len(weights)} tensors, {sum(w.nbytes for w in weights.values()) / 1e6:.0f} MB")

    compare(
        "snapshot", lambda: tm.assign(weights), lambda: {k: w.clone() for k, w in weights.items()}
    )

    our_average, their_average = tm.assign(floating, scale=0.5), tm.assign(floating, scale=0.5)
    update = tm.bind(tm.lerp_to, our_average, floating)
    averages, live = list(their_average.values()), list(floating.values())

    def torch_update():
        torch._foreach_lerp_(averages, live, 0.01)
        return their_average

    # PyTorch fuses the multiply and the add, so its last bit may differ.
    compare("moving average", lambda: update(0.01), torch_update, tolerance=1e-6)
    compare(
        "cast to bfloat16",
        lambda: tm.assign(weights, dtype="bfloat16"),
        lambda: {k: w.bfloat16() if k in floating else w.clone() for k, w in weights.items()},
    )
    compare(
        "flatten",
        lambda: tm.flatten(floating).buffer,
        lambda: torch.cat([weight.view(-1) for weight in live]),
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
