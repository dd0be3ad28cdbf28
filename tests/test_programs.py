"""`Program` and `Scope`."""

import pickle

import numpy as np
import pytest

import tensormove as tm

from .test_registry import NEGATE, like_input, register

RAGGED = tm.VarDesc("lod_tensor", (-1, 2), "float32", 1)
DENSE = tm.VarDesc("tensor", (3,), "float64")


def program_of(**declarations):
    program = tm.Program()
    for name, desc in declarations.items():
        program.declare(name, desc)
    return program


def scope_of(**values):
    scope = tm.Scope()
    for name, value in values.items():
        scope.var(name).set(value)
    return scope


def test_a_pipeline_is_inferred_printed_and_run():
    program = program_of(x=RAGGED, index=tm.VarDesc("tensor", (2,), "int64"))
    program.append("take", inputs={"src": "x", "index": "index"}, outputs={"out": "picked"})
    program.append(NEGATE, inputs={"x": "picked"}, outputs={"out": "picked"})
    program.append("pad", {"x": "picked"}, {"data": "batch", "lengths": tm.EMPTY_VAR}, length=4)
    program.append(
        "split", {"value": "batch"}, {"out": ["a", tm.EMPTY_VAR, "b"]}, sizes=[1, 1, 2], axis=1
    )
    program.append("concat", {"values": ["b", "a"]}, {"out": "c"}, axis=1, dtype="float16")
    assert program.desc("c") == tm.VarDesc("tensor", (-1, 3, 2), "float16")
    assert str(program).splitlines()[6:8] == [
        "batch, _ = pad(x=picked, length=4)",
        "    batch: tensor float32[-1, 4, 2]",
    ]
    scope = scope_of(x=tm.LoDTensor(np.ones((4, 2), "f4"), [1, 3]), index=np.array([1, 0]))
    pickle.loads(pickle.dumps(program)).run(scope)
    assert scope["c"][..., 0].tolist() == [[-1, 0, -1], [0, 0, -1]]
    assert list(scope) == ["x", "index", "picked", "batch", "a", "b", "c"]


def test_in_place_operators_and_lists_of_names():
    program = program_of(a=DENSE, b=DENSE, x=DENSE)
    program.append("add_to", {"dst": ["a", "b"], "src": ["x", "x"]}, scale=2)
    program.append("lerp_to", {"dst": "a", "src": "x"}, {"out": "a"}, weight=0.5)
    program.append("flatten", {"tree": ["a", "b"]}, {"buffer": "flat"})
    program.append("assign", {"src": ["a", "b"]}, {"out": ["c", "d"]})
    scope = scope_of(a=np.zeros(3), b=np.zeros(3), x=np.ones(3))
    program.run(scope)
    assert scope["flat"].tolist() == [*scope["c"], *scope["d"]] == [1.5] * 3 + [2] * 3


@pytest.mark.parametrize(
    ("operator", "inputs", "outputs", "attrs", "error", "message"),
    [
        ("pad", {"x": "y"}, {}, {}, ValueError, "pad: x: the variable 'y' is not declared"),
        ("pad", {"z": "x"}, {}, {}, ValueError, "pad: unknown input 'z'"),
        ("pad", {}, {}, {}, ValueError, "pad: the input 'x' is missing"),
        ("pad", {"x": "x"}, {"z": "y"}, {}, ValueError, "pad: unknown output 'z'"),
        ("pad", {"x": "x"}, {"data": "y"}, {"width": 1}, TypeError, "unknown attribute 'width'"),
        ("pad", {"x": "x"}, {"data": "y"}, {"length": -1}, ValueError, "pad: length"),
        ("pad", {"x": "dense"}, {"data": "y"}, {}, TypeError, "pad: dense: expected a lod_tensor"),
        ("pad", {"x": "x"}, {"data": "y", "lengths": "y"}, {}, ValueError, "'y' is written twice"),
        ("pad", {"x": "x"}, {"data": ["y", "z"]}, {}, ValueError, "pad: output 'data' has 2"),
        ("pad", {"x": "x"}, {"data": "dense"}, {}, ValueError, "pad: dense: declared as"),
        ("split", {"value": "dense"}, {"out": ["y"]}, {"sizes": [1, 2]}, ValueError, "2 shapes"),
        ("assign", {"src": "x"}, {"out": ["y", "z"]}, {}, ValueError, "assign: output 'out' has 2"),
        ("add_to", {"dst": "dense", "src": "x"}, {}, {}, TypeError, "add_to: x: expected a tensor"),
        ("lerp_to", {"dst": "x", "src": "x"}, {}, {}, TypeError, "'weight' is missing"),
        ("nonsense", {}, {}, {}, ValueError, "unknown operator 'nonsense'"),
    ],
)
def test_a_mistake_is_reported_at_append(operator, inputs, outputs, attrs, error, message):
    program = program_of(x=RAGGED, dense=DENSE)
    before = str(program)
    with pytest.raises(error, match=message):
        program.append(operator, inputs, outputs, **attrs)
    assert (str(program), len(program)) == (before, 0)
    with pytest.raises(ValueError, match="no variable"):
        program.desc("y")
    program.run(tm.Scope())


