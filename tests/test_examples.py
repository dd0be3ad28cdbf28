"""The training loops in docs/examples, run small. Each checks its losses against a plain loop."""

import gc
import re
import runpy
from pathlib import Path

import pytest
import torch

import tensormove as tm

from .support import run_ranks
from .test_docs import ROOT, run_example

RECOMMENDER = str(ROOT / "docs" / "examples" / "recommender.py")


@pytest.fixture(autouse=True)
def one_thread(monkeypatch):
    """Steps this small spend their time in barriers if another process wants a core."""
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(before)


def test_the_recommender():
    assert "WithRowUpdate" in run_example("recommender.py", "--small", "--steps=20")


def test_the_recommender_on_two_processes():
    assert "OnSeveralProcesses" in run_ranks(2, RECOMMENDER, "--small", "--steps=20")


@pytest.mark.parametrize(
    "command",
    ["text_classifier.py --samples=256", "numpy_loop.py --steps=100", "jax_loop.py --steps=100"],
)
def test_a_loop_learns_with_the_plain_loops_losses(command):
    found = re.search(r"same losses: first ([\d.]+), last ([\d.]+)", run_example(*command.split()))
    assert float(found[2]) < 0.7 * float(found[1])


def resident_bytes():
    gc.collect()
    return 1024 * int(re.search(r"RssAnon:\s+(\d+)", Path("/proc/self/status").read_text())[1])


@pytest.mark.measures_memory
def test_memory_is_flat_over_ten_thousand_steps():
    example = runpy.run_path(RECOMMENDER)
    sizes = example["SMALL"]._replace(batch=8)
    trainer = example["WithRowUpdate"](sizes, example["make_data"](sizes))
    trainer.mlp = torch.nn.Linear(sizes.width, 1)
    trainer.mlp_optimizer = example["adagrad"](trainer.mlp.parameters())
    states = []
    for step, users in enumerate(tm.prefetch(example["batches_of_users"](sizes))):
        trainer.step(users)
        if step in (1000, 10_000):
            trainer.table.grad = None
            states.append((resident_bytes(), tm.memory_stats()["in_use"]))
        if step == 10_000:
            break
    (resident, pooled), (resident_after, pooled_after) = states
    # A leak of 120 bytes a step would show.
    assert resident_after - resident < 1 << 20 and pooled_after == pooled
