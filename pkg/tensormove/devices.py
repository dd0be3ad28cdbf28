"""The `device=` argument."""

import re


def require_cpu(device: object, operator: str) -> None:
    name = str(device)
    if re.fullmatch(r"cuda(:\d+)?", name):
        raise RuntimeError(f"{operator}: {name} was asked for, but this build has no GPU back end")
    if name not in ("cpu", "cpu:0"):
        raise ValueError(f"{operator}: expected device 'cpu' or 'cuda:N', got {device!r}")
