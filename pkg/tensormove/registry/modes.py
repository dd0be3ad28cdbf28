"""How a kernel's result reaches its output."""

from enum import StrEnum


class ArgType(StrEnum):
    ASSIGN_TO = "assign"
    ADD_TO = "add"
