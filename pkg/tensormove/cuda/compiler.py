"""Compiles the kernels with NVRTC, which needs no toolkit, and keeps the results on disk."""

import contextlib
import ctypes
import functools
import hashlib
import os
import tempfile
from pathlib import Path
from typing import Any

MISSING_EXTRA = "the GPU back end needs `pip install 'tensormove[cuda]'`"
SOURCES = Path(__file__).with_name("kernels")
# Results have the CPU's bits, so multiplies and adds are never fused.
OPTIONS = ("--std=c++17", "--fmad=false")
# Lambdas run on the device. NVRTC's own cache would only repeat ours.
_NVRTC_OPTIONS = ("-default-device", "-no-cache")
_DIGEST_NBYTES = hashlib.sha256().digest_size


@functools.cache
def require_nvrtc() -> tuple[Any, str]:
    """The library, and the folder with CUDA's headers for the narrow floats."""
    try:
        from cuda import pathfinder

        library = ctypes.CDLL(pathfinder.load_nvidia_dynamic_lib("nvrtc").abs_path)
        headers = pathfinder.find_nvidia_header_directory("cudart")
    except (ImportError, OSError, RuntimeError) as error:
        raise RuntimeError(f"{MISSING_EXTRA} ({str(error).splitlines()[0]})") from None
    if headers is None:
        raise RuntimeError(f"{MISSING_EXTRA} (CUDA's headers were not found)")
    return library, headers


def _fetch(program: ctypes.c_void_p, what: str) -> bytes:
    nvrtc, size = require_nvrtc()[0], ctypes.c_size_t()
    nvrtc[f"nvrtcGet{what}Size"](program, ctypes.byref(size))
    buffer = ctypes.create_string_buffer(size.value)
    nvrtc[f"nvrtcGet{what}"](program, buffer)
    return buffer.raw


def _compile(source: str, architecture: str) -> bytes:
    nvrtc, headers = require_nvrtc()
    options = [*OPTIONS, *_NVRTC_OPTIONS, f"-arch={architecture}", f"-I{SOURCES}", f"-I{headers}"]
    program = ctypes.c_void_p()
    text = (SOURCES / f"{source}.cu").read_bytes()
    nvrtc.nvrtcCreateProgram(ctypes.byref(program), text, f"{source}.cu".encode(), 0, None, None)
    try:
        encoded = (ctypes.c_char_p * len(options))(*map(os.fsencode, options))
        if nvrtc.nvrtcCompileProgram(program, len(options), encoded):
            log = _fetch(program, "ProgramLog").decode(errors="replace").rstrip("\0\n")
            raise RuntimeError(f"NVRTC cannot compile {source}.cu for {architecture}: {log}")
        return _fetch(program, "CUBIN")
    finally:
        nvrtc.nvrtcDestroyProgram(ctypes.byref(program))


def cache_directory() -> Path:
    root = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return Path(os.environ.get("TENSORMOVE_KERNEL_CACHE") or Path(root, "tensormove"))


def _cache_path(source: str, architecture: str) -> Path:
    major, minor = ctypes.c_int(), ctypes.c_int()
    require_nvrtc()[0].nvrtcVersion(ctypes.byref(major), ctypes.byref(minor))
    key = hashlib.sha256(repr((OPTIONS, major.value, minor.value)).encode())
    for path in sorted(SOURCES.iterdir()):
        key.update(path.read_bytes())
    return cache_directory() / f"{source}-{architecture}-{key.hexdigest()[:24]}.cubin"


def compile_kernels(source: str, architecture: str) -> bytes:
    """A source file's machine code. A damaged or unwritable cache only costs time."""
    path = _cache_path(source, architecture)
    with contextlib.suppress(OSError):
        stored = path.read_bytes()
        if hashlib.sha256(stored[_DIGEST_NBYTES:]).digest() == stored[:_DIGEST_NBYTES]:
            return stored[_DIGEST_NBYTES:]
    code = _compile(source, architecture)
    # Other processes may be reading or writing the same entry, so it appears all at once.
    with contextlib.suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=path.parent) as folder:
            draft = Path(folder, path.name)
            draft.write_bytes(hashlib.sha256(code).digest() + code)
            draft.replace(path)
    return code
