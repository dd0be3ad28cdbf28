"""What Linux says about this process."""

import math
from pathlib import Path

_FORKED_WITHOUT_EXEC = 0x40


def _read(path: str) -> str:
    try:
        return Path(path).read_text(errors="replace")
    except OSError:
        return ""


def is_forked_child() -> bool:
    """Whether the process was forked, and so lacks the threads that its libraries think it has."""
    fields_after_name = _read("/proc/self/stat").rpartition(")")[2].split()
    return bool(fields_after_name) and bool(int(fields_after_name[6]) & _FORKED_WITHOUT_EXEC)


def cpu_quota() -> int | None:
    """How many cores' worth of time the process's control groups allow, if they set a limit."""
    group = Path(_read("/proc/self/cgroup").partition("0::")[2].strip() or "/")
    limits = [_read(f"/sys/fs/cgroup{level}/cpu.max") for level in (group, *group.parents)]
    version_1 = "/sys/fs/cgroup/cpu/cpu.cfs_{}_us"
    limits.append(_read(version_1.format("quota")) + _read(version_1.format("period")))
    quotas = [
        math.ceil(int(fields[0]) / int(fields[1]))
        for fields in map(str.split, limits)
        if len(fields) == 2 and fields[0].isdigit()
    ]
    return min(quotas, default=None)
