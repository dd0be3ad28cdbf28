"""Models that call the operators give the same results under `torch.compile`."""

import pytest
import torch
from torch._dynamo.testing import CompileCounterWithBackend

import tensormove as tm

from .support import run_python
from .test_gradients import CALLS, floating_tensors, inputs, random

pytestmark = pytest.mark.filterwarnings("error:Dynamo.*tensormove")


@pytest.fixture(autouse=True)
def fresh_compiler():
    torch.compiler.reset()


def assert_same_with_gradients(function, compiled, *arguments):
    learnt = [x for x in arguments if torch.is_tensor(x) and x.requires_grad]
    outcomes = []
    for each in (function, compiled):
        result = each(*arguments)
        tensors = floating_tensors(result)
        loss = sum(x.abs().double().sin().sum() for x in tensors)
        grads = torch.autograd.grad(loss, learnt, materialize_grads=True)
        outcomes.append((tm.describe(result), tensors, grads))
    assert outcomes[0][0] == outcomes[1][0]
    torch.testing.assert_close(outcomes[0][1:], outcomes[1][1:])


# Each takes tensors of shapes (n, 2) and (3, 2), an index, and ragged ids.
IN_ONE_GRAPH = {
    "assign": lambda x, y, at, ids: tm.assign(
        {"x": x.T, 1: (y, at)}, dtype=torch.float32, scale=2, shift=0.5
    ),
    "tensor_move": lambda x, y, at, ids: tm.tensor_move(x, dtype="float16", device="cpu"),
    "take": lambda x, y, at, ids: [tm.take([x, y], at), tm.take(x, [1, 1], scale=y[0].detach())],
    "take one": lambda x, y, at, ids: tm.take(x, 1),
    "scale into a narrow float": lambda x, y, at, ids: tm.assign(x * 1e9, dtype="f2", scale=1e-9),
    "take unchecked": lambda x, y, at, ids: tm.take(x, at, validate=False, stream=None),
    "take on two axes": lambda x, y, at, ids: tm.take(x, (at[:, None], at % 2)),
    "take by ragged ids": lambda x, y, at, ids: tm.take({"x": x, "y": y}, ids),
    "concat": lambda x, y, at, ids: tm.concat([(x, at), (y, at), (x, at)]),
    "stack": lambda x, y, at, ids: tm.stack([x, 2 * x], 1),
    "split": lambda x, y, at, ids: tm.split([x, y], sizes=[1, 1], axis=1, dtype="float32"),
    "pack": lambda x, y, at, ids: tm.pack([x, y]),
    "pad": lambda x, y, at, ids: tm.pad([x, y], float("-3"), side="left", multiple_of=4),
    "pad ragged": lambda x, y, at, ids: tm.pad(tm.take(x, ids), length=9, time_major=True),
    "lookup": lambda x, y, at, ids: tm.lookup(x.detach(), ids, reduce="mean") * y[0],
}


def arguments_of_size(n):
    ids = tm.pack([[2, 0, 2][: at % 4] for at in range(n + 2)], framework="torch")
    return random(n, 2), random(3, 2), torch.arange(n + 1) % 3, ids


@pytest.mark.parametrize("name", IN_ONE_GRAPH)
def test_one_graph_serves_every_size(name):
    counter = CompileCounterWithBackend("aot_eager")
    compiled = torch.compile(IN_ONE_GRAPH[name], backend=counter, fullgraph=True, dynamic=True)
    for n in (5, 6, 8):
        assert_same_with_gradients(IN_ONE_GRAPH[name], compiled, *arguments_of_size(n))
    assert counter.frame_count == 1


@pytest.mark.parametrize("name", CALLS)
def test_any_differentiable_call(name):
    compiled = torch.compile(CALLS[name], backend="aot_eager")
    assert_same_with_gradients(CALLS[name], compiled, *inputs())


def test_methods_and_the_other_operators():
    def function(x, lengths, total):
        batch = tm.LoDTensor(x * 2, lengths)
        padded = tm.pad(batch)
        steps = padded.unpad(padded.data.tanh() * padded.mask()[..., None])
        with torch.no_grad():
            tm.add_to(total, tm.merge_rows(tm.SelectedRows(batch.positions(), steps.data, 3)))
        return steps.data * total.sum() * batch.lengths[0] + steps[2].sum() + len(batch)

    compiled = torch.compile(function, backend="aot_eager")
    x = random(5, 2)
    for lengths in map(torch.tensor, ([3, 0, 2], [1, 1, 3])):
        ours, theirs = (
            each(x, lengths, torch.ones(3, 2, dtype=x.dtype)) for each in (function, compiled)
        )
        torch.testing.assert_close(ours, theirs)


def test_one_compiled_function_tells_the_operators_apart():
    compiled = torch.compile(lambda join, x: join([x, x]), backend="aot_eager", fullgraph=True)
    assert [compiled(join, torch.ones(3)).shape for join in (tm.stack, tm.concat)] == [(2, 3), (6,)]


def test_a_call_on_another_stream_stays_out_of_the_graph():
    counter = CompileCounterWithBackend("aot_eager")
    compiled = torch.compile(lambda x: tm.assign(x.sin(), stream=64).cos(), backend=counter)
    assert torch.equal(compiled(torch.zeros(1)), torch.ones(1)) and counter.frame_count == 2


def test_a_bad_index_is_refused_by_a_compiled_graph():
    compiled = torch.compile(lambda x, at: tm.take(x, at), backend="aot_eager", fullgraph=True)
    with pytest.raises(IndexError, match=r"^take: "):
        compiled(torch.ones(2), torch.tensor([2]))


def test_a_model_trains_alike_under_inductor_with_no_further_import():
    script = """
        import tensormove as tm
        import torch

        class Model(torch.nn.Module):
            def __init__(self):
                super().__init__()
                self.table = torch.nn.Parameter(torch.linspace(-1, 1, 40).view(10, 4))

            def forward(self, ids, at):
                pooled = tm.lookup(self.table, ids, reduce="mean")
                return tm.concat([tm.take(pooled.sin(), at), pooled * 2]).square().sum()

        def losses(wrap):
            model = Model()
            optimizer, run = torch.optim.Adagrad(model.parameters()), wrap(model)
            for _ in range(3):
                optimizer.zero_grad()
                loss = run(tm.pack([[1, 2], [], [2]], framework="torch"), torch.tensor([2, 2]))
                loss.backward()
                assert model.table.grad.is_coalesced()
                optimizer.step()
                yield loss.item()

        torch.testing.assert_close(list(losses(torch.compile)), list(losses(lambda x: x)))
    """
    run_python(script)
