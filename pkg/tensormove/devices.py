"""The `device=` argument."""

import re


def device_name(device: object) -> str:
    name = str(device)
    if not re.fullmatch(r"cpu(:0)?|cuda(:\d+)?", name):
        raise ValueError(f"expected device 'cpu' or 'cuda:N', got {device!r}")
    return name


def require_cpu(device: object, operator: str) -> None:
    try:
        name = device_name(device)
    except ValueError as error:
        raise ValueError(f"{operator}: {error}") from None
    if name.startswith("cuda"):
        raise RuntimeError(f"{operator}: {name} was asked for, but this build has no GPU back end")
