"""Runs tests that were written for NumPy on the GPU, by mirroring each call's arrays there."""

import functools
import inspect
import random

import numpy as np
from numpy.lib.array_utils import byte_bounds

import tensormove as tm
from tensormove._native.gpu.pieces import limit_pieces
from tensormove.dtypes import DTYPES
from tensormove.registry.schema import schema_of

from .gpu import Mirror, Region, download

_NAMES = {dtype.name for dtype in DTYPES}


def _mapped(function, value, visit=lambda new, old: new):
    def recurse(item):
        return _mapped(function, item, visit)

    if type(value) is dict:
        return visit({key: recurse(item) for key, item in value.items()}, value)
    if type(value) in (list, tuple):
        return visit(type(value)(map(recurse, value)), value)
    if isinstance(value, tm.Flat):
        return tm.Flat(*map(recurse, value))
    if isinstance(value, tm.LoDTensorArray):
        array = value._with_children(list(map(recurse, value)))
        if hasattr(value, "_stands_for"):
            array._stands_for = recurse(value._stands_for)
        return visit(array, value)
    if hasattr(value, "_structure"):
        return visit(value._map(function), value)
    return function(value)


def _is_mirrored(value):
    return type(value) is np.ndarray and value.dtype.name in _NAMES


def _spans(arrays):
    """The ranges of bytes that arrays cover, joined where they meet, each with its arrays."""
    spans = []
    for array in sorted(arrays, key=lambda array: byte_bounds(array)[0] * bool(array.size)):
        start, stop = byte_bounds(array) if array.size else (0, 0)
        if not spans or start >= spans[-1][1]:
            spans.append([start, stop, []])
        spans[-1][1] = max(spans[-1][1], stop)
        spans[-1][2].append(array)
    return spans


def mirrored(operator, is_mixed):
    """With `is_mixed`, only some arrays go, results go anywhere, and transfers are cut small."""
    # Given a device, `split` would copy, where its tests expect views.
    takes_device = "device" in inspect.signature(operator).parameters and operator is not tm.split

    def call(*args, **kwargs):
        leaves = []
        _mapped(leaves.append, (args, kwargs))
        arrays = list(filter(_is_mirrored, leaves))
        # By nothing that changes from run to run, so that Hypothesis can replay a failure.
        choices = random.Random(repr([(array.strides, array.shape) for array in arrays]))
        chosen = {id(array) for array in arrays if not is_mixed or choices.random() < 0.5}
        mirrors, originals, regions = {}, {}, []
        for start, stop, members in _spans(arrays):
            if chosen.intersection(map(id, members)):
                region = Region(start, stop)
                regions += [region] * any(array.flags.writeable for array in members)
                mirrors.update({id(array): Mirror(array, region) for array in members})
        is_plain = not any(hasattr(leaf, "__dlpack__") for leaf in leaves if not _is_mirrored(leaf))
        if kwargs.get("framework") == "torch":
            kwargs.setdefault("device", "cpu")
        if is_mixed and is_plain and takes_device and not {"device", "framework"} & set(kwargs):
            kwargs["device"] = choices.choice([None, "cpu", "cuda:0"])

        def remember(new, old):
            return originals.setdefault(id(new), (new, old))[0]

        args, kwargs = _mapped(lambda leaf: mirrors.get(id(leaf), leaf), (args, kwargs), remember)
        largest = max((array.nbytes for array in arrays), default=0)
        limit_pieces(largest // choices.choice([1, 3, 10]) + 64 if is_mixed else None)
        try:
            result = operator(*args, **kwargs)
        finally:
            limit_pieces(None)
            for region in regions:
                region.copy_back()
        on_host = functools.partial(_on_host, mirrors.values())
        return _mapped(on_host, result, lambda new, old: originals.get(id(old), (old, new))[1])

    return call


def _on_host(mirrors, leaf):
    if isinstance(leaf, Mirror):
        return leaf.original
    if not isinstance(leaf, tm.Tensor):
        return leaf
    # A view of a mirror becomes the same view of its original, if it shows the same values.
    copy = download(leaf)
    for mirror in mirrors:
        offset = leaf.data_ptr - mirror.region.address
        if copy.size and 0 <= offset < mirror.region.nbytes:
            view = np.ndarray(
                copy.shape, copy.dtype, mirror.region.original(), offset, leaf.strides
            )
            assert view.tobytes() == copy.tobytes()
            return view
    return copy


def mirror_operators(monkeypatch, is_mixed):
    for name in tm.ops():
        if schema_of(name).is_builtin:
            monkeypatch.setattr(tm, name, mirrored(getattr(tm, name), is_mixed))