def test_setters_want_one_shape_a_name_and_skip_the_empty_ones():
    def rule(ctx):
        assert (ctx.inputs("x"), ctx.has_output("unused")) == (["a", "b"], False)
        ctx.set_output_dims("out", ctx.input_dims("x"))

    def kernel(inputs, outputs):
        outputs["out"][1].write(inputs["x"][1])

    name = register(rule, kernel, outputs=["out", "unused"])
    program = program_of(a=DENSE, b=DENSE)
    with pytest.raises(ValueError, match=r"has 1 variables, \['c'\], but there are 2 shapes"):
        program.append(name, {"x": ["a", "b"]}, {"out": "c"})
    program.append(name, {"x": ["a", "b"]}, {"out": [tm.EMPTY_VAR, "c"]})
    scope = scope_of(a=np.zeros(3), b=np.ones(3))
    program.run(scope)
    assert (scope["c"].tolist(), tm.EMPTY_VAR in scope) == ([1, 1, 1], False)


@pytest.mark.parametrize(
    ("value", "error"),
    [(np.ones(4), ValueError), (np.ones(3, "f4"), TypeError), (tm.pack([[1.0] * 3]), TypeError),
     ("text", TypeError), ({1}, TypeError)],
)  # fmt: skip
def test_a_contradicted_declaration_is_reported_before_anything_runs(value, error):
    program = program_of(total=DENSE, late=DENSE)
    program.append("add_to", {"dst": "total", "src": "total"})
    program.append("assign", {"src": "late"}, {"out": "copy"})
    scope = scope_of(total=np.ones(3))
    with pytest.raises(ValueError, match="'late' is not set"):
        program.run(scope)
    scope["late"] = value
    with pytest.raises(error, match="run: late"):
        program.run(scope)
    assert scope["total"].tolist() == [1, 1, 1]


def test_a_kernel_that_raises_leaves_the_scope_intact():
    def fail(inputs, outputs):
        outputs["out"].write(0)
        raise KeyError("from the kernel")

    program = program_of(x=DENSE)
    program.append(NEGATE, {"x": "x"}, {"out": "y"})
    program.append(register(like_input, fail), {"x": "y"}, {"out": "x"})
    scope = scope_of(x=np.ones(3))
    with pytest.raises(KeyError, match="from the kernel"):
        program.run(scope)
    assert (list(scope), scope["x"].tolist()) == (["x"], [1, 1, 1])


def test_a_child_scope_sees_its_parent_and_writes_to_itself():
    program = program_of(x=DENSE)
    program.append(NEGATE, {"x": "x"}, {"out": "x"})
    parent = scope_of(x=np.ones(3))
    child = parent.new_scope()
    assert child["x"] is parent["x"]
    program.run(child)
    assert (child["x"][0], parent["x"][0]) == (-1, 1)
    with pytest.raises(KeyError):
        child["y"]
    child.var("y")
    with pytest.raises(ValueError, match="'y' is not set"):
        child["y"]
