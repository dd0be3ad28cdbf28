"""The examples in the README and the docs run."""

import re
from pathlib import Path

import pytest
import torch
from safetensors.torch import save_file

from . import gpu
from .support import run_python

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def python_blocks(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def run_example(name, *arguments):
    path = str(ROOT / "docs" / "examples" / name)
    return run_python(
        f"import runpy, sys; sys.argv = {[path, *arguments]!r}; "
        f"runpy.run_path({path!r}, run_name='__main__')"
    )


@pytest.mark.parametrize("page", list(filter(python_blocks, PAGES)), ids=lambda page: page.name)
def test_a_pages_examples_run_and_their_assertions_hold(page):
    if page.name == "gpu.md":
        gpu.driver()
    run_python("\n".join(python_blocks(page)), env=gpu.environment())


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_pages_links_lead_somewhere(page):
    for target in re.findall(r"\]\((?!http)([^)#]+)", page.read_text()):
        assert (page.parent / target).exists(), target


def test_the_demo():
    assert "NCHW to NHWC" in run_example("demo.py")


def test_the_pretrained_example_on_a_small_file(tmp_path):
    model = torch.nn.Sequential(torch.nn.Linear(8, 8), torch.nn.BatchNorm1d(8))
    save_file(model.state_dict(), tmp_path / "model.safetensors")
    assert "flatten" in run_example("pretrained_weights.py", str(tmp_path / "model.safetensors"))
