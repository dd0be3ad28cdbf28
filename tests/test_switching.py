"""Each replacement in docs/switching.md does what its idiom does."""

import copy
import importlib
import re
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse
import torch
from torch.nn.functional import embedding_bag
from torch.nn.utils.rnn import pack_sequence, pad_sequence

import tensormove as tm
from tensormove._native.read.trees import TreeLayout
from tensormove.frameworks.foreign import own_kind
from tensormove.values.structured import arrays_of

from .support import values
from .test_docs import ROOT

HEADINGS = {"torch": "PyTorch", "numpy": "NumPy", "paddle": "Paddle"}
PAGE = (ROOT / "docs" / "switching.md").read_text()
ROWS = [
    (framework, *row)
    for framework, heading in HEADINGS.items()
    for row in re.findall(r"\| `(.*)` \| `(.*)` \|", PAGE.split(f"## {heading}\n")[1].split("#")[0])
]


def variables(framework):
    x, y, table, rows, padded, *others = (
        values(shape, "float32", seed)
        for seed, shape in enumerate([(3, 4), (3, 4), (9, 4), (3, 4), (3, 5, 2), *[(3, 4)] * 4])
    )
    arrays = {
        **{"x": x, "y": y, "table": table, "rows": rows, "padded": padded},
        **{"xs": others[:2], "ys": others[2:], "seqs": [x[:2], y, x[:1]]},
        "images": values((2, 3, 4, 3), "uint8"),
        "lengths": np.array([2, 5, 1]),
        "index": np.array([7, 0, 3]),
        "ids": tm.pack([[8, 1, 1], [2]]),
        "samples": [{"x": x, "y": rows}, {"x": y, "y": x}],
    }
    return tm.assign(arrays, framework=framework)


def outcome(framework, code):
    """The variables after a line has run, and its value unless it is an update in place."""
    state = variables(framework)
    names = {"copy": copy, "np": np, "scipy": scipy, "tm": tm, "torch": torch}
    names |= {each.__name__: each for each in (embedding_bag, pack_sequence, pad_sequence)}
    names |= {framework: importlib.import_module(framework), "lists": [[5, 6], [7]], **state}
    try:
        result = eval(code, names)
    except SyntaxError:
        result = exec(code, names)
    is_update = result is None or any(result is each for each in state.values())
    leaves = TreeLayout([state, [] if is_update else result], "test", "outcome").leaves()
    return [array for leaf in leaves for array in arrays_of(own_kind(leaf))]


@pytest.fixture(scope="module", autouse=True)
def paddle_finds_its_blas():
    """AddressSanitizer's `dlopen` ignores the search path that Paddle was built with."""
    import paddle

    paddle.set_flags({"FLAGS_mklml_dir": str(Path(paddle.__file__).parent / "libs")})


@pytest.mark.parametrize(("framework", "idiom", "replacement"), ROWS)
def test_a_replacement(framework, idiom, replacement):
    found, expected = (outcome(framework, code) for code in (replacement, idiom))
    for ours, theirs in zip(found, expected, strict=True):
        assert type(ours) is type(theirs)
        ours, theirs = tm.Tensor(ours).numpy(), tm.Tensor(theirs).numpy()
        np.testing.assert_allclose(ours, theirs, rtol=1e-5, strict=ours.dtype.kind == "f")
