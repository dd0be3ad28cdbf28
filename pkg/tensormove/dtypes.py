"""The supported dtypes, and which conversions between them are safe."""

import math
from typing import Any, TypeAlias

import ml_dtypes
import numpy as np

DType: TypeAlias = np.dtype[Any]

# In the order of the enum in pyx/core/dtypes.pxd.
DTYPES: tuple[DType, ...] = tuple(
    np.dtype(scalar_type)
    for scalar_type in (
        np.bool_,
        *(np.int8, np.int16, np.int32, np.int64),
        *(np.uint8, np.uint16, np.uint32, np.uint64),
        *(ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2, np.float16, ml_dtypes.bfloat16),
        *(np.float32, np.float64),
        *(np.complex64, np.complex128),
    )
)
_BY_NAME = {dtype.name: dtype for dtype in DTYPES}
_BY_DTYPE = {dtype: dtype for dtype in DTYPES}


def as_dtype(value: object) -> DType:
    """The NumPy dtype for a name, or for a dtype of NumPy, PyTorch, JAX or Paddle."""
    if isinstance(value, np.dtype) and value in _BY_DTYPE:
        return _BY_DTYPE[value]
    name = str(value).removeprefix("torch.").removeprefix("paddle.")
    if name not in _BY_NAME and value is not None:
        try:
            name = np.dtype(value).name  # type: ignore[call-overload]
        except (TypeError, ValueError):
            name = ""
    if name not in _BY_NAME:
        raise TypeError(f"expected a dtype among {', '.join(_BY_NAME)}; got {value!r}")
    return _BY_NAME[name]


def is_integer(dtype: DType) -> bool:
    return dtype.kind in "iu"


def is_inexact(dtype: DType) -> bool:
    """Whether a dtype is a float or a complex number."""
    return dtype.kind not in "biu"


def is_narrow_float(dtype: DType) -> bool:
    return is_inexact(dtype) and dtype.itemsize < 4


def conversion_loss(source: DType, target: DType) -> str | None:
    """What a conversion would lose, if that makes it need `casting="unsafe"`."""
    if target.kind == "b" and source.kind != "b":
        return "everything but whether a value is zero"
    if source.kind == "c" and target.kind != "c":
        return "the imaginary parts"
    if is_inexact(source) and is_integer(target):
        return "the fractions"
    if is_integer(source) and source.itemsize >= 4 and is_narrow_float(target):
        return "most digits of large integers"
    return None


def check_fits(values: Any, dtype: DType) -> None:
    """Raises unless a dtype holds an array's values: exactly, or if it is floating, rounded."""
    for value in values.reshape(-1).tolist():
        if value.imag and dtype.kind != "c":
            raise TypeError(f"{value} does not fit in {dtype}")
        for part in (value.real, value.imag):
            if is_inexact(dtype):
                largest = float(ml_dtypes.finfo(dtype).max)
                has_infinity = dtype != ml_dtypes.float8_e4m3fn
                fits = not abs(part) > largest or (math.isinf(part) and has_infinity)
            elif not math.isfinite(part) or part != int(part):
                raise TypeError(f"{value} does not fit in {dtype}")
            else:
                limits = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
                fits = limits[0] <= part <= limits[1]
            if not fits:
                raise OverflowError(f"{value} does not fit in {dtype}")
