import os

import pytest
from hypothesis import HealthCheck, settings

import tensormove as tm
from tensormove._native.cpu import dispatch, executor

# Seeded and quick by default. HYPOTHESIS_PROFILE=long searches afresh, for longer.
_common = {"deadline": None, "database": None, "suppress_health_check": list(HealthCheck)}
settings.register_profile("quick", max_examples=60, derandomize=True, **_common)
settings.register_profile("long", max_examples=1500, **_common)
settings.load_profile(os.environ.get("HYPOTHESIS_PROFILE", "quick"))


@pytest.fixture(
    params=[(name, size) for name in dispatch.instruction_sets() for size in ("small", "large")],
    ids="-".join,
)
def engine(request):
    """Runs a test on each instruction set, and again with streaming stores and three threads."""
    instruction_set, size = request.param
    dispatch.use_instruction_set(instruction_set)
    executor.treat_all_as_large(size == "large")
    tm.set_num_threads(3 if size == "large" else None)
    yield
    dispatch.use_instruction_set()
    executor.treat_all_as_large(False)
    tm.set_num_threads(None)
