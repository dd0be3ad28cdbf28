"""The kernels' machine code, and the cache that keeps it."""

import functools
import os
import re
import subprocess
import sys

import pytest

from tensormove.cuda import compiler

from . import gpu

pytestmark = pytest.mark.gpu
SOURCES = sorted(path.stem for path in compiler.SOURCES.glob("*.cu"))


@pytest.fixture
def run_tool(cuda):
    """Runs a program of the `cuda-tools` dependency group, and returns what it prints."""
    folder = compiler.require_nvrtc()[1].with_name("bin")
    if gpu.IS_REAL and not (folder / "nvdisasm").exists():
        pytest.skip("NVIDIA's compiler and disassembler are not installed")

    def run(name, *arguments):
        # They crash if a sanitizer is preloaded.
        environment = os.environ | {"LD_PRELOAD": ""}
        done = subprocess.run(
            [folder / name, *arguments], capture_output=True, text=True, env=environment
        )
        assert done.returncode == 0, done.stderr
        return done.stdout + done.stderr

    return run


@pytest.mark.parametrize("architecture", ["sm_80", "sm_90"])
@pytest.mark.parametrize("source", SOURCES)
def test_nvcc_spills_no_register(run_tool, tmp_path, source, architecture):
    path = compiler.SOURCES / f"{source}.cu"
    options = [
        *compiler.OPTIONS,
        f"-arch={architecture}",
        "--resource-usage",
        "-Werror=all-warnings",
    ]
    report = run_tool("nvcc", *options, "-cubin", path, "-o", tmp_path / "out.cubin")
    kernels = re.findall(r"^\w+_KERNEL\((\w+)\)", path.read_text(), re.MULTILINE)
    assert sorted(re.findall(r"entry function '(\w+)'", report)) == sorted(kernels)
    assert set(re.findall(r"(\d+) bytes (?:stack frame|spill)", report)) == {"0"}


@pytest.mark.parametrize("source", ["copies", "conversions", "sums"])
def test_the_code_that_is_loaded_moves_16_bytes_at_a_time(run_tool, tmp_path, source):
    (tmp_path / "out.cubin").write_bytes(compiler.compile_kernels(source, "sm_90"))
    kernels = re.split(r"^\.text\.", run_tool("nvdisasm", "-c", tmp_path / "out.cubin"), flags=re.M)
    assert len(kernels[1:]) == 2
    for code in kernels[1:]:
        assert re.search(r"\bLDG?\.E\.128", code)
        assert re.search(r"\bSTG?\.E\.128", code)
        assert not re.search(r"\b(LDL|STL|ATOM|RED)\w*\b", code)


def test_processes_that_start_at_once_share_the_cache(cuda, tmp_path):
    script = (
        "import numpy as np, tensormove as tm\n"
        "turned = tm.assign(np.eye(2, k=1).T, device='cuda:0')\n"
        "print(tm.assign(turned, framework='numpy').tolist())"
    )
    start = functools.partial(
        subprocess.Popen,
        [sys.executable, "-c", script],
        stdout=subprocess.PIPE,
        text=True,
        env=gpu.environment(TENSORMOVE_KERNEL_CACHE=str(tmp_path)),
    )
    printed = [process.communicate()[0] for process in [start() for _ in range(4)]]
    assert printed == ["[[0.0, 0.0], [1.0, 0.0]]\n"] * 4
    assert [path.suffix for path in tmp_path.iterdir()] == [".cubin"]


def test_a_damaged_or_unwritable_cache_only_costs_time(cuda, tmp_path, monkeypatch):
    monkeypatch.setenv("TENSORMOVE_KERNEL_CACHE", str(tmp_path))
    code = compiler.compile_kernels("indices", "sm_80")
    (entry,) = tmp_path.iterdir()
    entry.write_bytes(entry.read_bytes()[:-100])
    assert compiler.compile_kernels("indices", "sm_80") == code
    with monkeypatch.context() as patch:
        patch.setattr(compiler, "_compile", None)
        assert compiler.compile_kernels("indices", "sm_80") == code
    monkeypatch.setenv("TENSORMOVE_KERNEL_CACHE", str(entry / "below a file"))
    assert compiler.compile_kernels("indices", "sm_80") == code
