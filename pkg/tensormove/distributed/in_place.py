"""`all_reduce` and `broadcast`: collectives that write into a tree."""

import functools
import weakref
from collections.abc import Callable, Hashable, Iterator, ValuesView
from typing import Any, Literal, NamedTuple

import numpy as np
import torch.distributed as dist

import tensormove as tm

from .._native.ops.destinations import read_destinations
from .._native.read.trees import TreeLayout
from ..dtypes import DType, as_dtype, is_inexact
from ..registry.describing import is_plain
from ..values.arrays import Array
from ..values.structured import arrays_of
from .agreement import REFUSALS, agree, member_group
from .buckets import Parcel, Plan, Wire, note_writes
from .leaves import by_path, device_of
from .wire import broadcast_all, new_buffer, sum_over_ranks

_MOST_PLANS = 8
_MOST_FORECASTS = 64


class _Forecast(NamedTuple):
    """The tree that an `all_reduce` is expected to bring, and its first bucket."""

    digest: int
    length: int
    wire: Wire


class _History:
    """What a group has sent. All but `plans` is the same on every rank."""

    def __init__(self) -> None:
        self.plans: dict[Hashable, Plan] = {}
        self.last_digest: int | None = None
        # What followed each tree the last time.
        self.forecasts: dict[int | None, _Forecast] = {}

    def record(self, plan: Plan) -> None:
        if len(self.forecasts) >= _MOST_FORECASTS:
            self.forecasts.clear()
        self.forecasts.pop(self.last_digest, None)
        for bucket in plan.buckets[:1]:
            wire = Wire(bucket.dtype, str(bucket.device))
            self.forecasts[self.last_digest] = _Forecast(plan.digest, bucket.numel(), wire)
        self.last_digest = plan.digest


_histories: "weakref.WeakKeyDictionary[Any, _History]" = weakref.WeakKeyDictionary()


def _history_of(group: Any) -> _History:
    return _histories.get(group) or _histories.setdefault(group, _History())


def _listed(tree: Any) -> Any:
    return list(tree) if isinstance(tree, Iterator | ValuesView) else tree


def _refuse_numbers(layout: TreeLayout) -> None:
    for path, leaf in by_path(layout, "tree").items():
        if is_plain(leaf) and not isinstance(leaf, str | None):
            raise ValueError(f"all_reduce: {path}: {leaf!r} cannot be written; make it an array")


def _planned(
    operator: str, options: str, tree: Any, wire_dtype: Callable[[DType], DType], group: Any
) -> tuple[Plan, Parcel]:
    leaves, signature = read_destinations(tree, operator)
    first = next((arrays_of(leaf)[-1] for leaf in leaves if not is_plain(leaf)), None)
    key = (operator, options, signature, None if first is None else device_of(first))
    plans = _history_of(group).plans
    plan = plans.pop(key, None)
    if plan is None:
        layout = TreeLayout(tree, operator, "tree")
        if operator == "all_reduce":
            _refuse_numbers(layout)
        plan = Plan(f"{operator}({options})", layout, wire_dtype, group)
    if signature is not None:
        plans[key] = plan
        if len(plans) > _MOST_PLANS:
            del plans[next(iter(plans))]
    return plan, plan.parcel(leaves)


def _summed_dtype(requested: DType | None, op: str, dtype: DType) -> DType:
    """A dtype that gloo and NCCL can both add."""
    if not is_inexact(dtype):
        return np.dtype("int32" if dtype.itemsize <= 4 and op == "sum" else "int64")
    if requested is not None and dtype.kind != "c":
        return requested
    return np.dtype("float32") if dtype.itemsize == 1 else dtype


def _requested_dtype(dtype: object) -> DType | None:
    found = None if dtype is None else as_dtype(dtype)
    if found is not None and (not is_inexact(found) or found.kind == "c" or found.itemsize == 1):
        raise TypeError(f"all_reduce: dtype: expected a float of 16 bits or more, got {found}")
    return found


def _is_floating(message: Array) -> bool:
    return bool(message.dtype.is_floating_point or message.dtype.is_complex)


def _sends_first_bucket(group: Any, plan: Plan | None) -> bool:
    """Sums the bucket that the group expects, and says whether it was every rank's first.

    Its spare item counts the ranks that came with something else. So in a steady loop, checking
    that the trees agree takes no collective of its own.
    """
    history = _history_of(group)
    forecast = history.forecasts.get(history.last_digest)
    if forecast is None:
        return False
    if plan is None or plan.digest != forecast.digest:
        sum_over_ranks([new_buffer(forecast.length, *forecast.wire).fill_(1)], group)
        return False
    dissenters = plan.buckets[0][-1].zero_()
    sum_over_ranks(plan.buckets[:1], group)
    return not dissenters.item()


def all_reduce(
    tree: Any, op: Literal["sum", "mean"] = "sum", dtype: object = None, group: Any = None
) -> Any:
    """Replaces each array of a tree with its "sum" or "mean" over the ranks, and returns the tree.

    Floats travel as `dtype`, if it is given. A mean of integers is rounded down.
    """
    group = member_group("all_reduce", group)
    try:
        if op not in ("sum", "mean"):
            raise ValueError(f"all_reduce: expected op 'sum' or 'mean', got {op!r}")
        tree, requested = _listed(tree), _requested_dtype(dtype)
        wire_dtype = functools.partial(_summed_dtype, requested, op)
        plan, parcel = _planned(
            "all_reduce", f"op={op}, dtype={requested}", tree, wire_dtype, group
        )
        # Dividing first keeps a narrow float's sum from overflowing.
        scale = 1 / group.size() if op == "mean" and any(map(_is_floating, parcel.places)) else None
        tm.copy_to(parcel.places, parcel.arrays, scale=scale, casting="unsafe")
    except REFUSALS as error:
        _sends_first_bucket(group, None)
        agree("all_reduce", group, error)
        raise
    unsent = parcel.messages
    if _sends_first_bucket(group, plan):
        unsent = unsent[1:]
    else:
        agree("all_reduce", group, plan.description)
    _history_of(group).record(plan)
    note_writes(parcel, "all_reduce")
    for message in filter(_is_floating, parcel.in_place if op == "mean" else ()):
        tm.copy_to(message, message, scale=1 / group.size())
    sum_over_ranks(unsent, group)
    for message in parcel.messages if op == "mean" else ():
        if not _is_floating(message):
            message.div_(group.size(), rounding_mode="floor")
    tm.copy_to(parcel.arrays, parcel.places, casting="unsafe")
    return tree


def broadcast(tree: Any, src: int = 0, group: Any = None) -> Any:
    """Writes rank `src`'s arrays into every other rank's tree, and returns the tree."""
    group = member_group("broadcast", group)
    is_source = src == dist.get_rank()
    try:
        if type(src) is not int or src not in dist.get_process_group_ranks(group):
            raise ValueError(f"broadcast: src: expected a rank of the group, got {src!r}")
        tree = _listed(tree)
        plan, parcel = _planned("broadcast", f"src={src}", tree, lambda dtype: dtype, group)
        if is_source:
            tm.copy_to(parcel.places, parcel.arrays)
    except REFUSALS as error:
        agree("broadcast", group, error)
        raise
    agree("broadcast", group, plan.description)
    broadcast_all(parcel.messages, [src] * len(parcel.messages), group)
    if not is_source:
        note_writes(parcel, "broadcast")
        tm.copy_to(parcel.arrays, parcel.places)
    return tree
