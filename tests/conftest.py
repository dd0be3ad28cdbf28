import os

import pytest
from hypothesis import HealthCheck, settings

import tensormove as tm
from tensormove._native.cpu import dispatch, executor

from . import gpu
from .mirroring import mirror_operators

# Seeded and quick by default. HYPOTHESIS_PROFILE=long searches afresh, for longer.
_common = {"deadline": None, "database": None, "suppress_health_check": list(HealthCheck)}
settings.register_profile("quick", max_examples=60, derandomize=True, **_common)
settings.register_profile("long", max_examples=1500, **_common)
settings.load_profile(os.environ.get("HYPOTHESIS_PROFILE", "quick"))
# The processes that tests start keep their collectives on loopback.
os.environ["GLOO_SOCKET_IFNAME"] = "lo"


CPU_ENGINES = [(name, size) for name in dispatch.instruction_sets() for size in ("small", "large")]
GPU_ENGINES = [pytest.param(("gpu", which), marks=pytest.mark.gpu) for which in ("only", "mixed")]


def run_on(name, variant, monkeypatch):
    if name == "gpu":
        gpu.driver()
        mirror_operators(monkeypatch, variant == "mixed")
        yield
        return
    dispatch.use_instruction_set(name)
    executor.treat_all_as_large(variant == "large")
    tm.set_num_threads(3 if variant == "large" else None)
    yield
    dispatch.use_instruction_set()
    executor.treat_all_as_large(False)
    tm.set_num_threads(None)


@pytest.fixture(params=CPU_ENGINES + GPU_ENGINES, ids="-".join)
def engine(request, monkeypatch):
    """Runs a test on each instruction set, and again with streaming stores and three threads.

    Then on the GPU: with every NumPy argument there, and with some left on the host.
    """
    yield from run_on(*request.param, monkeypatch)


@pytest.fixture(params=CPU_ENGINES[:1] + GPU_ENGINES, ids="-".join)
def device(request, monkeypatch):
    """As `engine`, for a test of what comes before the loops."""
    yield from run_on(*request.param, monkeypatch)


@pytest.fixture
def cuda():
    """PyCUDA's driver module. Nothing may be left running, or have faulted, afterwards."""
    yield gpu.driver()
    gpu.driver().Context.synchronize()
