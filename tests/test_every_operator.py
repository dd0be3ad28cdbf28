"""One source of truth: for every built-in operator, inference and real calls agree.

A new operator fails here until it has a reference, a benchmark and an entry in `CALLS`.
"""

import ast
import inspect
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tensormove as tm
from asv_benchmarks.cases import CASES
from tensormove.registry.schema import schema_of

from . import reference
from .support import values

BUILT_IN = [name for name in tm.ops() if schema_of(name).is_builtin]
ERRORS = (TypeError, ValueError)

dtypes = st.sampled_from(["float32", "float32", "int64", "bfloat16", "bool"])
row_shapes = st.sampled_from([(), (2,), (2,), (3,), (1, 2)])


def make(kind, row, dtype):
    """A value with two rows or sequences. Zeros are valid wherever it serves as an index."""
    if kind == "scalar":
        return np.zeros((), dtype)
    data = values((2, *row), dtype) if dtype != "int64" else np.zeros((2, *row), dtype)
    return {
        "tensor": lambda: data,
        "ragged": lambda: tm.LoDTensor(data, [1, 1]),
        "nested": lambda: tm.LoDTensor(data, [[1, 1], [1, 1]]),
        "rows": lambda: tm.SelectedRows([1, 1], data, 2),
        "matrix": lambda: tm.SparseMatrix([0, 1, 2], [0, 0], values(2, dtype), (2, (*row, 2)[0])),
    }[kind]()


KINDS = ["tensor", "scalar", "ragged", "nested", "rows", "matrix"]


@st.composite
def calls(draw, name):
    """Arguments that mostly suit the operator and each other, and sometimes do not."""
    usual_row, usual_dtype = draw(row_shapes), draw(dtypes)

    def mostly(usual, others):
        return usual if draw(st.integers(0, 5)) else draw(others)

    def value(*kinds, row=usual_row, dtype=usual_dtype):
        kind = mostly(kinds[choice % len(kinds)], st.sampled_from(KINDS))
        return make(kind, mostly(row, row_shapes), mostly(dtype, dtypes))

    def tree(*kinds):
        return {"a": value(*kinds), "b": [value(*kinds)]} if in_tree else value(*kinds)

    def index(*kinds):
        return value(*kinds or ["tensor"], row=(), dtype="int64")

    def maybe(**options):
        return draw(
            st.fixed_dictionaries({}, optional={k: st.sampled_from(v) for k, v in options.items()})
        )

    choice, in_tree = draw(st.integers(0, 59)), draw(st.booleans())
    args, options = CALLS[name](value, tree, index)
    if "dtype" in schema_of(name).attrs:
        options = {"dtype": ["float64", "int8", {"int64": "float32"}], **options}
    return args, maybe(casting=["unsafe"], **options)


