"""`tensormove.distributed`, on three processes over gloo."""

import numpy as np
import pytest
import torch

from tensormove.distributed import all_reduce
from tensormove.distributed.wire import wire_device

from . import gpu
from .on_each_rank import CHECKS, RANKS
from .support import run_ranks


@pytest.fixture(scope="module")
def outcomes(tmp_path_factory):
    """One launch serves every check, since starting the ranks takes longer than all of them."""
    folder = tmp_path_factory.mktemp("ranks")
    run_ranks(RANKS, "-m", "tests.on_each_rank", str(folder))
    return folder


@pytest.mark.parametrize("name", CHECKS)
def test_on_every_rank(name, outcomes):
    assert [path.read_text() for path in outcomes.glob(f"{name}.*")] == ["passed"] * RANKS


@pytest.mark.gpu
def test_values_on_a_gpu(tmp_path):
    gpu.driver()
    name = "values_on_a_gpu_travel_through_the_host"
    run_ranks(RANKS, "-m", "tests.on_each_rank", str(tmp_path), name)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["passed"] * RANKS


@pytest.mark.parametrize(
    ("backends", "for_host", "for_gpu"),
    [
        ("cpu:gloo,cuda:gloo", "cpu", "cpu"),
        ("cpu:gloo", "cpu", "cpu"),
        ("cuda:nccl", "cuda:3", "cuda:1"),
        ("cpu:gloo,cuda:nccl", "cpu", "cuda:1"),
    ],
)
def test_messages_go_where_the_back_end_takes_them(backends, for_host, for_gpu, monkeypatch):
    monkeypatch.setattr(torch.distributed, "get_backend_config", lambda group: backends)
    monkeypatch.setattr(torch.cuda, "current_device", lambda: 3)
    assert (wire_device(None), wire_device(None, "cuda:1")) == (for_host, for_gpu)


def test_a_process_group_must_exist():
    with pytest.raises(RuntimeError, match=r"all_reduce: call .*init_process_group"):
        all_reduce(np.ones(1))
