"""Whatever is missing or misused, the error is clear and the process lives."""

import ctypes
import os

import numpy as np
import pytest

import tensormove as tm

from . import gpu
from .gpu import download, upload
from .support import run_python

pytestmark = [pytest.mark.gpu, pytest.mark.usefixtures("cuda")]

ASKS_FOR_A_GPU = """
import numpy as np, tensormove as tm
print(tm.cuda.is_available())
for call in (lambda: tm.assign(np.ones(2), device="cuda"), lambda: tm.empty(1, "f4", pinned=True)):
    try:
        call()
    except RuntimeError as error:
        print(error)
print(tm.assign(np.ones(2)).sum())
"""


def assert_all_that_fails_is_the_gpu(printed, cause):
    available, *errors, total = printed.splitlines()
    assert (available, len(errors), total) == ("False", 2, "2.0")
    assert all(cause in error for error in errors), errors


@gpu.only_on_standin
def test_without_a_driver(tmp_path):
    (tmp_path / "libcuda.so.1").touch()
    printed = run_python(ASKS_FOR_A_GPU, env=os.environ | {"LD_LIBRARY_PATH": str(tmp_path)})
    assert_all_that_fails_is_the_gpu(printed, "no usable NVIDIA driver")


def test_without_a_gpu():
    environment = gpu.environment(CUDA_VISIBLE_DEVICES="")
    assert_all_that_fails_is_the_gpu(run_python(ASKS_FOR_A_GPU, env=environment), "CUDA error 100")


@pytest.mark.parametrize("module", ["pycuda", "cuda.pathfinder"])
def test_without_the_extra(module):
    script = f"import sys; sys.modules[{module!r}] = None" + ASKS_FOR_A_GPU
    assert_all_that_fails_is_the_gpu(run_python(script, env=gpu.environment()), "tensormove[cuda]")


def test_a_gpu_that_does_not_exist():
    assert tm.cuda.is_available()
    count = len(tm.cuda.device_names())
    with pytest.raises(RuntimeError, match=f"cannot use cuda:{count}: .* sees {count} GPU"):
        tm.assign(np.ones(2), device=f"cuda:{count}")


def test_running_out_of_memory():
    x = upload(np.ones(4))
    with pytest.raises(MemoryError, match=r"pad: .*cannot allocate \d+ bytes on cuda:0"):
        tm.pad([x], length=2**38)
    with pytest.raises(MemoryError):
        tm.empty(2**45, "u1", device="cuda:0")
    assert download(tm.assign(x)).sum() == 4


@gpu.only_on_standin
def test_running_out_of_scratch_memory_writes_nothing():
    dst, index = upload(np.zeros(5000)), upload(np.arange(5000))
    tm.cuda.empty_cache()
    limit = gpu.standin().standin_limit_memory
    limit(ctypes.c_size_t(gpu.standin().standin_gpu_nbytes() + 50_000))
    try:
        with pytest.raises(MemoryError, match="cuda:0"):
            tm.scatter_to(dst, index, index, mode="add")
    finally:
        limit(ctypes.c_size_t(1 << 32))
    assert not download(dst).any()


def test_arguments_on_two_gpus():
    if len(tm.cuda.device_names()) < 2:
        pytest.skip("there is one GPU")
    first, second = (tm.assign(np.full(3, n), device=f"cuda:{n}") for n in (0, 1))
    for call in (lambda: tm.copy_to(first, second), lambda: tm.stack([first, second])):
        with pytest.raises(ValueError, match=r"it is on cuda:\d, but the call is on cuda:\d"):
            call()
    assert tm.assign(tm.add_to(second, 1), framework="numpy").tolist() == [2] * 3


def test_a_forked_child():
    script = """
        import os, numpy as np, tensormove as tm
        x, pinned = tm.assign(np.ones(3), device="cuda:0"), tm.empty(1, "f4", pinned=True)
        if os.fork() == 0:
            try:
                tm.assign(x)
            except RuntimeError as error:
                print("spawn" in str(error), tm.cuda.is_available(), tm.assign(np.ones(2)).sum())
            del x, pinned
        else:
            print(os.wait()[1], tm.assign(x, framework="numpy").sum())
    """
    assert run_python(script, env=gpu.environment()).splitlines() == ["True False 2.0", "0 3.0"]


def test_memory_of_another_context():
    script = """
        import numpy as np, pycuda.autoinit, pycuda.gpuarray, tensormove as tm
        x = pycuda.gpuarray.to_gpu(np.ones(3))
        try:
            tm.assign(x)
        except ValueError as error:
            print("autoprimaryctx" in str(error))
        print(tm.assign(tm.assign(np.ones((3, 2)).T, device="cuda:0"), framework="numpy").sum())
        print(x.get().sum())
    """
    assert run_python(script, env=gpu.environment()).split() == ["True", "6.0", "3.0"]


def test_the_process_exits_cleanly_with_values_alive_and_threads_at_work():
    script = """
        import threading, numpy as np, tensormove as tm
        kept, started = [], threading.Event()

        def work(forever):
            kept.append(tm.assign([np.ones(3)] * 2, device="cuda:0"))
            kept.append(tm.assign(np.ones(3), framework="pycuda"))
            kept.append(kept[0][0].__dlpack__())
            while forever:
                tm.assign(kept[0], framework="numpy")
                started.set()

        thread = threading.Thread(target=work, args=[False])
        thread.start()
        thread.join()
        threading.Thread(target=work, args=[True], daemon=True).start()
        started.wait()
        print("done")
    """
    assert run_python(script, env=gpu.environment()) == "done"
