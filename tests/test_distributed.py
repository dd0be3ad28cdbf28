"""`tensormove.distributed`, on three processes over gloo."""

import numpy as np
import pytest

from tensormove.distributed import all_reduce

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
    assert [(outcomes / f"{name}.{rank}").read_text() for rank in range(RANKS)] == [
        "passed"
    ] * RANKS


def test_a_process_group_must_exist():
    with pytest.raises(RuntimeError, match=r"all_reduce: call .*init_process_group"):
        all_reduce(np.ones(1))