SCALES = {"scale": [2, 0.5, np.ones(2), 1j]}
AXES = {"axis": [1, -1, 3]}
CALLS = {
    "assign": lambda value, tree, index: ([tree(*KINDS)], SCALES),
    "tensor_move": lambda value, tree, index: ([value("tensor")], {}),
    "flatten": lambda value, tree, index: ([tree(*KINDS)], {}),
    "copy_to": lambda value, tree, index: ([tree(*KINDS), tree(*KINDS)], SCALES),
    "add_to": lambda value, tree, index: ([tree("tensor"), tree(*KINDS)], SCALES),
    "lerp_to": lambda value, tree, index: ([tree(*KINDS), tree(*KINDS), 0.5], {}),
    "scatter_to": lambda value, tree, index: (
        [tree("tensor"), index(), tree("tensor")],
        {"mode": ["add"]},
    ),
    "take": lambda value, tree, index: (
        [tree("tensor", "nested", "matrix"), index()],
        {"scale": [2, 1j]},
    ),
    "stack": lambda value, tree, index: ([[tree("tensor"), tree("tensor")]], AXES | SCALES),
    "concat": lambda value, tree, index: (
        [[tree("tensor", "ragged", "matrix") for _ in "ab"]],
        AXES,
    ),
    "collate": lambda value, tree, index: ([[tree("tensor"), tree("tensor")]], {"ragged": [["a"]]}),
    "split": lambda value, tree, index: ([tree(*KINDS)], AXES),
    "pack": lambda value, tree, index: ([[value("tensor"), value("tensor")]], {}),
    "pad": lambda value, tree, index: (
        [value("ragged", "nested")],
        {"length": [5], "time_major": [True]},
    ),
    "unpad": lambda value, tree, index: ([value("tensor"), index()], {"time_major": [True]}),
    "to_steps": lambda value, tree, index: ([value("ragged", "nested")], {}),
    "from_steps": lambda value, tree, index: ([[value("tensor", "ragged")], np.ones(2, int)], {}),
    "merge_rows": lambda value, tree, index: ([[value("rows"), value("rows")]], {}),
    "lookup": lambda value, tree, index: (
        [value("tensor"), index("ragged", "nested")],
        {"reduce": ["mean"]},
    ),
    "lookup_grad": lambda value, tree, index: (
        [value("tensor"), index("ragged"), 4],
        {"reduce": ["mean"]},
    ),
    "to_dense": lambda value, tree, index: ([value("rows", "matrix")], {}),
    "to_sparse": lambda value, tree, index: (
        [value("tensor", "matrix")],
        {"format": ["csc", "rows"]},
    ),
}


def mapped(function, tree):
    if isinstance(tree, dict):
        return {key: mapped(function, item) for key, item in tree.items()}
    if isinstance(tree, list | tuple):
        return [mapped(function, item) for item in tree]
    return function(tree)


def leaves(tree):
    found = []
    mapped(found.append, tree)
    return found


def describe(value, hide=lambda shape: shape):
    if isinstance(value, int | float):
        return value
    desc = tm.describe(value)
    return tm.VarDesc(desc.kind, hide(desc.shape), desc.dtype, desc.lod_level)


def outcome(function, *args, **kwargs):
    try:
        return function(*args, **kwargs)
    except ERRORS as error:
        return error


@pytest.mark.parametrize("name", BUILT_IN)
def test_it_has_a_reference_and_a_benchmark(name):
    assert callable(getattr(reference, name))
    assert any(name in case.operators for case in CASES.values())


@pytest.mark.parametrize("name", BUILT_IN)
def test_its_stub_shows_editors_the_real_signature_and_docstring(name):
    operator = getattr(tm, name)
    stub = Path(tm.__file__).parents[1] / f"{operator.__module__.replace('.', '/')}.pyi"
    (declared,) = (
        node for node in ast.parse(stub.read_text()).body if getattr(node, "name", "") == name
    )
    for argument in [*declared.args.args, *declared.args.kwonlyargs]:
        argument.annotation = None
    assert f"({ast.unparse(declared.args)})" == str(inspect.signature(operator))
    assert ast.get_docstring(declared) == inspect.getdoc(operator)


@pytest.mark.parametrize("name", BUILT_IN)
@settings(max_examples=settings().max_examples * 2)
@given(st.data())
def test_what_is_inferred_is_what_is_computed(name, data):
    args, options = data.draw(calls(name))
    options |= {"sizes": [2, 0]} if name == "split" else {}
    inferred = outcome(tm.infer, name, *mapped(describe, args), **options)
    computed = outcome(tm.call, name, *args, **options)
    if isinstance(inferred, ERRORS) or isinstance(computed, ERRORS):
        assert isinstance(inferred, ERRORS), computed
        assert isinstance(computed, ERRORS), inferred
        return

    if isinstance(computed, tm.Padded):
        computed = [computed.data, computed.lengths]
    found = [describe(leaf) for leaf in leaves(computed)]
    for hide in (lambda shape: shape, lambda shape: (-1,) * len(shape), lambda _: None):
        vague = tm.infer(name, *mapped(lambda x, hide=hide: describe(x, hide), args), **options)
        for expected, actual in zip(leaves(vague), found, strict=True):
            assert expected.agrees_with(actual), (expected, actual)
    assert all(desc.dtype is not None and desc.shape is not None for desc in leaves(inferred))
