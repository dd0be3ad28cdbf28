"""The cost of the registry, of programs and of the variant tuple."""

import functools

import numpy as np
import torch

import tensormove as tm

from .case import Contest, case, random


@case("framework", "Program of 10 operators", "assign", count=10)
@case("framework", "Program of 1 operator", "assign", count=1)
def program(count):
    """The peer is the direct calls, so the difference in time is what `run` adds."""
    x = random(16)
    program, scope = tm.Program(), tm.Scope()
    program.declare("x0", tm.describe(x))
    scope["x0"] = x
    for at in range(count):
        program.append("assign", {"src": f"x{at}"}, {"out": f"x{at + 1}"}, dtype="float32")

    def direct():
        value = x
        for _ in range(count):
            value = tm.assign(value, dtype="float32")

    return Contest(lambda: program.run(scope), {"direct calls": direct}, peers_agree=False)


@functools.cache
def doubling_operators():
    @tm.register_op("benchmark_double", inputs=["x"], outputs=["out"])
    def rule(ctx):
        ctx.share_dim("x", "out")

    @tm.register_kernel("benchmark_double")
    def kernel(inputs, outputs):
        np.multiply(inputs["x"].numpy(), 2, out=outputs["out"].numpy())

    @torch.library.custom_op("tensormove_benchmarks::double", mutates_args=())
    def double(x: torch.Tensor) -> torch.Tensor:
        return torch.from_numpy(np.multiply(x.numpy(), 2))

    return double


@case("framework", "call a user's operator", "")
def users_operator():
    double, x = doubling_operators(), torch.rand(16)
    return Contest(lambda: tm.call("benchmark_double", x), {"custom_op": lambda: double(x)})


@case("framework", "make and compare a Tuple", "")
def variant():
    a, b, c = 1, 2.5, 3
    ours, plain = tm.make_tuple(4, 5.5, 6), (4, 5.5, 6)

    def with_python():
        return tuple(map(type, (a, b, c))) == tuple(map(type, plain))

    def unrolled():
        t = (a, b, c)
        return (
            len(t) == len(plain)
            and type(t[0]) is type(plain[0])
            and type(t[1]) is type(plain[1])
            and type(t[2]) is type(plain[2])
        )

    peers = {"tuple and map(type)": with_python, "tuple and type(), unrolled": unrolled}
    return Contest(lambda: tm.make_tuple(a, b, c).is_same_type(ours), peers, peers_agree=False)
