"""Paddle's arrays: what DLPack does not cover."""

from typing import Any

import paddle

Tensor = paddle.Tensor
to_capsule = paddle.utils.dlpack.to_dlpack
from_capsule = paddle.utils.dlpack.from_dlpack


def bump_versions(tensors: list[Any]) -> None:
    for tensor in tensors:
        tensor._bump_inplace_version()
