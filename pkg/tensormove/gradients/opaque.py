"""Keeps Dynamo from compiling the package's own Python, which it would take seconds to do.

After a graph break Dynamo compiles whatever function runs next, a rule or a constructor included.
Functions that are marked here can still be inlined, so `batch.data` breaks no graph.
"""

import sys
from collections.abc import Iterator
from types import FunctionType
from typing import Any

from torch._dynamo.eval_frame import set_code_exec_strategy
from torch._dynamo.types import FrameAction, FrameExecStrategy


def _functions_in(namespace: Any) -> Iterator[FunctionType]:
    for member in list(vars(namespace).values()):
        member = member.fget if isinstance(member, property) else member
        member = member.__func__ if isinstance(member, staticmethod) else member
        if isinstance(member, FunctionType | type) and member.__module__.startswith("tensormove"):
            yield from _functions_in(member) if isinstance(member, type) else [member]


def hide_from_dynamo() -> None:
    skip_with_callees = FrameExecStrategy(FrameAction.SKIP, FrameAction.SKIP)
    for name, module in list(sys.modules.items()):
        if name.startswith("tensormove."):
            for function in _functions_in(module):
                set_code_exec_strategy(function.__code__, skip_with_callees)
